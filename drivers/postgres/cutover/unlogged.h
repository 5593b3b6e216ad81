/* Unlogged tables, whose rows can be copied only once the source is fenced. */
#pragma once

#include "drivers/postgres/cutover/step.h"

#define STEP_UNLOGGED_LIST "unlogged.list"
#define STEP_UNLOGGED_BEGIN "unlogged.begin"
#define STEP_UNLOGGED_READ "unlogged.read"
#define STEP_UNLOGGED_WRITE "unlogged.write"

step_function unlogged_list, unlogged_begin, unlogged_read, unlogged_write;

/* Before CARRY_FINAL it only checks that they can be copied. */
bool unlogged_carry(const struct passage *passage, enum carry_phase phase, struct carried *carried,
                    struct error *error);
