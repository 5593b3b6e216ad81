#include "drivers/postgres/apply/history.h"

#include "drivers/postgres/sql.h"

/* A subscriber's window is the positions above `released`, up to `reached`. A Replicat commits
 * whole transactions in order, so the highest position in one snapshot ends a consistent set.
 * The functions find these tables by their search path, which is the journal's schema. */
static const char journal_definition[] =
    "CREATE TABLE journal_tables (relation regclass PRIMARY KEY);"
    "COMMENT ON TABLE journal_tables IS 'Strait journal, format 1';"
    "CREATE TABLE journal_subscribers ("
    "  name text PRIMARY KEY, released numeric NOT NULL DEFAULT 0, reached numeric NOT NULL DEFAULT 0);"

    "CREATE FUNCTION journal_subscribe(subscriber text) RETURNS void LANGUAGE sql"
    " SET search_path FROM CURRENT AS"
    " 'INSERT INTO journal_subscribers VALUES ($1) ON CONFLICT DO NOTHING';"

    "CREATE FUNCTION journal_unsubscribe(subscriber text) RETURNS void LANGUAGE sql"
    " SET search_path FROM CURRENT AS 'DELETE FROM journal_subscribers WHERE name = $1';"

    "CREATE FUNCTION journal_extend(subscriber text, OUT reach numeric) LANGUAGE plpgsql"
    " SET search_path FROM CURRENT AS $$ BEGIN"
    "  LOCK journal_tables IN SHARE MODE;"
    "  EXECUTE (SELECT format('SELECT greatest(%s)',"
    "    string_agg(format('(SELECT max(strait_position) FROM %s)', relation), ', '))"
    "    FROM journal_tables) INTO reach;"
    "  UPDATE journal_subscribers SET reached = greatest(reached, reach) WHERE name = subscriber"
    "    RETURNING reached INTO reach;"
    "  IF NOT FOUND THEN RAISE 'no subscriber %; call journal_subscribe first', subscriber; END IF;"
    " END $$;"

    "CREATE FUNCTION journal_release(subscriber text) RETURNS void LANGUAGE plpgsql"
    " SET search_path FROM CURRENT AS $$ BEGIN"
    "  UPDATE journal_subscribers SET released = reached WHERE name = subscriber;"
    "  IF NOT FOUND THEN RAISE 'no subscriber %; call journal_subscribe first', subscriber; END IF;"
    " END $$;"

    "CREATE FUNCTION journal_purge(OUT purged bigint) LANGUAGE plpgsql"
    " SET search_path FROM CURRENT AS $$"
    " DECLARE member regclass; count bigint;"
    "  passed numeric := (SELECT min(released) FROM journal_subscribers);"
    " BEGIN purged := 0;"
    "  FOR member IN TABLE journal_tables LOOP"
    "    EXECUTE format('DELETE FROM %s WHERE strait_position <= $1', member) USING passed;"
    "    GET DIAGNOSTICS count = ROW_COUNT; purged := purged + count;"
    "  END LOOP; END $$";

static const char *type_for(const struct column *column) {
    static const char *const own[][2] = {{"strait_time", "timestamptz"},
                                         {"strait_position", "numeric"},
                                         {"strait_sequence", "bigint"},
                                         {"strait_xid", "bigint"}};
    for (size_t i = 0; i < COUNT_OF(own); i++)
        if (strcmp(column->name, own[i][0]) == 0)
            return own[i][1];
    return column->native_type;
}

/* A type's name comes from the trail, so only the server's own spelling of it is used. Lengths are
 * left off, and domains and unknown types become text, so that no later value is refused. */
static bool add_column(struct connection *connection, const char *relation,
                       const struct column *column, struct buffer *clauses, struct error *error) {
    AUTO_RESULT *missing = connection_query(
        connection, error,
        "SELECT coalesce((SELECT format_type(oid, -1) FROM pg_type"
        "                  WHERE oid = to_regtype($3) AND typtype <> 'd'), 'text') AS type"
        " WHERE NOT EXISTS (SELECT FROM pg_attribute WHERE attrelid = to_regclass($1) AND attname = $2::name)",
        relation, column->name, type_for(column));
    if (PQntuples(missing) > 0)
        sql_put(clauses, "%sADD %I %s", clauses->size > 0 ? ", " : "", column->name,
                result_text(missing, 0, "type"));
    return missing != NULL;
}

static bool join_journal(struct connection *connection, const struct table *table,
                         const char *relation, bool has_journal, struct error *error) {
    AUTO_FREE char *view = memory_printf("%.55s_changes", table->name);
    AUTO_FREE char *sql = sql_make(
        "SET LOCAL search_path = %I; %s;"
        "INSERT INTO journal_tables VALUES (%L) ON CONFLICT DO NOTHING;"
        "CREATE OR REPLACE VIEW %I AS SELECT s.name AS strait_subscriber, j.*"
        " FROM journal_subscribers s JOIN %s j"
        "   ON j.strait_position > s.released AND j.strait_position <= s.reached;"
        "SET LOCAL search_path = ''",
        table->schema, has_journal ? "" : journal_definition, relation, view, relation);
    return connection_run(connection, error, sql);
}

static bool provide(struct connection *connection, const struct table *table,
                    enum history_kind kind, struct error *error) {
    AUTO_FREE char *relation = sql_make("%T", table->schema, table->name);
    AUTO_RESULT *has = connection_query(
        connection, error,
        "SELECT to_regnamespace(quote_ident($1)) IS NOT NULL AS schema, to_regclass($2) IS NOT NULL AS table,"
        "  to_regclass(quote_ident($1) || '.journal_tables') IS NOT NULL AS journal",
        table->schema, relation);
    if (has == NULL)
        return false;
    AUTO_BUFFER clauses = {};
    for (size_t i = 0; i < table->column_count; i++)
        if (!add_column(connection, relation, &table->columns[i], &clauses, error))
            return false;
    AUTO_BUFFER sql = {};
    bool fresh = !result_flag(has, 0, "table");
    if (!result_flag(has, 0, "schema"))
        sql_put(&sql, "CREATE SCHEMA %I;", table->schema);
    if (fresh)
        sql_put(&sql, "CREATE TABLE %s ();", relation);
    if (clauses.size > 0)
        sql_put(&sql, "ALTER TABLE %s %s;", relation, buffer_text(&clauses));
    if (fresh)
        sql_put(&sql, "CREATE INDEX ON %s (strait_position)", relation);
    if (sql.size > 0 && !connection_run(connection, error, buffer_text(&sql)))
        return false;
    bool has_journal = result_flag(has, 0, "journal");
    return kind != HISTORY_JOURNAL || (has_journal && sql.size == 0) ||
           join_journal(connection, table, relation, has_journal, error);
}

bool history_provide(struct connection *connection, const struct table *table,
                     enum history_kind kind, struct error *error) {
    return provide(connection, table, kind, error) ||
           error_wrap(error, "cannot create %s.%s on the target", table->schema, table->name);
}
