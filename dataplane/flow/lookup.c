/* The SQLEXEC clauses of a mapping, each run at most once for an image of a row. */
#include "dataplane/flow/shaper.h"

enum datum_kind shaper_run_lookup(struct shaper *shaper, size_t number) {
    struct evaluation *evaluation = &shaper->evaluation;
    const struct lookup *lookup = &shaper->mapping->clauses->lookups[number];
    struct lookup_result *result = &shaper->results[number];
    const struct lookup_row *kept =
        lookup->once ? map_find(&shaper->lasting_results, lookup->place, strlen(lookup->place))
                     : NULL;
    if (kept != NULL)
        result->row = *kept;
    if (kept != NULL || (result->image != NULL && result->image == evaluation->row))
        return DATUM_VALUE;
    size_t count = lookup->parameters.count;
    struct value *parameters = arena_take(&evaluation->arena, (count + 1) * sizeof *parameters);
    for (size_t i = 0; i < count; i++) {
        struct datum datum =
            expression_evaluate(evaluation, &shaper->mapping->lookup_parameters[number][i]);
        if (datum.kind > DATUM_NULL)
            return datum.kind;
        parameters[i] = value_from(datum);
    }
    const struct mapper_options *options = shaper->options;
    struct arena *arena = lookup->once ? &shaper->lasting : &evaluation->arena;
    if (shaper->lookup_failed || !options->look_up(options->context, lookup, parameters, arena,
                                                   &result->row, shaper->error)) {
        if (!shaper->lookup_failed)
            error_wrap(shaper->error, "%s: SQLEXEC %s", lookup->place, lookup->id);
        shaper->lookup_failed = true;
        return DATUM_INVALID;
    }
    if (lookup->required && !result->row.found) {
        error_set(shaper->error, ERROR_FAILED, "%s: SQLEXEC %s found no row", lookup->place,
                  lookup->id);
        text_format(shaper->error->state, sizeof shaper->error->state, STATE_NO_ROW);
        shaper->lookup_failed = true;
        return DATUM_INVALID;
    }
    result->image = evaluation->row;
    if (lookup->once)
        map_put(&shaper->lasting_results, lookup->place, strlen(lookup->place),
                arena_copy(arena, &result->row, sizeof result->row));
    return DATUM_VALUE;
}

static const struct datum *find_result(const struct lookup_row *row,
                                       const struct expression *wanted, struct error *error) {
    for (size_t i = 0; i < row->count; i++)
        if (strcmp(row->names[i], wanted->name) == 0)
            return &row->values[i];
    error_refuse(error, "Name the query's columns with AS.",
                 "%s: the query of SQLEXEC %s has no column %s", wanted->place, wanted->qualifier,
                 wanted->name);
    return NULL;
}

struct datum shaper_look_up(struct evaluation *evaluation, const struct expression *wanted) {
    struct shaper *shaper = (struct shaper *)evaluation;
    enum datum_kind status = shaper_run_lookup(shaper, (size_t)wanted->selector);
    if (status != DATUM_VALUE)
        return datum_status(status);
    const struct datum *result =
        find_result(&shaper->results[wanted->selector].row, wanted, shaper->error);
    shaper->lookup_failed |= result == NULL;
    return result != NULL ? *result : datum_status(DATUM_INVALID);
}

static bool check_results(const struct lookup_row *rows, const struct expression *expression,
                          struct error *error) {
    if (expression->kind == EXPRESSION_LOOKUP)
        return find_result(&rows[expression->selector], expression, error) != NULL;
    for (size_t i = 0; expression->kind == EXPRESSION_CALL && i < expression->count; i++)
        if (!check_results(rows, &expression->arguments[i], error))
            return false;
    return true;
}

static bool check_assignments(const struct lookup_row *rows, const struct assignments *list,
                              struct error *error) {
    for (size_t i = 0; i < list->count; i++)
        if (!check_results(rows, &list->items[i].value, error))
            return false;
    return true;
}

bool shaper_check_lookups(const struct mapper_options *options, const struct clauses *clauses,
                          struct error *error) {
    CLEANUP(arena_free) struct arena arena = {};
    struct lookup_row *rows = arena_zeroed(&arena, clauses->lookup_count + 1, sizeof *rows);
    for (size_t i = 0; i < clauses->lookup_count; i++) {
        const struct lookup *lookup = &clauses->lookups[i];
        if (!options->look_up(options->context, lookup, NULL, &arena, &rows[i], error))
            return error_wrap(error, "%s: SQLEXEC %s", lookup->place, lookup->id);
    }
    for (size_t i = 0; i < clauses->lookup_count; i++)
        if (!check_assignments(rows, &clauses->lookups[i].parameters, error))
            return false;
    for (size_t i = 0; i < clauses->filter_count; i++)
        if (!check_results(rows, &clauses->filters[i].test, error))
            return false;
    return check_assignments(rows, &clauses->columns, error) &&
           check_assignments(rows, &clauses->tokens, error);
}
