#include "control/params/lexer.h"

#include "dataplane/base/buffer.h"

#include <ctype.h>

#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define NO_BREAK_SPACE "\xc2\xa0"

struct lexer {
    struct arena *arena;
    struct problems *problems;
    const char *at, *end;
    struct place place;
    struct lexeme *items;
    size_t count;
    int depth; /* of parentheses */
    bool glued;
};

static bool looking_at(const struct lexer *lexer, const char *text) {
    size_t size = strlen(text);
    return (size_t)(lexer->end - lexer->at) >= size && strncasecmp(lexer->at, text, size) == 0;
}

static bool at_line_end(const struct lexer *lexer) {
    return lexer->at == lexer->end || *lexer->at == '\n' || *lexer->at == '\r';
}

static void advance(struct lexer *lexer, size_t size) {
    for (; size > 0; size--)
        lexer->place.column += (*lexer->at++ & 0xc0) != 0x80;
}

static void pass_line_end(struct lexer *lexer) {
    if (lexer->at < lexer->end)
        lexer->at += looking_at(lexer, "\r\n") ? 2 : 1;
    lexer->place.line++;
    lexer->place.column = 1;
}

static size_t blank_size(const struct lexer *lexer) {
    if (at_line_end(lexer))
        return 0;
    if (isspace((unsigned char)*lexer->at) || *lexer->at == '\x1a')
        return 1;
    if (looking_at(lexer, NO_BREAK_SPACE))
        return strlen(NO_BREAK_SPACE);
    return looking_at(lexer, BYTE_ORDER_MARK) ? strlen(BYTE_ORDER_MARK) : 0;
}

static bool at_comment(const struct lexer *lexer) {
    if (looking_at(lexer, "--"))
        return true;
    bool starts_line = lexer->count == 0 || lexer->items[lexer->count - 1].kind == LEXEME_NEWLINE;
    return starts_line && lexer->depth == 0 &&
           (looking_at(lexer, "COMMENT ") || looking_at(lexer, "COMMENT\t"));
}

/* Passes blanks and a comment, up to the end of the line. */
static void pass_blanks(struct lexer *lexer) {
    const char *start = lexer->at;
    for (size_t size; (size = blank_size(lexer)) > 0;)
        advance(lexer, size);
    if (at_comment(lexer))
        while (!at_line_end(lexer))
            advance(lexer, 1);
    lexer->glued &= lexer->at == start;
}

static void emit(struct lexer *lexer, enum lexeme_kind kind, struct place place, const void *text,
                 size_t size) {
    ARRAY_PUSH(lexer->items, lexer->count) =
        (struct lexeme){kind, lexer->glued, arena_copy(lexer->arena, text, size), place};
    lexer->glued = kind != LEXEME_NEWLINE;
}

/* Only a literal inside parentheses, such as a query, may run over several lines. */
static void read_quoted(struct lexer *lexer) {
    struct place start = lexer->place;
    char quote = *lexer->at;
    bool spans_lines = quote == '\'' && lexer->depth > 0, closed = false;
    AUTO_BUFFER text = {};
    advance(lexer, 1);
    while (!closed && lexer->at < lexer->end && (spans_lines || !at_line_end(lexer))) {
        if (at_line_end(lexer)) {
            buffer_put_byte(&text, '\n');
            pass_line_end(lexer);
            continue;
        }
        char next = *lexer->at;
        advance(lexer, 1);
        closed = next == quote && (lexer->at == lexer->end || *lexer->at != quote);
        if (!closed) {
            buffer_put_byte(&text, (uint8_t)next);
            advance(lexer, next == quote);
        }
    }
    if (!closed)
        problems_add(lexer->problems, SEVERITY_ERROR, start, "this %c is never closed", quote);
    emit(lexer, quote == '"' ? LEXEME_NAME : LEXEME_TEXT, start, buffer_text(&text), text.size);
}

static bool at_curly_quote(const struct lexer *lexer) {
    return looking_at(lexer, "\u2018") || looking_at(lexer, "\u2019") ||
           looking_at(lexer, "\u201c") || looking_at(lexer, "\u201d");
}

