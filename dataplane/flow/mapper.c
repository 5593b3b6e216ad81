#include "dataplane/flow/mapper.h"

#include "dataplane/flow/shaper.h"

struct mapper {
    struct mapper_options options;
    struct arena arena;
    struct routes **routes; /* by table number */
    size_t route_count;
    struct shaper shaper;
};

struct mapper *mapper_new(const struct mapper_options *options) {
    struct mapper *mapper = memory_zeroed(1, sizeof *mapper);
    mapper->options = *options;
    shaper_open(&mapper->shaper, &mapper->options);
    return mapper;
}

void mapper_free(struct mapper *mapper) {
    if (mapper == NULL)
        return;
    shaper_close(&mapper->shaper);
    arena_free(&mapper->arena);
    free(mapper->routes);
    free(mapper);
}

static bool is_for_exceptions(const struct table_rule *rule) {
    return rule->clauses != NULL && rule->clauses->exceptions_only;
}

/* The line that takes what `rule` fails to apply to the table; or NULL. */
static const struct table_rule *find_exception(const struct selection *selection,
                                               const struct table_rule *rule,
                                               const struct table *table) {
    if (rule->clauses != NULL && rule->clauses->exception != NULL)
        return rule->clauses->exception;
    while (++rule < selection->rules + selection->rule_count)
        if (is_for_exceptions(rule) && selection_rule_takes(selection, rule, table))
            return rule;
    return NULL;
}

static bool same_target(struct arena *arena, const struct table_rule *a, const struct table_rule *b,
                        const struct table *table) {
    struct table first = route_rename(arena, a, table), second = route_rename(arena, b, table);
    return strcmp(first.schema, second.schema) == 0 && strcmp(first.name, second.name) == 0 &&
           strcmp(first.root_name, second.root_name) == 0;
}

/* Applying both would double the rows, or let through what the narrower line holds back. */
static bool yields_to(const struct table_rule *rule, const struct table_rule *other) {
    bool wild = pattern_has_wildcard(&rule->source);
    if (wild != pattern_has_wildcard(&other->source))
        return wild;
    return other < rule && rule->clauses == NULL && other->clauses == NULL &&
           memcmp(&rule->switches, &other->switches, sizeof rule->switches) == 0;
}

/* The lines that apply to the table, in `arena`. */
static size_t choose_rules(struct arena *arena, const struct selection *selection,
                           const struct table *table, const struct table_rule ***chosen) {
    const struct table_rule **taking = NULL;
    size_t taking_count = 0, count = 0;
    for (const struct table_rule *rule = selection->rules;
         rule < selection->rules + selection->rule_count; rule++)
        if (!is_for_exceptions(rule) && selection_rule_takes(selection, rule, table))
            *(const struct table_rule **)ARENA_PUSH(arena, taking, taking_count) = rule;
    *chosen = NULL;
    for (size_t i = 0; i < taking_count; i++) {
        bool yields = false;
        for (size_t j = 0; j < taking_count && !yields; j++)
            yields =
                yields_to(taking[i], taking[j]) && same_target(arena, taking[i], taking[j], table);
        if (!yields)
            *(const struct table_rule **)ARENA_PUSH(arena, *chosen, count) = taking[i];
    }
    return count;
}

static struct route *compile(struct mapper *mapper, const struct table_rule *rule,
                             const struct table *table, bool is_exception, struct error *error) {
    const struct mapper_options *options = &mapper->options;
    const struct clauses *clauses = rule->clauses;
    if (clauses != NULL && ((clauses->lookup_count > 0 && options->look_up == NULL) ||
                            (clauses->events.discard && options->discard == NULL))) {
        error_refuse(error,
                     "Put the clause in a MAP line of a Replicat that applies to a database.",
                     "%s: this group cannot do %s", rule->place,
                     clauses->lookup_count > 0 ? "SQLEXEC" : "EVENTACTIONS (DISCARD)");
        return NULL;
    }
    struct route_planner planner = {&mapper->arena, options->catalog, options->describe,
                                    options->context};
    return route_compile(&planner, rule, table, is_exception, error);
}

static struct routes *compile_routes(struct mapper *mapper, const struct table *table,
                                     struct error *error) {
    const struct selection *selection = mapper->options.selection;
    const struct table_rule **rules;
    struct routes *routes = arena_zeroed(&mapper->arena, 1, sizeof *routes);
    size_t count = choose_rules(&mapper->arena, selection, table, &rules);
    for (size_t i = 0; i < count; i++) {
        struct route *route = compile(mapper, rules[i], table, false, error);
        const struct table_rule *exception = find_exception(selection, rules[i], table);
        if (route == NULL ||
            (exception != NULL &&
             (route->exception = compile(mapper, exception, table, true, error)) == NULL))
            return NULL;
        *(const struct route **)ARENA_PUSH(&mapper->arena, routes->items, routes->count) = route;
    }
    return routes;
}

const struct routes *mapper_routes(struct mapper *mapper, const struct table *table,
                                   struct error *error) {
    while (mapper->route_count <= table->number)
        ARRAY_PUSH(mapper->routes, mapper->route_count) = NULL;
    if (mapper->routes[table->number] == NULL)
        mapper->routes[table->number] = compile_routes(mapper, table, error);
    return mapper->routes[table->number];
}

void mapper_begin(struct mapper *mapper, const struct transaction *transaction,
                  struct trail_position position) {
    struct evaluation *evaluation = &mapper->shaper.evaluation;
    evaluation->transaction = transaction;
    evaluation->position = position;
    evaluation->sequence = 0;
}

void mapper_count(struct mapper *mapper) {
    mapper->shaper.evaluation.sequence++;
}

bool mapper_follow(struct mapper *mapper, const struct route *route, const struct record *record,
                   const struct last_error *cause, struct error *error) {
    const struct mapper_options *options = &mapper->options;
    if (route->direct && route->target == record->table)
        return options->emit(options->context, route, record, error);
    if (route->direct) {
        struct record renamed = *record;
        renamed.table = route->target;
        return options->emit(options->context, route, &renamed, error);
    }
    mapper->shaper.evaluation.last_error = cause;
    return shaper_follow(&mapper->shaper, route, record, error);
}

bool mapper_map(struct mapper *mapper, const struct record *record, struct error *error) {
    const struct routes *routes = mapper_routes(mapper, record->table, error);
    if (routes == NULL)
        return false;
    mapper_count(mapper);
    for (size_t i = 0; i < routes->count; i++)
        if (!mapper_follow(mapper, routes->items[i], record, NULL, error))
            return false;
    return true;
}

bool mapper_wants_stop(const struct mapper *mapper) {
    return mapper->shaper.stop;
}

bool selection_needs_before(const struct selection *selection, const struct table *table) {
    CLEANUP(arena_free) struct arena arena = {0};
    struct route_planner planner = {.arena = &arena, .catalog = catalog_new()};
    struct table narrow = *table, whole = *table;
    narrow.full_before = false;
    whole.full_before = true;
    const struct table_rule **rules;
    struct error ignored;
    bool needs = false;
    for (size_t i = choose_rules(&arena, selection, table, &rules); i > 0 && !needs; i--)
        needs = rules[i - 1]->switches.update_befores ||
                (route_compile(&planner, rules[i - 1], &narrow, false, &ignored) == NULL &&
                 route_compile(&planner, rules[i - 1], &whole, false, &ignored) != NULL);
    catalog_free(planner.catalog);
    return needs;
}
