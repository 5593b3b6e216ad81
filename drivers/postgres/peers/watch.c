#include "drivers/postgres/peers/watch.h"

#include "dataplane/base/crash.h"
#include "dataplane/base/log.h"
#include "drivers/postgres/sql.h"

bool watch_exempt(struct connection *connection, const struct endpoint *target,
                  struct error *error) {
    return !target->peering.latest_wins ||
           connection_run(connection, error, "SELECT set_config('strait.peer', $1, false)",
                          owner_name(target).text);
}

char *watch_call_sql(char *call) {
    AUTO_FREE char *owned = call;
    AUTO_FREE char *body = sql_make(
        "BEGIN IF current_setting('strait.peer', true) <> '' THEN PERFORM %s; END IF; END", owned);
    return sql_make("DO %L", body);
}

char *watch_hold_sql(const struct table *table) {
    AUTO_FREE char *name = sql_make("%T", table->schema, table->name);
    AUTO_FREE char *root = sql_make("%T", table->root_schema, table->root_name);
    return watch_call_sql(sql_make("strait.hold(coalesce(to_regclass(%L), to_regclass(%L)))", name,
                                   table->root_name[0] != '\0' ? root : name));
}

char *watch_strides_sql(struct connection *connection, struct error *error) {
    AUTO_RESULT *known = connection_query(
        connection, error, "SELECT coalesce(strait.bequeath_strides(), '[]') AS strides");
    return known != NULL ? watch_call_sql(sql_make("strait.inherit_strides(%L)",
                                                   result_text(known, 0, "strides")))
                         : NULL;
}

static bool watch(struct connection *connection, const struct endpoint *source, Oid oid,
                  const char *name, bool opening, struct error *error) {
    AUTO_FREE char *sql = sql_make("SELECT strait.watch(%L, %u, %s)", owner_name(source).text,
                                   (size_t)oid, opening ? "true" : "false");
    AUTO_FREE char *purpose = memory_printf("prepare %s for two-way replication", name);
    return schema_run_briefly(connection, NULL, sql, purpose, error);
}

static bool name_limits(struct connection *connection, const struct source_table *table,
                        const char *name, struct error *error) {
    AUTO_RESULT *limits = connection_query(
        connection, error,
        "SELECT format('%s has no key, so two peers that update or delete the same row stop the "
        "Replicats. Hint: give it a primary key', $2::text) AS limit WHERE strait.key_index($1) IS NULL"
        " UNION ALL SELECT format('%s has a virtual generated column, so two peers that change the "
        "same row are not reconciled. Hint: make it STORED, or write to it on one peer', $2::text) WHERE NOT $3"
        " UNION ALL SELECT format('two peers that give different rows the same value in unique index "
        "%s stop the Replicats, since it is on a generated column or calls a user''s function. Hint: "
        "change one of the rows then', index) FROM strait.other_indexes($1) WHERE NOT resolvable",
        number_text(table->oid).text, name, table->may_be_full ? "t" : "f");
    for (int row = 0; row < PQntuples(limits); row++)
        log_warning(EVENT_SOURCE, "%s", result_text(limits, row, "limit"));
    return limits != NULL;
}

bool watch_table(struct connection *connection, const struct source_table *table,
                 struct error *error) {
    AUTO_FREE char *name = memory_printf("%s.%s", table->table.schema, table->table.name);
    return watch(connection, table->peer, table->oid, name, false, error) &&
           name_limits(connection, table, name, error);
}

/* A partition may also get its rows through its root, from a load under another name. */
bool watch_may_open(struct connection *connection, const struct source_table *table, bool *may,
                    struct error *error) {
    AUTO_RESULT *busy = connection_query(
        connection, error,
        "SELECT FROM strait.steps JOIN strait.peers USING (owner)"
        " UNION ALL SELECT FROM strait.loads WHERE (schema_name, table_name) = ($1, $2)"
        "   OR $3 <> '' AND to_regclass(format('%I.%I', schema_name, table_name)) IS NULL LIMIT 1",
        table->table.schema, table->table.name, table->table.root_name);
    *may = PQntuples(busy) == 0;
    return busy != NULL;
}

bool watch_open(struct connection *connection, const struct source_table *table,
                struct error *error) {
    const char *schema = table->table.schema, *name = table->table.name;
    AUTO_FREE char *label = memory_printf("%s.%s", schema, name);
    crash_point("peer-before-opening");
    if (source_table_is_wanted(table))
        return watch(connection, table->peer, table->oid, label, true, error);
    AUTO_FREE char *sql =
        sql_make("DROP TRIGGER " STAMP_TRIGGER " ON %T; DROP TRIGGER " STAMP_TRIGGER "_all ON %T",
                 schema, name, schema, name);
    AUTO_FREE char *purpose = memory_printf("open %s for writes", label);
    return schema_run_briefly(connection, NULL, sql, purpose, error);
}

/* What is being altered is left for the next look, so that this one does not wait. */
static const char untended_sql[] =
    "WITH locked AS MATERIALIZED (SELECT relation FROM pg_locks WHERE relation IS NOT NULL"
    "   AND mode IN ('ShareRowExclusiveLock', 'AccessExclusiveLock'))"
    " SELECT c.oid, c.oid::regclass AS name FROM pg_class c"
    " WHERE pg_has_role(relowner, 'USAGE') AND relnamespace <> 'strait'::regnamespace AND c.oid IN ("
    "   SELECT prrelid FROM pg_publication_rel JOIN pg_publication p ON p.oid = prpubid"
    "   WHERE $2 AND pubname IN ($1::text, $1 || '_i') AND CASE WHEN prrelid NOT IN (TABLE locked) THEN NOT"
    "     (strait.is_armed(prrelid) AND strait.has_stamper(prrelid) OR strait.is_held(prrelid)) END"
    "   UNION ALL SELECT sequence FROM strait.strides s, strait.peers p WHERE p.owner = $1"
    "     AND CASE WHEN shared AND sequence NOT IN (TABLE locked) THEN strait.strays(s, p) END)";

static const char sweep_sql[] =
    "SELECT string_agg(format('SELECT strait.drop_stamper(%s, false)', substr(proname, 7)), ';') AS sql FROM pg_proc f"
    " WHERE pronamespace = 'strait'::regnamespace AND proname ~ '^stamp_\\d+$' AND NOT EXISTS ("
    "   SELECT FROM pg_depend WHERE (refclassid, refobjid) = (f.tableoid, f.oid))";

bool watch_tend(struct connection *connection, const struct endpoint *source, bool tables,
                struct error *error) {
    AUTO_RESULT *due = connection_query(connection, error, untended_sql, owner_name(source).text,
                                        tables ? "t" : "f");
    for (int row = 0; row < PQntuples(due); row++)
        if (!watch(connection, source, (Oid)result_number(due, row, "oid"),
                   result_text(due, row, "name"), false, error))
            return false;
    if (due == NULL || !tables)
        return due != NULL;
    AUTO_RESULT *unused = connection_query(connection, error, sweep_sql);
    return unused != NULL &&
           (result_text(unused, 0, "sql")[0] == '\0' ||
            schema_run_briefly(connection, NULL, result_text(unused, 0, "sql"),
                               "drop the trigger functions of dropped tables", error) ||
            error_has_state(error, "2BP01"));
}
