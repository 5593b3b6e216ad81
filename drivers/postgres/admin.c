#include "drivers/postgres/admin.h"

#include "drivers/postgres/apply/ledger.h"
#include "drivers/postgres/capture/check.h"
#include "drivers/postgres/capture/setup.h"
#include "drivers/postgres/lsn.h"
#include "drivers/postgres/sql.h"

#include <unistd.h>

static struct connection *connect_source(const struct endpoint *source, struct error *error) {
    return connection_open(source->connection, CONNECTION_SOURCE, NULL, error);
}

static bool change_logging(struct connection *connection, const struct source_table *table,
                           enum logging_change change, struct error *error) {
    if (change == LOGGING_KEYS)
        return source_identify(connection, table, error);
    if (change == LOGGING_RESTORED)
        return source_restore_identity(connection, table, error);
    if (change != LOGGING_ALL)
        return true;
    if (!table->may_be_full)
        return error_refuse(error, "leave out ALLCOLS",
                            "%s.%s has a virtual generated column, with which full replica "
                            "identity would make its updates fail",
                            table->table.schema, table->table.name);
    return source_identify_fully(connection, table, error);
}

static bool visit_tables(const struct endpoint *source, enum logging_change change,
                         table_logging_visitor *visit, void *context, struct error *error) {
    AUTO_CONNECTION *connection = connect_source(source, error);
    AUTO_TABLES before = {};
    AUTO_TABLES after = {};
    if (connection == NULL || !source_tables_list(connection, source, &before, error))
        return false;
    for (size_t i = 0; i < before.count; i++)
        if (source_table_is_wanted(&before.items[i]) &&
            !change_logging(connection, &before.items[i], change, error))
            return false;
    if (!source_tables_list(connection, source, &after, error))
        return false;
    for (const struct source_table *item = after.items; item < after.items + after.count; item++) {
        const char *setting = item->identity == 'f'   ? "REPLICA IDENTITY set to FULL"
                              : item->identity == 'i' ? "REPLICA IDENTITY set to INDEX"
                              : item->identity == 'n' ? "REPLICA IDENTITY set to NOTHING"
                                                      : "REPLICA IDENTITY set to DEFAULT";
        if (item->selected && item->kind == 'r')
            visit(context, &(struct table_logging){item->table.schema, item->table.name, setting,
                                                   item->identified && item->logged});
    }
    return true;
}

static bool describe_tables(const struct endpoint *source, const struct stop *stop,
                            table_chooser *choose, void *context, struct catalog *catalog,
                            struct error *error) {
    AUTO_CONNECTION *connection =
        connection_open(source->connection, CONNECTION_SOURCE, stop, error);
    AUTO_TABLES tables = {};
    if (connection == NULL || !source_tables_list(connection, source, &tables, error))
        return false;
    for (const struct source_table *item = tables.items; item < tables.items + tables.count;
         item++) {
        if (!source_table_is_wanted(item) || !choose(context, &item->table))
            continue;
        CLEANUP(arena_free) struct arena arena = {};
        struct table table;
        if (source_table_foresee(connection, &arena, item, &table, error))
            catalog_add(catalog, &table);
        else if (error->code != ERROR_MISSING)
            return false;
    }
    return true;
}

static bool publish_missing(struct connection *connection, const struct endpoint *source,
                            const struct source_tables *tables, struct error *error) {
    for (size_t i = 0; i < tables->count; i++) {
        const struct source_table *table = &tables->items[i];
        if (source_table_is_wanted(table) && !table->published &&
            !(source_identify(connection, table, error) &&
              source_publish(connection, source, &table, 1, error)))
            return false;
    }
    return true;
}

/* As in a first start, the state file is written first, so that a kill half-way is cleaned up. */
static bool create_slot(struct connection *connection, const struct endpoint *source,
                        const struct source_tables *tables, const char *state_path,
                        struct source_state *state, struct error *error) {
    CLEANUP(findings_free) struct findings findings = {};
    if ((access(state_path, F_OK) == 0 && !source_remove(source, error)) ||
        !source_check(connection, source, tables, false, &findings, error) ||
        !findings_pass(&findings, error) || !source_state_write(state_path, state, error))
        return false;
    if (source_create(connection, source, tables, NULL, state, error))
        return source_state_write(state_path, state, error);
    struct error ignored;
    if (source_remove(source, &ignored))
        unlink(state_path);
    return false;
}

