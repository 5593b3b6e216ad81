#include "drivers/postgres/apply/sandbox.h"

#include "drivers/postgres/peers/watch.h"
#include "drivers/postgres/sql.h"

static const char needed_sql[] =
    "WITH tables AS (SELECT $1::regclass::oid AS oid UNION SELECT relid FROM pg_partition_tree($1::regclass)),"
    " checks AS (SELECT tableoid, oid, conbin FROM pg_constraint WHERE contype = 'c'"
    "   AND (conrelid = ANY (ARRAY(TABLE tables)) OR contypid <> 0 AND EXISTS ("
    "     SELECT FROM pg_attribute WHERE attrelid = $1::regclass AND atttypid >= 16384))),"
    " parts (class, id) AS (SELECT tableoid, oid FROM checks"
    "   UNION ALL SELECT 'pg_class'::regclass, oid FROM tables"
    "   UNION ALL SELECT 'pg_class'::regclass, indexrelid FROM pg_index"
    "              WHERE indrelid = ANY (ARRAY(TABLE tables))"
    "   UNION ALL SELECT d.tableoid, d.oid FROM pg_attrdef d JOIN pg_attribute"
    "                 ON (attrelid, attnum) = (adrelid, adnum) AND attgenerated <> ''"
    "              WHERE adrelid = ANY (ARRAY(TABLE tables)))"
    " SELECT relowner, relowner::regrole AS owner,"
    "   (SELECT NOT rolsuper AND rolname <> current_user FROM pg_roles WHERE oid = relowner) AS lesser,"
    "   to_regproc('strait.as_' || relowner) IS NOT NULL AS present"
    " FROM pg_class WHERE oid = $1::regclass AND ("
    "   EXISTS (SELECT FROM pg_trigger"
    "            WHERE tgrelid = ANY (ARRAY(TABLE tables)) AND tgenabled IN ('A', 'R') AND " NOT_STAMP_TRIGGER
    ")"
    "   OR EXISTS (SELECT FROM pg_rewrite"
    "               WHERE ev_class = ANY (ARRAY(TABLE tables)) AND ev_enabled IN ('A', 'R'))"
    "   OR EXISTS (SELECT FROM parts JOIN pg_depend ON (classid, objid) = (class, id)"
    "     LEFT JOIN pg_proc p ON (p.tableoid, p.oid) = (refclassid, refobjid)"
    "     LEFT JOIN pg_operator o ON (o.tableoid, o.oid) = (refclassid, refobjid)"
    "     JOIN pg_roles r ON r.oid = coalesce(proowner, oprowner) AND NOT r.rolsuper)"
    "   OR EXISTS (SELECT FROM checks, regexp_matches(conbin::text, ':funcid (\\d+)', 'g') AS called"
    "     JOIN pg_proc p ON p.oid = called[1]::oid AND p.provolatile = 'v'))";

/* It leaves nothing for the Replicat's own role to run later: no deferred trigger, cursor, prepared
 * statement or search path. The cursor of a loop that calls it cannot be closed, and only a held
 * one runs on at the commit. */
static const char function_sql[] =
    "CREATE FUNCTION %s (statement text, parameters text[]) RETURNS SETOF integer"
    " LANGUAGE plpgsql SECURITY DEFINER AS $$ DECLARE touched integer; open pg_catalog.text;"
    " BEGIN %s"
    "  EXECUTE statement USING parameters;"
    "  GET DIAGNOSTICS touched = ROW_COUNT;"
    "  SET CONSTRAINTS ALL IMMEDIATE; SET search_path = pg_catalog, pg_temp;"
    "  SET standard_conforming_strings = on;"
    "  FOREACH open IN ARRAY ARRAY(SELECT name FROM pg_cursor()"
    "                              WHERE is_holdable OR name !~ '^(<unnamed portal|$)')"
    "  LOOP EXECUTE 'CLOSE ' || quote_ident(open); END LOOP;"
    "  IF EXISTS (SELECT FROM pg_prepared_statement() WHERE from_sql) THEN"
    "    RAISE 'code of the target table has prepared a statement in Strait''s session';"
    "  END IF;"
    "  RETURN QUERY SELECT generate_series(1, touched);"
    " END $$;"
    "REVOKE ALL ON FUNCTION %s FROM PUBLIC; ALTER FUNCTION %s OWNER TO %s";

/* An owner who may use the schema can alter all but the function's body. So the body makes sure
 * that it runs as its owner, and not by a SET clause, which the table's code could undo. */
static const char guard_sql[] =
    "IF CURRENT_USER OPERATOR(pg_catalog.<>) pg_catalog.pg_get_userbyid(%s::pg_catalog.oid)"
    "  OR CURRENT_USER OPERATOR(pg_catalog.=) SESSION_USER"
    "  OR CURRENT_USER OPERATOR(pg_catalog.=) pg_catalog.current_setting('role') THEN"
    "  RAISE 'the function %s has been altered, so that it does not run as its owner'"
    "  USING HINT = 'drop it, and the Replicat makes it anew';"
    " END IF;";

bool sandbox_prepare(struct connection *connection, const char *table, struct buffer *function,
                     struct error *error) {
    AUTO_RESULT *needed = connection_query_often(connection, error, needed_sql, table);
    if (PQntuples(needed) == 0)
        return needed != NULL;
    buffer_printf(function, "strait.as_%s", result_text(needed, 0, "relowner"));
    const char *name = buffer_text(function);
    AUTO_FREE char *guard = sql_make(guard_sql, result_text(needed, 0, "relowner"), name);
    AUTO_FREE char *create =
        sql_make(function_sql, name, result_flag(needed, 0, "lesser") ? guard : "", name, name,
                 result_text(needed, 0, "owner"));
    return result_flag(needed, 0, "present") || connection_run(connection, error, create);
}
