#include "drivers/postgres/apply/check.h"

#include "dataplane/base/request.h"
#include "dataplane/flow/mapper.h"
#include "drivers/postgres/apply/ledger.h"
#include "drivers/postgres/checks.h"
#include "drivers/postgres/sql.h"

/* $1 is the manifest. */
static const struct check database_checks[] = {
    {"separate databases", FINDING_PROBLEM, 0,
     "SELECT 'the source and the target are the same database', 'name another database as the target'"
     " FROM json_to_record($1) AS m (started timestamptz, database text)"
     " WHERE started = pg_postmaster_start_time() AND database = current_database()"},
    {"target database privilege", FINDING_PROBLEM, 0,
     "SELECT format('user %I lacks the CREATE privilege on the target database', current_user),"
     "  format('run GRANT CREATE ON DATABASE %I TO %I', current_database(), current_user)"
     " WHERE NOT has_database_privilege(current_database(), 'CREATE') AND NOT EXISTS ("
     "   SELECT FROM pg_namespace WHERE nspname = 'strait' AND has_schema_privilege(oid, 'CREATE'))"},
    {"replica role", FINDING_PROBLEM, 0,
     "SELECT format('permission denied for user %I to set session_replication_role on the target, "
     "so triggers and foreign keys would act a second time', current_user),"
     "  format('run ALTER ROLE %I IN DATABASE %I SET session_replication_role = replica',"
     "         current_user, current_database())"
     " WHERE current_setting('session_replication_role') <> 'replica'"
     "   AND ($1::json ->> 'triggers')::boolean"},
    {"target row security", FINDING_PROBLEM, 0,
     "SELECT format('row-level security would hide target rows from user %I', rolname),"
     "  format('run ALTER ROLE %I BYPASSRLS on the target', rolname)"
     " FROM pg_roles WHERE rolname = current_user AND NOT rolsuper AND NOT rolbypassrls"
     "   AND ($1::json ->> 'row_security')::boolean"},
    {"extensions", FINDING_PROBLEM, 0,
     "SELECT format('extension %I is not available on the target', name),"
     "  'install its package on the target''s host'"
     " FROM json_object_keys($1::json -> 'extensions') AS name"
     " WHERE name NOT IN (SELECT name FROM pg_available_extensions)"},
    {"versions", FINDING_WARNING, 0,
     "SELECT format('the target runs PostgreSQL %s and the source %s, so a definition that uses a "
     "newer feature will fail', mine, version), 'upgrade the target, or create its tables by hand'"
     " FROM json_to_record($1) AS m (version int),"
     "   LATERAL (SELECT current_setting('server_version_num')::int / 10000) AS t (mine)"
     " WHERE mine < version"},
    {"encodings", FINDING_WARNING, 0,
     "SELECT format('the source has encoding %s and the target %s, so text that does not convert "
     "will stop replication', encoding, mine), format('create the target with ENCODING %L', encoding)"
     " FROM json_to_record($1) AS m (encoding text), current_setting('server_encoding') AS mine"
     " WHERE mine NOT IN (encoding, 'SQL_ASCII') AND (mine <> 'UTF8' OR encoding = 'SQL_ASCII')"},
    {"target space", FINDING_OK, 0,
     "SELECT format('the tables and their indexes will take about %s', pg_size_pretty(bytes)), ''"
     " FROM json_to_record($1) AS m (bytes int8) WHERE bytes > 0"},
    {"roles", FINDING_WARNING, 0,
     "SELECT format('role %I does not exist on the target, so it will own and be granted nothing',"
     "              name), format('run CREATE ROLE %I on the target first', name)"
     " FROM json_array_elements_text($1::json -> 'roles') AS name"
     " WHERE name NOT IN (SELECT rolname FROM pg_roles)"},
};

