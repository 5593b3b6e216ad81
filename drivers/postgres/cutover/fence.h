/* Stops a source's writes. A read-only default is only a default: some drivers begin every
 * transaction with READ WRITE. So each replicated table also gets a statement trigger, which is
 * made while the source is live and fails writes once a flag is set. The flag is a sequence,
 * because every snapshot sees a sequence's change at once. */
#pragma once

#include "drivers/postgres/cutover/step.h"

step_function fence_state, fence_build, fence_raise, fence_finish, fence_lift;

/* Whether this instance has a fence in the database, which has therefore been its source. */
bool fence_exists(const struct step *step, bool *exists, struct error *error);
/* Lifts it and waits for the locks to drop its triggers, but ends no session. */
bool fence_remove(const struct step *step, struct error *error);
