/* The table that a load's rows go into: the target's own or, if that has rows, a stage beside it.
 * The calls that take a connection run in its open transaction, with the batch settled. */
#pragma once

#include "drivers/postgres/load/roster.h"

/* With `by_root`, a partition that the target lacks is looked for in its root. */
bool berth_is_filled(struct connection *connection, const struct table *table, bool by_root,
                     bool *filled, struct error *error);
/* Drops the load's held changes, and makes its stage afresh if it has one. */
bool berth_prepare(struct connection *connection, const struct load *load,
                   const struct route *route, const struct table *table, struct error *error);
/* The caller frees it. */
char *berth_copy_sql(const struct load *load, const struct route *route, const struct table *table);
/* Replaces the table's rows with those of its stage. */
bool berth_swap_in(struct connection *connection, struct batch *batch, const struct load *load,
                   struct error *error);
