/* Operators, and the functions that test and choose. */
#include "dataplane/flow/decimal.h"
#include "dataplane/flow/functions.h"
#include "dataplane/flow/moment.h"

#include <xxhash.h>

#define KIND_BIT(kind) (1 << (kind))
#define ANY_KIND (KIND_BIT(DATUM_INVALID + 1) - 1)

enum order_bit {
    ORDER_LESS = 1,
    ORDER_EQUAL = 2,
    ORDER_GREATER = 4,
};

/* In the order of enum datum_kind. */
static const char *const status_names[] = {"PRESENT", "NULL", "MISSING", "INVALID"};

static struct datum argument(struct evaluation *evaluation, const struct expression *call,
                             size_t place) {
    return expression_evaluate(evaluation, &call->arguments[place]);
}

FUNCTION(run_arithmetic) {
    return decimal_compute(evaluation, call->function->name[0], values[0], values[1]);
}

FUNCTION(run_identity) {
    return values[0];
}

static bool is_number(struct datum datum) {
    return datum.type == COLUMN_INTEGER || datum.type == COLUMN_DECIMAL ||
           datum.type == COLUMN_FLOAT;
}

/* 1, 0, or -1 if it spells neither. */
static int read_boolean(struct datum datum) {
    static const char *const spellings[] = {"f", "t", "0",  "1",   "false", "true",
                                            "n", "y", "no", "yes", "off",   "on"};
    for (size_t i = 0; i < COUNT_OF(spellings); i++)
        if (strlen(spellings[i]) == datum.size &&
            strncasecmp(spellings[i], datum.text, datum.size) == 0)
            return (int)(i % 2);
    return -1;
}

/* A truth, a number or a date on either side makes the other side one too. */
static bool compare(struct evaluation *evaluation, struct datum left, struct datum right,
                    int *order) {
    bool comparable = true;
    if (left.type == COLUMN_BOOLEAN || right.type == COLUMN_BOOLEAN) {
        *order = read_boolean(left) - read_boolean(right);
        comparable = read_boolean(left) >= 0 && read_boolean(right) >= 0;
    } else if (is_number(left) || is_number(right)) {
        comparable = decimal_compare(evaluation, left, right, order);
    } else if (datum_is_moment(left) || datum_is_moment(right)) {
        int64_t first = 0, second = 0;
        comparable = moment_parse(left, &first) && moment_parse(right, &second);
        *order = (first > second) - (first < second);
    } else if ((left.type == COLUMN_UUID || right.type == COLUMN_UUID) && left.size == right.size) {
        *order = strncasecmp(left.text, right.text, left.size);
    } else {
        *order = datum_compare_bytes(left, right);
    }
    if (!comparable)
        evaluation->fault = "a number, date or truth is compared with something else";
    return comparable;
}

/* `x = @NULL` and its kin become @COLTEST. */
static void test_status(struct expression *call, size_t place) {
    const struct function *status = call->arguments[place].function;
    int kinds = KIND_BIT(call->arguments[place].selector);
    if (strcmp(status->name, "PRESENT") == 0)
        kinds |= KIND_BIT(DATUM_NULL);
    call->selector = call->selector == ORDER_EQUAL ? kinds : ANY_KIND & ~kinds;
    call->function = function_find("COLTEST");
    call->arguments[0] = call->arguments[1 - place];
    call->count = 1;
}

PREPARATION(prepare_comparison) {
    const char *name = call->function->name;
    call->selector = (strchr(name, '<') != NULL ? ORDER_LESS : 0) |
                     (strchr(name, '=') != NULL ? ORDER_EQUAL : 0) |
                     (strchr(name, '>') != NULL ? ORDER_GREATER : 0);
    for (size_t i = 0; i < call->count; i++) {
        const struct expression *side = &call->arguments[i];
        if (side->kind != EXPRESSION_CALL || side->function->run != run_status)
            continue;
        if (strcmp(name, "=") != 0 && strcmp(name, "<>") != 0) {
            error_set(error, ERROR_FAILED, "@%s goes with = or <>", side->function->name);
            return PREPARED_WRONG;
        }
        test_status(call, i);
        break;
    }
    return PREPARED;
}

FUNCTION(run_comparison) {
    int order;
    if (!compare(evaluation, values[0], values[1], &order))
        return datum_status(DATUM_INVALID);
    int found = order < 0 ? ORDER_LESS : order > 0 ? ORDER_GREATER : ORDER_EQUAL;
    return datum_truth((call->selector & found) != 0);
}

/* One side that settles the answer beats the other's status, as in SQL. */
FUNCTION(run_connective) {
    bool settling = call->function->name[0] == 'O';
    uint8_t worst = DATUM_VALUE;
    for (size_t i = 0; i < call->count; i++) {
        struct datum side = argument(evaluation, call, i);
        if (side.kind == DATUM_VALUE && datum_is_true(side) == settling)
            return datum_truth(settling);
        worst = MAX(worst, side.kind);
    }
    return worst == DATUM_VALUE ? datum_truth(!settling) : datum_status(worst);
}

FUNCTION(run_not) {
    return datum_truth(!datum_is_true(values[0]));
}

