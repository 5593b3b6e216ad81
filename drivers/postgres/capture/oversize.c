#include "drivers/postgres/capture/oversize.h"

/* A query for each table that stores enough out of line. These lengths are read from a value's
 * header, so the values themselves are not fetched. */
static const char probes_sql[] =
    "SELECT c.oid::regclass AS name, format('SELECT FROM ONLY %s WHERE %s > 1e9 LIMIT 1',"
    "    c.oid::regclass, string_agg(format('coalesce(octet_length(%I), 0) * %s::int8', attname,"
    "      CASE atttypid WHEN 'bytea'::regtype THEN 2 ELSE 1 END), ' + ')) AS probe"
    " FROM pg_class c JOIN pg_attribute ON attrelid = c.oid"
    " WHERE c.oid IN (SELECT prrelid FROM pg_publication_rel) AND attnum > 0"
    "   AND atttypid = ANY ('{bytea,text,varchar}'::regtype[])"
    "   AND pg_relation_size(reltoastrelid) > 1e6"
    " GROUP BY c.oid ORDER BY c.relpages";

static void name_table(struct connection *connection, struct error *error) {
    struct error ignored;
    if (!connection_run(connection, &ignored, "BEGIN; SET LOCAL statement_timeout = '2s'"))
        return;
    AUTO_RESULT *probes = connection_query(connection, &ignored, probes_sql);
    for (int row = 0; row < PQntuples(probes); row++) {
        AUTO_RESULT *found =
            connection_query(connection, &ignored, result_text(probes, row, "probe"));
        if (PQntuples(found) > 0) {
            error_wrap(error, "table %s", result_text(probes, row, "name"));
            break;
        }
    }
    connection_roll_back(connection);
}

void oversize_explain(struct connection *connection, struct error *error) {
    if (strstr(error->message, "invalid memory alloc request size") == NULL &&
        strstr(error->message, "enlarge string buffer") == NULL)
        return;
    error_wrap(error, "the source cannot send a row whose text passes 1 GB");
    error_hint(error,
               "the slot cannot pass that change: run `strait remove`, and start again "
               "with smaller values or with --exclude for the table");
    name_table(connection, error);
}
