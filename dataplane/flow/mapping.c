#include "dataplane/flow/mapping.h"

#include "dataplane/flow/conflict.h"

struct plan {
    struct arena *arena;
    struct mapping *mapping;
    const struct table *source;
    const struct table *described; /* the target's own definition, or NULL */
    struct table target;
    struct column *columns;
    const struct column **outside_key; /* for each target column, a non-key column that it reads */
    const struct column *lookup_outside_key;
    int *range_key;
    size_t range_key_count;
    struct error *error;
};

static const struct clauses no_clauses;

struct table mapping_rename(struct arena *arena, const struct table_rule *rule,
                            const struct table *source) {
    const struct table_pattern *to = &rule->target;
    struct table table = *source;
    table.schema = pattern_rename(arena, to->schema, source->schema);
    table.name = pattern_rename(arena, to->name, source->name);
    if (source->root_name[0] == '\0')
        return table;
    if (rule->clauses != NULL && rule->clauses->history != HISTORY_NONE) {
        table.schema = pattern_rename(arena, to->schema, source->root_schema);
        table.name = pattern_rename(arena, to->name, source->root_name);
        table.root_schema = table.root_name = table.bound = "";
        return table;
    }
    if (pattern_matches(&rule->source, source->root_schema, source->root_name)) {
        table.root_schema = pattern_rename(arena, to->schema, source->root_schema);
        table.root_name = pattern_rename(arena, to->name, source->root_name);
        /* A name without a wildcard is the root's. */
        if (strcmp(table.root_name, table.name) == 0)
            table.name = source->name;
    } else if (strcmp(table.schema, source->schema) != 0 || strcmp(table.name, source->name) != 0) {
        table.root_schema = table.root_name = table.bound = "";
    }
    return table;
}

static bool refuse_without_before(const struct plan *plan, const char *place, const char *what,
                                  const struct column *column) {
    const struct table *source = plan->source;
    error_set(
        plan->error, ERROR_FAILED,
        "%s: %s needs the old value of %s, which the updates and deletes of %s.%s do not carry",
        place, what, column->name, source->schema, source->name);
    return error_hint(
        plan->error,
        "Capture whole rows: put GETUPDATEBEFORES before the Extract's TABLE line, or "
        "run ADD TRANDATA %s.%s ALLCOLS. Then position this group after that moment.",
        source->schema, source->name);
}

static bool applies(const struct plan *plan, enum record_kind kind) {
    const struct rule_switches *switches = &plan->mapping->rule->switches;
    return kind == RECORD_UPDATE ? !switches->ignore_updates : !switches->ignore_deletes;
}

static bool bind(struct plan *plan, const struct expression *expression, struct expression *bound,
                 struct binding *binding) {
    *binding = (struct binding){plan->arena, plan->source, plan->range_key, plan->range_key_count};
    if (!expression_bind(binding, expression, bound, plan->error))
        return false;
    if ((binding->traits & TRAIT_LOOKS_UP) != 0 && binding->outside_key == NULL)
        binding->outside_key = plan->lookup_outside_key;
    if (binding->before_outside_key != NULL && !plan->source->full_before &&
        (applies(plan, RECORD_UPDATE) || applies(plan, RECORD_DELETE)))
        return refuse_without_before(plan, expression->place, "@BEFORE",
                                     binding->before_outside_key);
    return true;
}

static struct expression *bind_all(struct plan *plan, const struct assignments *list,
                                   const struct column **outside_key) {
    struct expression *bound = arena_zeroed(plan->arena, list->count + 1, sizeof *bound);
    for (size_t i = 0; i < list->count; i++) {
        struct binding binding;
        if (!bind(plan, &list->items[i].value, &bound[i], &binding))
            return NULL;
        if (binding.outside_key != NULL)
            *outside_key = binding.outside_key;
    }
    return bound;
}

