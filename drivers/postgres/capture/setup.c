#include "drivers/postgres/capture/setup.h"

#include "dataplane/base/clock.h"
#include "dataplane/base/log.h"
#include "drivers/postgres/capture/continuity.h"
#include "drivers/postgres/ddl/follower.h"
#include "drivers/postgres/identity.h"
#include "drivers/postgres/lsn.h"
#include "drivers/postgres/peers/versions.h"
#include "drivers/postgres/peers/watch.h"
#include "drivers/postgres/sql.h"

#define TABLES_PER_STATEMENT 200

bool source_identify_fully(struct connection *connection, const struct source_table *table,
                           struct error *error) {
    return table->identity == 'f' ||
           identity_give(connection, table->oid, table->table.schema, table->table.name, error);
}

bool source_identify(struct connection *connection, const struct source_table *table,
                     struct error *error) {
    if (table->peer != NULL && !table->watched && !table->held &&
        !watch_table(connection, table, error))
        return false;
    if (table->identified || !table->may_be_full)
        return true;
    if (!source_identify_fully(connection, table, error))
        return false;
    log_info(EVENT_SOURCE,
             "%s.%s now has REPLICA IDENTITY FULL, since it has no usable key or its "
             "TABLE line needs old rows",
             table->table.schema, table->table.name);
    return true;
}

static bool is_insert_only(const struct source_table *table) {
    return !table->identified && !table->may_be_full;
}

bool source_publish(struct connection *connection, const struct endpoint *source,
                    const struct source_table *const *tables, size_t count, struct error *error) {
    for (size_t done = 0; done < count;) {
        bool insert_only = is_insert_only(tables[done]), first = true;
        AUTO_BUFFER sql = {};
        sql_put(&sql, "SET LOCAL strait.busy = on; ALTER PUBLICATION %s%s ADD TABLE ",
                owner_name(source).text, insert_only ? "_i" : "");
        size_t end = MIN(count, done + TABLES_PER_STATEMENT);
        for (; done < end && is_insert_only(tables[done]) == insert_only; done++) {
            sql_separate(&sql, &first, ", ");
            sql_put(&sql, "ONLY %T", tables[done]->table.schema, tables[done]->table.name);
        }
        if (!connection_run(connection, error, buffer_text(&sql)))
            return error_wrap(error, "cannot publish the source's tables");
    }
    return true;
}

bool source_unpublish(struct connection *connection, const struct endpoint *source,
                      const struct source_table *table, struct error *error) {
    AUTO_FREE char *sql =
        sql_make("ALTER PUBLICATION %s%s DROP TABLE ONLY %T", owner_name(source).text,
                 is_insert_only(table) ? "_i" : "", table->table.schema, table->table.name);
    return connection_run(connection, error, sql);
}

static bool create_publications(struct connection *connection, const struct endpoint *source,
                                const struct source_tables *tables, struct error *error) {
    struct owner_name name = owner_name(source);
    const char *generated =
        PQserverVersion(connection->pg) >= 180000 ? ", publish_generated_columns = stored" : "";
    AUTO_FREE char *sql = sql_make(
        "CREATE PUBLICATION %s WITH (publish_via_partition_root = false%s);"
        "CREATE PUBLICATION %s_i WITH (publish = 'insert, truncate'%s)",
        name.text, generated, name.text, generated);
    if (!connection_run(connection, error, sql))
        return error_wrap(error, "cannot create a publication on the source");
    if (!versions_publish(connection, source, error))
        return false;
    AUTO_FREE const struct source_table **wanted = NULL;
    size_t count = 0;
    for (size_t i = 0; i < tables->count; i++) {
        if (!source_table_is_wanted(&tables->items[i]))
            continue;
        if (!source_identify(connection, &tables->items[i], error))
            return false;
        ARRAY_PUSH(wanted, count) = &tables->items[i];
    }
    return source_publish(connection, source, wanted, count, error);
}

struct slot_watch {
    const struct endpoint *source;
    const struct connection *creator;
    struct connection *observer;
    struct counters *counters;
    char said[256];
};

static void name_blocker(void *context) {
    struct slot_watch *watch = context;
    struct error error;
    if (watch->observer == NULL)
        watch->observer = connection_open(watch->source->connection, CONNECTION_SOURCE,
                                          watch->creator->stop, &error);
    if (watch->observer == NULL)
        return;
    AUTO_RESULT *found = connection_query(
        watch->observer, &error,
        "SELECT coalesce("
        "  (SELECT format('prepared transaction %L (%s); run COMMIT PREPARED or ROLLBACK PREPARED',"
        "                 gid, transaction)"
        "     FROM pg_prepared_xacts WHERE transaction = l.transactionid),"
        "  (SELECT format('transaction %s of process %s (user %s) to end', backend_xid, pid, usename)"
        "     FROM pg_stat_activity WHERE backend_xid = l.transactionid LIMIT 1),"
        "  format('transaction %s to end', l.transactionid)) AS blocker"
        " FROM pg_locks l WHERE l.pid = $1 AND l.locktype = 'transactionid' AND NOT l.granted",
        number_text(PQbackendPID(watch->creator->pg)).text);
    if (PQntuples(found) == 0 || strcmp(watch->said, result_text(found, 0, "blocker")) == 0)
        return;
    text_format(watch->said, sizeof watch->said, "%s", result_text(found, 0, "blocker"));
    log_warning(EVENT_SOURCE, "creating the replication slot waits for %s", watch->said);
    if (watch->counters != NULL)
        counters_activity(watch->counters, "the new slot waits for %s", watch->said);
}

