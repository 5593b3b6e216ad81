#include "drivers/postgres/load/indexing.h"

#include "drivers/postgres/ddl/lexer.h"

struct split {
    struct buffer index, rest;
};

static void split_free(struct split *split) {
    buffer_free(&split->index);
    buffer_free(&split->rest);
}

static bool accept(struct sql_lexer *lexer, const char *word) {
    struct sql_lexer ahead = *lexer;
    if (!sql_token_is(sql_token_next(&ahead), word))
        return false;
    *lexer = ahead;
    return true;
}

/* Passes names with a sign between them, and gives their text. */
static struct sql_token take_names(struct sql_lexer *lexer, const char *sign) {
    struct sql_token names = sql_token_next(lexer);
    while (accept(lexer, sign))
        names.end = sql_token_next(lexer).end;
    return names;
}

#define TEXT_OF(token) (int)((token).end - (token).start), (token).start

/* Only the plain forms: a primary key or a unique constraint with nothing after its columns. */
static bool split_constraint(const char *sql, struct split *split) {
    struct sql_lexer lexer = {.at = sql};
    if (!accept(&lexer, "alter") || !accept(&lexer, "table") || !accept(&lexer, "only"))
        return false;
    struct sql_token table = take_names(&lexer, ".");
    if (!accept(&lexer, "add") || !accept(&lexer, "constraint"))
        return false;
    struct sql_token name = sql_token_next(&lexer);
    if (!(accept(&lexer, "primary") ? accept(&lexer, "key") : accept(&lexer, "unique")))
        return false;
    const char *opening_end = lexer.at;
    if (!accept(&lexer, "("))
        return false;
    struct sql_token columns = take_names(&lexer, ",");
    if (!accept(&lexer, ")") || !accept(&lexer, ";"))
        return false;
    buffer_printf(&split->index, "CREATE UNIQUE INDEX %.*s ON %.*s (%.*s)", TEXT_OF(name),
                  TEXT_OF(table), TEXT_OF(columns));
    buffer_printf(&split->rest, "%.*s USING INDEX %.*s;%s", (int)(opening_end - sql), sql,
                  TEXT_OF(name), lexer.at);
    return true;
}

static bool split_index(const char *sql, struct split *split) {
    struct sql_lexer lexer = {.at = sql}, words = lexer;
    struct sql_span first;
    if (!accept(&words, "create") || !sql_next_statement(&lexer, &first))
        return false;
    buffer_append(&split->index, first.start, (size_t)(first.end - first.start));
    buffer_put_text(&split->rest, lexer.at);
    return true;
}

static bool build(struct connection *connection, const PGresult *step, struct error *error) {
    CLEANUP(split_free) struct split split = {};
    const char *sql = result_text(step, 0, "sql");
    return (split_index(sql, &split) || split_constraint(sql, &split)) &&
           connection_run(connection, error, buffer_text(&split.index)) &&
           connection_run(connection, error, "UPDATE strait.steps SET sql = $2 WHERE number = $1",
                          result_text(step, 0, "number"), buffer_text(&split.rest)) &&
           connection_run(connection, error, "COMMIT");
}

bool indexing_share(struct connection *connection, const char *owner, const char *schema,
                    const char *table, struct error *error) {
    for (int64_t last = 0;;) {
        if (!connection_run(connection, error, "BEGIN"))
            return false;
        AUTO_RESULT *step = connection_query(
            connection, error,
            "SELECT number, sql FROM strait.steps WHERE owner = $1 AND phase = 'index'"
            "   AND schema_name = $2 AND table_name = $3 AND number > $4"
            " ORDER BY number LIMIT 1 FOR UPDATE SKIP LOCKED",
            owner, schema, table, number_text(last).text);
        struct error ignored;
        if (PQntuples(step) == 0 || !build(connection, step, &ignored))
            connection_roll_back(connection);
        if (PQntuples(step) == 0)
            return step != NULL;
        last = result_number(step, 0, "number");
    }
}
