#include "drivers/postgres/identity.h"

#include "dataplane/base/log.h"
#include "drivers/postgres/schema.h"
#include "drivers/postgres/sql.h"

/* `keyless`: it was given for want of a key, and goes again once the table has one. */
const char identity_definition[] =
    "CREATE TABLE strait.identities (relation regclass PRIMARY KEY, identity \"char\" NOT NULL,"
    " index_name name, keyless boolean NOT NULL)";

bool identity_install(struct connection *connection, struct error *error) {
    return schema_install(connection, "identities", identity_definition, error);
}

static bool run_briefly(struct connection *connection, const char *statements, const char *table,
                        struct error *error) {
    AUTO_FREE char *purpose = memory_printf("change the replica identity of %s", table);
    return schema_run_briefly(connection, identity_install, statements, purpose, error);
}

bool identity_give(struct connection *connection, Oid oid, const char *schema, const char *name,
                   struct error *error) {
    AUTO_FREE char *label = memory_printf("%s.%s", schema, name);
    AUTO_FREE char *sql = sql_make(
        "INSERT INTO strait.identities"
        " SELECT c.oid, c.relreplident, (SELECT x.relname FROM pg_index i, pg_class x"
        "    WHERE i.indrelid = c.oid AND i.indisreplident AND x.oid = i.indexrelid),"
        "   NOT EXISTS (SELECT FROM pg_index WHERE indrelid = c.oid AND indisprimary)"
        " FROM pg_class c WHERE c.oid = %u ON CONFLICT DO NOTHING;"
        "ALTER TABLE ONLY %T REPLICA IDENTITY FULL",
        (size_t)oid, schema, name);
    return run_briefly(connection, sql, label, error);
}

bool identity_restore(struct connection *connection, Oid oid, struct error *error) {
    bool recorded;
    if (!schema_has(connection, "identities", &recorded, error))
        return false;
    if (!recorded)
        return true;
    AUTO_RESULT *rows = connection_query(
        connection, error,
        "SELECT relation AS name, format('DELETE FROM strait.identities WHERE relation = %s;',"
        "                                relation::oid) ||"
        "  CASE WHEN c.relreplident = 'f' THEN"
        "    format('ALTER TABLE ONLY %s REPLICA IDENTITY %s', relation,"
        "      CASE WHEN identity = 'n' THEN 'NOTHING'"
        "           WHEN EXISTS (SELECT FROM pg_class x WHERE x.relname = index_name"
        "             AND x.relnamespace = c.relnamespace) THEN 'USING INDEX ' || quote_ident(index_name)"
        "           ELSE 'DEFAULT' END)"
        "  ELSE '' END AS sql,"
        "  c.relreplident = 'f' AND NOT (pg_has_role(c.relowner, 'USAGE')"
        "    AND has_schema_privilege(c.relnamespace, 'USAGE')) AS barred"
        " FROM strait.identities LEFT JOIN pg_class c ON c.oid = relation"
        " WHERE relation = $1::oid OR $1::oid = 0 AND relation NOT IN ("
        "   SELECT prrelid FROM pg_publication_rel, pg_publication p"
        "    WHERE p.oid = prpubid AND starts_with(pubname, 'strait_'))",
        number_text(oid).text);
    for (int row = 0; row < PQntuples(rows); row++) {
        const char *name = result_text(rows, row, "name");
        if (result_flag(rows, row, "barred"))
            log_warning(EVENT_SOURCE,
                        "%s keeps REPLICA IDENTITY FULL, which only its owner can take back", name);
        else if (!run_briefly(connection, result_text(rows, row, "sql"), name, error))
            return false;
    }
    return rows != NULL && schema_begin(connection, error) &&
           connection_run(
               connection, error,
               "DO $$ BEGIN IF NOT EXISTS (SELECT FROM strait.identities)"
               "  AND coalesce(to_regclass('strait.followers'), to_regclass('strait.checkpoints')) IS NULL THEN"
               "  DROP TABLE strait.identities; END IF; END $$; COMMIT");
}
