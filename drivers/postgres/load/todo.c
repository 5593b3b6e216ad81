#include "drivers/postgres/load/todo.h"

#include "dataplane/base/log.h"

void todo_add(struct script *script, const char *owner, const struct record *note,
              struct trail_position plan) {
    static const char *const names[] = {"id",    "parent", "phase",    "schema",
                                        "table", "label",  "optional", "sql"};
    AUTO_FREE char *place = memory_printf("%u/%u", plan.file, plan.offset + plan.index);
    struct value values[2 + COUNT_OF(names)] = {value_of_text(owner), value_of_text(place)};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        values[2 + i] = value_of_text(record_token(note, names[i]));
    script_add_sql(script,
                   "INSERT INTO strait.steps VALUES (DEFAULT, $1, $2, $3::text::int, $4::text::int,"
                   " $5, $6, $7, $8, $9::text::boolean, $10)",
                   values, COUNT_OF(values));
}

static bool means_present(const struct error *error) {
    /* Duplicates of all kinds, a second primary key, and a partition that does not fit. */
    static const char *const states[] = {"42P06", "42P07", "42710", "42723",
                                         "42P16", "42P17", "42809"};
    for (size_t i = 0; i < COUNT_OF(states); i++)
        if (error_has_state(error, states[i]))
            return true;
    return false;
}

static bool skip(struct connection *connection, const char *number, struct error *error) {
    return connection_run(
        connection, error,
        "WITH RECURSIVE skipped AS ("
        "  SELECT number, owner, plan, id FROM strait.steps WHERE number = $1"
        "  UNION SELECT part.* FROM skipped, LATERAL ("
        "    SELECT number, owner, plan, id FROM strait.steps s WHERE s.parent = skipped.id"
        "       AND s.parent <> 0 AND s.owner = skipped.owner AND s.plan = skipped.plan OFFSET 0) part"
        ") DELETE FROM strait.steps WHERE number = ANY (ARRAY(SELECT number FROM skipped))",
        number);
}

static bool run_step(struct connection *connection, const char *number, struct error *warned,
                     struct error *error) {
    AUTO_FREE char *claim = memory_printf(
        "BEGIN; DELETE FROM strait.steps WHERE number = %s RETURNING label, optional, sql", number);
    AUTO_RESULT *step = connection_query(connection, error, claim);
    if (step == NULL)
        return false;
    AUTO_FREE char *sql =
        memory_printf("%s\n;COMMIT", PQntuples(step) > 0 ? result_text(step, 0, "sql") : "");
    if (connection_run(connection, error, sql))
        return true;
    if (PQntuples(step) == 0 || error_is_retryable(error))
        return false;
    connection_roll_back(connection);
    const char *label = result_text(step, 0, "label");
    if (!means_present(error) && !result_flag(step, 0, "optional")) {
        error_wrap(error, "cannot create %s on the target", label);
        return error_hint(error,
                          "create it there by hand, or what it needs; the load then goes on");
    }
    if (!means_present(error) && strcmp(warned->message, error->message) != 0) {
        *warned = *error;
        log_warning(EVENT_TARGET, "the target does not get %s: %s", label, error->message);
    }
    return skip(connection, number, error);
}

bool todo_run(struct connection *connection, const char *owner, const char *phase,
              const char *schema, const char *table, struct error *error) {
    AUTO_RESULT *steps =
        connection_query(connection, error,
                         "SELECT number FROM strait.steps WHERE owner = $1 AND phase = $2"
                         "   AND ($4 = '' OR schema_name = $3 AND table_name = $4) ORDER BY number",
                         owner, phase, schema, table);
    struct error warned = {0};
    for (int row = 0; row < PQntuples(steps); row++)
        if (!run_step(connection, PQgetvalue(steps, row, 0), &warned, error))
            return false;
    return steps != NULL;
}
