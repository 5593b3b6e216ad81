/* An Extract's first start: nothing is added to either database until both have been checked. */
#pragma once

#include "drivers/capture.h"
#include "drivers/postgres/capture/state.h"

/* Checks, sets the source up, and writes the state, with every table waiting for its load. With
 * a load, the connection keeps the slot's snapshot, for the plan. */
bool first_start(struct connection *connection, const struct capture_job *job,
                 struct source_state *state, struct error *error);
/* Takes away what a first start that failed has added. */
void first_start_undo(const struct capture_job *job);
