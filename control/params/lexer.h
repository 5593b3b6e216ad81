/* Splits the text of a parameter file or a shell command into lexemes.
 *
 * `a*b` is one word in a TABLE line and a product in an expression, so lexemes are small, and each
 * says whether it touches the one before. phrase.h joins them into words where words are wanted. */
#pragma once

#include "control/params/problems.h"

#define PARAMS_FILE_LIMIT (4 * MIB)
/* In a file with all that it includes, and again after macros are expanded. */
#define PARAMS_LEXEME_LIMIT 1000000
#define PARAMS_TEXT_LIMIT (16 * MIB)

enum lexeme_kind {
    LEXEME_END,
    LEXEME_NEWLINE, /* not continued by & */
    LEXEME_BARE,    /* letters, digits and _, perhaps after one # or $ */
    LEXEME_NAME,    /* in double quotes */
    LEXEME_TEXT,    /* in single quotes */
    LEXEME_SYMBOL,  /* any other character */
};

struct lexeme {
    enum lexeme_kind kind;
    bool glued;       /* nothing stands between it and the lexeme before */
    const char *text; /* without its quotes */
    struct place place;
};

/* A run of lexemes that someone else owns. */
struct lexemes {
    const struct lexeme *items;
    size_t count;
};

/* The lexemes' text is in `arena`, and the caller frees `items`. They end with a newline. */
struct lexemes lexer_split(struct arena *arena, const char *file, const char *text, size_t size,
                           struct problems *problems);

bool lexeme_is_symbol(const struct lexeme *lexeme, char symbol);
/* Whether it is this bare word, in any letter case. */
bool lexeme_is_word(const struct lexeme *lexeme, const char *word);
/* 1 for an opening parenthesis, -1 for a closing one, else 0. */
int lexeme_nesting(const struct lexeme *lexeme);
