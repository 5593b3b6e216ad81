/* What the target's catalog says of the tables that changes go to. A table is seldom needed alone,
 * so the definitions that follow it in the trail are asked about in the same query. */
#pragma once

#include "dataplane/trail/catalog.h"
#include "drivers/postgres/connection.h"

/* A zeroed struct knows nothing. */
struct layouts {
    PGresult **ahead; /* by table number; NULL if there is no answer for it */
    size_t count;
    size_t reach; /* how many definitions the next query looks ahead */
};

/* A row for each column of the target's table, or none if there is no such table. The caller
 * frees the result. */
PGresult *layouts_take(struct layouts *layouts, struct connection *connection,
                       const struct catalog *catalog, const struct table *table,
                       struct error *error);
/* Drops the answers that have not been taken. */
void layouts_forget(struct layouts *layouts);
