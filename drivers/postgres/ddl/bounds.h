/* Gives a partition the root and bound that it had for the change being read (bounds.sql). */
#pragma once

#include "drivers/postgres/schema.h"

/* Where the change stands. Set `recorded` if the source keeps the history. */
struct bounds_place {
    bool recorded;
    uint32_t xid;
    uint64_t after;  /* the end of the transaction before its own */
    int64_t reached; /* the last number that its own has announced */
};

/* Corrects a table that has been read from the catalog. Without the history, it can only mark a
 * bound that may have moved with BOUND_IN_DOUBT. */
bool bounds_recall(struct connection *catalog, const struct bounds_place *place,
                   struct arena *arena, Oid oid, struct table *table, struct error *error);