/* Each source table, and the table that its rows would go to, if the target has one. */
static const char tables_sql[] =
    "SELECT s.schema, s.name, s.root_schema, s.root_name, s.columns, c.oid, c.relkind,"
    "  c.oid::regclass AS relation, n.oid IS NULL OR has_schema_privilege(n.oid, 'CREATE')"
    "    AND has_schema_privilege(n.oid, 'USAGE') AS may_create,"
    "  has_schema_privilege(c.relnamespace, 'USAGE') AND (SELECT bool_and(has_table_privilege(c.oid, p))"
    "    FROM unnest('{SELECT,INSERT,UPDATE,DELETE}'::text[]) AS p) AS may_write"
    " FROM json_to_recordset($1::json -> 'tables')"
    "   AS s (schema name, name name, root_schema name, root_name name, columns json)"
    " LEFT JOIN pg_namespace n ON n.nspname = s.schema"
    " LEFT JOIN pg_class c ON c.oid = coalesce("
    "   (SELECT oid FROM pg_class WHERE relname = s.name AND relnamespace = n.oid),"
    "   (SELECT r.oid FROM pg_class r JOIN pg_namespace rn ON rn.oid = r.relnamespace"
    "     WHERE r.relname = s.root_name AND rn.nspname = s.root_schema))";

/* $1 is the table, and $2 the source's columns: name, type category, type, whether generated. */
static const char columns_sql[] =
    "SELECT * FROM (SELECT CASE"
    "  WHEN a.attname IS NULL THEN CASE WHEN NOT s.generated THEN 'is missing' END"
    "  WHEN s.name IS NULL THEN CASE WHEN a.attnotnull AND NOT a.atthasdef AND a.attidentity = ''"
    "    THEN 'is NOT NULL without a default, and the source has no such column' END"
    "  WHEN s.generated AND a.attgenerated = '' THEN 'is generated only on the source'"
    "  WHEN NOT s.generated AND a.attgenerated <> '' THEN 'is generated only on the target'"
    "  WHEN s.type <> f.type AND NOT wider THEN"
    "    format('is %s, which cannot hold every value of the source''s %s', f.type, s.type)"
    "  END AS fault, coalesce(a.attname, s.name) AS name,"
    "  a.attname = s.name AND s.generated = (a.attgenerated <> '') AND t.typcategory::text"
    "    IN (s.category, 'S') AND t.typcategory NOT IN ('N', 'D', 'T') AS loud"
    " FROM (SELECT c ->> 0 AS name, c ->> 1 AS category, c ->> 2 AS type, (c ->> 3)::boolean AS generated,"
    "         (c ->> 4)::oid AS oid, (c ->> 5)::int AS modifier FROM json_array_elements($2) AS c) s"
    " FULL JOIN (SELECT * FROM pg_attribute WHERE attrelid = $1 AND attnum > 0 AND NOT attisdropped) a"
    "   ON a.attname::text = s.name"
    " LEFT JOIN pg_type t ON t.oid = a.atttypid"
    " CROSS JOIN LATERAL format_type(a.atttypid, a.atttypmod) AS f (type)"
    " CROSS JOIN LATERAL (SELECT t.typtype = 'd' OR s.oid >= 16384 OR CASE"
    "   WHEN a.atttypid = s.oid THEN a.atttypmod = -1 OR s.modifier >= 0 AND a.atttypmod >= s.modifier"
    "     AND (s.oid <> 'numeric'::regtype OR a.atttypmod & 2047 >= s.modifier & 2047)"
    "   WHEN t.typcategory = 'S' THEN a.atttypmod = -1"
    "   WHEN t.typcategory = 'N' AND s.category = 'N' THEN a.atttypid::regtype::text IN ('smallint',"
    "     'integer', 'bigint') AND s.type IN ('smallint', 'integer', 'bigint')"
    "     OR a.atttypid = 'numeric'::regtype AND (a.atttypmod = -1 OR s.type ~ 'int')"
    "     OR f.type = 'double precision' AND s.type IN ('smallint', 'integer', 'real')"
    "   WHEN t.typcategory = 'A' OR f.type = 'jsonb' THEN t.typcategory::text = s.category"
    "   ELSE EXISTS (SELECT FROM pg_cast WHERE castsource = s.oid AND casttarget = a.atttypid"
    "                   AND castcontext = 'i') END) AS w (wider)"
    ") faults WHERE fault IS NOT NULL";

