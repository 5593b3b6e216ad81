#include "drivers/postgres/ddl/guise.h"

#include "drivers/postgres/ddl/rewrite.h"
#include "drivers/postgres/sql.h"

#define LOCK_TIMEOUT "250ms"

/* Each setting that the body changes is named, so that it is put back afterwards. */
static const char runner_sql[] =
    "CREATE FUNCTION %s (statement text, settings jsonb) RETURNS void LANGUAGE plpgsql"
    " SECURITY DEFINER SET search_path = '' SET TimeZone FROM CURRENT SET DateStyle FROM CURRENT"
    " SET IntervalStyle FROM CURRENT SET extra_float_digits FROM CURRENT"
    " SET bytea_output FROM CURRENT SET standard_conforming_strings = on SET row_security = on"
    " SET enable_seqscan = on SET enable_hashjoin = on SET enable_mergejoin = on"
    " SET enable_nestloop = on SET maintenance_work_mem = '256MB'"
    " SET lock_timeout = '" LOCK_TIMEOUT
    "' AS $$ BEGIN"
    "  PERFORM set_config(key, value, true) FROM jsonb_each_text(settings)"
    "  WHERE key IN ('search_path', 'TimeZone', 'DateStyle', 'IntervalStyle', 'extra_float_digits',"
    "                'bytea_output', 'standard_conforming_strings');"
    "  EXECUTE statement;"
    " END $$;"
    "REVOKE ALL ON FUNCTION %s FROM PUBLIC;";

/* The role, unless it is the Replicat's own, and what must be lent to it. */
static const char role_sql[] =
    "SELECT role, (SELECT string_agg(format('GRANT %s ON %s TO %I;', what, place, role), '')"
    "                || chr(1) || string_agg(format('REVOKE %s ON %s FROM %I;', what, place, role), '')"
    "  FROM (SELECT what, 'SCHEMA ' || oid::regnamespace"
    "          FROM pg_namespace, unnest('{CREATE,USAGE}'::text[]) AS what"
    "         WHERE f.schemas ? nspname AND NOT has_schema_privilege(role, oid, what)"
    "        UNION ALL SELECT 'CREATE', format('DATABASE %I', current_database())"
    "         WHERE f.tag IN ('CREATE SCHEMA', 'CREATE EXTENSION', 'ALTER SCHEMA')"
    "           AND NOT has_database_privilege(role, current_database(), 'CREATE')"
    "       ) AS lacking (what, place) WHERE $2) AS loan"
    " FROM (SELECT f.tag, f.schemas, CASE"
    "         WHEN current_setting('is_superuser') = 'off' OR f.superuser AND $2 THEN NULL"
    "         WHEN f.superuser OR NOT r.rolsuper THEN r.rolname ELSE '" STAND_IN_ROLE
    "' END AS role"
    "       FROM jsonb_to_record($1) AS f (tag text, role name, superuser boolean, schemas jsonb)"
    "       LEFT JOIN pg_roles r ON r.rolname = f.role) AS f";

/* What the statement's code may have left in the session must not meet the Replicat's own SQL. */
static const char cleanup_sql[] =
    "SET search_path = pg_catalog, pg_temp; SET standard_conforming_strings = on; CLOSE ALL; DISCARD TEMP;"
    "DROP FUNCTION %s; %s";

bool guise_run(struct connection *connection, const char *statement, const char *facts, bool insist,
               struct error *error) {
    AUTO_RESULT *guise = connection_query(connection, error, role_sql, facts, insist ? "t" : "f");
    if (guise == NULL)
        return false;
    const char *role = result_text(guise, 0, "role");
    AUTO_FREE char *lend = memory_text(result_text(guise, 0, "loan"));
    char *take_back = strchrnul(lend, '\1');
    if (*take_back != '\0')
        *take_back++ = '\0';

    AUTO_FREE char *runner = memory_printf("strait.run_%d", PQbackendPID(connection->pg));
    AUTO_BUFFER create = {};
    sql_put(&create, runner_sql, runner, runner);
    if (role[0] != '\0')
        sql_put(&create, "ALTER FUNCTION %s OWNER TO %I; %s", runner, role, lend);
    AUTO_FREE char *call = sql_make("SELECT %s($1, $2::jsonb -> 'settings')", runner);
    AUTO_FREE char *cleanup = sql_make(cleanup_sql, runner, take_back);
    return connection_run(connection, error, buffer_text(&create)) &&
           connection_run(connection, error, call, statement, facts) &&
           connection_run(connection, error, cleanup) && connection_deallocate(connection, error);
}
