#include "dataplane/flow/selection.h"

#include "dataplane/base/buffer.h"
#include "dataplane/flow/clauses.h"

static bool is_escape(const char *pattern) {
    return pattern[0] == '\\' && pattern[1] != '\0';
}

static const char *after_character(const char *text) {
    do
        text++;
    while ((*text & 0xc0) == 0x80);
    return text;
}

/* Only the last star is ever retried, so the work is at most the product of the two lengths. */
bool wildcard_matches(const char *pattern, const char *text) {
    const char *after_star = NULL, *retry = NULL;
    while (*text != '\0') {
        if (*pattern == '*') {
            after_star = ++pattern;
            retry = text;
        } else if (*pattern == '?') {
            pattern++;
            text = after_character(text);
        } else if (pattern[is_escape(pattern)] == *text) {
            pattern += 1 + is_escape(pattern);
            text++;
        } else if (after_star != NULL) {
            pattern = after_star;
            text = retry = after_character(retry);
        } else {
            return false;
        }
    }
    return pattern[strspn(pattern, "*")] == '\0';
}

bool pattern_matches(const struct table_pattern *pattern, const char *schema, const char *name) {
    return wildcard_matches(pattern->name, name) && wildcard_matches(pattern->schema, schema);
}

static bool has_wildcard(const char *pattern) {
    for (; *pattern != '\0'; pattern += 1 + is_escape(pattern))
        if (*pattern == '*' || *pattern == '?')
            return true;
    return false;
}

bool pattern_has_wildcard(const struct table_pattern *pattern) {
    return has_wildcard(pattern->schema) || has_wildcard(pattern->name);
}

const char *pattern_rename(struct arena *arena, const char *target, const char *name) {
    AUTO_BUFFER out = {};
    for (const char *at = target != NULL ? target : "*"; *at != '\0'; at += 1 + is_escape(at)) {
        if (*at == '*')
            buffer_put_text(&out, name);
        else
            buffer_put_byte(&out, (uint8_t)at[is_escape(at)]);
    }
    return arena_text(arena, buffer_text(&out));
}

static bool answers_to(const struct table *table, const struct table_pattern *pattern) {
    return pattern_matches(pattern, table->schema, table->name) ||
           (table->root_name != NULL && table->root_name[0] != '\0' &&
            pattern_matches(pattern, table->root_schema, table->root_name));
}

bool selection_rule_takes(const struct selection *selection, const struct table_rule *rule,
                          const struct table *table) {
    if (!answers_to(table, &rule->source))
        return false;
    if (selection->exclude_wildcards_only && !pattern_has_wildcard(&rule->source))
        return true;
    for (size_t i = 0; i < selection->excluded_count; i++)
        if (answers_to(table, &selection->excluded[i]))
            return false;
    return true;
}

bool selection_takes(const struct selection *selection, const struct table *table) {
    for (size_t i = 0; i < selection->rule_count; i++)
        if (selection_rule_takes(selection, &selection->rules[i], table))
            return true;
    return false;
}

bool selection_is_whole(const struct selection *selection) {
    for (size_t i = 0; selection->excluded_count == 0 && i < selection->rule_count; i++)
        if (strcmp(selection->rules[i].source.schema, "*") == 0 &&
            strcmp(selection->rules[i].source.name, "*") == 0)
            return true;
    return false;
}

static bool keeps(const char *target, const char *source) {
    return target == NULL || strcmp(target, "*") == 0 || strcmp(target, source) == 0;
}

bool rule_renames(const struct table_rule *rule) {
    return !keeps(rule->target.schema, rule->source.schema) ||
           !keeps(rule->target.name, rule->source.name);
}

bool rule_is_direct(const struct table_rule *rule) {
    const struct rule_switches *switches = &rule->switches;
    return !(rule->clauses != NULL || switches->ignore_inserts || switches->ignore_updates ||
             switches->ignore_deletes || switches->ignore_truncates || switches->insert_updates ||
             switches->insert_deletes || switches->insert_all || switches->update_deletes);
}

bool rule_reads_columns(const struct table_rule *rule) {
    const struct clauses *clauses = rule->clauses;
    if (rule->switches.update_befores && rule->switches.insert_all)
        return true;
    return clauses != NULL &&
           (clauses->kept.count + clauses->dropped.count + clauses->key.count +
                    clauses->filter_count + clauses->tokens.count + clauses->lookup_count >
                0 ||
            clauses->has_column_map || clauses->conflicts != NULL || clauses->exception != NULL);
}
