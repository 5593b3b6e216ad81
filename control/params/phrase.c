#include "control/params/phrase.h"

#include "dataplane/base/buffer.h"
#include "dataplane/base/clock.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>

#define DURATION_LIMIT (HOUR * 24 * 366 * 100)

struct phrase phrase_over(struct arena *arena, struct lexemes lexemes, struct problems *problems) {
    struct phrase phrase = {arena, problems, lexemes.items, lexemes.items + lexemes.count,
                            .last = {.text = "", .place = {"", 1, 1}}};
    if (lexemes.count > 0) {
        const struct lexeme *final = phrase.end - 1;
        phrase.last.place = final->place;
        phrase.last.place.column += (int)strlen(final->text);
    }
    return phrase;
}

const struct lexeme *phrase_peek(struct phrase *phrase) {
    while (phrase->at < phrase->end && phrase->at->kind == LEXEME_NEWLINE)
        phrase->at++;
    return phrase->at < phrase->end ? phrase->at : &phrase->last;
}

const struct lexeme *phrase_next(struct phrase *phrase) {
    const struct lexeme *lexeme = phrase_peek(phrase);
    phrase->at += lexeme->kind != LEXEME_END;
    return lexeme;
}

bool phrase_at_end(struct phrase *phrase) {
    return phrase_peek(phrase)->kind == LEXEME_END;
}

bool phrase_at_close(struct phrase *phrase) {
    return phrase_at_end(phrase) || lexeme_is_symbol(phrase_peek(phrase), ')');
}

bool phrase_accept_symbol(struct phrase *phrase, char symbol) {
    bool found = lexeme_is_symbol(phrase_peek(phrase), symbol);
    phrase->at += found;
    return found;
}

bool phrase_accept_word(struct phrase *phrase, const char *word) {
    bool found = lexeme_is_word(phrase_peek(phrase), word);
    phrase->at += found;
    return found;
}

void phrase_pass_commas(struct phrase *phrase) {
    while (phrase_accept_symbol(phrase, ','))
        continue;
}

bool phrase_fail(struct phrase *phrase, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    problems_add_list(phrase->problems, SEVERITY_ERROR, phrase_peek(phrase)->place, format,
                      arguments);
    va_end(arguments);
    return false;
}

bool phrase_expected(struct phrase *phrase, const char *what) {
    const struct lexeme *found = phrase_peek(phrase);
    if (found->kind == LEXEME_END)
        return phrase_fail(phrase, "expected %s here", what);
    /* Quoted text may be a secret. */
    if (found->kind == LEXEME_TEXT || found->kind == LEXEME_NAME)
        return phrase_fail(phrase, "expected %s, not text in quotes", what);
    return phrase_fail(phrase, "expected %s, not \"%.64s\"", what, found->text);
}

bool phrase_expect_symbol(struct phrase *phrase, char symbol) {
    return phrase_accept_symbol(phrase, symbol) ||
           phrase_expected(phrase, (char[]){'"', symbol, '"', '\0'});
}

static bool belongs_in_word(const struct lexeme *lexeme) {
    if (lexeme->kind == LEXEME_SYMBOL)
        return strchr(",;()", lexeme->text[0]) == NULL;
    return lexeme->kind != LEXEME_END && lexeme->kind != LEXEME_NEWLINE;
}

static bool word_goes_on(const struct phrase *phrase) {
    return phrase->at < phrase->end && phrase->at->glued && belongs_in_word(phrase->at);
}

const char *phrase_word(struct phrase *phrase, const char *what) {
    if (!belongs_in_word(phrase_peek(phrase))) {
        phrase_expected(phrase, what);
        return NULL;
    }
    AUTO_BUFFER word = {};
    do
        buffer_put_text(&word, phrase_next(phrase)->text);
    while (word_goes_on(phrase));
    return arena_text(phrase->arena, buffer_text(&word));
}

bool phrase_number(struct phrase *phrase, int64_t least, int64_t most, int64_t *number) {
    struct place place = phrase_peek(phrase)->place;
    const char *word = phrase_word(phrase, "a number");
    if (word == NULL)
        return false;
    char *rest;
    errno = 0;
    *number = strtoll(word, &rest, 10);
    if (errno == 0 && rest != word && *rest == '\0' && *number >= least && *number <= most)
        return true;
    return problems_add(phrase->problems, SEVERITY_ERROR, place,
                        "expected a whole number from %" PRId64 " to %" PRId64 ", not \"%.64s\"",
                        least, most, word);
}