static bool plan_lookups_and_tokens(struct plan *plan) {
    struct mapping *mapping = plan->mapping;
    const struct clauses *clauses = mapping->clauses;
    const struct column *unused;
    mapping->lookup_parameters =
        arena_zeroed(plan->arena, clauses->lookup_count + 1, sizeof(struct expression *));
    for (size_t i = 0; i < clauses->lookup_count; i++) {
        mapping->lookup_parameters[i] =
            bind_all(plan, &clauses->lookups[i].parameters, &plan->lookup_outside_key);
        if (mapping->lookup_parameters[i] == NULL)
            return false;
    }
    mapping->tokens = bind_all(plan, &clauses->tokens, &unused);
    return mapping->tokens != NULL;
}

static bool plan_filters(struct plan *plan) {
    struct mapping *mapping = plan->mapping;
    const struct clauses *clauses = mapping->clauses;
    mapping->filters =
        arena_zeroed(plan->arena, clauses->filter_count + 1, sizeof *mapping->filters);
    for (size_t i = 0; i < clauses->filter_count; i++) {
        struct mapping_filter *filter = &mapping->filters[i];
        struct binding binding;
        if (!bind(plan, &clauses->filters[i].test, &filter->test, &binding))
            return false;
        filter->operations = clauses->filters[i].operations;
        filter->of_row = filter->operations == ALL_OPERATIONS && !plan->mapping->inserts_only &&
                         !clauses->events.ignore && !clauses->events.discard &&
                         (binding.traits & (TRAIT_EVENT | TRAIT_LOOKS_UP)) == 0;
        filter->splits = (binding.traits & TRAIT_SPLITS) != 0;
        mapping->splits |= filter->splits;
        bool reads_old_row = (filter->of_row && applies(plan, RECORD_UPDATE)) ||
                             ((filter->operations & OPERATION_BIT(RECORD_DELETE)) != 0 &&
                              applies(plan, RECORD_DELETE));
        if (reads_old_row && binding.outside_key != NULL && !plan->source->full_before)
            return refuse_without_before(plan, filter->test.place, "the filter",
                                         binding.outside_key);
    }
    return true;
}

static int find_column(const struct table *table, const char *name) {
    for (size_t i = 0; i < table->column_count; i++)
        if (strcmp(table->columns[i].name, name) == 0)
            return (int)i;
    return -1;
}

static bool mark_listed(struct plan *plan, const struct column_list *list, bool *marks, bool mark) {
    for (size_t i = 0; i < list->count; i++) {
        int number =
            table_find_column(plan->source, list->items[i].name, list->items[i].place, plan->error);
        if (number < 0)
            return false;
        marks[number] = mark;
    }
    return true;
}

/* The place of the target's column of that name, which is added if it is new. */
static size_t claim_column(struct plan *plan, const char *name) {
    int found = find_column(&plan->target, name);
    return found >= 0 ? (size_t)found : plan->target.column_count++;
}

static void copy_column(struct plan *plan, size_t place, const char *name, int number) {
    const struct column *column = &plan->source->columns[number];
    plan->columns[place] = (struct column){name, column->native_type, column->type, false};
    plan->mapping->columns[place] = (struct mapping_column){.source = number, .stable = true};
    plan->outside_key[place] = column->key ? NULL : column;
}

static bool plan_copied_columns(struct plan *plan) {
    const struct clauses *clauses = plan->mapping->clauses;
    const struct table *source = plan->source;
    bool *kept = arena_take(plan->arena, source->column_count + 1);
    memset(kept, clauses->kept.count == 0, source->column_count);
    if (!mark_listed(plan, &clauses->kept, kept, true) ||
        !mark_listed(plan, &clauses->dropped, kept, false))
        return false;
    for (size_t i = 0; i < source->column_count; i++) {
        const char *name = source->columns[i].name;
        bool by_default = clauses->use_defaults &&
                          (plan->described == NULL || find_column(plan->described, name) >= 0);
        if (kept[i] && (!clauses->has_column_map || by_default))
            copy_column(plan, plan->target.column_count++, name, (int)i);
    }
    return true;
}

