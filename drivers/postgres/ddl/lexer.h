/* Just enough of PostgreSQL's lexical rules to find statements and words in a query string. */
#pragma once

#include "dataplane/base/buffer.h"

enum sql_token_kind {
    SQL_END,
    SQL_WORD,
    SQL_NAME, /* in double quotes */
    SQL_LITERAL,
    SQL_SIGN, /* one character */
};

struct sql_token {
    enum sql_token_kind kind;
    const char *start, *end;
};

/* Over text that ends in a NUL. */
struct sql_lexer {
    const char *at;
    bool backslashes; /* standard_conforming_strings is off */
    bool quoted;      /* the text is quoted in a call stack, and ends where its next entry starts */
};

/* Skips blanks and comments. */
struct sql_token sql_token_next(struct sql_lexer *lexer);
/* Whether it is that keyword or sign. */
bool sql_token_is(struct sql_token token, const char *text);
/* Whether it is that identifier, quoted or not. */
bool sql_token_names(struct sql_token token, const char *name);

/* One statement, without its semicolon. */
struct sql_span {
    const char *start, *end;
    bool defines; /* it fires ddl_command_end, and is neither SELECT INTO nor REINDEX */
};

/* False at the end of the text. */
bool sql_next_statement(struct sql_lexer *lexer, struct sql_span *statement);
/* Whether the statement has these keywords in a row. `found` may be NULL. */
bool sql_has(const char *statement, const char *first, const char *second, struct sql_token *found);
