/* The tables of HISTORY and JOURNAL lines, and a journal's views and functions. They are the user's
 * data, so they stand in the TARGET's schema and outlast the Replicat. */
#pragma once

#include "dataplane/flow/clauses.h"
#include "drivers/postgres/connection.h"

/* Inside a transaction: creates what is missing, and adds the columns that are new. */
bool history_provide(struct connection *connection, const struct table *table,
                     enum history_kind kind, struct error *error);
