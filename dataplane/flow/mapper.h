/* Applies a group's TABLE or MAP lines to its records. Extract, pump and Replicat use the same
 * mapper, for changes and for loaded rows. One thread uses it. */
#pragma once

#include "dataplane/flow/mapping.h"

/* The SQLSTATE of a value that could not be mapped. */
#define STATE_UNMAPPED "22000"

/* The first row of a lookup's result. */
struct lookup_row {
    size_t count; /* of columns */
    const char **names;
    struct datum *values; /* all NULL if there was no row */
    bool found;
};

struct mapper_options {
    const struct selection *selection; /* borrowed */
    struct catalog *catalog;           /* holds the records' tables, and gets the targets' */
    const char *group;
    /* For a group that checks its tables at its start and gets their old rows itself: a table that
     * lacks them is refused at its first update or delete, and not when it is met. */
    bool admits_inserts;
    struct position_text (*format_position)(struct source_position position);
    /* Takes each record that comes out, which is valid during the call. A note without a table
     * has no mapping. */
    bool (*emit)(void *context, const struct mapping *mapping, const struct record *record,
                 struct error *error);
    /* The rest may be NULL. A line that needs one that is NULL is refused. */
    target_describer *describe;
    /* With NULL for `parameters`, it runs nothing, and gives the query's columns. */
    bool (*look_up)(void *context, const struct lookup *lookup, const struct value *parameters,
                    struct arena *arena, struct lookup_row *row, struct error *error);
    /* Creates or widens the target of a HISTORY or JOURNAL line. */
    bool (*provide)(void *context, const struct mapping *mapping, struct error *error);
    bool (*discard)(void *context, const struct mapping *mapping, const struct record *record,
                    const struct error *cause, struct error *error);
    void *context;
    struct share_target shares;
};

struct mappings {
    const struct mapping **items;
    size_t count;
};

struct mapper;

struct mapper *mapper_new(const struct mapper_options *options);
void mapper_free(struct mapper *mapper);

/* The mappings of a table from the catalog, compiled at the first call; NULL on failure. Where two
 * lines lead to the same target, one that names the table outright beats one with wildcards. */
const struct mappings *mapper_mappings(struct mapper *mapper, const struct table *table,
                                       struct error *error);

/* mapping_check_target for each line. */
bool mapper_check_targets(struct mapper *mapper, struct error *error);
/* Whether the table's first record would find its mappings, and their lookups. It keeps none, and
 * creates nothing. The table may be of any catalog. `ddl` chooses from the trail's DDL, and is NULL
 * if it has none. */
bool mapper_check_table(struct mapper *mapper, const struct table *table,
                        const struct ddl_filter *ddl, struct error *error);

/* Starts a transaction, which is borrowed. `position` is where it stands in the trail, if known. */
void mapper_begin(struct mapper *mapper, const struct transaction *transaction,
                  struct trail_position position);
/* The same, without forgetting a request to stop, for a caller that goes back and forth. */
void mapper_continue(struct mapper *mapper, const struct transaction *transaction,
                     struct trail_position position);
/* Counts a change that is not to be sent, so that those after it keep their numbers. */
void mapper_skip(struct mapper *mapper);
/* Sends any record but BEGIN and COMMIT along each mapping of its table. A history of changes
 * takes no part in loads. */
bool mapper_map(struct mapper *mapper, const struct record *record, struct error *error);

/* Sends the transaction's record number `sequence` along one mapping. `cause` is given with an
 * exception mapping, and is otherwise NULL. */
bool mapper_follow(struct mapper *mapper, const struct mapping *mapping,
                   const struct record *record, uint64_t sequence, const struct last_error *cause,
                   struct error *error);

/* Whether EVENTACTIONS has asked the group to stop once this transaction is done. */
bool mapper_wants_stop(const struct mapper *mapper);

/* Whether the selection's lines need the whole old row of this table's updates and deletes. */
bool selection_needs_before(const struct selection *selection, const struct table *table);
/* Whether they may need a large value that an update leaves alone, and can be given whole rows. */
bool selection_needs_unchanged(const struct selection *selection, const struct table *table);
/* Whether its lines can be compiled for the table, given whole old rows. */
bool selection_fits(const struct selection *selection, const struct table *table,
                    struct error *error);
/* The lines that a table's records follow, in `arena`. Only the table's names are read. */
size_t selection_choose(struct arena *arena, const struct selection *selection,
                        const struct table *table, const struct table_rule ***chosen);
/* Whether one line, with no clause or switch, takes the table to its own name. Only the table's
 * names are read. */
bool selection_copies(const struct selection *selection, const struct table *table);
