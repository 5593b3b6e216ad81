#include "dataplane/flow/mapper.h"

#include "dataplane/flow/shaper.h"
#include "dataplane/trail/note.h"

struct mapper {
    struct mapper_options options;
    struct arena arena;
    struct mappings **mappings; /* by table number */
    size_t mapping_count;
    struct shaper shaper;
    uint64_t sequence;
    struct map loaded; /* the source of each target that is loaded, by name */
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
    map_free(&mapper->loaded);
    free(mapper->mappings);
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
    struct table first = mapping_rename(arena, a, table), second = mapping_rename(arena, b, table);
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
size_t selection_choose(struct arena *arena, const struct selection *selection,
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

static const char *find_lack(const struct mapper_options *options, const struct clauses *clauses) {
    if (clauses->lookup_count > 0 && options->look_up == NULL)
        return "SQLEXEC";
    if (clauses->history != HISTORY_NONE && options->provide == NULL)
        return "HISTORY or JOURNAL";
    return clauses->events.discard && options->discard == NULL ? "EVENTACTIONS (DISCARD)" : NULL;
}

/* CREATE TABLE AS sends its rows before the table can be given whole old rows. */
static struct mapping *compile_for_inserts(const struct mapping_planner *planner,
                                           const struct table_rule *rule, const struct table *table,
                                           struct error *error) {
    struct table_rule *narrowed = (void *)arena_copy(planner->arena, rule, sizeof *rule);
    const struct error *refusal = (void *)arena_copy(planner->arena, error, sizeof *error);
    narrowed->switches.ignore_updates = narrowed->switches.ignore_deletes = true;
    struct mapping *mapping = mapping_compile(planner, narrowed, table, false, error);
    if (mapping != NULL)
        mapping->refusal = refusal;
    return mapping;
}

static struct mapping_planner planner_of(struct mapper *mapper) {
    const struct mapper_options *options = &mapper->options;
    return (struct mapping_planner){&mapper->arena, options->catalog, options->describe,
                                    options->context, options->shares};
}

static struct mapping *compile(struct mapper *mapper, const struct table_rule *rule,
                               const struct table *table, bool is_exception, struct error *error) {
    const struct mapper_options *options = &mapper->options;
    const char *lack = rule->clauses != NULL ? find_lack(options, rule->clauses) : NULL;
    if (lack != NULL) {
        error_refuse(error,
                     "Put the clause in a MAP line of a Replicat that applies to a database.",
                     "%s: this group cannot do %s", rule->place, lack);
        return NULL;
    }
    struct mapping_planner planner = planner_of(mapper);
    struct mapping *mapping = mapping_compile(&planner, rule, table, is_exception, error);
    if (mapping == NULL && options->admits_inserts && !table->full_before)
        mapping = compile_for_inserts(&planner, rule, table, error);
    if (mapping != NULL && mapping->clauses->history != HISTORY_NONE &&
        !options->provide(options->context, mapping, error))
        return NULL;
    return mapping;
}

bool mapper_check_targets(struct mapper *mapper, struct error *error) {
    const struct selection *selection = mapper->options.selection;
    struct mapping_planner planner = planner_of(mapper);
    for (size_t i = 0; i < selection->rule_count; i++)
        if (!mapping_check_target(&planner, &selection->rules[i], error))
            return false;
    return true;
}

static struct mappings *compile_mappings(struct mapper *mapper, const struct table *table,
                                         struct error *error) {
    const struct selection *selection = mapper->options.selection;
    const struct table_rule **rules;
    struct mappings *mappings = arena_zeroed(&mapper->arena, 1, sizeof *mappings);
    size_t count = selection_choose(&mapper->arena, selection, table, &rules);
    for (size_t i = 0; i < count; i++) {
        struct mapping *mapping = compile(mapper, rules[i], table, false, error);
        const struct table_rule *exception = find_exception(selection, rules[i], table);
        if (mapping == NULL ||
            (exception != NULL &&
             (mapping->exception = compile(mapper, exception, table, true, error)) == NULL))
            return NULL;
        *(const struct mapping **)ARENA_PUSH(&mapper->arena, mappings->items, mappings->count) =
            mapping;
    }
    return mappings;
}

static bool provide_nothing(UNUSED void *context, UNUSED const struct mapping *mapping,
                            UNUSED struct error *error) {
    return true;
}

static bool check_mapping(const struct mapper_options *options, const struct mapping *mapping,
                          const struct ddl_filter *ddl, struct error *error) {
    return shaper_check_lookups(options, mapping->clauses, error) &&
           (ddl == NULL || options->shares.driver == NULL ||
            share_check_ddl(mapping, ddl, error)) &&
           (mapping->exception == NULL || check_mapping(options, mapping->exception, NULL, error));
}

bool mapper_check_table(struct mapper *mapper, const struct table *table,
                        const struct ddl_filter *ddl, struct error *error) {
    struct mapper trial = {.options = mapper->options};
    trial.options.catalog = catalog_new();
    if (trial.options.provide != NULL)
        trial.options.provide = provide_nothing;
    const struct mappings *mappings = compile_mappings(&trial, table, error);
    bool fits = mappings != NULL;
    for (size_t i = 0; fits && i < mappings->count; i++)
        fits = check_mapping(&trial.options, mappings->items[i], ddl, error);
    catalog_free(trial.options.catalog);
    arena_free(&trial.arena);
    return fits;
}

const struct mappings *mapper_mappings(struct mapper *mapper, const struct table *table,
                                       struct error *error) {
    while (mapper->mapping_count <= table->number)
        ARRAY_PUSH(mapper->mappings, mapper->mapping_count) = NULL;
    if (mapper->mappings[table->number] == NULL)
        mapper->mappings[table->number] = compile_mappings(mapper, table, error);
    return mapper->mappings[table->number];
}

void mapper_continue(struct mapper *mapper, const struct transaction *transaction,
                     struct trail_position position) {
    struct evaluation *evaluation = &mapper->shaper.evaluation;
    evaluation->transaction = transaction;
    evaluation->position = position;
}

void mapper_begin(struct mapper *mapper, const struct transaction *transaction,
                  struct trail_position position) {
    mapper_continue(mapper, transaction, position);
    mapper->sequence = 0;
    mapper->shaper.stop = false;
}

void mapper_skip(struct mapper *mapper) {
    mapper->sequence++;
}

static bool emit_renamed(const struct mapper *mapper, const struct mapping *mapping,
                         const struct record *record, struct error *error) {
    const struct mapper_options *options = &mapper->options;
    if (mapping->target == record->table)
        return options->emit(options->context, mapping, record, error);
    struct record renamed = *record;
    renamed.table = mapping->target;
    return options->emit(options->context, mapping, &renamed, error);
}

bool mapper_follow(struct mapper *mapper, const struct mapping *mapping,
                   const struct record *record, uint64_t sequence, const struct last_error *cause,
                   struct error *error) {
    if (mapping->direct)
        return emit_renamed(mapper, mapping, record, error);
    if (mapping->refusal != NULL &&
        (record->kind == RECORD_UPDATE || record->kind == RECORD_DELETE)) {
        *error = *mapping->refusal;
        return false;
    }
    mapper->shaper.evaluation.sequence = sequence;
    mapper->shaper.evaluation.last_error = cause;
    return shaper_follow(&mapper->shaper, mapping, record, error);
}

static const char *whole_name(struct arena *arena, const struct table *table) {
    bool part = table->root_name[0] != '\0';
    return arena_printf(arena, "%s.%s", part ? table->root_schema : table->schema,
                        part ? table->root_name : table->name);
}

/* Whether another line, for other tables, names the same target outright. */
static bool shares_target(const struct selection *selection, const struct mapping *mapping) {
    const struct table_pattern *target = &mapping->rule->target;
    for (size_t i = 0; target->schema != NULL && i < selection->rule_count; i++) {
        const struct table_rule *other = &selection->rules[i];
        if (other->target.schema != NULL && !pattern_has_wildcard(&other->target) &&
            strcmp(other->target.schema, target->schema) == 0 &&
            strcmp(other->target.name, target->name) == 0 &&
            !selection_rule_takes(selection, other, mapping->source))
            return true;
    }
    return false;
}

/* A load replaces all the rows of its target, so it must have that table to itself. */
static bool claim_target(struct mapper *mapper, const struct mapping *mapping,
                         struct error *error) {
    const char *source = whole_name(&mapper->arena, mapping->source);
    const char *target = whole_name(&mapper->arena, mapping->target);
    struct map_slot *slot = map_claim(&mapper->loaded, target, strlen(target));
    if (slot->value == NULL)
        slot->value = (void *)source;
    if (strcmp(slot->value, source) == 0 && !mapping->splits &&
        !shares_target(mapper->options.selection, mapping))
        return true;
    return error_refuse(error,
                        "Load the table before it is shared, or copy its rows by other means and "
                        "run the Extract without INITIALLOAD.",
                        "%s: a load of %s would replace the rows that %s has from elsewhere",
                        mapping->rule->place, source, target);
}

static bool map_load(struct mapper *mapper, const struct mapping *mapping,
                     const struct record *record, struct error *error) {
    const struct event_actions *events = &mapping->clauses->events;
    if (mapping->inserts_only || mapping->rule->switches.ignore_inserts || events->ignore)
        return true;
    bool claims = note_is(record, NOTE_LOAD_PLAN) || note_is(record, NOTE_LOAD_BEGIN);
    if (record->kind == RECORD_ROWS)
        return mapper_follow(mapper, mapping, record, 0, NULL, error);
    return (!claims || claim_target(mapper, mapping, error)) &&
           emit_renamed(mapper, mapping, record, error);
}

static bool map_names(struct mapper *mapper, const struct record *note, struct error *error) {
    struct mapping_planner planner = {.arena = &mapper->arena, .catalog = mapper->options.catalog};
    const struct table_rule **rules;
    size_t count = selection_choose(&mapper->arena, mapper->options.selection, note->table, &rules);
    for (size_t i = 0; i < count; i++)
        if (!map_load(mapper, mapping_of_names(&planner, rules[i], note->table), note, error))
            return false;
    return true;
}

/* A schema that comes with a load has the source's names. */
static bool wants_schema(const struct selection *selection) {
    for (const struct table_rule *rule = selection->rules;
         rule < selection->rules + selection->rule_count; rule++)
        if (!rule_renames(rule))
            return true;
    return false;
}

bool mapper_map(struct mapper *mapper, const struct record *record, struct error *error) {
    const struct mapper_options *options = &mapper->options;
    if (record->table == NULL)
        return (note_is(record, NOTE_LOAD_STEP) && !wants_schema(options->selection)) ||
               options->emit(options->context, NULL, record, error);
    if (record->kind == RECORD_NOTE && record->table->column_count == 0)
        return map_names(mapper, record, error);
    const struct mappings *mappings = mapper_mappings(mapper, record->table, error);
    if (mappings == NULL)
        return false;
    bool of_load = record->kind == RECORD_ROWS || record->kind == RECORD_NOTE;
    mapper->sequence++;
    for (size_t i = 0; i < mappings->count; i++)
        if (!(of_load ? map_load(mapper, mappings->items[i], record, error)
                      : mapper_follow(mapper, mappings->items[i], record, mapper->sequence, NULL,
                                      error)))
            return false;
    return true;
}

bool mapper_wants_stop(const struct mapper *mapper) {
    return mapper->shaper.stop;
}

static bool compiles(const struct selection *selection, struct table table, bool full_before,
                     struct error *error) {
    CLEANUP(arena_free) struct arena arena = {};
    struct mapping_planner planner = {.arena = &arena, .catalog = catalog_new()};
    const struct table_rule **rules;
    size_t left = selection_choose(&arena, selection, &table, &rules);
    table.full_before = full_before;
    while (left > 0 && mapping_compile(&planner, rules[left - 1], &table, false, error) != NULL)
        left--;
    catalog_free(planner.catalog);
    return left == 0;
}

bool selection_needs_before(const struct selection *selection, const struct table *table) {
    struct error ignored;
    for (size_t i = 0; i < selection->rule_count; i++)
        if (selection->rules[i].switches.update_befores &&
            selection_rule_takes(selection, &selection->rules[i], table))
            return true;
    return !compiles(selection, *table, false, &ignored) &&
           compiles(selection, *table, true, &ignored);
}

bool selection_needs_unchanged(const struct selection *selection, const struct table *table) {
    CLEANUP(arena_free) struct arena arena = {};
    struct mapping_planner planner = {.arena = &arena, .catalog = catalog_new()};
    const struct table_rule **rules;
    struct error ignored;
    bool needs = false;
    for (size_t i = selection_choose(&arena, selection, table, &rules); i > 0; i--) {
        const struct mapping *mapping =
            mapping_compile(&planner, rules[i - 1], table, false, &ignored);
        needs |= mapping != NULL && mapping_needs_unchanged(mapping);
    }
    catalog_free(planner.catalog);
    return needs && compiles(selection, *table, true, &ignored);
}

bool selection_fits(const struct selection *selection, const struct table *table,
                    struct error *error) {
    struct error ignored;
    return compiles(selection, *table, table->full_before, error) ||
           (!table->full_before && compiles(selection, *table, true, &ignored));
}

bool selection_copies(const struct selection *selection, const struct table *table) {
    CLEANUP(arena_free) struct arena arena = {};
    const struct table_rule **rules;
    for (size_t i = selection_choose(&arena, selection, table, &rules); i > 0; i--)
        if (rule_is_direct(rules[i - 1]) &&
            same_target(&arena, rules[i - 1], &(struct table_rule){.source = {"*", "*"}}, table))
            return true;
    return false;
}
