#include "drivers/postgres/peers/versions.h"

#include "dataplane/trail/note.h"
#include "drivers/postgres/sql.h"

const char versions_definition[] = {
#embed "versions.sql" suffix(, )
#embed "strides.sql" suffix(, )
#embed "lineage.sql" suffix(, )
#embed "watch.sql" suffix(, )
    0};

bool versions_join(struct connection *connection, const struct endpoint *endpoint,
                   struct error *error) {
    if (schema_begin(connection, error) &&
        connection_run(connection, error, "SET LOCAL strait.busy = on") &&
        schema_install(connection, "peers", versions_definition, error) &&
        connection_run(
            connection, error,
            "INSERT INTO strait.peers (owner, place, count) VALUES ($1, nullif($2::int, 0), $3)"
            " ON CONFLICT DO NOTHING",
            owner_name(endpoint).text, number_text(endpoint->peering.place).text,
            number_text(endpoint->peering.count).text) &&
        connection_run(connection, error, "COMMIT"))
        return true;
    connection_roll_back(connection);
    return error_wrap(error, "cannot set up two-way replication in the schema strait");
}

bool versions_publish(struct connection *connection, const struct endpoint *source,
                      struct error *error) {
    if (!source->peering.latest_wins)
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
    return sharers != NULL &&
           connection_run(connection, error, "SELECT strait.publish_versions($1)",
                          owner_name(source).text);
}

/* One table at a time. CASCADE takes a trigger even from a table that the user does not own. */
static const char undoing_sql[] =
    "SELECT format('SELECT strait.drop_stamper(%s, true)', substr(proname, 7)) AS sql FROM pg_proc"
    " WHERE pronamespace = 'strait'::regnamespace AND proname ~ '^stamp_\\d+$'"
    " UNION ALL SELECT format('DROP TRIGGER %I ON %s', tgname, tgrelid::regclass)"
    " FROM pg_trigger JOIN pg_class c ON c.oid = tgrelid AND pg_has_role(relowner, 'USAGE')"
    " WHERE tgfoid IN ('strait.stamp_all'::regproc, 'strait.held'::regproc)"
    " UNION ALL SELECT format('SELECT strait.restore_sequence(%s)', sequence::oid)"
    " FROM strait.strides";

static const char dropping_sql[] =
    "DROP FUNCTION strait.stamp_all, strait.held, strait.hold_definitions CASCADE;"
    "DROP FUNCTION strait.key_index, strait.other_indexes, strait.key_hash, strait.key_sql, strait.refuse,"
    "  strait.key_columns, strait.numbered, strait.stride, strait.strays, strait.share_sequences,"
    "  strait.bequeath_strides, strait.inherit_strides, strait.restore_sequence,"
    "  strait.attach, strait.is_armed, strait.is_held, strait.hold, strait.stamp_sql,"
    "  strait.key_definition, strait.stamper_sql, strait.has_stamper, strait.watch,"
    "  strait.drop_stamper, strait.publish_versions, strait.run_unseen,"
    "  strait.spelling, strait.ask_to_accept,"
    "  strait.shape, strait.reads_alike, strait.redefine, strait.acknowledge, strait.unseen, strait.heirs,"
    "  strait.converted, strait.convert, strait.accept, strait.resend, strait.announce_applied;"
    "DROP TABLE strait.shapes, strait.redefinitions;"
    "DROP TABLE strait.peers, strait.conflicts, strait.versions, strait.corrections, strait.strides";

/* What an administrator has installed stays. */
static const char emptying_sql[] =
    "DELETE FROM strait.conflicts; DELETE FROM strait.versions;"
    "DELETE FROM strait.shapes; DELETE FROM strait.redefinitions";

bool versions_leave(struct connection *connection, const struct endpoint *endpoint,
                    struct error *error) {
    AUTO_RESULT *usable = connection_query(
        connection, error,
        "SELECT pg_has_role(relowner, 'USAGE') AS owned FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace"
        " WHERE nspname = 'strait' AND relname = 'peers' AND has_table_privilege(c.oid, 'DELETE')");
    if (PQntuples(usable) == 0)
        return usable != NULL;
    if (!schema_check_trust(connection, error))
        return false;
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
    const char *last = result_flag(usable, 0, "owned") ? dropping_sql : emptying_sql;
    return steps != NULL && schema_run_briefly(connection, NULL, last, purpose, error);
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
