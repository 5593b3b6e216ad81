#include "drivers/postgres/ddl/lexer.h"

#include <ctype.h>

static bool starts(const char *text, const char *prefix) {
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

static bool is_end(const struct sql_lexer *lexer, const char *at) {
    if (*at != '"' || !lexer->quoted)
        return *at == '\0';
    return at[1] == '\0' || starts(at, "\"\nPL/") || starts(at, "\"\nSQL ") ||
           starts(at, "\"\nTraceback");
}

static bool is_word_part(char byte) {
    return isalnum((unsigned char)byte) || byte == '_' || (unsigned char)byte >= 0x80;
}

static const char *skip_comment(const char *at) {
    int depth = 0;
    do {
        int step = starts(at, "/*") - starts(at, "*/");
        depth += step;
        at += step != 0 ? 2 : 1;
    } while (depth > 0 && *at != '\0');
    return at;
}

static const char *skip_blanks(const struct sql_lexer *lexer, const char *at) {
    for (;;) {
        if (isspace((unsigned char)*at)) {
            at++;
        } else if (starts(at, "/*")) {
            at = skip_comment(at);
        } else if (starts(at, "--")) {
            while (!is_end(lexer, at) && *at != '\n' && *at != '\r')
                at++;
        } else {
            return at;
        }
    }
}

static const char *skip_quoted(const char *at, bool backslashes) {
    char quote = *at++;
    for (; *at != '\0'; at++) {
        if ((backslashes && at[0] == '\\' && at[1] != '\0') || (at[0] == quote && at[1] == quote))
            at++;
        else if (*at == quote)
            return at + 1;
    }
    return at;
}

/* NULL unless a dollar quote starts here. */
static const char *skip_dollars(const char *at) {
    const char *close = at + 1;
    while (is_word_part(*close))
        close++;
    if (*close != '$' || isdigit((unsigned char)at[1]))
        return NULL;
    AUTO_FREE char *tag = memory_printf("%.*s", (int)(close + 1 - at), at);
    const char *end = strstr(close + 1, tag);
    return end != NULL ? end + strlen(tag) : close + strlen(close);
}

struct sql_token sql_token_next(struct sql_lexer *lexer) {
    const char *at = skip_blanks(lexer, lexer->at);
    struct sql_token token = {.kind = SQL_LITERAL, .start = at};
    if (is_end(lexer, at)) {
        token.kind = SQL_END;
    } else if (*at == '"') {
        token.kind = SQL_NAME;
        at = skip_quoted(at, false);
        /* A name at the very end runs into the stack's own closing quote. */
        if (lexer->quoted && at - token.start > 2) {
            const char *closing = strstr(token.start + 1, "\"\"");
            while (closing != NULL && closing < at && !is_end(lexer, closing + 1))
                closing = strstr(closing + 2, "\"\"");
            at = closing != NULL && closing < at ? closing + 1 : at;
        }
    } else if (*at == '\'') {
        at = skip_quoted(at, lexer->backslashes);
    } else if (tolower((unsigned char)*at) == 'e' && at[1] == '\'') {
        at = skip_quoted(at + 1, true);
    } else if (*at == '$' && skip_dollars(at) != NULL) {
        at = skip_dollars(at);
    } else if (is_word_part(*at)) {
        token.kind = SQL_WORD;
        while (is_word_part(*at) || *at == '$')
            at++;
    } else {
        token.kind = SQL_SIGN;
        at++;
    }
    lexer->at = token.end = at;
    return token;
}

bool sql_token_is(struct sql_token token, const char *text) {
    size_t size = (size_t)(token.end - token.start);
    return (token.kind == SQL_WORD || token.kind == SQL_SIGN) && strlen(text) == size &&
           strncasecmp(token.start, text, size) == 0;
}

bool sql_token_names(struct sql_token token, const char *name) {
    bool quoted = token.kind == SQL_NAME;
    const char *at = token.start + quoted;
    for (; at < token.end - quoted && *name != '\0'; name++) {
        if (*name != (quoted ? *at : (char)tolower((unsigned char)*at)))
            return false;
        at += *at == '"' ? 2 : 1;
    }
    return (quoted || token.kind == SQL_WORD) && *name == '\0' && at == token.end - quoted;
}

static bool is_one_of(struct sql_token token, const char *const *words) {
    while (*words != NULL && !sql_token_is(token, *words))
        words++;
    return *words != NULL;
}

#define IS_ONE_OF(token, ...) is_one_of(token, (const char *const[]){__VA_ARGS__, NULL})

/* Objects of the whole cluster fire no event trigger. */
static bool is_shared(struct sql_token kind, struct sql_token next) {
    return IS_ONE_OF(kind, "role", "group", "database", "tablespace", "system", "parameter") ||
           (sql_token_is(kind, "user") && !sql_token_is(next, "mapping")) ||
           (sql_token_is(kind, "event") && sql_token_is(next, "trigger"));
}

static bool defines(struct sql_lexer lexer, const char *end) {
    struct sql_token verb = sql_token_next(&lexer);
    if (IS_ONE_OF(verb, "import", "refresh"))
        return true;
    if (IS_ONE_OF(verb, "comment", "grant", "revoke", "security")) {
        /* A grant without ON is of a role. */
        while (!sql_token_is(sql_token_next(&lexer), "on"))
            if (lexer.at >= end)
                return false;
    } else if (!IS_ONE_OF(verb, "create", "alter", "drop")) {
        return false;
    }
    struct sql_token kind = sql_token_next(&lexer), next = sql_token_next(&lexer);
    return !is_shared(kind, next) ||
           (IS_ONE_OF(verb, "grant", "revoke") && IS_ONE_OF(next, "to", "from", ",", "."));
}

bool sql_next_statement(struct sql_lexer *lexer, struct sql_span *statement) {
    struct sql_lexer start = *lexer;
    struct sql_token token, previous = {};
    while (sql_token_is(token = sql_token_next(lexer), ";"))
        start = *lexer;
    if (token.kind == SQL_END)
        return false;
    statement->start = token.start;
    /* Semicolons also stand in a rule's parentheses and in BEGIN ATOMIC ... END. */
    int parentheses = 0, blocks = 0;
    for (; token.kind != SQL_END && (parentheses + blocks > 0 || !sql_token_is(token, ";"));
         token = sql_token_next(lexer)) {
        parentheses += sql_token_is(token, "(") - sql_token_is(token, ")");
        if (sql_token_is(previous, "begin") && sql_token_is(token, "atomic"))
            blocks++;
        else if (blocks > 0)
            blocks += sql_token_is(token, "case") - sql_token_is(token, "end");
        previous = token;
    }
    statement->end = previous.end;
    statement->defines = defines(start, statement->end);
    return true;
}

bool sql_has(const char *statement, const char *first, const char *second,
             struct sql_token *found) {
    struct sql_lexer lexer = {.at = statement};
    for (struct sql_token token = sql_token_next(&lexer), next; token.kind != SQL_END;
         token = next) {
        next = sql_token_next(&lexer);
        if (sql_token_is(token, first) && (second == NULL || sql_token_is(next, second))) {
            if (found != NULL)
                *found = token;
            return true;
        }
    }
    return false;
}
