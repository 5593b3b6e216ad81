#include "drivers/postgres/peers/versions.h"

#include "dataplane/trail/note.h"
#include "drivers/postgres/sql.h"
#include "drivers/versions_sql.h"

bool versions_join(struct connection *connection, const struct endpoint *endpoint,
                   struct error *error) {
    if (schema_begin(connection, error) &&
        connection_run(connection, error, "SET LOCAL strait.busy = on") &&
        schema_install(connection, "peers", VERSIONS_SQL, error) &&
        connection_run(connection, error,
                       "INSERT INTO strait.peers VALUES ($1, nullif($2::int, 0))"
                       " ON CONFLICT DO NOTHING",
                       owner_name(endpoint).text, number_text(endpoint->peering.place).text) &&
        connection_run(connection, error, "COMMIT"))
        return true;
    connection_roll_back(connection);
    return error_wrap(error, "cannot set up two-way replication in the schema strait");
}

/* The first peer's sequences are shared out before they are copied, so only it knows their step.
 * The answer stays in a setting of the session, for versions_watch. */
static bool ask_first_peer(struct connection *connection, const char *conninfo,
                           struct error *error) {
    AUTO_CONNECTION *first = connection_open(conninfo, CONNECTION_SOURCE, connection->stop, error);
    if (first == NULL)
        return false;
    AUTO_RESULT *known =
        connection_query(first, error,
                         "SELECT jsonb_object_agg(sequence, jsonb_build_array(unit, start,"
                         "  coalesce(pg_sequence_last_value(sequence), passed))) AS known"
                         " FROM strait.strides JOIN pg_sequence ON seqrelid = sequence");
    return known != NULL &&
           connection_run(connection, error, "SELECT set_config('strait.known', $1, false)",
                          result_text(known, 0, "known"));
}

bool versions_publish(struct connection *connection, const struct endpoint *source,
                      struct error *error) {
    const struct peering *peering = &source->peering;
    if (!peering->latest_wins)
        return true;
    if (!versions_join(connection, source, error))
        return false;
    AUTO_RESULT *sharers =
        connection_query(connection, error, "SELECT FROM strait.peers WHERE place IS NOT NULL");
    if (PQntuples(sharers) > 1)
        return error_refuse(error, "name all the databases in one strait replicate --both-ways",
                            "database %s is a peer in another instance, and the two would hand "
                            "out the same sequence values",
                            PQdb(connection->pg));
    AUTO_FREE char *sql =
        sql_make("ALTER PUBLICATION %s ADD TABLE strait.versions", owner_name(source).text);
    return sharers != NULL && connection_run(connection, error, sql) &&
           (peering->first_connection == NULL ||
            ask_first_peer(connection, peering->first_connection, error));
}

bool versions_watch(struct connection *connection, const struct source_table *table,
                    struct error *error) {
    const struct peering *peering = table->unwatched;
    const char *schema = table->table.schema, *name = table->table.name;
    AUTO_BUFFER sql = {0};
    sql_put(&sql,
            "CREATE OR REPLACE TRIGGER " STAMP_TRIGGER
            " AFTER INSERT OR UPDATE OR DELETE ON %T FOR EACH ROW EXECUTE FUNCTION strait.stamp();"
            "CREATE OR REPLACE TRIGGER " STAMP_TRIGGER
            "_all BEFORE TRUNCATE ON %T EXECUTE FUNCTION strait.stamp()",
            schema, name, schema, name);
    if (peering->count > 0)
        sql_put(&sql,
                "; SELECT strait.share_sequences(%u, %u, %u,"
                "  nullif(current_setting('strait.known', true), '')::jsonb)",
                (size_t)table->oid, (size_t)peering->place, (size_t)peering->count);
    AUTO_FREE char *purpose = memory_printf("prepare %s.%s for two-way replication", schema, name);
    return schema_run_briefly(connection, NULL, buffer_text(&sql), purpose, error);
}

static const char undoing_sql[] =
    "SELECT format('DROP TRIGGER %I ON %s', tgname, tgrelid::regclass) AS sql"
    " FROM pg_trigger WHERE tgfoid = 'strait.stamp'::regproc"
    " UNION ALL SELECT format('SELECT strait.restore_sequence(%s)', sequence::oid)"
    " FROM strait.strides";

static const char dropping_sql[] =
    "DROP FUNCTION strait.stamp, strait.key_sql, strait.numbered, strait.stride,"
    "  strait.share_sequences, strait.restore_sequence, strait.refuse;"
    "DROP TABLE strait.peers, strait.conflicts, strait.versions, strait.strides";

bool versions_leave(struct connection *connection, const struct endpoint *endpoint,
                    struct error *error) {
    AUTO_RESULT *usable = connection_query(
        connection, error,
        "SELECT FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace"
        " WHERE nspname = 'strait' AND relname = 'peers' AND pg_has_role(relowner, 'USAGE')");
    if (PQntuples(usable) == 0)
        return usable != NULL;
    AUTO_RESULT *others =
        connection_query(connection, error,
                         "WITH gone AS (DELETE FROM strait.peers WHERE owner = $1)"
                         " SELECT FROM strait.peers WHERE owner <> $1",
                         owner_name(endpoint).text);
    if (others == NULL || PQntuples(others) > 0)
        return others != NULL;
    static const char purpose[] = "take away the triggers of two-way replication";
    AUTO_RESULT *steps = connection_query(connection, error, undoing_sql);
    for (int row = 0; row < PQntuples(steps); row++)
        if (!schema_run_briefly(connection, NULL, result_text(steps, row, "sql"), purpose, error))
            return false;
    return steps != NULL && schema_run_briefly(connection, NULL, dropping_sql, purpose, error);
}

struct record versions_note(const struct record *change, struct arena *arena) {
    const struct table *table = change->table;
    struct token *tokens = arena_take(arena, table->column_count * sizeof *tokens);
    for (size_t i = 0; i < table->column_count; i++) {
        struct value value = change->after[i];
        tokens[i] = (struct token){
            table->columns[i].name,
            value.kind == VALUE_TEXT ? arena_copy(arena, value.text, value.size) : ""};
    }
    return note_make(NOTE_STAMP, NULL, tokens, table->column_count);
}
