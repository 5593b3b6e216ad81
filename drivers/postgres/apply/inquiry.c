#include "drivers/postgres/apply/inquiry.h"

#include "drivers/postgres/capture/tables.h"

static const char find_sql[] =
    "SELECT c.oid FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace"
    " JOIN (VALUES (1, $1::name, $2::name), (2, $3, $4)) AS v (rank, schema, name)"
    "   ON n.nspname = v.schema AND c.relname = v.name"
    " WHERE c.relkind IN ('r', 'p') ORDER BY rank LIMIT 1";

bool inquiry_describe(struct connection *connection, struct catalog *catalog,
                      const struct table *named, const struct table **found, struct error *error) {
    AUTO_RESULT *rows = connection_query(connection, error, find_sql, named->schema, named->name,
                                         named->root_schema, named->root_name);
    *found = NULL;
    if (PQntuples(rows) == 0)
        return rows != NULL;
    CLEANUP(arena_free) struct arena arena = {};
    struct table table;
    if (!source_table_describe(connection, &arena, (Oid)result_number(rows, 0, "oid"), &table,
                               error))
        return false;
    *found = catalog_add(catalog, &table);
    return true;
}

static enum column_type type_of(Oid type) {
    static const struct {
        Oid oid;
        enum column_type type;
    } known[] = {{16, COLUMN_BOOLEAN},   {20, COLUMN_INTEGER}, {21, COLUMN_INTEGER},
                 {23, COLUMN_INTEGER},   {700, COLUMN_FLOAT},  {701, COLUMN_FLOAT},
                 {1700, COLUMN_DECIMAL}, {1082, COLUMN_DATE},  {1114, COLUMN_TIMESTAMP},
                 {1184, COLUMN_INSTANT}, {2950, COLUMN_UUID}};
    for (size_t i = 0; i < COUNT_OF(known); i++)
        if (known[i].oid == type)
            return known[i].type;
    return COLUMN_TEXT;
}

static void keep_first_row(const PGresult *result, struct arena *arena, struct lookup_row *row) {
    size_t count = (size_t)PQnfields(result);
    *row = (struct lookup_row){.count = count,
                               .names = arena_zeroed(arena, count + 1, sizeof(const char *)),
                               .values = arena_zeroed(arena, count + 1, sizeof *row->values),
                               .found = PQntuples(result) > 0};
    for (int i = 0; i < PQnfields(result); i++) {
        row->names[i] = arena_text(arena, PQfname(result, i));
        row->values[i] = datum_status(DATUM_NULL);
        if (row->found && !PQgetisnull(result, 0, i))
            row->values[i] =
                datum_of(arena_text(arena, PQgetvalue(result, 0, i)),
                         (size_t)PQgetlength(result, 0, i), type_of(PQftype(result, i)));
    }
}

static PGresult *describe_query(struct connection *connection, const char *query,
                                struct error *error) {
    PQsendPrepare(connection->pg, "", query, 0, NULL);
    if (!result_discard(connection_finish(connection, error)))
        return NULL;
    PQsendDescribePrepared(connection->pg, "");
    return connection_finish(connection, error);
}

static PGresult *run_query(struct connection *connection, const char *query,
                           const struct value *parameters, size_t count, struct arena *arena,
                           struct error *error) {
    const char **words = arena_zeroed(arena, count + 1, sizeof(const char *));
    words[0] = query;
    for (size_t i = 0; i < count; i++)
        if (parameters[i].kind == VALUE_TEXT)
            words[i + 1] = arena_copy(arena, parameters[i].text, parameters[i].size);
    return connection_query_list(connection, error, words, count + 1);
}

bool inquiry_look_up(struct connection *connection, const char *query,
                     const struct value *parameters, size_t count, struct arena *arena,
                     struct lookup_row *row, struct error *error) {
    AUTO_RESULT *result = parameters != NULL
                              ? run_query(connection, query, parameters, count, arena, error)
                              : describe_query(connection, query, error);
    if (result == NULL)
        return error_has_state(error, "42P01")
                   ? error_hint(error, "Write the table's schema too: the search path is empty.")
                   : false;
    keep_first_row(result, arena, row);
    return true;
}
