#include "dataplane/flow/share.h"

#include "dataplane/flow/mapping.h"
#include "dataplane/trail/note.h"

enum use {
    UNREAD,
    READ,
    HASHED,
};

static void mark_uses(const struct expression *expression, enum use use, enum use *uses) {
    if (expression->kind == EXPRESSION_COLUMN)
        uses[expression->selector] = MAX(uses[expression->selector], use);
    if (expression->kind != EXPRESSION_CALL)
        return;
    for (size_t i = 0; i < expression->count; i++)
        mark_uses(&expression->arguments[i],
                  (expression->function->traits & TRAIT_SPLITS) != 0 ? HASHED : use, uses);
}

/* The name of a target column that copies the source's; or NULL. */
static const char *find_copy(const struct mapping *mapping, size_t column) {
    for (size_t i = 0; i < mapping->target->column_count; i++)
        if (mapping->columns[i].source == (int)column)
            return mapping->target->columns[i].name;
    return NULL;
}

/* A hashed column that is not copied is taken to live on in the target's key. */
static bool check_ties(struct share_target target, struct arena *arena,
                       const struct mapping *mapping, const struct table *described,
                       const enum use *uses, struct error *error) {
    const char **names = NULL;
    size_t count = 0;
    bool by_key = false;
    for (size_t i = 0; i < mapping->source->column_count; i++) {
        const char *copy = uses[i] == HASHED ? find_copy(mapping, i) : NULL;
        by_key |= uses[i] == HASHED && copy == NULL;
        if (copy != NULL)
            *(const char **)ARENA_PUSH(arena, names, count) = copy;
    }
    for (size_t i = 0; by_key && i < mapping->target->column_count; i++)
        if (mapping->target->columns[i].key)
            *(const char **)ARENA_PUSH(arena, names, count) = mapping->target->columns[i].name;
    AUTO_BUFFER index = {};
    return target.driver->find_tie(target.handle, described, names, count, &index, error) &&
           (index.size == 0 ||
            error_refuse(
                error,
                "Use one Replicat with APPLY_PARALLELISM, or give @RANGE only columns that "
                "every unique index of the table has, and whose equal values are spelt alike.",
                "%s: @RANGE cannot split %s.%s, since the shares could collide in its index %s",
                mapping->rule->place, described->schema, described->name, buffer_text(&index)));
}

static bool is_varying_text(const struct column *column) {
    return strcmp(column->native_type, "text") == 0 ||
           strncmp(column->native_type, "character varying", strlen("character varying")) == 0;
}

/* Whether the target gives back the text that the source's column had. */
static bool keeps_text(const struct column *column, const struct table *described,
                       const char *name) {
    struct error ignored;
    int number = name != NULL ? table_find_column(described, name, "", &ignored) : -1;
    if (number < 0)
        return false;
    const struct column *twin = &described->columns[number];
    return strcmp(column->native_type, twin->native_type) == 0 || is_varying_text(twin) ||
           (column->type == COLUMN_INTEGER && twin->type == COLUMN_INTEGER);
}

static bool refuse_truncates(const struct mapping *mapping, const char *cause,
                             struct error *error) {
    return error_refuse(
        error, "Put IGNORETRUNCATES before the line, or use one Replicat with APPLY_PARALLELISM.",
        "%s: at a TRUNCATE of %s.%s this share could not tell its rows, since %s",
        mapping->rule->place, mapping->source->schema, mapping->source->name, cause);
}

bool share_plan(struct share_target target, struct arena *arena, struct mapping *mapping,
                const struct table *described, struct error *error) {
    const struct table *source = mapping->source;
    const struct rule_switches *switches = &mapping->rule->switches;
    enum use *uses = arena_zeroed(arena, source->column_count + 1, sizeof *uses);
    const char *obstacle = NULL;
    for (size_t i = 0; i < mapping->clauses->filter_count; i++) {
        if (!mapping->filters[i].splits)
            continue;
        mark_uses(&mapping->filters[i].test, READ, uses);
        if (!mapping->filters[i].of_row)
            obstacle = "its filter is about changes";
    }
    if (!check_ties(target, arena, mapping, described, uses, error))
        return false;
    struct share *share = arena_zeroed(arena, 1, sizeof *share);
    share->columns = arena_zeroed(arena, source->column_count + 1, sizeof *share->columns);
    share->names = arena_zeroed(arena, source->column_count + 1, sizeof(const char *));
    for (size_t i = 0; i < source->column_count; i++) {
        if (uses[i] == UNREAD)
            continue;
        share->columns[share->count] = (int)i;
        const char *name = share->names[share->count++] = find_copy(mapping, i);
        if (!keeps_text(&source->columns[i], described, name))
            obstacle = arena_printf(arena, "the target does not keep %s as it is",
                                    source->columns[i].name);
    }
    mapping->share = obstacle == NULL ? share : NULL;
    return obstacle == NULL || switches->ignore_truncates ||
           refuse_truncates(mapping, obstacle, error);
}

bool share_check_ddl(const struct mapping *mapping, const struct ddl_filter *filter,
                     struct error *error) {
    const struct table *source = mapping->source;
    struct token tokens[] = {
        {"tag", "ALTER TABLE"}, {"schema", source->schema}, {"table", source->name}};
    struct record alteration = note_make(NOTE_DDL, source, tokens, COUNT_OF(tokens));
    return !mapping->splits || mapping->inserts_only || !ddl_filter_takes(filter, &alteration) ||
           error_refuse(error,
                        "Use one Replicat with APPLY_PARALLELISM; or put DDL EXCLUDE ALL in each "
                        "share, and change the target by hand.",
                        "%s: the Extract captures DDL, which every share of %s.%s would run",
                        mapping->rule->place, source->schema, source->name);
}
