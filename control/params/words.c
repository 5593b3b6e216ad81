#include "control/params/words.h"

#include "control/params/phrase.h"

#define PLAIN_LETTERS "abcdefghijklmnopqrstuvwxyz_0123456789"

static void put_unless_plain(struct buffer *out, const char *text, const char *plain) {
    if (text[0] != '\0' && text[strspn(text, plain)] == '\0')
        buffer_put_text(out, text);
    else
        buffer_put_quoted(out, text, '"');
}

void quote_text(struct buffer *out, const char *text) {
    buffer_put_quoted(out, text, '\'');
}

void quote_name(struct buffer *out, const char *name) {
    buffer_put_quoted(out, name, '"');
}

void quote_pattern(struct buffer *out, const struct table_pattern *pattern) {
    put_unless_plain(out, pattern->schema, PLAIN_LETTERS "*?");
    buffer_put_byte(out, '.');
    put_unless_plain(out, pattern->name, PLAIN_LETTERS "*?");
}

static const char *without_wildcards(struct buffer *out, const char *name) {
    for (; *name != '\0'; name++) {
        if (strchr("*?\\", *name) != NULL)
            buffer_put_byte(out, '\\');
        buffer_put_byte(out, (uint8_t)*name);
    }
    return buffer_text(out);
}

void quote_table(struct buffer *out, const char *schema, const char *name) {
    AUTO_BUFFER first = {};
    AUTO_BUFFER second = {};
    quote_pattern(out, &(struct table_pattern){without_wildcards(&first, schema),
                                               without_wildcards(&second, name)});
}

bool quote_is_possible(const char *text) {
    return strpbrk(text, "\r\n") == NULL;
}

/* Passes on the first problem, if there is one, and frees what reading a line took. */
static bool finish(struct lexemes lexemes, struct problems *problems, struct error *error) {
    bool clean = problems->count == 0;
    if (!clean)
        error_set(error, ERROR_USAGE, "column %d: %s", problems->items[0].place.column,
                  problems->items[0].message);
    free((void *)lexemes.items);
    problems_free(problems);
    return clean;
}

static struct word read_word(struct phrase *phrase) {
    const struct lexeme *first = phrase_peek(phrase);
    struct word word = {.column = first->place.column};
    if (lexeme_nesting(first) != 0 || lexeme_is_symbol(first, ';'))
        word.text = phrase_next(phrase)->text;
    else
        word.text = phrase_word(phrase, "a word");
    AUTO_BUFFER written = {};
    for (const struct lexeme *part = first; part < phrase->at; part++) {
        bool quoted = part->kind == LEXEME_NAME || part->kind == LEXEME_TEXT;
        if (quoted)
            buffer_put_quoted(&written, part->text, part->kind == LEXEME_NAME ? '"' : '\'');
        else
            buffer_put_text(&written, part->text);
        word.quoted |= quoted;
    }
    word.written = arena_text(phrase->arena, buffer_text(&written));
    return word;
}

bool words_split(struct arena *arena, const char *line, struct word **words, size_t *count,
                 struct error *error) {
    struct problems problems = {};
    struct lexemes lexemes = lexer_split(arena, "", line, strlen(line), &problems);
    struct phrase phrase = phrase_over(arena, lexemes, &problems);
    if (lexemes.count > PARAMS_LEXEME_LIMIT)
        phrase_fail(&phrase, "past the limit of %d words and symbols", PARAMS_LEXEME_LIMIT);
    *words = NULL;
    *count = 0;
    for (phrase_pass_commas(&phrase); !phrase_at_end(&phrase); phrase_pass_commas(&phrase)) {
        struct word *word = ARENA_PUSH(arena, *words, *count);
        *word = read_word(&phrase);
    }
    return finish(lexemes, &problems, error);
}

bool pattern_parse(struct arena *arena, const char *text, struct table_pattern *pattern,
                   struct error *error) {
    struct problems problems = {};
    /* A "--" in the text would hide this semicolon, and so is noticed. */
    AUTO_FREE char *ended = memory_printf("%s;", text);
    struct lexemes lexemes = lexer_split(arena, "", ended, strlen(ended), &problems);
    struct phrase phrase = phrase_over(arena, lexemes, &problems);
    if (phrase_pattern(&phrase, pattern) &&
        !(phrase_accept_symbol(&phrase, ';') && phrase_at_end(&phrase)))
        phrase_fail(&phrase, "expected one name, in double quotes if it has blanks or signs");
    if (pattern->schema == NULL)
        pattern->schema = "*";
    if (finish(lexemes, &problems, error))
        return true;
    error_wrap(error, "%s is not a table's name or pattern", text);
    return error_hint(error, "Write it as orders, public.ord* or \"My Schema\".*");
}
