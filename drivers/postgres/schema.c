#include "drivers/postgres/schema.h"
#include "drivers/postgres/sql.h"

#include <ctype.h>

/* An administrator may have made the schema, for a user who could not. Default privileges must not
 * open a new one. */
const char schema_creation[] =
    "DO $$ DECLARE other text; BEGIN\n"
    "    IF to_regnamespace('strait') IS NOT NULL THEN RETURN; END IF;\n"
    "    CREATE SCHEMA strait;\n"
    "    FOR other IN SELECT CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END\n"
    "        FROM pg_namespace, aclexplode(nspacl) WHERE nspname = 'strait' AND grantee <> nspowner\n"
    "    LOOP EXECUTE 'REVOKE ALL ON SCHEMA strait FROM ' || other; END LOOP;\n"
    "END $$";

static const char format_definition[] = {
#embed "format.sql" suffix(, )
    0};

char *schema_format_sql(void) {
    return memory_printf("%sINSERT INTO strait.format VALUES (%d)", format_definition,
                         SCHEMA_VERSION);
}

/* A Replicat gives the functions as_N and run_N to others, who cannot change their bodies. */
static const char sharer_sql[] =
    "SELECT CASE other WHEN 0 THEN 'PUBLIC' ELSE other::regrole::text END AS role"
    " FROM pg_namespace n, LATERAL (SELECT nspowner"
    "   UNION ALL SELECT grantee FROM aclexplode(nspacl) WHERE privilege_type = 'CREATE'"
    "   UNION ALL SELECT CASE classid"
    "       WHEN 'pg_class'::regclass THEN (SELECT relowner FROM pg_class WHERE oid = objid)"
    "       WHEN 'pg_type'::regclass THEN (SELECT typowner FROM pg_type WHERE oid = objid)"
    "       WHEN 'pg_proc'::regclass THEN (SELECT proowner FROM pg_proc"
    "                                       WHERE oid = objid AND proname !~ '^(as|run)_\\d+$') END"
    "     FROM pg_depend WHERE (refclassid, refobjid) = (n.tableoid, n.oid)) AS sharers (other)"
    " WHERE nspname = 'strait' AND other IS NOT NULL"
    "   AND other NOT IN (SELECT oid FROM pg_roles WHERE rolsuper) LIMIT 1";

bool schema_check_trust(struct connection *connection, struct error *error) {
    if (strcmp(PQparameterStatus(connection->pg, "is_superuser"), "on") != 0)
        return true;
    AUTO_RESULT *sharer = connection_query(connection, error, sharer_sql);
    if (PQntuples(sharer) == 0)
        return sharer != NULL;
    return error_refuse(error,
                        "connect as a user who is no superuser; or, once nothing else uses the "
                        "schema, run DROP SCHEMA strait CASCADE",
                        "%s can change the schema strait in database %s, so a superuser must not "
                        "run what is in it",
                        result_text(sharer, 0, "role"), PQdb(connection->pg));
}

struct owner_name owner_name(const struct endpoint *endpoint) {
    struct owner_name name;
    text_format(name.text, sizeof name.text, "strait_%s_%s", endpoint->group, endpoint->instance);
    /* A slot's name holds only these characters. */
    for (char *at = name.text; *at != '\0'; at++)
        *at = (char)(isalnum((unsigned char)*at) ? tolower((unsigned char)*at) : '_');
    return name;
}

bool schema_begin(struct connection *connection, struct error *error) {
    return connection_run(connection, error,
                          "BEGIN; SELECT pg_advisory_xact_lock(hashtextextended('strait', 0))") &&
           schema_check_trust(connection, error);
}

bool schema_has(struct connection *connection, const char *table, bool *present,
                struct error *error) {
    AUTO_RESULT *found =
        connection_query(connection, error,
                         "SELECT FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace"
                         " WHERE n.nspname = 'strait' AND c.relname = $1",
                         table);
    *present = PQntuples(found) > 0;
    return found != NULL && (!*present || schema_check_trust(connection, error));
}

static bool check_version(struct connection *connection, struct error *error) {
    AUTO_RESULT *format = connection_query(connection, error, "SELECT version FROM strait.format");
    if (format == NULL)
        return false;
    int version = PQntuples(format) == 1 ? (int)result_number(format, 0, "version") : 0;
    return version == SCHEMA_VERSION ||
           error_refuse(error, "upgrade Strait on this host",
                        "the schema strait has version %d, and this Strait uses version %d",
                        version, SCHEMA_VERSION);
}

static bool create(struct connection *connection, struct error *error) {
    AUTO_FREE char *format = schema_format_sql();
    return connection_run(connection, error, schema_creation) &&
           schema_check_trust(connection, error) && connection_run(connection, error, format);
}

bool schema_install(struct connection *connection, const char *table, const char *definition,
                    struct error *error) {
    bool present;
    if (!schema_has(connection, "format", &present, error) ||
        !(present ? check_version(connection, error) : create(connection, error)) ||
        !schema_has(connection, table, &present, error))
        return false;
    return present || connection_run(connection, error, definition);
}

bool schema_drop_if_empty(struct connection *connection, struct error *error) {
    return schema_begin(connection, error) &&
           connection_run(
               connection, error,
               "DO $$ BEGIN"
               "  DROP TABLE IF EXISTS strait.format;"
               "  DROP FUNCTION IF EXISTS strait.hold_lesser_code;"
               "  DROP SCHEMA IF EXISTS strait;"
               " EXCEPTION WHEN dependent_objects_still_exist OR insufficient_privilege THEN NULL;"
               " END $$; COMMIT");
}

bool schema_run_briefly(struct connection *connection, schema_installer *install,
                        const char *statements, const char *purpose, struct error *error) {
    AUTO_FREE char *sql = sql_make(
        "SET LOCAL lock_timeout = '100ms'; SET LOCAL strait.busy = on; %s; COMMIT", statements);
    for (int attempt = 1;; attempt++) {
        if (schema_begin(connection, error) && (install == NULL || install(connection, error)) &&
            connection_run(connection, error, sql))
            return true;
        connection_roll_back(connection);
        if (!error_has_state(error, "55P03"))
            return error_wrap(error, "cannot %s", purpose);
        if (attempt % 100 == 3)
            log_warning(EVENT_SOURCE,
                        "waiting for a moment in which no transaction uses the table, to %s",
                        purpose);
        if (!connection_run(connection, error, "SELECT pg_sleep(0.4)"))
            return false;
    }
}
