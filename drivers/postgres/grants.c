#include "drivers/postgres/grants.h"

#include "drivers/postgres/capture/check.h"
#include "drivers/postgres/ddl/follower.h"

/* Each query yields statements. This one's $1 lists the tables to replicate. Only a table's owner
 * may publish it, and a superuser's role must not be granted, so such a table changes hands. */
static const char source_sql[] =
    "WITH me AS (SELECT * FROM pg_roles WHERE rolname = current_user),"
    "  tables AS (SELECT c.*, o.rolsuper, pg_has_role(relowner, 'USAGE') AS owned"
    "    FROM pg_class c JOIN pg_roles o ON o.oid = relowner WHERE c.oid = ANY ($1::oid[])"
    "      OR c.oid IN (SELECT pg_partition_ancestors(leaf) FROM unnest($1::oid[]) AS leaf))"
    " SELECT DISTINCT place, statement FROM me, LATERAL ("
    "  SELECT 1, format('ALTER ROLE %I REPLICATION', rolname)"
    "  UNION ALL SELECT 2, format('ALTER ROLE %I BYPASSRLS', rolname)"
    "    FROM tables WHERE relforcerowsecurity"
    "  UNION ALL SELECT 3, format('GRANT CREATE ON DATABASE %I TO %I', current_database(), rolname)"
    "  UNION ALL SELECT 4, format('GRANT pg_read_all_stats TO %I', rolname)"
    "  UNION ALL SELECT 5, format('GRANT USAGE ON SCHEMA %s TO %I', relnamespace::regnamespace,"
    "    rolname) FROM tables WHERE NOT has_schema_privilege(relnamespace, 'USAGE')"
    "  UNION ALL SELECT 6, CASE WHEN t.rolsuper"
    "    THEN format('ALTER TABLE %s OWNER TO %I', t.oid::regclass, rolname)"
    "    ELSE format('GRANT %s TO %I', relowner::regrole, rolname) END FROM tables t WHERE NOT owned"
    " ) AS script (place, statement) ORDER BY place, statement";

/* $1 is the source's manifest. */
static const char target_sql[] =
    "WITH me AS (SELECT * FROM pg_roles WHERE rolname = current_user),"
    "  tables AS (SELECT n.oid AS schema, c.oid FROM json_to_recordset($1::json -> 'tables')"
    "      AS s (schema name, name name, root_name name)"
    "    JOIN pg_namespace n ON nspname = s.schema"
    "    LEFT JOIN pg_class c ON relnamespace = n.oid AND relname IN (s.name, s.root_name)),"
    "  extensions AS (SELECT * FROM json_each_text($1::json -> 'extensions') WITH ORDINALITY"
    "    WHERE key NOT IN (SELECT extname FROM pg_extension))"
    " SELECT DISTINCT place, statement FROM me, LATERAL ("
    "  SELECT 1, format('GRANT CREATE ON DATABASE %I TO %I', current_database(), rolname)"
    "  UNION ALL SELECT 2, CASE WHEN current_setting('server_version_num')::int >= 150000"
    "    THEN format('GRANT SET ON PARAMETER session_replication_role TO %I', rolname)"
    "    ELSE format('ALTER ROLE %I IN DATABASE %I SET session_replication_role = replica',"
    "                rolname, current_database()) END"
    "  UNION ALL SELECT 2, format('ALTER ROLE %I BYPASSRLS', rolname)"
    "    WHERE ($1::json ->> 'row_security')::boolean"
    "  UNION ALL SELECT 3, format('GRANT %s TO %I', o.oid::regrole, me.rolname) FROM pg_roles o"
    "    WHERE o.rolname IN (SELECT json_array_elements_text($1::json -> 'owners'))"
    "      AND NOT o.rolsuper AND NOT pg_has_role(o.oid, 'USAGE')"
    "  UNION ALL SELECT 4, format('GRANT CREATE, USAGE ON SCHEMA %s TO %I', schema::regnamespace,"
    "    rolname) FROM tables"
    "  UNION ALL SELECT 5, format('GRANT ALL ON %s TO %I', oid::regclass, rolname)"
    "    FROM tables WHERE oid IS NOT NULL"
    "  UNION ALL SELECT 6, format('CREATE SCHEMA %I AUTHORIZATION %I', value, rolname)"
    "    FROM extensions WHERE value NOT IN (SELECT nspname FROM pg_namespace)"
    "  UNION ALL SELECT 6 + ordinality, format('CREATE EXTENSION %I SCHEMA %I', key, value)"
    "    FROM extensions"
    " ) AS script (place, statement) ORDER BY place, statement";

static bool write_script(struct connection *connection, const char *side, const char *sql,
                         const char *parameter, struct buffer *script, struct error *error) {
    if (strcmp(PQparameterStatus(connection->pg, "is_superuser"), "on") == 0)
        return true;
    AUTO_RESULT *rows = connection_query(connection, error, sql, parameter);
    if (rows == NULL)
        return false;
    buffer_printf(script, "-- Run this once in the %s database, as a superuser.\n", side);
    for (int row = 0; row < PQntuples(rows); row++)
        buffer_printf(script, "%s;\n", result_text(rows, row, "statement"));
    return true;
}

bool grants_write(const struct endpoint *source, const struct endpoint *target,
                  struct buffer *source_script, struct buffer *target_script, struct error *error) {
    AUTO_TABLES tables = {};
    AUTO_CONNECTION *from = connection_open(source->connection, CONNECTION_SOURCE, NULL, error);
    if (from == NULL || !source_tables_list(from, source, &tables, error) ||
        !write_script(from, "source", source_sql, source_tables_oids(&tables), source_script,
                      error))
        return false;
    if (source_script->size > 0 && !follower_script(from, source_script, error))
        return false;
    AUTO_FREE char *manifest = source_manifest(from, &tables, error);
    if (manifest == NULL)
        return false;
    AUTO_CONNECTION *to = connection_open(target->connection, CONNECTION_TARGET, NULL, error);
    return to != NULL && write_script(to, "target", target_sql, manifest, target_script, error);
}
