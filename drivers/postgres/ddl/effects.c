#include "drivers/postgres/ddl/effects.h"

#include "drivers/postgres/identity.h"

/* `fills` are for the columns that the target does not have yet. `dependents` are all that a
 * CASCADE could reach and that the source's did not, each with the table that it is a part of. */
static const char foresee_sql[] =
    "SELECT (SELECT jsonb_agg(DISTINCT jsonb_build_object('relation', r.oid, 'attname', f.attname,"
    "                                                     'value', f.value))"
    "  FROM jsonb_to_recordset(nullif($1::jsonb -> 'fills', 'null'))"
    "    AS f (schema text, name text, root_schema text, root_name text, attname name, value text),"
    "  LATERAL (SELECT coalesce(to_regclass(format('%I.%I', schema, name)),"
    "    to_regclass(quote_ident(root_schema) || '.' || quote_ident(root_name)))::oid) AS r (oid)"
    "  WHERE r.oid IS NOT NULL"
    "    AND NOT EXISTS (SELECT FROM pg_attribute a WHERE attrelid = r.oid AND a.attname = f.attname)"
    " ) AS fills,"
    " (SELECT jsonb_agg(jsonb_build_object('class', d.class::oid, 'id', d.id, 'part', d.part,"
    "    'type', o.type, 'identity', o.identity, 'owner', CASE WHEN d.part > 0 THEN d.id ELSE"
    "      (SELECT min(refobjid) FROM pg_depend WHERE (classid, objid) = (d.class, d.id)"
    "          AND refclassid = 'pg_class'::regclass AND deptype IN ('a', 'i')) END))"
    "  FROM (SELECT DISTINCT CASE WHEN w.oid IS NULL THEN classid ELSE 'pg_class'::regclass END,"
    "               coalesce(w.ev_class, objid), objsubid"
    "          FROM pg_depend LEFT JOIN pg_rewrite w"
    "            ON w.tableoid = classid AND w.oid = objid AND w.rulename = '_RETURN'"
    "         WHERE $2 AND deptype = 'n' AND objid >= 16384) AS d (class, id, part),"
    "    pg_identify_object(d.class, d.id, d.part) AS o"
    "  WHERE (o.schema ~ '^pg_temp') IS NOT TRUE"
    "    AND o.identity NOT IN (SELECT jsonb_array_elements_text($1::jsonb -> 'dropped'))"
    " ) AS dependents";

static const char lost_sql[] =
    "SELECT string_agg(type || ' ' || identity, ', ') AS lost"
    " FROM jsonb_to_recordset(nullif($1, '')::jsonb)"
    "   AS d (class oid, id oid, part int, type text, identity text, owner oid)"
    " WHERE CASE WHEN part > 0 THEN EXISTS (SELECT FROM pg_attribute"
    "              WHERE attrelid = id AND attnum = part AND attisdropped)"
    "            ELSE (pg_identify_object(class, id, 0)).identity IS NULL END"
    "   AND (owner IS NULL OR EXISTS (SELECT FROM pg_class WHERE oid = owner))";

