/* How one table definition's changes reach the target, decided from the target's catalog. */
#pragma once

#include "dataplane/flow/fold.h"
#include "dataplane/trail/catalog.h"
#include "drivers/postgres/apply/binary.h"
#include "drivers/postgres/apply/care.h"
#include "drivers/postgres/connection.h"

/* The target's side of one of the definition's columns. */
struct route_column {
    /* Values are cast to the type without its length, precision or domain, so that assigning them
     * checks those limits where a cast would cut them short. */
    const char *base_type, *full_type;
    const char *equality; /* the schema of its = operator */
    const char *fitter;   /* the function that rounds or trims a value to `modifier`, or "" */
    int32_t modifier;
    Oid type;
    const struct binary_type *binary; /* of the base type, or NULL */
    Oid sequence;                     /* that hands out its default, or 0 */
    bool written;                     /* false if the target generates it */
    bool domain, key, nullable;
    bool fixed;      /* GENERATED ALWAYS AS IDENTITY, which no UPDATE may set */
    bool comparable; /* has a hashable = that holds for all values of equal text */
    bool indexed;    /* is never NULL, and leads an index */
};

/* One table of the target. It outlives routes. */
struct destination {
    struct route *folding; /* the route whose fold holds changes to it */
    struct care care;      /* after a batch has failed, its changes go row by row */
};

struct route {
    const struct table *table; /* under the target's name */
    struct destination *destination;
    const char *name;          /* quoted */
    const char *relation;      /* the same, with ONLY unless it is partitioned */
    const char *own_columns;   /* those that only the target has, quoted, each with a comma */
    const char *sandbox;       /* the function that its statements go through, or NULL */
    const char *before_binary; /* SQL to precede a COPY in binary; NULL if that does not pay */
    struct route_column *columns;
    bool indexed;    /* an index finds a row by the fold's key */
    bool sole_key;   /* the fold has a key, and nothing else ties one row to another */
    bool triggers;   /* some fire on Strait's statements, and may read other tables */
    bool whole_rows; /* its changes bring them, and the fold's key is that of strait.key_index */
    struct fold fold;
    struct map statements;
};

enum key_match {
    MATCH_EQUAL,
    MATCH_ANY,     /* the same, in a form that gives the planner no use for an index's order */
    MATCH_OR_NULL, /* NULL matches NULL too, which is for one row at a time */
};

/* SQL for whether a column of the row `t` holds what storing `value` would have given it. The
 * value is SQL of the base type. */
void route_put_match(struct buffer *sql, const struct route *route, size_t column,
                     const char *value, enum key_match match);
/* Whether the image has NULL in a column of the key, as one that KEYCOLS names may. */
bool route_has_null_key(const struct route *route, const struct value *image);

struct routes;

/* `replica`: the session is in replica role. */
struct routes *routes_new(struct catalog *catalog, bool replica);
void routes_free(struct routes *routes);
/* Holds what lives as long as the routes do. */
struct arena *routes_arena(struct routes *routes);

/* NULL if the table has not been looked up. */
struct route *routes_known(const struct routes *routes, const struct table *table);
/* A partition that the target lacks, or bounds differently, gets its root's route. */
struct route *routes_look_up(struct routes *routes, struct connection *connection,
                             const struct table *table, struct error *error);
/* Forgets all routes, after the target's catalog has changed. */
void routes_forget(struct routes *routes);
/* Forgets the route of one definition, if it has one of its own. */
void routes_forget_table(struct routes *routes, const struct table *table);
