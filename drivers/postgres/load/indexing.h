/* Lets several connections build one table's indexes at once. Adding a constraint locks the whole
 * table, so a step is split: an index, whose lock admits others, and what is left to do. */
#pragma once

#include "drivers/postgres/connection.h"

/* Builds the indexes of the table's steps that no other connection is at, and leaves the rest of
 * each step in strait.steps. One that fails stays whole, for agenda_run to judge. */
bool indexing_share(struct connection *connection, const char *owner, const char *schema,
                    const char *table, struct error *error);