static bool enrol(const struct endpoint *source, const char *state_path, struct error *error) {
    AUTO_CONNECTION *connection = connect_source(source, error);
    AUTO_TABLES tables = {};
    CLEANUP(source_state_free) struct source_state state = {};
    if (connection == NULL || !source_state_read(state_path, &state, error) ||
        !source_tables_list(connection, source, &tables, error))
        return false;
    for (size_t i = 0; source->selection.rule_count == 0 && i < tables.count; i++)
        tables.items[i].selected = tables.items[i].owned && tables.items[i].identified;
    return state.ready ? publish_missing(connection, source, &tables, error)
                       : create_slot(connection, source, &tables, state_path, &state, error);
}

static bool knows(const struct endpoint *endpoint, bool *known, struct error *error) {
    AUTO_CONNECTION *connection =
        connection_open(endpoint->connection, CONNECTION_PLAIN, NULL, error);
    bool has_checkpoints;
    if (connection == NULL || !schema_has(connection, "checkpoints", &has_checkpoints, error))
        return false;
    AUTO_FREE char *sql = sql_make(
        "SELECT FROM pg_replication_slots WHERE slot_name = $1 AND database = current_database()%s",
        has_checkpoints ? " UNION ALL SELECT FROM strait.checkpoints WHERE owner = $1" : "");
    AUTO_RESULT *found = connection_query(connection, error, sql, owner_name(endpoint).text);
    *known = PQntuples(found) > 0;
    return found != NULL;
}

static bool read_standing(const struct endpoint *source, struct source_standing *standing,
                          struct error *error) {
    AUTO_CONNECTION *connection = connect_source(source, error);
    if (connection == NULL)
        return false;
    AUTO_RESULT *row = connection_query(
        connection, error,
        "SELECT slot_name, restart_lsn, confirmed_flush_lsn, pg_current_wal_lsn() AS current"
        " FROM (SELECT) AS one LEFT JOIN pg_replication_slots ON slot_name = $1",
        owner_name(source).text);
    if (row == NULL)
        return false;
    text_format(standing->name, sizeof standing->name, "%s", result_text(row, 0, "slot_name"));
    standing->oldest = lsn_position(lsn_parse(result_text(row, 0, "restart_lsn")));
    standing->confirmed = lsn_position(lsn_parse(result_text(row, 0, "confirmed_flush_lsn")));
    standing->current = lsn_position(lsn_parse(result_text(row, 0, "current")));
    return true;
}

static bool visit_transactions(const struct endpoint *source, open_transaction_visitor *visit,
                               void *context, struct error *error) {
    AUTO_CONNECTION *connection = connect_source(source, error);
    if (connection == NULL)
        return false;
    /* Without pg_read_all_stats, another role's transaction has no start time. */
    AUTO_RESULT *rows = connection_query(
        connection, error,
        "SELECT id, owner, (extract(epoch FROM clock_timestamp() - began) * 1e6)::bigint AS age"
        " FROM (SELECT backend_xid, format('process %s of user %s', pid, usename), xact_start"
        "         FROM pg_stat_activity"
        "        WHERE backend_xid IS NOT NULL AND datname = current_database()"
        "       UNION ALL"
        "       SELECT transaction, format('prepared as %L by user %s', gid, owner), prepared"
        "         FROM pg_prepared_xacts WHERE database = current_database()"
        "      ) AS open (id, owner, began)"
        " ORDER BY began");
    for (int row = 0; row < PQntuples(rows); row++)
        visit(context, &(struct open_transaction){result_text(rows, row, "id"),
                                                  result_text(rows, row, "owner"),
                                                  result_number(rows, row, "age")});
    return rows != NULL;
}

static bool read_position(const struct endpoint *target, struct mark *mark, struct error *error) {
    AUTO_CONNECTION *connection =
        connection_open(target->connection, CONNECTION_TARGET, NULL, error);
    struct ledger ledger;
    if (connection == NULL || !ledger_open(&ledger, connection, target, error))
        return false;
    *mark = ledger.checkpoint;
    return true;
}

static bool write_position(const struct endpoint *target, const struct mark *mark,
                           struct error *error) {
    AUTO_CONNECTION *connection =
        connection_open(target->connection, CONNECTION_TARGET, NULL, error);
    struct ledger ledger;
    return connection != NULL && ledger_open(&ledger, connection, target, error) &&
           ledger_install(&ledger, connection, error) &&
           ledger_move(&ledger, connection, mark, error);
}

const struct admin_driver postgres_admin = {
    .visit_tables = visit_tables,
    .describe_tables = describe_tables,
    .enrol = enrol,
    .knows = knows,
    .read_standing = read_standing,
    .visit_transactions = visit_transactions,
    .checkpoint_table = checkpoint_table_manage,
    .read_position = read_position,
    .write_position = write_position,
};
