/* The clauses of one TABLE or MAP line, as written. Each `place` is file:line:column. */
#pragma once

#include "dataplane/flow/expression.h"
#include "dataplane/flow/selection.h"

struct column_name {
    const char *name, *place;
};

struct column_list {
    const struct column_name *items;
    size_t count;
};

struct assignment {
    struct column_name target;
    struct expression value;
};

struct assignments {
    const struct assignment *items;
    size_t count;
};

#define OPERATION_BIT(record_kind) (1u << (record_kind))
#define ALL_OPERATIONS                                                                             \
    (OPERATION_BIT(RECORD_INSERT) | OPERATION_BIT(RECORD_UPDATE) | OPERATION_BIT(RECORD_DELETE))

/* A WHERE or a FILTER. */
struct filter {
    struct expression test;
    unsigned operations; /* the others pass untested */
};

/* A SQLEXEC clause. */
struct lookup {
    const char *id, *place;
    const char *query; /* with $1, $2 and so on for the parameters */
    struct assignments parameters;
    bool once;     /* its first result serves every row */
    bool required; /* finding no row is an error */
};

/* EVENTACTIONS, for each record that passes the line's filters. */
struct event_actions {
    bool ignore, discard, log, warn, stop, abort;
};

/* A table of changes that Strait creates and keeps in step with its source's columns. */
enum history_kind {
    HISTORY_NONE,
    HISTORY_TABLE,
    HISTORY_JOURNAL, /* with subscribers */
};

struct clauses {
    enum history_kind history;
    struct column_list kept, dropped, key; /* COLS, COLSEXCEPT, KEYCOLS */
    const struct filter *filters;
    size_t filter_count;
    bool has_column_map, use_defaults;
    struct assignments columns, tokens;
    const struct lookup *lookups;
    size_t lookup_count;
    struct event_actions events;
    struct conflict_rules *conflicts; /* see conflict.h; NULL if it has none */
    const struct error_rule *error_rules;
    size_t error_rule_count;
    bool exceptions_only;               /* takes what the MAP before it fails to apply */
    const struct table_rule *exception; /* MAPEXCEPTION, or NULL */
};