static bool plan_assignment(struct plan *plan, const struct assignment *assignment) {
    const struct column_name *name = &assignment->target;
    struct column column = {name->name, "text", COLUMN_TEXT, false};
    if (plan->described != NULL) {
        int number = table_find_column(plan->described, name->name, name->place, plan->error);
        if (number < 0)
            return false;
        column.type = plan->described->columns[number].type;
        column.native_type = plan->described->columns[number].native_type;
    }
    struct expression value;
    struct binding binding;
    if (!bind(plan, &assignment->value, &value, &binding))
        return false;
    size_t place = claim_column(plan, name->name);
    if (value.kind == EXPRESSION_COLUMN) {
        copy_column(plan, place, name->name, value.selector);
        return true;
    }
    plan->columns[place] = column;
    plan->outside_key[place] = binding.outside_key;
    plan->mapping->columns[place] = (struct mapping_column){
        .source = -1,
        .value = value,
        .stable = (binding.traits & TRAIT_EVENT) == 0,
        .many_columns = binding.many_columns || (binding.traits & TRAIT_LOOKS_UP) != 0};
    return true;
}

static bool plan_columns(struct plan *plan) {
    struct mapping *mapping = plan->mapping;
    const struct assignments *assigned = &mapping->clauses->columns;
    size_t room = plan->source->column_count + assigned->count + 1;
    plan->target.columns = plan->columns = arena_zeroed(plan->arena, room, sizeof *plan->columns);
    plan->target.column_count = 0;
    plan->outside_key = arena_zeroed(plan->arena, room, sizeof(const struct column *));
    mapping->columns = arena_zeroed(plan->arena, room, sizeof *mapping->columns);
    if (!plan_copied_columns(plan))
        return false;
    for (size_t i = 0; i < assigned->count; i++)
        if (!plan_assignment(plan, &assigned->items[i]))
            return false;
    size_t count = plan->target.column_count;
    mapping->reshapes = count != plan->source->column_count;
    for (size_t i = 0; i < count; i++)
        mapping->reshapes |= mapping->columns[i].source != (int)i;
    if (mapping->reshapes && (count == 0 || count > TABLE_COLUMN_LIMIT))
        return error_set(plan->error, ERROR_FAILED,
                         "%s: this gives %s.%s %zu columns; it needs 1 to %d", mapping->rule->place,
                         plan->target.schema, plan->target.name, count, TABLE_COLUMN_LIMIT);
    return true;
}

/* These three mark the target's key and return true, or mark nothing. */
static bool mark_keys(struct plan *plan, const int *places, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (places[i] < 0 || !plan->mapping->columns[places[i]].stable)
            return false;
    for (size_t i = 0; i < count; i++)
        plan->columns[places[i]].key = true;
    return count > 0;
}

static bool take_target_key(struct plan *plan, int *places) {
    size_t count = 0;
    for (size_t i = 0; plan->described != NULL && i < plan->described->column_count; i++)
        if (plan->described->columns[i].key)
            places[count++] = find_column(&plan->target, plan->described->columns[i].name);
    return mark_keys(plan, places, count);
}

static bool take_source_key(struct plan *plan, int *places) {
    size_t count = 0;
    for (size_t i = 0; i < plan->source->column_count; i++) {
        if (!plan->source->columns[i].key)
            continue;
        places[count] = -1;
        for (size_t j = plan->target.column_count; j > 0; j--)
            if (plan->mapping->columns[j - 1].source == (int)i)
                places[count] = (int)j - 1;
        count++;
    }
    return mark_keys(plan, places, count);
}

static bool take_named_key(struct plan *plan) {
    const struct column_list *named = &plan->mapping->clauses->key;
    for (const struct column_name *name = named->items; name < named->items + named->count;
         name++) {
        int place = table_find_column(&plan->target, name->name, name->place, plan->error);
        if (place < 0)
            return false;
        if (!plan->mapping->inserts_only && !mark_keys(plan, &place, 1))
            return error_refuse(plan->error, "Choose columns that the row's own values decide.",
                                "%s: %s differs from one change to the next, so it cannot be a key",
                                name->place, name->name);
    }
    return true;
}

