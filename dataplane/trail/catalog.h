/* Table definitions, each distinct one held once, so that equal pointers mean equal definitions.
 * They live as long as the catalog. One thread adds to it. */
#pragma once

#include "dataplane/trail/record.h"

struct catalog;

struct catalog *catalog_new(void);
void catalog_free(struct catalog *catalog);

/* The catalog's copy of a definition. */
const struct table *catalog_add(struct catalog *catalog, const struct table *table);
/* The definition with that number, or NULL. */
const struct table *catalog_table(const struct catalog *catalog, size_t number);
void table_encode(struct buffer *out, const struct table *table);
bool table_equal(const struct table *a, const struct table *b);
/* NULL if the bytes are not a definition. */
const struct table *catalog_decode(struct catalog *catalog, struct scan *scan);
