/* Exact arithmetic on numbers as text: in 64 bits where they fit, else with GMP. */
#pragma once

#include "dataplane/flow/expression.h"

/* A quotient that does not end is rounded to this many places, or to its operands' if more. */
#define DECIMAL_QUOTIENT_SCALE 20

/* Working room that is kept between calls, for one thread. */
struct decimals *decimals_new(void);
void decimals_free(struct decimals *decimals);

/* `operation` is one of + - * / and \ for the remainder. DATUM_INVALID if an operand is not a
 * finite number, or the divisor is zero. */
struct datum decimal_compute(struct evaluation *evaluation, char operation, struct datum left,
                             struct datum right);
/* False if either is not a number. NaN is above infinity, as in PostgreSQL. */
bool decimal_compare(struct evaluation *evaluation, struct datum left, struct datum right,
                     int *order);
/* False unless it is a whole number that fits. */
bool decimal_to_integer(struct datum datum, int64_t *integer);
struct datum decimal_from_integer(struct evaluation *evaluation, int64_t integer);
/* False if it is not a finite number. */
bool decimal_is_zero(struct datum datum);
