#include "dataplane/flow/decimal.h"

#include <ctype.h>
#include <gmp.h>
#include <stdckdint.h>

#define SMALL_DIGITS 18
#define DIGIT_LIMIT 200000 /* above what a numeric column holds */

struct decimals {
    mpz_t left, right, power;
};

/* The digits, read as a whole number without their point, times ten to the minus `scale`. */
struct number {
    const char *digits, *end;
    bool negative, small;
    int64_t units; /* with its sign, if `small` */
    int scale;
};

struct decimals *decimals_new(void) {
    struct decimals *decimals = memory_zeroed(1, sizeof *decimals);
    mpz_inits(decimals->left, decimals->right, decimals->power, NULL);
    return decimals;
}

void decimals_free(struct decimals *decimals) {
    if (decimals != NULL)
        mpz_clears(decimals->left, decimals->right, decimals->power, NULL);
    free(decimals);
}

static bool read_sign(const char **at, const char *end) {
    return *at < end && (**at == '-' || **at == '+') && *(*at)++ == '-';
}

static bool read_exponent(const char *at, const char *end, struct number *number) {
    if (toupper((unsigned char)*at++) != 'E')
        return false;
    bool negative = read_sign(&at, end);
    int exponent = 0;
    for (const char *digit = at; digit < end; digit++) {
        if (!isdigit((unsigned char)*digit) || exponent > DIGIT_LIMIT / 10)
            return false;
        exponent = exponent * 10 + (*digit - '0');
    }
    number->scale += negative ? exponent : -exponent;
    number->small &= number->scale >= 0;
    return at < end;
}

static bool read_number(struct datum datum, struct number *number) {
    const char *at = datum.text, *end = at + datum.size, *point = NULL;
    while (at < end && *at == ' ')
        at++;
    while (at < end && end[-1] == ' ')
        end--;
    bool negative = read_sign(&at, end);
    const char *digits = at;
    uint64_t units = 0;
    for (; at < end; at++) {
        if (*at >= '0' && *at <= '9')
            units = units * 10 + (uint64_t)(*at - '0');
        else if (*at == '.' && point == NULL)
            point = at;
        else
            break;
    }
    ptrdiff_t count = at - digits - (point != NULL);
    *number = (struct number){.digits = digits,
                              .end = at,
                              .negative = negative,
                              .small = count <= SMALL_DIGITS,
                              .units = (int64_t)(negative ? -units : units),
                              .scale = point != NULL ? (int)(at - point - 1) : 0};
    return count > 0 && count <= DIGIT_LIMIT && (at == end || read_exponent(at, end, number));
}

static struct datum write_number(struct evaluation *evaluation, bool negative, const char *digits,
                                 size_t count, size_t scale) {
    size_t whole = count > scale ? count - scale : 0;
    char *text = arena_take(&evaluation->arena, MAX(count, scale) + 3), *at = text;
    if (negative)
        *at++ = '-';
    at = whole > 0 ? mempcpy(at, digits, whole) : mempcpy(at, "0", 1);
    if (scale > 0) {
        *at++ = '.';
        size_t zeros = scale - (count - whole);
        memset(at, '0', zeros);
        at = mempcpy(at + zeros, digits + whole, count - whole);
    }
    return datum_of(text, (size_t)(at - text), COLUMN_DECIMAL);
}

static struct datum write_small(struct evaluation *evaluation, int64_t units, int scale) {
    char digits[20], *end = digits + sizeof digits, *at = end;
    for (uint64_t rest = units < 0 ? -(uint64_t)units : (uint64_t)units; rest > 0; rest /= 10)
        *--at = (char)('0' + rest % 10);
    return write_number(evaluation, units < 0, at, (size_t)(end - at), (size_t)scale);
}

static bool widen_small(int64_t *units, int places) {
    for (; places > 0; places--)
        if (ckd_mul(units, *units, 10))
            return false;
    return true;
}

/* Brings both to the same scale. */
static bool align_small(struct number *left, struct number *right) {
    int scale = MAX(left->scale, right->scale);
    bool fits = left->small && right->small && widen_small(&left->units, scale - left->scale) &&
                widen_small(&right->units, scale - right->scale);
    left->scale = right->scale = scale;
    return fits;
}

/* Long division, for a quotient that ends soon enough. */
static bool divide_small(int64_t dividend, int64_t divisor, struct number *result) {
    for (result->scale = 0; dividend % divisor != 0; result->scale++)
        if (!widen_small(&dividend, 1))
            return false;
    result->units = dividend / divisor;
    return true;
}

static bool compute_small(char operation, struct number left, struct number right,
                          struct number *result) {
    if (operation == '*') {
        result->scale = left.scale + right.scale;
        return left.small && right.small && !ckd_mul(&result->units, left.units, right.units);
    }
    if (!align_small(&left, &right))
        return false;
    result->scale = left.scale;
    if (operation == '+')
        return !ckd_add(&result->units, left.units, right.units);
    if (operation == '-')
        return !ckd_sub(&result->units, left.units, right.units);
    if (right.units == 0)
        return false;
    if (operation == '/')
        return divide_small(left.units, right.units, result);
    result->units = left.units % right.units;
    return true;
}

static void widen(struct decimals *decimals, mpz_t number, int places) {
    mpz_ui_pow_ui(decimals->power, 10, (unsigned long)places);
    mpz_mul(number, number, decimals->power);
}

