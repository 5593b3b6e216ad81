#include "drivers/postgres/apply/checkpoint_table.h"

#include "dataplane/base/clock.h"
#include "drivers/postgres/lsn.h"
#include "drivers/postgres/sql.h"

/* The columns that GoldenGate's has too have its names. */
static const char definition[] =
    "CREATE TABLE %T ("
    "  group_name text, group_key text, seqno bigint NOT NULL, rba bigint NOT NULL,"
    "  audit_ts timestamptz, create_ts timestamptz NOT NULL DEFAULT now(),"
    "  last_update_ts timestamptz NOT NULL DEFAULT now(), log_csn text NOT NULL,"
    "  PRIMARY KEY (group_name, group_key));"
    "COMMENT ON TABLE %T IS %L";

static const char save_sql[] =
    "INSERT INTO %T (group_name, group_key, seqno, rba, audit_ts, log_csn)"
    " VALUES ($1, $2, $3::text::bigint, $4::text::bigint,"
    "         to_timestamp(nullif($5::text::bigint, 0) / 1e6), $6)"
    " ON CONFLICT (group_name, group_key) DO UPDATE SET seqno = excluded.seqno,"
    "   rba = excluded.rba, audit_ts = excluded.audit_ts, log_csn = excluded.log_csn,"
    "   last_update_ts = now()";

#define CREATED CHECKPOINT_TABLE_MARK ", created "

/* `created` is left empty unless there is such a table, with the mark. */
static bool look_up(struct connection *connection, const struct table_pattern *table,
                    char created[CREATION_TIME_SIZE], struct error *error) {
    AUTO_RESULT *found =
        connection_query(connection, error,
                         "SELECT substr(note, length($3) + 1) AS created"
                         " FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace,"
                         "      obj_description(c.oid, 'pg_class') AS note"
                         " WHERE n.nspname = $1 AND c.relname = $2 AND starts_with(note, $3)",
                         table->schema, table->name, CREATED);
    text_format(created, CREATION_TIME_SIZE, "%s",
                PQntuples(found) > 0 ? result_text(found, 0, "created") : "");
    return found != NULL;
}

static bool create(struct connection *connection, const struct table_pattern *table,
                   char created[CREATION_TIME_SIZE], struct error *error) {
    text_format(created, CREATION_TIME_SIZE, "%s", clock_format(clock_wall()).text);
    AUTO_FREE char *note = memory_printf(CREATED "%s", created);
    AUTO_FREE char *sql =
        sql_make(definition, table->schema, table->name, table->schema, table->name, note);
    if (connection_run(connection, error, sql))
        return true;
    if (error_has_state(error, "42P07"))
        error_hint(error, "It is not one of Strait's. Choose another name, or drop it.");
    return error_wrap(error, "cannot create checkpoint table %s.%s", table->schema, table->name);
}

bool checkpoint_table_manage(const struct endpoint *target, enum checkpoint_table_action action,
                             char created[CREATION_TIME_SIZE], struct error *error) {
    const struct table_pattern *table = &target->checkpoint_table;
    AUTO_CONNECTION *connection =
        connection_open(target->connection, CONNECTION_PLAIN, NULL, error);
    if (connection == NULL || !look_up(connection, table, created, error))
        return false;
    if (*created == '\0' && action == CHECKPOINT_TABLE_ADD)
        return create(connection, table, created, error);
    if (*created == '\0')
        return error_set(error, ERROR_MISSING, "checkpoint table %s.%s does not exist",
                         table->schema, table->name);
    AUTO_FREE char *drop = sql_make("DROP TABLE %T", table->schema, table->name);
    return action != CHECKPOINT_TABLE_DELETE || connection_run(connection, error, drop);
}

bool checkpoint_table_open(struct checkpoint_table *copy, struct connection *connection,
                           const struct endpoint *target, struct error *error) {
    const struct table_pattern *table = &target->checkpoint_table;
    char created[CREATION_TIME_SIZE];
    *copy = (struct checkpoint_table){};
    if (table->name == NULL)
        return true;
    if (!look_up(connection, table, created, error))
        return false;
    if (*created == '\0') {
        log_warning(EVENT_TARGET,
                    "checkpoint table %s.%s does not exist, so the checkpoint is only in the "
                    "schema strait; ADD CHECKPOINTTABLE makes it",
                    table->schema, table->name);
        return true;
    }
    AUTO_FREE char *sql = sql_make(save_sql, table->schema, table->name);
    text_format(copy->sql, sizeof copy->sql, "%s", sql);
    copy->target = target;
    return true;
}

void checkpoint_table_save(const struct checkpoint_table *copy, struct script *script,
                           const struct mark *mark) {
    if (copy->target == NULL)
        return;
    struct number_text file = number_text(mark->trail.file), time = number_text(mark->time),
                       rba = number_text((int64_t)mark->trail.offset + mark->trail.index);
    struct position_text source = lsn_format(lsn_of(mark->source));
    struct value values[] = {
        value_of_text(copy->target->group), value_of_text(copy->target->instance),
        value_of_text(file.text),           value_of_text(rba.text),
        value_of_text(time.text),           value_of_text(source.text),
    };
    script_add_prepared(script, "checkpoint_copy", copy->sql, values, COUNT_OF(values));
}

bool checkpoint_table_forget(struct connection *connection, const struct endpoint *target,
                             struct error *error) {
    const struct table_pattern *table = &target->checkpoint_table;
    char created[CREATION_TIME_SIZE];
    if (table->name == NULL)
        return true;
    AUTO_FREE char *sql = sql_make("DELETE FROM %T WHERE group_name = $1 AND group_key = $2",
                                   table->schema, table->name);
    return look_up(connection, table, created, error) &&
           (*created == '\0' ||
            connection_run(connection, error, sql, target->group, target->instance));
}
