/* Every function and operator, declared once: for parsing, hints, evaluation and the reference. */
#include "dataplane/flow/functions.h"

#define MANY FUNCTION_ARGUMENT_LIMIT

// clang-format off
const struct function functions[] = {
    {"+", run_arithmetic, 2, 2},
    {"-", run_arithmetic, 2, 2},
    {"*", run_arithmetic, 2, 2},
    {"/", run_arithmetic, 2, 2},
    {"\\", run_arithmetic, 2, 2},
    {"=", run_comparison, 2, 2, 0, prepare_comparison},
    {"<>", run_comparison, 2, 2, 0, prepare_comparison},
    {"<", run_comparison, 2, 2, 0, prepare_comparison},
    {"<=", run_comparison, 2, 2, 0, prepare_comparison},
    {">", run_comparison, 2, 2, 0, prepare_comparison},
    {">=", run_comparison, 2, 2, 0, prepare_comparison},
    {"AND", run_connective, 2, 2, TRAIT_LAZY},
    {"OR", run_connective, 2, 2, TRAIT_LAZY},
    {"NOT", run_not, 1, 1},

    {"IF", run_if, 3, 3, TRAIT_LAZY, NULL, "(test, then, else)", "One of two values"},
    {"CASE", run_case, 3, MANY, TRAIT_LAZY, NULL, "(value, match, result, ... [, default])",
     "The result after the first match; else the default, or MISSING"},
    {"EVAL", run_eval, 2, MANY, TRAIT_LAZY, NULL, "(test, result, ... [, default])",
     "The result after the first true test; else the default, or MISSING"},
    {"VALONEOF", run_one_of, 2, MANY, TRAIT_LAZY, NULL, "(value, match, ...)",
     "Whether the value is among the others"},
    {"COMPUTE", run_identity, 1, 1, 0, NULL, "(expression)", "The expression's value"},
    {"COLTEST", run_column_test, 2, 5, TRAIT_LAZY, prepare_column_test,
     "(value, PRESENT | NULL | MISSING | INVALID, ...)",
     "Whether it is any of these; PRESENT means a value that is not NULL"},
    {"COLSTAT", run_status, 1, 1, TRAIT_LAZY, prepare_status, "(NULL | MISSING | INVALID)",
     "That status. A MISSING column is left alone by an update"},
    {"NULL", run_status, 0, 0, TRAIT_LAZY, prepare_status, "",
     "NULL; `column = @NULL` and `column <> @NULL` test for it"},
    {"PRESENT", run_status, 0, 0, TRAIT_LAZY, prepare_status, "",
     "`column = @PRESENT` tests that the record carries the column"},
    {"ABSENT", run_status, 0, 0, TRAIT_LAZY, prepare_status, "",
     "`column = @ABSENT` tests that it does not"},
    {"RANGE", run_range, 2, MANY, TRAIT_LAZY | TRAIT_SPLITS, prepare_range, "(i, n [, column]...)",
     "Whether the hash of the columns, or of the key, falls in share i of n"},

    {"BEFORE", run_image, 1, 1, TRAIT_LAZY | TRAIT_EVENT | TRAIT_READS_BEFORE, NULL, "(column)",
     "Its old value; MISSING in an insert"},
    {"AFTER", run_image, 1, 1, TRAIT_LAZY | TRAIT_EVENT, NULL, "(column)",
     "Its new value; MISSING in a delete"},
    {"BEFOREAFTER", run_image, 1, 1, TRAIT_LAZY | TRAIT_EVENT | TRAIT_READS_BEFORE, NULL,
     "(column)", "Its old value if there is one, else its new value"},
    {"TOKEN", run_token, 1, 1, TRAIT_EVENT, prepare_token, "('name')",
     "What an earlier TOKENS clause stored, or NULL"},
    {"GETENV", run_environment, 1, 8, TRAIT_LAZY | TRAIT_EVENT, prepare_environment,
     "('category', 'name')", "A fact about the change; see below"},
    {"GETVAL", run_identity, 1, 1, 0, NULL, "(lookup.column)", "A result of a SQLEXEC clause"},

    {"DATE", run_date, 3, MANY, 0, prepare_date, "('format', 'format', value, ...)",
     "Reads each value by the format before it, and writes the whole by the first"},
    {"DATENOW", run_now, 0, 0, TRAIT_EVENT, NULL, "()", "The time, in UTC, to the second"},
    {"DATEDIFF", run_date_difference, 3, 3, 0, prepare_date_difference,
     "('DD' | 'HH' | 'MI' | 'SS', from, to)", "Calendar days, or whole hours, minutes or seconds"},

    {"NUMSTR", run_to_number, 1, 1, 0, NULL, "(text)", "The number that the text spells"},
    {"STRNUM", run_pad, 2, 3, 0, prepare_pad,
     "(number, LEFT | LEFTSPACE | RIGHT | RIGHTZERO [, width])", "A number as padded text"},
    {"STRCAT", run_concatenate, 1, MANY, 0, NULL, "(text, ...)", "The texts, joined"},
    {"STRNCAT", run_concatenate_some, 2, MANY, 0, prepare_pairs, "(text, n, ...)",
     "The first n characters of each, joined"},
    {"STRCMP", run_compare_text, 2, 2, 0, NULL, "(a, b)", "-1, 0 or 1, comparing bytes"},
    {"STRNCMP", run_compare_text, 3, 3, 0, NULL, "(a, b, n)", "The same, over n characters"},
    {"STREQ", run_equal_text, 2, 2, 0, NULL, "(a, b)", "Whether the texts are equal"},
    {"STREXT", run_extract, 3, 3, 0, NULL, "(text, first, last)",
     "Those characters, counted from 1, both included"},
    {"STRFIND", run_find, 2, 3, 0, NULL, "(text, wanted [, from])",
     "Where `wanted` first stands, or 0"},
    {"STRLEN", run_length, 1, 1, 0, NULL, "(text)", "Its length in characters"},
    {"STRLTRIM", run_trim, 1, 1, 0, NULL, "(text)", "Without leading blanks"},
    {"STRRTRIM", run_trim, 1, 1, 0, NULL, "(text)", "Without trailing blanks"},
    {"STRTRIM", run_trim, 1, 1, 0, NULL, "(text)", "Without either"},
    {"STRSUB", run_substitute, 3, MANY, 0, prepare_pairs, "(text, old, new, ...)",
     "With each `old` replaced, in one pass"},
    {"STRUP", run_upper, 1, 1, 0, NULL, "(text)", "In upper case"},

    {"BINARY", NULL, 0, MANY},
    {"BINTOBASE64", NULL, 0, MANY},
    {"BINTOHEX", NULL, 0, MANY},
    {"DDL", NULL, 0, MANY},
    {"HEXTOBIN", NULL, 0, MANY},
    {"HIGHVAL", NULL, 0, MANY},
    {"LOWVAL", NULL, 0, MANY},
    {"NUMBIN", NULL, 0, MANY},
    {"OGG_SHA1", NULL, 0, MANY},
    {},
};
// clang-format on

const struct function *function_find(const char *name) {
    for (const struct function *function = functions; function->name != NULL; function++)
        if (strcasecmp(function->name, name) == 0)
            return function;
    return NULL;
}