static bool at_letter(const struct lexer *lexer) {
    if (lexer->at == lexer->end)
        return false;
    unsigned char next = (unsigned char)*lexer->at;
    if (next < 0x80)
        return isalnum(next) || next == '_';
    return blank_size(lexer) == 0 && !at_curly_quote(lexer);
}

static void read_bare(struct lexer *lexer) {
    struct place place = lexer->place;
    const char *start = lexer->at;
    do
        advance(lexer, 1);
    while (at_letter(lexer));
    emit(lexer, LEXEME_BARE, place, start, (size_t)(lexer->at - start));
}

/* Passes an & that ends its line, with the blank lines and comments after it. */
static bool pass_continuation(struct lexer *lexer) {
    struct lexer ahead = *lexer;
    advance(&ahead, 1);
    pass_blanks(&ahead);
    if (!at_line_end(&ahead))
        return false;
    while (ahead.at < ahead.end && at_line_end(&ahead)) {
        pass_line_end(&ahead);
        pass_blanks(&ahead);
    }
    *lexer = ahead;
    lexer->glued = false;
    return true;
}

static void read_symbol(struct lexer *lexer) {
    emit(lexer, LEXEME_SYMBOL, lexer->place, lexer->at, 1);
    int depth = lexer->depth + lexeme_nesting(&lexer->items[lexer->count - 1]);
    lexer->depth = *lexer->at == ';' ? 0 : MAX(depth, 0);
    advance(lexer, 1);
}

static void read_lexeme(struct lexer *lexer) {
    if (at_line_end(lexer)) {
        emit(lexer, LEXEME_NEWLINE, lexer->place, "", 0);
        pass_line_end(lexer);
    } else if (*lexer->at == '\'' || *lexer->at == '"') {
        read_quoted(lexer);
    } else if (at_curly_quote(lexer)) {
        problems_add(lexer->problems, SEVERITY_ERROR, lexer->place,
                     "a curly quote; write ' around a text, or \" around a name");
        advance(lexer, strlen("\u2018"));
    } else if (at_letter(lexer) || *lexer->at == '#' || *lexer->at == '$') {
        read_bare(lexer);
    } else if (*lexer->at != '&' || !pass_continuation(lexer)) {
        read_symbol(lexer);
    }
}

struct lexemes lexer_split(struct arena *arena, const char *file, const char *text, size_t size,
                           struct problems *problems) {
    struct lexer lexer = {.arena = arena,
                          .problems = problems,
                          .at = text,
                          .end = text + size,
                          .place = {file, 1, 1}};
    if (memchr(text, '\0', size) != NULL) {
        problems_add(problems, SEVERITY_ERROR, lexer.place,
                     "this is binary data or UTF-16; save the file as UTF-8 text");
        lexer.at = lexer.end;
    }
    if (looking_at(&lexer, BYTE_ORDER_MARK))
        lexer.at += strlen(BYTE_ORDER_MARK);
    /* One lexeme past the limit is enough for the caller to refuse the text. */
    for (pass_blanks(&lexer); lexer.at < lexer.end && lexer.count <= PARAMS_LEXEME_LIMIT;
         pass_blanks(&lexer))
        read_lexeme(&lexer);
    emit(&lexer, LEXEME_NEWLINE, lexer.place, "", 0);
    return (struct lexemes){lexer.items, lexer.count};
}

bool lexeme_is_symbol(const struct lexeme *lexeme, char symbol) {
    return lexeme->kind == LEXEME_SYMBOL && lexeme->text[0] == symbol;
}

bool lexeme_is_word(const struct lexeme *lexeme, const char *word) {
    return lexeme->kind == LEXEME_BARE && strcasecmp(lexeme->text, word) == 0;
}

int lexeme_nesting(const struct lexeme *lexeme) {
    return lexeme_is_symbol(lexeme, '(') - lexeme_is_symbol(lexeme, ')');
}