/* A text type that is too short fails loudly on a long value, where a number or time is rounded. */
static bool check_columns(struct connection *connection, const PGresult *tables, int row,
                          struct findings *findings, struct error *error) {
    AUTO_RESULT *faults =
        connection_query(connection, error, columns_sql, result_text(tables, row, "oid"),
                         result_text(tables, row, "columns"));
    for (int i = 0; i < PQntuples(faults); i++)
        findings_add(findings, result_flag(faults, i, "loud") ? FINDING_WARNING : FINDING_PROBLEM,
                     "columns", "alter the target's table to match the source's, or drop it",
                     "column %s of target table %s %s", result_text(faults, i, "name"),
                     result_text(tables, row, "relation"), result_text(faults, i, "fault"));
    return faults != NULL;
}

static bool check_present(struct connection *connection, const PGresult *tables, int row,
                          struct findings *findings, struct error *error) {
    const char *relation = result_text(tables, row, "relation");
    const char *kind = result_text(tables, row, "relkind");
    if (strchr("rp", kind[0]) == NULL) {
        findings_add(findings, FINDING_PROBLEM, "target tables", "drop it, or leave the table out",
                     "%s on the target is not a table", relation);
        return true;
    }
    if (!result_flag(tables, row, "may_write")) {
        AUTO_FREE char *remedy = sql_make("run GRANT ALL ON %s TO %I, and USAGE on its schema",
                                          relation, PQuser(connection->pg));
        findings_add(findings, FINDING_PROBLEM, "target privileges", remedy,
                     "user %s lacks the privileges to write to target table %s",
                     PQuser(connection->pg), relation);
        return true;
    }
    AUTO_FREE char *probe =
        sql_make("SELECT FROM %s%s LIMIT 1", kind[0] == 'r' ? "ONLY " : "", relation);
    AUTO_RESULT *rows = connection_query(connection, error, probe);
    if (rows == NULL)
        return false;
    if (PQntuples(rows) > 0)
        findings_add(findings, FINDING_PROBLEM, "target tables",
                     "empty it with TRUNCATE, drop it, or leave it out with --exclude",
                     "target table %s already holds rows", relation);
    return check_columns(connection, tables, row, findings, error);
}

static bool check_table(struct connection *connection, const struct endpoint *target,
                        const PGresult *tables, int row, struct findings *findings,
                        struct error *error) {
    struct table table = {.schema = result_text(tables, row, "schema"),
                          .name = result_text(tables, row, "name"),
                          .root_schema = result_text(tables, row, "root_schema"),
                          .root_name = result_text(tables, row, "root_name")};
    if (!selection_copies(&target->selection, &table))
        return true;
    if (result_text(tables, row, "oid")[0] != '\0')
        return check_present(connection, tables, row, findings, error);
    if (!result_flag(tables, row, "may_create")) {
        AUTO_FREE char *remedy = sql_make("run GRANT CREATE, USAGE ON SCHEMA %I TO %I",
                                          table.schema, PQuser(connection->pg));
        findings_add(findings, FINDING_PROBLEM, "target privileges", remedy,
                     "user %s lacks the privilege to create %s.%s on the target",
                     PQuser(connection->pg), table.schema, table.name);
    }
    return true;
}

bool target_check(const struct endpoint *target, const char *manifest, struct findings *findings,
                  struct error *error) {
    bool replica;
    AUTO_CONNECTION *connection = target_connect(target, NULL, true, &replica, error);
    if (connection == NULL || !checks_run(connection, database_checks, COUNT_OF(database_checks),
                                          manifest, findings, error))
        return false;
    struct error refusal;
    if (!schema_check_trust(connection, &refusal))
        findings_add_error(findings, "target schema", &refusal);
    AUTO_RESULT *tables = connection_query(connection, error, tables_sql, manifest);
    for (int row = 0; row < PQntuples(tables); row++)
        if (!check_table(connection, target, tables, row, findings, error))
            return false;
    return tables != NULL;
}

json_t *target_answer(const struct endpoint *target, json_t *request, struct error *error) {
    if (strcmp(request_name(request), "target.check") != 0) {
        error_set(error, ERROR_FAILED, "a Replicat does not answer \"%s\"", request_name(request));
        return NULL;
    }
    CLEANUP(findings_free) struct findings findings = {};
    if (!target_check(target, request_member(request, "manifest"), &findings, error) ||
        !findings_pass(&findings, error))
        return NULL;
    findings_log(&findings, EVENT_TARGET);
    return json_pack("{s:s,s:o}", "instance", target->instance, "warnings",
                     findings_encode(&findings));
}