static bool plan_key(struct plan *plan) {
    struct mapping *mapping = plan->mapping;
    if (!take_named_key(plan))
        return false;
    if (plan->mapping->inserts_only)
        return true;
    int *places = arena_zeroed(plan->arena, TABLE_COLUMN_LIMIT, sizeof *places);
    mapping->keyed = mapping->clauses->key.count > 0 || take_target_key(plan, places) ||
                     take_source_key(plan, places);
    if (!applies(plan, RECORD_UPDATE) && !applies(plan, RECORD_DELETE))
        return true;
    bool stable = true;
    for (size_t i = 0; i < plan->target.column_count; i++) {
        stable &= mapping->columns[i].stable;
        if (plan->columns[i].key && plan->outside_key[i] != NULL && !plan->source->full_before)
            return refuse_without_before(plan, mapping->rule->place, "the key",
                                         plan->outside_key[i]);
    }
    /* Without a key, a row is found by all its values. */
    if (mapping->keyed || (stable && !table_has_key(plan->source)))
        return true;
    return error_refuse(plan->error, "Map the key's columns, or name another key with KEYCOLS.",
                        "%s: no key is left by which to find the rows of %s.%s",
                        mapping->rule->place, plan->target.schema, plan->target.name);
}

static bool is_listed(const struct column_list *list, const char *name) {
    for (size_t i = 0; i < list->count; i++)
        if (strcmp(list->items[i].name, name) == 0)
            return true;
    return false;
}

/* KEYCOLS, else the source's key, else the target's, else all columns if the target has none. */
static void find_range_key(struct plan *plan) {
    const struct column_list *named = &plan->mapping->clauses->key;
    const struct table *source = plan->source, *target = plan->described;
    bool by_target = named->count == 0 && target != NULL && !table_has_key(source);
    bool by_all = by_target && !table_has_key(target);
    for (size_t i = 0; i < source->column_count; i++) {
        const struct column *column = &source->columns[i];
        int twin = by_target ? find_column(target, column->name) : -1;
        if (named->count > 0 ? is_listed(named, column->name)
                             : column->key || by_all || (twin >= 0 && target->columns[twin].key))
            *(int *)ARENA_PUSH(plan->arena, plan->range_key, plan->range_key_count) = (int)i;
    }
}

/* The changes of a table with whole old rows mark no key, so its load must not count on one. */
static const struct table *without_key(struct arena *arena, const struct table *table) {
    struct table *copy = arena_take(arena, sizeof *copy);
    struct column *columns = arena_zeroed(arena, table->column_count + 1, sizeof *columns);
    for (size_t i = 0; i < table->column_count; i++) {
        columns[i] = table->columns[i];
        columns[i].key = false;
    }
    *copy = *table;
    copy->columns = columns;
    return copy;
}

static bool check_before_rows(struct plan *plan) {
    const struct table_rule *rule = plan->mapping->rule;
    if (!rule->switches.update_befores || !plan->mapping->inserts_only || plan->source->full_before)
        return true;
    for (size_t i = 0; i < plan->target.column_count; i++)
        if (plan->outside_key[i] != NULL)
            return refuse_without_before(plan, rule->place, "GETUPDATEBEFORES",
                                         plan->outside_key[i]);
    return true;
}

static bool check_mapped(struct plan *plan, const struct column_list *list) {
    for (const struct column_name *each = list->items; each < list->items + list->count; each++)
        if (table_find_column(&plan->target, each->name, each->place, plan->error) < 0)
            return error_hint(plan->error, "Name a column that the MAP gives a value.");
    return true;
}

static bool check_conflict_columns(struct plan *plan) {
    const struct conflict_rules *rules = plan->mapping->clauses->conflicts;
    if (rules == NULL)
        return true;
    for (size_t i = 0; i < rules->resolution_count; i++)
        if (!check_mapped(plan, &rules->resolutions[i].decider) ||
            !check_mapped(plan, &rules->resolutions[i].columns))
            return false;
    return check_mapped(plan, &rules->on_update.columns) &&
           check_mapped(plan, &rules->on_delete.columns);
}

