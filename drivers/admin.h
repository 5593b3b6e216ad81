/* What an administrator asks of a database, outside the data path. Every call makes its own
 * connection and may run on any thread. */
#pragma once

#include "dataplane/base/stop.h"
#include "dataplane/trail/catalog.h"
#include "drivers/driver.h"

/* How much of a changed row's old values the source logs. */
enum logging_change {
    LOGGING_UNCHANGED,
    LOGGING_KEYS, /* enough to find the row */
    LOGGING_ALL,
    LOGGING_RESTORED, /* as it was before Strait changed it */
};

struct table_logging {
    const char *schema, *name;
    const char *setting; /* in the database's own words */
    bool sufficient;     /* to replicate updates and deletes */
};

/* Where an Extract stands in the source's log. Zeros where the source does not know. */
struct source_standing {
    char name[64]; /* of the slot, or the like */
    struct source_position oldest, confirmed, current;
};

struct open_transaction {
    const char *id, *owner; /* `owner` describes the session */
    int64_t age;
};

enum checkpoint_table_action {
    CHECKPOINT_TABLE_ADD, /* unless it is there */
    CHECKPOINT_TABLE_FIND,
    CHECKPOINT_TABLE_DELETE,
};

#define CREATION_TIME_SIZE sizeof "yyyy-mm-dd hh:mi:ss"

typedef void table_logging_visitor(void *context, const struct table_logging *table);
typedef void open_transaction_visitor(void *context, const struct open_transaction *transaction);
/* Only the table's names are set. */
typedef bool table_chooser(void *context, const struct table *names);

struct admin_driver {
    /* Applies `change` to each selected table, and shows it as it then is. */
    bool (*visit_tables)(const struct endpoint *source, enum logging_change change,
                         table_logging_visitor *visit, void *context, struct error *error);
    /* Adds the captured tables that are chosen to the catalog, as their next changes would have
     * them. */
    bool (*describe_tables)(const struct endpoint *source, const struct stop *stop,
                            table_chooser *choose, void *context, struct catalog *catalog,
                            struct error *error);
    /* Has the source keep the changes from now on, for an Extract that has not yet run. Called
     * again, it takes in further tables. With no rules in the selection, it takes every table that
     * it can without altering one. */
    bool (*enrol)(const struct endpoint *source, const char *state_path, struct error *error);
    /* Whether the database holds this group's slot or checkpoint. NULL if a target of this kind
     * never changes its address. */
    bool (*knows)(const struct endpoint *endpoint, bool *known, struct error *error);
    bool (*read_standing)(const struct endpoint *source, struct source_standing *standing,
                          struct error *error);
    /* Those that have written and not committed, oldest first. */
    bool (*visit_transactions)(const struct endpoint *source, open_transaction_visitor *visit,
                               void *context, struct error *error);
    /* Acts on the endpoint's checkpoint table, and says when that was made. NULL if a target of
     * this kind has no tables. */
    bool (*checkpoint_table)(const struct endpoint *target, enum checkpoint_table_action action,
                             char created[CREATION_TIME_SIZE], struct error *error);
    /* A stopped Replicat's checkpoint in its target; zeroed if there is none. */
    bool (*read_position)(const struct endpoint *target, struct mark *mark, struct error *error);
    bool (*write_position)(const struct endpoint *target, const struct mark *mark,
                           struct error *error);
};
