/* @RANGE gives each of several Replicats a share of one target table. They never change each
 * other's rows, and so need no common order. This is what keeps it so. */
#pragma once

#include "dataplane/flow/ddl_rules.h"

struct mapping;

/* The source's columns that decide whether a row is of this share, and their names on the target.
 */
struct share {
    int *columns;
    const char **names;
    size_t count;
};

/* A row that a change of its key moves to another share, without its large values. */
struct handover {
    const char *change; /* names the change, alike in all shares */
    const struct table *table;
    const struct value *key; /* the old row, with no more than its key */
};

typedef bool share_judge(void *context, const struct value *values, bool *own, struct error *error);

/* What shares need of a target. Each acts after all changes that the target has been given. */
struct share_driver {
    /* Names an index by which two rows can conflict although they differ in one of those columns.
     * `index` stays empty if the table has none. */
    bool (*find_tie)(void *target, const struct table *table, const char *const *columns,
                     size_t count, struct buffer *index, struct error *error);
    /* Shows the row as it stands to the other shares, at once, whatever becomes of the transaction.
     */
    bool (*hand_over)(void *target, const struct handover *handover, struct error *error);
    /* Waits for that, and gives the row. */
    const struct value *(*take_over)(void *target, const struct handover *handover,
                                     struct arena *arena, struct error *error);
    /* Shows the judge those columns of every row, and deletes the rows that it calls its own. */
    bool (*sweep)(void *target, const struct table *table, const struct share *share,
                  share_judge *judge, void *context, struct error *error);
};

struct share_target {
    const struct share_driver *driver; /* NULL where there is no database */
    void *handle;
};

/* For a mapping that splits `described`, the target's own table: refuses what the shares could not
 * keep right, and fills in `mapping->share`. */
bool share_plan(struct share_target target, struct arena *arena, struct mapping *mapping,
                const struct table *described, struct error *error);
/* For a trail that carries DDL: refuses a share that would run it on its table. */
bool share_check_ddl(const struct mapping *mapping, const struct ddl_filter *filter,
                     struct error *error);
