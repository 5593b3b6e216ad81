/* Which tables a group handles: its TABLE or MAP lines and their exclusions. */
#pragma once

#include "dataplane/trail/record.h"

/* Names as the database spells them. `*` and `?` are wildcards; a backslash before one of them,
 * or before a backslash, makes it literal. */
struct table_pattern {
    const char *schema, *name;
};

/* One TABLE or MAP line. */
struct table_rule {
    struct table_pattern source;
    struct table_pattern target; /* a `*` stands for the source's name; NULLs keep both names */
    const char *place;           /* file:line:column, for messages */
};

struct selection {
    const struct table_rule *rules;
    size_t rule_count;
    const struct table_pattern *excluded;
    size_t excluded_count;
};

bool pattern_matches(const struct table_pattern *pattern, const char *schema, const char *name);
/* Whether a rule takes the table and no exclusion does. A partition also answers to the name of
 * its root. Only the table's names are read. */
bool selection_takes(const struct selection *selection, const struct table *table);
