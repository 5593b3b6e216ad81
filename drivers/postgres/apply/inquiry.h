/* What mapping asks of the target: a table's definition, and the results of SQLEXEC. */
#pragma once

#include "dataplane/flow/mapper.h"
#include "drivers/postgres/connection.h"

/* Of the table, or else of its root; `*found` is in the catalog, or is NULL. */
bool inquiry_describe(struct connection *connection, struct catalog *catalog,
                      const struct table *named, const struct table **found, struct error *error);
/* Inside a transaction. The row is in `arena`. */
bool inquiry_look_up(struct connection *connection, const char *query,
                     const struct value *parameters, size_t count, struct arena *arena,
                     struct lookup_row *row, struct error *error);
