/* What the source's catalog said within the last second, which spares a backlog over many tables
 * two round trips for each. It answers only for transactions that had ended by then. */
#pragma once

#include "dataplane/base/map.h"
#include "drivers/postgres/capture/tables.h"
#include "drivers/postgres/ddl/bounds.h"
#include "drivers/postgres/horizon.h"

/* A zeroed struct is empty. */
struct glance {
    struct arena arena;
    struct map partitions; /* by OID: the tables that are one, or have a history of being one */
    struct map types;      /* a column of each, by OID and modifier */
    struct horizon horizon;
    unsigned misses;
};

/* source_table_complete and then bounds_recall, without asking where the glance knows enough. */
bool glance_complete(struct glance *glance, struct connection *catalog,
                     const struct bounds_place *place, struct arena *arena, Oid oid,
                     const struct column_facts *columns, size_t count, struct table *table,
                     struct error *error);
void glance_free(struct glance *glance);