int64_t duration_unit(const char *word) {
    static const struct {
        const char *name;
        int64_t size;
    } units[] = {
        {"SECONDS", SECOND}, {"SECS", SECOND}, {"MINUTES", MINUTE}, {"MINS", MINUTE},
        {"HOURS", HOUR},     {"HRS", HOUR},    {"DAYS", 24 * HOUR}, {"CSECS", 10 * MILLISECOND}};
    for (size_t i = 0; i < COUNT_OF(units) && word[0] != '\0'; i++)
        if (strncasecmp(units[i].name, word, strlen(word)) == 0)
            return units[i].size;
    return 0;
}

bool phrase_duration(struct phrase *phrase, int64_t *duration) {
    const struct lexeme *first = phrase_peek(phrase);
    if (first->kind != LEXEME_BARE || !isdigit((unsigned char)first->text[0]))
        return phrase_expected(phrase, "a time such as 30s, 10m or 2 HOURS");
    char *rest;
    int64_t number = strtoll(phrase_next(phrase)->text, &rest, 10);
    int64_t unit = duration_unit(*rest != '\0' ? rest : phrase_next(phrase)->text);
    if (unit == 0 || number > DURATION_LIMIT / unit)
        return problems_add(phrase->problems, SEVERITY_ERROR, first->place,
                            "expected whole SECONDS, MINUTES, HOURS or DAYS, up to 100 years");
    *duration = number * unit;
    return true;
}

static void put_folded(struct buffer *out, const char *text) {
    for (; *text != '\0'; text++)
        buffer_put_byte(out, (uint8_t)(*text >= 'A' && *text <= 'Z' ? *text - 'A' + 'a' : *text));
}

const char *phrase_name(struct phrase *phrase, const char *what) {
    const struct lexeme *lexeme = phrase_peek(phrase);
    if (lexeme->kind == LEXEME_NAME)
        return phrase_next(phrase)->text;
    if (lexeme->kind != LEXEME_BARE) {
        phrase_expected(phrase, what);
        return NULL;
    }
    AUTO_BUFFER name = {};
    put_folded(&name, phrase_next(phrase)->text);
    return arena_text(phrase->arena, buffer_text(&name));
}

/* As in GoldenGate, wildcards work inside quotes too; a backslash makes one literal. */
static void put_quoted_part(struct buffer *out, const char *text) {
    for (; *text != '\0'; text++) {
        if (*text == '\\') {
            buffer_put_byte(out, '\\');
            text += text[1] != '\0' && strchr("*?\\", text[1]) != NULL;
        }
        buffer_put_byte(out, (uint8_t)*text);
    }
}

static const char *read_part(struct phrase *phrase) {
    AUTO_BUFFER part = {};
    do {
        const struct lexeme *lexeme = phrase_peek(phrase);
        if (lexeme->kind == LEXEME_NAME)
            put_quoted_part(&part, lexeme->text);
        else if (lexeme->kind == LEXEME_BARE ||
                 (lexeme->kind == LEXEME_SYMBOL && strchr("*?-/@", lexeme->text[0]) != NULL))
            put_folded(&part, lexeme->text);
        else
            break;
        phrase_next(phrase);
    } while (word_goes_on(phrase));
    if (part.size > 0)
        return arena_text(phrase->arena, buffer_text(&part));
    phrase_expected(phrase, "a table's name, such as public.orders");
    return NULL;
}

bool phrase_pattern(struct phrase *phrase, struct table_pattern *pattern) {
    *pattern = (struct table_pattern){};
    for (int parts = 1; parts <= 3; parts++) {
        pattern->schema = pattern->name;
        pattern->name = read_part(phrase);
        if (pattern->name == NULL)
            return false;
        if (!phrase_accept_symbol(phrase, '.'))
            return !word_goes_on(phrase) ||
                   phrase_fail(phrase, "a name with this character needs double quotes");
    }
    return phrase_fail(phrase, "a table's name has at most three parts");
}

bool phrase_pass_group(struct phrase *phrase) {
    struct place start = phrase_peek(phrase)->place;
    if (!phrase_expect_symbol(phrase, '('))
        return false;
    for (int depth = 1; depth > 0; depth += lexeme_nesting(phrase_next(phrase)))
        if (phrase_at_end(phrase))
            return problems_add(phrase->problems, SEVERITY_ERROR, start, "this ( is never closed");
    return true;
}
