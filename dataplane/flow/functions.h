/* The bodies behind the table in functions.c, and what they share. For dataplane/flow alone. */
#pragma once

#include "dataplane/flow/expression.h"

/* Head the definitions of a function_body and of a function's `prepare`. */
#define FUNCTION(name)                                                                             \
    struct datum name(UNUSED struct evaluation *evaluation, UNUSED const struct expression *call,  \
                      UNUSED const struct datum *values)
#define PREPARATION(name) enum preparation name(struct expression *call, UNUSED struct error *error)

struct datum datum_invalid(struct evaluation *evaluation, const char *fault);
struct datum datum_truth(bool truth);
struct datum datum_text(const char *text);
/* -1, 0 or 1. */
int datum_compare_bytes(struct datum left, struct datum right);

static inline bool datum_is_moment(struct datum datum) {
    return datum.type == COLUMN_DATE || datum.type == COLUMN_TIMESTAMP ||
           datum.type == COLUMN_INSTANT;
}

/* Where only a literal makes sense, a name is one, as in @GETENV ("GGHEADER", "OPTYPE"). */
void argument_as_text(struct expression *argument);
/* Which of the words the argument is; or -1, with an error. */
int argument_choice(struct expression *argument, const char *const *choices, size_t count,
                    struct error *error);

/* logic_functions.c */
function_body run_arithmetic, run_comparison, run_connective, run_not, run_identity, run_if;
function_body run_case, run_eval, run_one_of, run_column_test, run_status, run_range;
PREPARATION(prepare_comparison);
PREPARATION(prepare_column_test);
PREPARATION(prepare_status);
PREPARATION(prepare_range);

/* text_functions.c */
function_body run_concatenate, run_concatenate_some, run_compare_text, run_equal_text, run_extract;
function_body run_find, run_length, run_trim, run_substitute, run_upper, run_to_number, run_pad;
PREPARATION(prepare_pairs);
PREPARATION(prepare_pad);

/* record_functions.c */
function_body run_image, run_token, run_environment, run_date, run_now, run_date_difference;
PREPARATION(prepare_token);
PREPARATION(prepare_environment);
PREPARATION(prepare_date);
PREPARATION(prepare_date_difference);
