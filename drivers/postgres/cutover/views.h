/* Materialized views, which the target computes from its own rows. */
#pragma once

#include "drivers/postgres/cutover/step.h"

#define STEP_VIEWS_LIST "views.list"
#define STEP_VIEWS_REFRESH "views.refresh"

step_function views_list, views_refresh;

/* Refreshes those that are populated on the source: all for CARRY_PREPARE, and later only those
 * that the target has never filled or that read an unlogged table. */
bool views_carry(const struct passage *passage, enum carry_phase phase, struct carried *carried,
                 struct error *error);
