#include "drivers/postgres/schema.h"
#include "drivers/postgres/sql.h"

#include <ctype.h>

#define TEXT_OF(number) #number
#define VERSION_TEXT(number) TEXT_OF(number)

/* An administrator may have made the schema, for a user who could not. */
const char schema_definition[] =
    "DO $$ BEGIN IF to_regnamespace('strait') IS NULL THEN CREATE SCHEMA strait; END IF; END $$;\n"
    "CREATE TABLE IF NOT EXISTS strait.format (version integer PRIMARY KEY);\n"
    "INSERT INTO strait.format VALUES (" VERSION_TEXT(SCHEMA_VERSION) ") ON CONFLICT DO NOTHING";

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
                          "BEGIN; SELECT pg_advisory_xact_lock(hashtextextended('strait', 0))");
}

bool schema_has(struct connection *connection, const char *table, bool *present,
                struct error *error) {
    AUTO_RESULT *found =
        connection_query(connection, error,
                         "SELECT FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace"
                         " WHERE n.nspname = 'strait' AND c.relname = $1",
                         table);
    *present = PQntuples(found) > 0;
    return found != NULL;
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

bool schema_install(struct connection *connection, const char *table, const char *definition,
                    struct error *error) {
    bool present;
    if (!schema_has(connection, "format", &present, error) ||
        !(present ? check_version(connection, error)
                  : connection_run(connection, error, schema_definition)) ||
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
