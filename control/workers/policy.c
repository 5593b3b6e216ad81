#include "control/workers/policy.h"

#include "dataplane/flow/fold.h"

static bool any_tolerates(const struct error_rule *rules, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (rules[i].action != ACTION_ABEND)
            return true;
    return false;
}

bool policy_is_tolerant(const struct replicat_config *config) {
    for (size_t i = 0; i < config->selection.rule_count; i++) {
        const struct table_rule *rule = &config->selection.rules[i];
        if (rule->switches.handle_collisions || rule->switches.insert_missing_updates ||
            rule->switches.update_inserts ||
            (rule->clauses != NULL &&
             any_tolerates(rule->clauses->error_rules, rule->clauses->error_rule_count)))
            return true;
    }
    return any_tolerates(config->error_rules, config->error_rule_count);
}

bool policy_has_conflict_rules(const struct replicat_config *config) {
    for (size_t i = 0; i < config->selection.rule_count; i++) {
        const struct clauses *clauses = config->selection.rules[i].clauses;
        if (clauses != NULL && clauses->conflicts != NULL)
            return true;
    }
    return false;
}

static bool any_judges_whole(const struct error_rule *rules, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (rules[i].action == ACTION_TRANSACTION_DISCARD ||
            rules[i].action == ACTION_TRANSACTION_EXCEPTION)
            return true;
    return false;
}

const char *policy_needs_whole(const struct replicat_config *config) {
    bool judges = any_judges_whole(config->error_rules, config->error_rule_count);
    for (size_t i = 0; i < config->selection.rule_count; i++) {
        const struct clauses *clauses = config->selection.rules[i].clauses;
        if (clauses != NULL && clauses->history == HISTORY_JOURNAL)
            return "JOURNAL";
        judges |=
            clauses != NULL && any_judges_whole(clauses->error_rules, clauses->error_rule_count);
    }
    return judges ? "TRANSDISCARD or TRANSEXCEPTION" : NULL;
}

static const struct error_rule *find_rule(const struct error_rule *rules, size_t count,
                                          const char *state) {
    const struct error_rule *general = NULL;
    for (size_t i = count; i-- > 0;) {
        if (rules[i].state != NULL && strcmp(rules[i].state, state) == 0)
            return &rules[i];
        if (rules[i].state == NULL && general == NULL)
            general = &rules[i];
    }
    return general;
}

struct error_rule policy_find(const struct replicat_config *config, const struct mapping *mapping,
                              const char *state) {
    const struct clauses *clauses = mapping->clauses;
    const struct error_rule *rule =
        find_rule(clauses->error_rules, clauses->error_rule_count, state);
    if (rule == NULL)
        rule = find_rule(config->error_rules, config->error_rule_count, state);
    return rule != NULL ? *rule : (struct error_rule){.action = ACTION_ABEND};
}

/* NULL unless the update gives every column. */
static const struct value *whole_row(const struct record *update, struct arena *arena) {
    size_t count = update->table->column_count;
    struct value *row = arena_zeroed(arena, count + 1, sizeof *row);
    for (size_t i = 0; i < count; i++) {
        row[i] = change_new_value(update, i);
        if (!value_is_known(row[i]))
            return NULL;
    }
    return row;
}

static void add_change(struct remedy *remedy, const struct record *like, enum record_kind kind,
                       const struct value *before, const struct value *after) {
    remedy->changes[remedy->count++] =
        (struct record){.kind = kind, .table = like->table, .before = before, .after = after};
}

bool policy_resolves(const struct rule_switches *switches, const struct record *change,
                     const char *state, struct arena *arena, struct remedy *remedy) {
    bool duplicate = strcmp(state, STATE_DUPLICATE) == 0,
         missing = strcmp(state, STATE_NO_ROW) == 0;
    bool handles = switches->handle_collisions;
    const struct value *row = change->kind == RECORD_UPDATE ? whole_row(change, arena) : NULL;
    remedy->count = 0;
    if (change->kind == RECORD_DELETE)
        return missing && handles;
    if (change->kind == RECORD_INSERT && duplicate && (handles || switches->update_inserts)) {
        add_change(remedy, change, RECORD_UPDATE, change->after, change->after);
    } else if (row != NULL && missing && (handles || switches->insert_missing_updates)) {
        add_change(remedy, change, RECORD_INSERT, NULL, row);
    } else if (row != NULL && duplicate && handles && change->before != NULL) {
        /* The row is there under both its old key and its new one. */
        add_change(remedy, change, RECORD_DELETE, change->before, NULL);
        add_change(remedy, change, RECORD_INSERT, NULL, row);
    }
    return remedy->count > 0;
}