/* A value is the only element of an array, as pg_attribute holds it. */
static const char repairs_sql[] =
    "SELECT format('UPDATE %s %s SET %I = %L', CASE relkind WHEN 'r' THEN 'ONLY' END,"
    "              c.oid::regclass, a.attname, CASE WHEN t.typdelim = ','"
    "                THEN (f.value::text[])[1] ELSE trim(f.value, '{}') END) AS sql"
    " FROM jsonb_to_recordset(nullif($1, '')::jsonb) AS f (relation oid, attname name, value text)"
    " JOIN pg_class c ON c.oid = f.relation"
    " JOIN pg_attribute a ON a.attrelid = c.oid AND a.attname = f.attname"
    " JOIN pg_type t ON t.oid = a.atttypid"
    " WHERE a.attmissingval::text IS DISTINCT FROM f.value"
    " UNION ALL"
    " SELECT format('INSERT INTO strait.mirrors VALUES (%s) ON CONFLICT DO NOTHING', oid)"
    " FROM pg_class WHERE oid = to_regclass($2::jsonb #>> '{tables, 0, name}') AND relkind = 'p'"
    "   AND $2::jsonb ->> 'tag' = 'CREATE TABLE' AND age(xmin) <= 0"
    " UNION ALL"
    " SELECT format(CASE t.identity WHEN 'full'"
    "   THEN 'INSERT INTO strait.identities VALUES (%s, %L, NULL, true) ON CONFLICT DO NOTHING;"
    "         ALTER TABLE ONLY %s REPLICA IDENTITY FULL'"
    "   ELSE 'DELETE FROM strait.identities WHERE relation = %s;"
    "         ALTER TABLE ONLY %3$s REPLICA IDENTITY DEFAULT' END, c.oid, relreplident, c.oid::regclass)"
    " FROM jsonb_to_recordset(nullif($2::jsonb -> 'tables', 'null')) AS t (name text, identity text)"
    " JOIN pg_class c ON c.oid = to_regclass(t.name)"
    " WHERE (t.identity = 'full') <> (relreplident = 'f') AND pg_has_role(relowner, 'USAGE')"
    /* A peer's event triggers have watched the table by now, if it has any. */
    " UNION ALL"
    " SELECT format('SELECT strait.hold(%1$s) WHERE NOT strait.is_armed(%1$s)', c.oid)"
    " FROM jsonb_to_recordset(nullif($2::jsonb -> 'tables', 'null')) AS t (name text)"
    " JOIN pg_class c ON c.oid = to_regclass(t.name)"
    " WHERE relkind = 'r' AND current_setting('strait.peer', true) <> ''";

PGresult *effects_foresee(struct connection *connection, const char *facts, bool cascades,
                          struct error *error) {
    return connection_query(connection, error, foresee_sql, facts, cascades ? "t" : "f");
}

bool effects_complete(struct connection *connection, const char *facts, const PGresult *foreseen,
                      struct error *error) {
    const char *dependents = result_text(foreseen, 0, "dependents");
    if (dependents[0] != '\0') {
        AUTO_RESULT *lost = connection_query(connection, error, lost_sql, dependents);
        if (lost == NULL)
            return false;
        if (result_text(lost, 0, "lost")[0] != '\0') {
            error_refuse(error, "drop or change that on the target",
                         "it would also drop what only the target has: %s",
                         result_text(lost, 0, "lost"));
            text_format(error->state, sizeof error->state, "2BP01");
            return false;
        }
    }
    AUTO_RESULT *repairs =
        connection_query(connection, error, repairs_sql, result_text(foreseen, 0, "fills"), facts);
    for (int row = 0; row < PQntuples(repairs); row++)
        if (!identity_install(connection, error) ||
            !connection_run(connection, error, result_text(repairs, row, "sql")))
            return false;
    return repairs != NULL;
}

/* A load makes views in the order of their dependencies. */
bool effects_populate_views(struct connection *connection, struct error *error) {
    return connection_run(
        connection, error,
        "DO $$ DECLARE empty regclass; BEGIN"
        "  FOR empty IN SELECT oid FROM pg_class WHERE relkind = 'm' AND NOT relispopulated"
        "                  AND pg_has_role(relowner, 'USAGE') ORDER BY oid LOOP"
        "    EXECUTE format('REFRESH MATERIALIZED VIEW %s', empty);"
        "  END LOOP;"
        " END $$");
}

PGresult *effects_find_blocker(struct connection *connection, const char *facts,
                               struct error *error) {
    return connection_query(
        connection, error,
        "SELECT pg_stat_clear_snapshot(),"
        "  format('process %s (user %s, application \"%s\"), which holds a lock on %s',"
        "         l.pid, a.usename, a.application_name, l.relation::regclass) AS blocker"
        " FROM pg_locks l LEFT JOIN pg_stat_activity a USING (pid)"
        " JOIN pg_class c ON c.oid = l.relation AND c.relkind <> 'i' AND c.oid >= 16384"
        " WHERE l.granted AND l.pid IS DISTINCT FROM pg_backend_pid()"
        "   AND l.database = (SELECT oid FROM pg_database WHERE datname = current_database())"
        " ORDER BY strpos($1, l.relation::regclass::text) > 0 DESC, a.xact_start LIMIT 1",
        facts);
}
