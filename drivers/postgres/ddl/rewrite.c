#include "drivers/postgres/ddl/rewrite.h"

#include "drivers/postgres/ddl/lexer.h"
#include "drivers/postgres/sql.h"

char *rewrite_as_plain(const char *statement) {
    struct sql_token word;
    if (!sql_has(statement, "concurrently", NULL, &word) &&
        !(sql_has(statement, "detach", "partition", NULL) &&
          sql_has(statement, "finalize", NULL, &word)))
        return memory_text(statement);
    return memory_printf("%.*s%s", (int)(word.start - statement), statement, word.end);
}

static bool introduces_table(struct sql_token token) {
    static const char *const words[] = {"table", "exists", "only", "on", "references", "column"};
    for (size_t i = 0; i < COUNT_OF(words); i++)
        if (sql_token_is(token, words[i]))
            return true;
    return false;
}

char *rewrite_table(const char *statement, const struct table *from, const struct table *to) {
    struct buffer out = {};
    struct sql_lexer lexer = {.at = statement};
    struct sql_token previous = {};
    const char *copied = statement;
    for (struct sql_token token; (token = sql_token_next(&lexer)).kind != SQL_END;
         previous = token) {
        struct sql_lexer ahead = lexer;
        bool dotted = sql_token_is(sql_token_next(&ahead), ".");
        bool qualified = dotted && sql_token_names(token, from->schema) &&
                         sql_token_names(sql_token_next(&ahead), from->name);
        /* COLUMN comes before a table's name only in COMMENT ON COLUMN table.column. */
        bool bare = sql_token_names(token, from->name) && introduces_table(previous) &&
                    dotted == sql_token_is(previous, "column");
        if (!qualified && !bare)
            continue;
        if (qualified)
            lexer = ahead;
        buffer_append(&out, copied, (size_t)(token.start - copied));
        sql_put(&out, "%T", to->schema, to->name);
        copied = lexer.at;
    }
    buffer_put_text(&out, copied);
    return buffer_text(&out);
}

/* A schema without a name takes its owner's. */
static char *rewrite_authorization(const char *statement, struct sql_token word) {
    struct sql_lexer lexer = {.at = word.end};
    struct sql_token role = sql_token_next(&lexer);
    bool nameless = sql_has(statement, "schema", "authorization", NULL) ||
                    sql_has(statement, "exists", "authorization", NULL);
    return memory_printf("%.*s%.*s AUTHORIZATION " STAND_IN_ROLE "%s",
                         (int)(word.start - statement), statement,
                         nameless ? (int)(role.end - role.start) : 0, role.start, role.end);
}

char *rewrite_owner(const char *statement) {
    struct sql_token owner;
    if (sql_has(statement, "authorization", NULL, &owner))
        return rewrite_authorization(statement, owner);
    if (!sql_has(statement, "owner", "to", &owner))
        return NULL;
    struct sql_lexer lexer = {.at = owner.end};
    sql_token_next(&lexer);
    sql_token_next(&lexer);
    return memory_printf("%.*s TO " STAND_IN_ROLE "%s", (int)(owner.end - statement), statement,
                         lexer.at);
}