static void load(struct evaluation *evaluation, mpz_t out, const struct number *number, int scale) {
    char *text = arena_take(&evaluation->arena, (size_t)(number->end - number->digits) + 1);
    size_t size = 0;
    for (const char *at = number->digits; at < number->end; at++)
        if (*at != '.')
            text[size++] = *at;
    text[size] = '\0';
    mpz_set_str(out, text, 10);
    if (number->negative)
        mpz_neg(out, out);
    widen(evaluation->decimals, out, scale - number->scale);
}

static int load_aligned(struct evaluation *evaluation, const struct number *left,
                        const struct number *right) {
    int scale = MAX(MAX(left->scale, right->scale), 0);
    load(evaluation, evaluation->decimals->left, left, scale);
    load(evaluation, evaluation->decimals->right, right, scale);
    return scale;
}

/* Rounds half away from zero, drops trailing zeros, and returns the scale. */
static int divide(struct decimals *decimals, int scale) {
    widen(decimals, decimals->left, scale + 1);
    mpz_tdiv_q(decimals->left, decimals->left, decimals->right);
    mpz_set_si(decimals->right, 5 * mpz_sgn(decimals->left));
    mpz_add(decimals->left, decimals->left, decimals->right);
    mpz_tdiv_q_ui(decimals->left, decimals->left, 10);
    for (; scale > 0 && mpz_divisible_ui_p(decimals->left, 10); scale--)
        mpz_divexact_ui(decimals->left, decimals->left, 10);
    return scale;
}

static struct datum compute_large(struct evaluation *evaluation, char operation,
                                  const struct number *left, const struct number *right) {
    struct decimals *decimals = evaluation->decimals;
    int scale = 0;
    if (operation == '*') {
        load(evaluation, decimals->left, left, MAX(left->scale, 0));
        load(evaluation, decimals->right, right, MAX(right->scale, 0));
        mpz_mul(decimals->left, decimals->left, decimals->right);
        scale = MAX(left->scale, 0) + MAX(right->scale, 0);
    } else {
        scale = load_aligned(evaluation, left, right);
    }
    if ((operation == '/' || operation == '\\') && mpz_sgn(decimals->right) == 0) {
        evaluation->fault = "division by zero";
        return datum_status(DATUM_INVALID);
    }
    if (operation == '+')
        mpz_add(decimals->left, decimals->left, decimals->right);
    else if (operation == '-')
        mpz_sub(decimals->left, decimals->left, decimals->right);
    else if (operation == '\\')
        mpz_tdiv_r(decimals->left, decimals->left, decimals->right);
    else if (operation == '/')
        scale = divide(decimals, MAX(scale, DECIMAL_QUOTIENT_SCALE));
    char *text = arena_take(&evaluation->arena, mpz_sizeinbase(decimals->left, 10) + 2);
    bool negative = mpz_get_str(text, 10, decimals->left)[0] == '-';
    return write_number(evaluation, negative, text + negative, strlen(text + negative),
                        (size_t)scale);
}

struct datum decimal_compute(struct evaluation *evaluation, char operation, struct datum left,
                             struct datum right) {
    struct number a, b, result;
    if (!read_number(left, &a) || !read_number(right, &b)) {
        evaluation->fault = "arithmetic on something that is not a finite number";
        return datum_status(DATUM_INVALID);
    }
    if (compute_small(operation, a, b, &result))
        return write_small(evaluation, result.units, result.scale);
    return compute_large(evaluation, operation, &a, &b);
}

/* Where a value stands among the finite numbers, which are all 0. */
static bool read_rank(struct datum datum, struct number *number, int *rank) {
    static const char *const names[] = {"-Infinity", "", "Infinity", "NaN"};
    *rank = 0;
    if (read_number(datum, number))
        return true;
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (strlen(names[i]) == datum.size && strncasecmp(names[i], datum.text, datum.size) == 0)
            *rank = (int)i - 1;
    return *rank != 0;
}

bool decimal_compare(struct evaluation *evaluation, struct datum left, struct datum right,
                     int *order) {
    struct number a, b;
    int left_rank, right_rank;
    if (!read_rank(left, &a, &left_rank) || !read_rank(right, &b, &right_rank))
        return false;
    struct number small_a = a, small_b = b;
    if (left_rank != 0 || right_rank != 0) {
        *order = left_rank - right_rank;
    } else if (align_small(&small_a, &small_b)) {
        *order = (small_a.units > small_b.units) - (small_a.units < small_b.units);
    } else {
        load_aligned(evaluation, &a, &b);
        *order = mpz_cmp(evaluation->decimals->left, evaluation->decimals->right);
    }
    return true;
}

bool decimal_to_integer(struct datum datum, int64_t *integer) {
    struct number number;
    if (!read_number(datum, &number) || !number.small)
        return false;
    for (; number.scale > 0 && number.units % 10 == 0; number.scale--)
        number.units /= 10;
    *integer = number.units;
    return number.scale == 0;
}

struct datum decimal_from_integer(struct evaluation *evaluation, int64_t integer) {
    return write_small(evaluation, integer, 0);
}

bool decimal_is_zero(struct datum datum) {
    struct number number;
    if (!read_number(datum, &number))
        return false;
    for (const char *at = number.digits; at < number.end; at++)
        if (*at != '0' && *at != '.')
            return false;
    return true;
}
