/* Where a target's sequences stand when it takes over. */
#pragma once

#include "drivers/postgres/cutover/step.h"

#define STEP_SEQUENCES_READ "sequences.read"
#define STEP_SEQUENCES_SET "sequences.set"

step_function positions_read, positions_set, positions_advance;

/* Before CARRY_FINAL it only checks that they can be set. */
bool positions_carry(const struct passage *passage, enum carry_phase phase, struct carried *carried,
                     struct error *error);