static struct mapping *new_mapping(const struct mapping_planner *planner,
                                   const struct table_rule *rule, const struct table *source,
                                   bool is_exception) {
    const struct rule_switches *switches = &rule->switches;
    struct mapping *mapping = arena_zeroed(planner->arena, 1, sizeof *mapping);
    *mapping =
        (struct mapping){.rule = rule,
                         .clauses = rule->clauses != NULL ? rule->clauses : &no_clauses,
                         .source = source,
                         .inserts_only = is_exception || switches->insert_all ||
                                         (switches->insert_updates && switches->insert_deletes)};
    return mapping;
}

struct mapping *mapping_of_names(const struct mapping_planner *planner,
                                 const struct table_rule *rule, const struct table *source) {
    struct mapping *mapping = new_mapping(planner, rule, source, false);
    struct table target = mapping_rename(planner->arena, rule, source);
    mapping->target = catalog_add(planner->catalog, &target);
    return mapping;
}

struct mapping *mapping_compile(const struct mapping_planner *planner,
                                const struct table_rule *rule, const struct table *source,
                                bool is_exception, struct error *error) {
    struct mapping *mapping = new_mapping(planner, rule, source, is_exception);
    struct plan plan = {.arena = planner->arena,
                        .mapping = mapping,
                        .source = source,
                        .target = mapping_rename(planner->arena, rule, source),
                        .error = error};
    mapping->direct = rule_is_direct(rule) && !is_exception;
    if (rule->clauses != NULL && rule->clauses->history == HISTORY_NONE &&
        planner->describe != NULL &&
        !planner->describe(planner->context, &plan.target, &plan.described, error))
        return NULL;
    if (!mapping->direct) {
        plan.source = source->full_before ? without_key(plan.arena, source) : source;
        find_range_key(&plan);
    }
    if (!mapping->direct &&
        !(plan_lookups_and_tokens(&plan) && plan_filters(&plan) && plan_columns(&plan) &&
          plan_key(&plan) && check_before_rows(&plan) && check_conflict_columns(&plan)))
        return NULL;
    mapping->target = catalog_add(planner->catalog, &plan.target);
    bool shared = mapping->splits && !mapping->inserts_only && plan.described != NULL &&
                  planner->shares.driver != NULL;
    return !shared || share_plan(planner->shares, plan.arena, mapping, plan.described, error)
               ? mapping
               : NULL;
}

bool mapping_check_target(const struct mapping_planner *planner, const struct table_rule *rule,
                          struct error *error) {
    const struct clauses *clauses = rule->clauses;
    if (clauses == NULL || clauses->history != HISTORY_NONE || planner->describe == NULL ||
        rule->target.schema == NULL || pattern_has_wildcard(&rule->target))
        return true;
    struct table nameless = {
        .schema = "", .name = "", .root_schema = "", .root_name = "", .bound = ""};
    struct table named = mapping_rename(planner->arena, rule, &nameless);
    const struct table *target;
    if (!planner->describe(planner->context, &named, &target, error))
        return false;
    size_t assigned = clauses->columns.count;
    for (size_t i = 0; target != NULL && i < assigned + clauses->key.count; i++) {
        const struct column_name *column =
            i < assigned ? &clauses->columns.items[i].target : &clauses->key.items[i - assigned];
        if (table_find_column(target, column->name, column->place, error) < 0)
            return false;
    }
    return clauses->exception == NULL || mapping_check_target(planner, clauses->exception, error);
}

bool mapping_needs_unchanged(const struct mapping *mapping) {
    if (mapping->direct || mapping->inserts_only || mapping->rule->switches.ignore_updates)
        return false;
    bool needs = false;
    for (size_t i = 0; i < mapping->clauses->filter_count; i++)
        needs |= mapping->filters[i].of_row;
    for (size_t i = 0; i < mapping->target->column_count; i++)
        needs |= mapping->columns[i].many_columns;
    return needs;
}
