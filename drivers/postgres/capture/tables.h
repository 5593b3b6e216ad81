/* The source's tables, as its catalog has them now. */
#pragma once

#include "drivers/postgres/schema.h"

struct source_table {
    Oid oid;
    struct table table; /* names only */
    char kind;          /* relkind: r, f or m */
    char identity;      /* relreplident */
    bool logged, of_extension;
    bool owned, readable, hides_rows;
    bool identified;  /* its updates and deletes carry enough to find the row */
    bool may_be_full; /* full replica identity would not make its updates fail */
    bool toasts;      /* an update may leave out a large value */
    bool selected, published;
    Oid entry;                   /* of its row in pg_publication_rel */
    bool followed;               /* event triggers report what happens to that row */
    const struct endpoint *peer; /* the Extract, if it has LATESTWINS */
    bool watched, held;          /* see peers/watch.sql */
    bool identity_given;         /* by Strait; set only for a plan */
    bool copied;                 /* it reaches the trail as it is */
};

/* A zeroed struct is empty. */
struct source_tables {
    struct arena arena;
    struct source_table *items;
    size_t count;
};

#define AUTO_TABLES CLEANUP(source_tables_free) struct source_tables

/* All tables, foreign tables and materialized views outside the system's schemas and Strait's. */
bool source_tables_list(struct connection *connection, const struct endpoint *source,
                        struct source_tables *tables, struct error *error);
/* The same for one table, or for all if `oid` is 0. */
bool source_tables_find(struct connection *connection, const struct endpoint *source, Oid oid,
                        struct source_tables *tables, struct error *error);
void source_tables_free(struct source_tables *tables);
/* Whether it is selected and of a kind that logical decoding reports. */
bool source_table_is_wanted(const struct source_table *table);
/* The wanted tables' OIDs, as an array literal. */
const char *source_tables_oids(struct source_tables *tables);
const char *source_tables_copied_oids(struct source_tables *tables);

struct column_facts {
    const char *name;
    Oid type;
    int32_t modifier;
    bool key;
};

/* Fills in a table whose names are set: its columns, their types, and its root if it has one. */
bool source_table_complete(struct connection *connection, struct arena *arena, Oid oid,
                           const struct column_facts *columns, size_t count, struct table *table,
                           struct error *error);
/* The table with its stored columns. ERROR_MISSING if it is gone. */
bool source_table_describe(struct connection *connection, struct arena *arena, Oid oid,
                           struct table *table, struct error *error);
/* The same as pgoutput will have it, once the table has the replica identity that it needs. */
bool source_table_foresee(struct connection *connection, struct arena *arena,
                          const struct source_table *item, struct table *table,
                          struct error *error);