static PGresult *create_slot(struct connection *creator, const struct endpoint *source,
                             struct counters *counters, struct error *error) {
    AUTO_FREE char *command =
        sql_make("CREATE_REPLICATION_SLOT %s LOGICAL pgoutput %s", owner_name(source).text,
                 PQserverVersion(creator->pg) >= 170000 ? "(SNAPSHOT 'export', FAILOVER)"
                                                        : "EXPORT_SNAPSHOT");
    struct slot_watch watch = {.source = source, .creator = creator, .counters = counters};
    creator->on_slow = name_blocker;
    creator->slow_context = &watch;
    PGresult *slot = connection_query(creator, error, command);
    creator->on_slow = NULL;
    creator->slow_context = NULL;
    connection_close(watch.observer);
    if (counters != NULL)
        counters_activity(counters, "%s", "");
    return slot;
}

bool source_create(struct connection *connection, const struct endpoint *source,
                   const struct source_tables *tables, struct counters *counters,
                   struct source_state *state, struct error *error) {
    /* The slot reads publications as of each change, so they have to be older than it. */
    if (!create_publications(connection, source, tables, error) ||
        (source->peering.first == NULL && !follower_update(connection, source, error)))
        return false;
    AUTO_CONNECTION *creator =
        connection_open(source->connection, CONNECTION_REPLICATION, connection->stop, error);
    AUTO_RESULT *slot = creator != NULL ? create_slot(creator, source, counters, error) : NULL;
    if (slot == NULL)
        return error_wrap(error, "cannot create a replication slot on the source");
    AUTO_FREE char *sql = sql_make(
        "BEGIN ISOLATION LEVEL REPEATABLE READ; SET TRANSACTION SNAPSHOT %L;"
        "SELECT (SELECT oid FROM pg_publication WHERE pubname = %L) AS publication,"
        "  (SELECT oid FROM pg_database WHERE datname = current_database()) AS database,"
        "  (SELECT max(oid) FROM pg_class) AS horizon",
        result_text(slot, 0, "snapshot_name"), owner_name(source).text);
    AUTO_RESULT *facts = connection_query(connection, error, sql);
    if (facts == NULL)
        return false;
    state->ready = true;
    state->start = lsn_parse(result_text(slot, 0, "consistent_point"));
    state->publication = result_number(facts, 0, "publication");
    state->database = result_number(facts, 0, "database");
    state->horizon = (Oid)result_number(facts, 0, "horizon");
    return continuity_check_publication(connection, source, state->publication, &state->revision,
                                        error);
}

bool source_restore_identity(struct connection *connection, const struct source_table *table,
                             struct error *error) {
    bool recorded;
    if (!schema_has(connection, "identities", &recorded, error))
        return false;
    if (!recorded || table->identity != 'f')
        return true;
    AUTO_RESULT *in_need = connection_query(
        connection, error,
        "SELECT FROM strait.identities WHERE relation = $1::oid"
        "  AND EXISTS (SELECT FROM pg_publication_rel WHERE prrelid = relation)"
        "  AND NOT EXISTS (SELECT FROM pg_index WHERE indrelid = relation AND indimmediate"
        "                     AND (identity = 'i' OR identity = 'd' AND indisprimary))",
        number_text(table->oid).text);
    if (PQntuples(in_need) > 0)
        return error_refuse(error,
                            "take it out of its Extracts' TABLE lines and restart them first",
                            "%s.%s is published and has no key, so its updates would fail without "
                            "full replica identity",
                            table->table.schema, table->table.name);
    return in_need != NULL && identity_restore(connection, table->oid, error) &&
           schema_drop_if_empty(connection, error);
}

bool source_remove(const struct endpoint *source, struct error *error) {
    AUTO_CONNECTION *connection =
        connection_open(source->connection, CONNECTION_SOURCE, NULL, error);
    struct owner_name name = owner_name(source);
    AUTO_FREE char *drop = sql_make(
        "SELECT pg_terminate_backend(active_pid, 10000) FROM pg_replication_slots"
        " WHERE slot_name = %L AND active_pid IS NOT NULL;"
        "SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots"
        " WHERE slot_name = %L;"
        "DROP PUBLICATION IF EXISTS %s, %s_i",
        name.text, name.text, name.text, name.text);
    if (connection == NULL || !connection_run(connection, error, drop) ||
        !follower_withdraw(connection, source, error) ||
        !versions_leave(connection, source, error) || !identity_restore(connection, 0, error))
        return false;
    return schema_drop_if_empty(connection, error);
}
