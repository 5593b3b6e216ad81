#include "dataplane/flow/expression.h"

#include "dataplane/base/spelling.h"

#include "dataplane/flow/decimal.h"
#include "dataplane/flow/functions.h"

int table_find_column(const struct table *table, const char *name, const char *place,
                      struct error *error) {
    struct spelling spelling = {.wrong = name};
    for (size_t i = 0; i < table->column_count; i++)
        if (strcmp(table->columns[i].name, name) == 0)
            return (int)i;
    for (size_t i = 0; i < table->column_count; i++)
        spelling_offer(&spelling, table->columns[i].name, strlen(table->columns[i].name));
    error_refuse(
        error,
        "A name without double quotes is read in lower case, a text takes single quotes, and "
        "an Extract's or pump's TABLE line can leave a column out.",
        "%s: %s.%s has no column %s%s", place, table->schema, table->name, name,
        spelling_hint(&spelling).text);
    return -1;
}

static void bind_column(struct binding *binding, int number, struct expression *bound) {
    const struct column *column = &binding->table->columns[number];
    bound->kind = EXPRESSION_COLUMN;
    bound->name = column->name;
    bound->selector = number;
    bound->constant.type = (uint8_t)column->type;
    bound->constant.padded =
        strncmp(column->native_type, "character(", strlen("character(")) == 0 ||
        strcmp(column->native_type, "bpchar") == 0;
    if (binding->first_column == NULL)
        binding->first_column = column;
    binding->many_columns |= binding->first_column != column;
    if (!column->key)
        *(binding->in_before ? &binding->before_outside_key : &binding->outside_key) = column;
}

static bool bind_call(struct binding *binding, const struct expression *call,
                      struct expression *bound, struct error *error) {
    unsigned traits = call->function->traits;
    bool implicit_key = (traits & TRAIT_SPLITS) != 0 && call->count == 2;
    size_t room = call->count + (implicit_key ? binding->key_count : 0);
    bound->arguments = arena_zeroed(binding->arena, room, sizeof *bound->arguments);
    binding->traits |= traits;
    bool in_before = binding->in_before;
    binding->in_before |= (traits & TRAIT_READS_BEFORE) != 0;
    for (size_t i = 0; i < call->count; i++)
        if (!expression_bind(binding, &call->arguments[i], &bound->arguments[i], error))
            return false;
    binding->in_before = in_before;
    for (size_t i = 0; implicit_key && i < binding->key_count; i++)
        bind_column(binding, binding->key[i], &bound->arguments[bound->count++]);
    return bound->count > 2 || !implicit_key ||
           error_refuse(error, "Name them: @RANGE (i, n, column, ...).",
                        "%s: @RANGE cannot tell which columns identify a row of %s.%s", call->place,
                        binding->table->schema, binding->table->name);
}

bool expression_bind(struct binding *binding, const struct expression *expression,
                     struct expression *bound, struct error *error) {
    *bound = *expression;
    if (expression->kind == EXPRESSION_CALL)
        return bind_call(binding, expression, bound, error);
    if (expression->kind == EXPRESSION_LOOKUP)
        binding->traits |= TRAIT_LOOKS_UP;
    if (expression->kind != EXPRESSION_COLUMN)
        return true;
    if (expression->qualifier != NULL && strcmp(expression->qualifier, binding->table->name) != 0)
        return error_refuse(error, "Give the SQLEXEC clause that ID, or leave the prefix out.",
                            "%s: %s is neither this table nor a lookup", expression->place,
                            expression->qualifier);
    int number = table_find_column(binding->table, expression->name, expression->place, error);
    if (number >= 0)
        bind_column(binding, number, bound);
    return number >= 0;
}

void evaluation_open(struct evaluation *evaluation) {
    *evaluation = (struct evaluation){.decimals = decimals_new(),
                                      .unicode = newlocale(LC_CTYPE_MASK, "C.UTF-8", NULL),
                                      .group = "",
                                      .format_position = source_position_format};
}

void evaluation_close(struct evaluation *evaluation) {
    arena_free(&evaluation->arena);
    decimals_free(evaluation->decimals);
    if (evaluation->unicode != NULL)
        freelocale(evaluation->unicode);
}

static struct datum read_column(struct evaluation *evaluation, const struct expression *column) {
    if (evaluation->row == NULL)
        return datum_status(DATUM_MISSING);
    struct value value = evaluation->row[column->selector];
    if (value.kind == VALUE_TEXT) {
        struct datum datum = column->constant;
        datum.text = value.size > 0 ? value.text : "";
        datum.size = value.size;
        return datum;
    }
    if (value.kind == VALUE_UNCHANGED)
        evaluation->unchanged = column->name;
    return datum_status(value.kind == VALUE_NULL ? DATUM_NULL : DATUM_MISSING);
}

static struct datum call_strictly(struct evaluation *evaluation, const struct expression *call) {
    struct datum few[8];
    struct datum *values = call->count <= COUNT_OF(few)
                               ? few
                               : arena_take(&evaluation->arena, call->count * sizeof *values);
    uint8_t worst = DATUM_VALUE;
    for (size_t i = 0; i < call->count; i++) {
        values[i] = expression_evaluate(evaluation, &call->arguments[i]);
        worst = MAX(worst, values[i].kind);
    }
    return worst == DATUM_VALUE ? call->function->run(evaluation, call, values)
                                : datum_status(worst);
}

struct datum expression_evaluate(struct evaluation *evaluation, const struct expression *bound) {
    switch (bound->kind) {
    case EXPRESSION_CONSTANT:
        return bound->constant;
    case EXPRESSION_COLUMN:
        return read_column(evaluation, bound);
    case EXPRESSION_LOOKUP:
        return evaluation->look_up(evaluation, bound);
    default:
        return (bound->function->traits & TRAIT_LAZY) != 0
                   ? bound->function->run(evaluation, bound, NULL)
                   : call_strictly(evaluation, bound);
    }
}

bool datum_is_true(struct datum datum) {
    if (datum.kind != DATUM_VALUE || datum.size == 0)
        return false;
    if (datum.size == 1)
        return datum.text[0] != '0' && (datum.text[0] != 'f' || datum.type != COLUMN_BOOLEAN);
    return !decimal_is_zero(datum);
}

struct datum datum_invalid(struct evaluation *evaluation, const char *fault) {
    evaluation->fault = fault;
    return datum_status(DATUM_INVALID);
}

struct datum datum_truth(bool truth) {
    return datum_of(truth ? "1" : "0", 1, COLUMN_INTEGER);
}

struct datum datum_text(const char *text) {
    return datum_of(text, strlen(text), COLUMN_TEXT);
}

void argument_as_text(struct expression *argument) {
    if (argument->kind == EXPRESSION_COLUMN)
        *argument =
            (struct expression){.place = argument->place, .constant = datum_text(argument->name)};
}

int argument_choice(struct expression *argument, const char *const *choices, size_t count,
                    struct error *error) {
    argument_as_text(argument);
    const char *text = argument->kind == EXPRESSION_CONSTANT ? argument->constant.text : "";
    AUTO_BUFFER list = {};
    for (size_t i = 0; i < count; i++) {
        if (strcasecmp(text, choices[i]) == 0)
            return (int)i;
        buffer_printf(&list, "%s%s", i == 0 ? "" : i + 1 < count ? ", " : " or ", choices[i]);
    }
    error_set(error, ERROR_FAILED, "expected %s", buffer_text(&list));
    return -1;
}