FUNCTION(run_if) {
    struct datum test = argument(evaluation, call, 0);
    return test.kind != DATUM_VALUE ? test
                                    : argument(evaluation, call, datum_is_true(test) ? 1 : 2);
}

FUNCTION(run_eval) {
    size_t i = 0;
    for (; i + 1 < call->count; i += 2) {
        struct datum test = argument(evaluation, call, i);
        if (test.kind > DATUM_NULL)
            return test;
        if (datum_is_true(test))
            return argument(evaluation, call, i + 1);
    }
    return i < call->count ? argument(evaluation, call, i) : datum_status(DATUM_MISSING);
}

/* Compares the first argument with every `step`th up to `end`. Sets `*found` to the place of the
 * first that is equal, or to 0, and returns a status that spreads. */
static uint8_t find_match(struct evaluation *evaluation, const struct expression *call, size_t step,
                          size_t end, size_t *found) {
    struct datum value = argument(evaluation, call, 0);
    *found = 0;
    for (size_t i = 1; i < end && value.kind == DATUM_VALUE && *found == 0; i += step) {
        struct datum match = argument(evaluation, call, i);
        int order = 1;
        if (match.kind > DATUM_NULL)
            return match.kind;
        if (match.kind == DATUM_VALUE && !compare(evaluation, value, match, &order))
            return DATUM_INVALID;
        *found = order == 0 ? i : 0;
    }
    return value.kind;
}

FUNCTION(run_case) {
    size_t found;
    uint8_t status = find_match(evaluation, call, 2, call->count - 1, &found);
    if (status != DATUM_VALUE)
        return datum_status(status);
    if (found > 0)
        return argument(evaluation, call, found + 1);
    return call->count % 2 == 0 ? argument(evaluation, call, call->count - 1)
                                : datum_status(DATUM_MISSING);
}

FUNCTION(run_one_of) {
    size_t found;
    uint8_t status = find_match(evaluation, call, 1, call->count, &found);
    return status != DATUM_VALUE ? datum_status(status) : datum_truth(found > 0);
}

PREPARATION(prepare_column_test) {
    for (size_t i = 1; i < call->count; i++) {
        int kind =
            argument_choice(&call->arguments[i], status_names, COUNT_OF(status_names), error);
        if (kind < 0)
            return PREPARED_WRONG;
        call->selector |= KIND_BIT(kind);
    }
    return PREPARED;
}

FUNCTION(run_column_test) {
    return datum_truth((call->selector & KIND_BIT(argument(evaluation, call, 0).kind)) != 0);
}

PREPARATION(prepare_status) {
    if (call->count == 0) {
        char initial = call->function->name[0];
        call->selector = initial == 'N' ? DATUM_NULL : initial == 'A' ? DATUM_MISSING : DATUM_VALUE;
        return PREPARED;
    }
    call->selector =
        1 + argument_choice(call->arguments, status_names + 1, COUNT_OF(status_names) - 1, error);
    return call->selector > 0 ? PREPARED : PREPARED_WRONG;
}

FUNCTION(run_status) {
    if (call->selector == DATUM_VALUE || call->selector == DATUM_INVALID)
        return datum_invalid(evaluation, "the expression says so");
    return datum_status(call->selector);
}

static int64_t constant_integer(const struct expression *expression) {
    int64_t integer;
    return expression->kind == EXPRESSION_CONSTANT &&
                   decimal_to_integer(expression->constant, &integer)
               ? integer
               : 0;
}

PREPARATION(prepare_range) {
    int64_t share = constant_integer(&call->arguments[0]);
    int64_t shares = constant_integer(&call->arguments[1]);
    if (share >= 1 && share <= shares)
        return PREPARED;
    error_set(error, ERROR_FAILED, "expected whole numbers i and n, with 1 <= i <= n");
    return PREPARED_WRONG;
}

/* Leaves out what equal values of the type may differ in. */
static struct datum plain_spelling(struct datum value) {
    bool fraction = value.type == COLUMN_DECIMAL && memchr(value.text, '.', value.size) != NULL;
    while (value.size > 0 && (fraction || value.padded) &&
           value.text[value.size - 1] == (fraction ? '0' : ' '))
        value.size--;
    value.size -= fraction && value.text[value.size - 1] == '.';
    if (value.type == COLUMN_FLOAT && value.size == 2 && memcmp(value.text, "-0", 2) == 0)
        return datum_of("0", 1, COLUMN_FLOAT);
    return value;
}

/* The hash never changes, since Replicats that share a table may be of different versions. */
FUNCTION(run_range) {
    uint64_t hash = 0;
    for (size_t i = 2; i < call->count; i++) {
        struct datum value = argument(evaluation, call, i);
        if (value.kind > DATUM_NULL)
            return value;
        if (value.kind == DATUM_VALUE)
            value = plain_spelling(value);
        hash = XXH64(value.text, value.size, hash + value.kind);
    }
    uint64_t shares = (uint64_t)constant_integer(&call->arguments[1]);
    return datum_truth(shares > 0 &&
                       hash % shares + 1 == (uint64_t)constant_integer(call->arguments));
}
