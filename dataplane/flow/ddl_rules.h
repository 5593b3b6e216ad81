/* A group's DDL and DDLERROR parameters. A zeroed struct takes everything and tolerates nothing. */
#pragma once

#include "dataplane/flow/selection.h"

enum ddl_scope {
    DDL_ALL,
    DDL_MAPPED, /* about a table that the group handles */
    DDL_UNMAPPED,
    DDL_OTHER, /* about no table */
};

/* One INCLUDE or EXCLUDE. A NULL matches anything. */
struct ddl_rule {
    bool exclude;
    enum ddl_scope scope;
    const char *operation, *object_type, *text;
    struct table_pattern name;
};

struct ddl_filter {
    const struct ddl_rule *rules;
    size_t count;
};

struct ddl_response {
    const char *state; /* a SQLSTATE, or NULL for DEFAULT */
    bool ignore;
    int retries;
    struct ddl_filter filter;
};

struct ddl_rules {
    bool enabled;   /* an Extract captures DDL */
    bool sequences; /* and sequences, which come with DDL too */
    struct ddl_filter filter;
    const struct ddl_response *responses;
    size_t response_count;
};

/* Whether a NOTE_DDL passes: an INCLUDE matches it, or there is none, and no EXCLUDE does. */
bool ddl_filter_takes(const struct ddl_filter *filter, const struct record *note);
/* The DDLERROR for that SQLSTATE, or NULL. */
const struct ddl_response *ddl_rules_respond(const struct ddl_rules *rules,
                                             const struct record *note, const char *state);
