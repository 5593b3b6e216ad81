/* A mapping is one TABLE or MAP line, compiled for one source table. It is made when the table is
 * first met, and refuses then whatever could not be done right for every later change. */
#pragma once

#include "dataplane/flow/clauses.h"
#include "dataplane/flow/share.h"
#include "dataplane/trail/catalog.h"

/* Where a column of the target gets its value. */
struct mapping_column {
    int source; /* the source's column that is copied, or -1 */
    struct expression value;
    bool stable;       /* the same row always gives the same value */
    bool many_columns; /* it reads more than one */
};

struct mapping_filter {
    struct expression test;
    unsigned operations;
    bool of_row; /* it says whether a row belongs on the target, so an update can move one */
    bool splits; /* it has @RANGE */
};

struct mapping {
    const struct table_rule *rule;
    const struct clauses *clauses; /* never NULL */
    const struct table *source, *target;
    const struct error *refusal; /* of updates and deletes, or NULL */
    bool direct;                 /* records pass with only their table changed */
    bool reshapes;               /* the columns are not the source's */
    bool splits;                 /* by @RANGE */
    bool keyed;                  /* the target has a key */
    bool inserts_only;           /* every change becomes a new row */
    struct mapping_column *columns;
    struct mapping_filter *filters;
    const struct share *share; /* NULL unless it splits, and can tell its rows on the target */
    struct expression *tokens;
    struct expression **lookup_parameters;
    const struct mapping *exception; /* takes the changes that this one fails to apply; or NULL */
};

/* Looks at the table on the target that `named` names. `*found` is NULL if there is none. */
typedef bool target_describer(void *context, const struct table *named, const struct table **found,
                              struct error *error);

struct mapping_planner {
    struct arena *arena;
    struct catalog *catalog;    /* gets the target tables */
    target_describer *describe; /* NULL where there is no target to look at */
    void *context;
    struct share_target shares;
};

/* The source's definition under the names that the rule gives it. */
struct table mapping_rename(struct arena *arena, const struct table_rule *rule,
                            const struct table *source);
/* For a note whose table has names and no columns: nothing is compiled. */
struct mapping *mapping_of_names(const struct mapping_planner *planner,
                                 const struct table_rule *rule, const struct table *source);
/* An exception mapping only ever inserts. */
struct mapping *mapping_compile(const struct mapping_planner *planner,
                                const struct table_rule *rule, const struct table *source,
                                bool is_exception, struct error *error);
/* Checks what can be checked without the source's definition: the columns that a line names in a
 * target that it names outright, and that exists. */
bool mapping_check_target(const struct mapping_planner *planner, const struct table_rule *rule,
                          struct error *error);
/* Whether an update can need a value that it left alone: to move a row into a filter, or to compute
 * a column from several. */
bool mapping_needs_unchanged(const struct mapping *mapping);
