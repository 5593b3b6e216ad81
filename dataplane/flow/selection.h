/* Which tables a group handles and what it does to them: its TABLE or MAP lines and their
 * exclusions. In every struct here, zero is the default. */
#pragma once

#include "dataplane/trail/record.h"

/* Names as the database spells them. `*` and `?` are wildcards; a backslash before one of them,
 * or before a backslash, makes it literal. */
struct table_pattern {
    const char *schema, *name;
};

/* The switches in force at a TABLE or MAP line. */
struct rule_switches {
    bool ignore_inserts, ignore_updates, ignore_deletes, ignore_truncates;
    bool insert_updates, insert_deletes, insert_all, update_deletes;
    bool update_befores;
    bool handle_collisions, insert_missing_updates, update_inserts;
};

enum error_action {
    ACTION_ABEND,
    ACTION_DISCARD,
    ACTION_EXCEPTION,
    ACTION_IGNORE,
    ACTION_RETRY,
    ACTION_TRANSACTION_ABORT,
    ACTION_TRANSACTION_DISCARD,
    ACTION_TRANSACTION_EXCEPTION,
};

#define STATE_NO_ROW "02000"
#define STATE_DUPLICATE "23505"

/* One REPERROR. */
struct error_rule {
    const char *state; /* a SQLSTATE, or NULL for DEFAULT */
    enum error_action action;
    int retries;
    int64_t delay;
};

/* One TABLE or MAP line. */
struct table_rule {
    struct table_pattern source;
    struct table_pattern target; /* a `*` stands for the source's name; a NULL keeps it */
    const char *place;           /* file:line:column, for messages */
    struct rule_switches switches;
    const struct clauses *clauses; /* see clauses.h; NULL if it has none but TARGET */
};

struct selection {
    const struct table_rule *rules;
    size_t rule_count;
    const struct table_pattern *excluded;
    size_t excluded_count;
    bool exclude_wildcards_only; /* a rule that names a table outright beats an exclusion */
};

/* One name against one half of a pattern. */
bool wildcard_matches(const char *pattern, const char *text);
bool pattern_matches(const struct table_pattern *pattern, const char *schema, const char *name);
bool pattern_has_wildcard(const struct table_pattern *pattern);
/* The name that one half of a rule's target gives to the source's `name`. */
const char *pattern_rename(struct arena *arena, const char *target, const char *name);

bool rule_renames(const struct table_rule *rule);
/* Whether the line changes nothing but names. */
bool rule_is_direct(const struct table_rule *rule);
/* Whether it depends on a table's columns that the line fits it. */
bool rule_reads_columns(const struct table_rule *rule);

/* Whether the rule takes the table and no exclusion does. A partition also answers to the name of
 * its root. Only the table's names are read. */
bool selection_rule_takes(const struct selection *selection, const struct table_rule *rule,
                          const struct table *table);
/* Whether it takes every table. */
bool selection_is_whole(const struct selection *selection);
/* Whether any rule takes the table. */
bool selection_takes(const struct selection *selection, const struct table *table);
