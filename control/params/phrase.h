/* Reads words, numbers, durations and table names from a run of lexemes, passing over newlines.
 * A function that fails has added a problem. What they return is in the phrase's arena. */
#pragma once

#include "control/params/lexer.h"
#include "dataplane/flow/selection.h"

struct phrase {
    struct arena *arena;
    struct problems *problems;
    const struct lexeme *at, *end;
    struct lexeme last; /* LEXEME_END, placed where the run stops */
};

struct phrase phrase_over(struct arena *arena, struct lexemes lexemes, struct problems *problems);

const struct lexeme *phrase_peek(struct phrase *phrase);
const struct lexeme *phrase_next(struct phrase *phrase);
bool phrase_at_end(struct phrase *phrase);
/* At the end, or at a closing parenthesis. */
bool phrase_at_close(struct phrase *phrase);
/* Each passes what it names if that is next. */
bool phrase_accept_symbol(struct phrase *phrase, char symbol);
bool phrase_accept_word(struct phrase *phrase, const char *word);
void phrase_pass_commas(struct phrase *phrase);

/* An error at the next lexeme. Both return false. */
bool phrase_fail(struct phrase *phrase, const char *format, ...) PRINTF_LIKE(2, 3);
bool phrase_expected(struct phrase *phrase, const char *what);
bool phrase_expect_symbol(struct phrase *phrase, char symbol);

/* Touching lexemes up to a comma, semicolon or parenthesis, without their quotes; or NULL.
 * `what` names the word for the message. */
const char *phrase_word(struct phrase *phrase, const char *what);
bool phrase_number(struct phrase *phrase, int64_t least, int64_t most, int64_t *number);
/* A number and its unit, apart or together: 12h, 10 MINUTES. */
bool phrase_duration(struct phrase *phrase, int64_t *duration);
/* A column's name, in lower case unless it is quoted; or NULL. */
const char *phrase_name(struct phrase *phrase, const char *what);
/* [[catalog.]schema.]table. The catalog is dropped, and a missing schema is NULL. */
bool phrase_pattern(struct phrase *phrase, struct table_pattern *pattern);
/* Passes a parenthesis and all that it holds. */
bool phrase_pass_group(struct phrase *phrase);

/* The microseconds in a unit of time such as "h" or "MINUTES", or 0. */
int64_t duration_unit(const char *word);
