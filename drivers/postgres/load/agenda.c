#include "drivers/postgres/load/agenda.h"

#include "dataplane/base/log.h"
#include "drivers/postgres/ddl/rewrite.h"

void agenda_add(struct script *script, const char *owner, const struct record *note,
                struct trail_position plan) {
    static const char *const names[] = {"id",    "parent", "phase",    "schema",
                                        "table", "label",  "optional", "sql"};
    AUTO_FREE char *place = memory_printf("%u/%u", plan.file, plan.offset + plan.index);
    struct value values[2 + COUNT_OF(names)] = {value_of_text(owner), value_of_text(place)};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        values[2 + i] = value_of_text(record_token(note, names[i]));
    script_add_prepared(
        script, "step",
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

bool agenda_validate_later(struct connection *connection, const char *owner, bool optional,
                           struct error *error) {
    return connection_run(
        connection, error,
        "INSERT INTO strait.steps (owner, plan, id, parent, phase, schema_name, table_name, label, optional, sql)"
        " SELECT $1, '', 0, 0, 'validate', '', '', 'foreign key ' || conname, $2,"
        "   format('DO $v$ BEGIN EXECUTE coalesce((SELECT format(%L, conrelid::regclass, conname)"
        " FROM pg_constraint WHERE oid = %s), ''SELECT''); END $v$', 'ALTER TABLE %s VALIDATE CONSTRAINT %I', oid)"
        " FROM pg_constraint WHERE contype = 'f' AND NOT convalidated AND conparentid = 0 ORDER BY oid DESC LIMIT 1",
        owner, optional ? "t" : "f");
}

struct run {
    struct connection *connection;
    const char *owner;
    bool nested; /* in the caller's transaction, and so before the rows are all there */
    struct error warned;
};

/* Claims the step and runs `sql`, or else its own. Gives the step, with no row if it is gone. */
static bool try_step(struct run *run, const char *number, const char *sql, PGresult **step,
                     struct error *error) {
    AUTO_FREE char *claim = memory_printf(
        "%s; DELETE FROM strait.steps WHERE number = %s RETURNING label, optional, sql",
        run->nested ? "SAVEPOINT step" : "BEGIN", number);
    PQclear(*step);
    *step = connection_query(run->connection, error, claim);
    if (*step == NULL)
        return false;
    if (sql == NULL)
        sql = PQntuples(*step) > 0 ? result_text(*step, 0, "sql") : "";
    AUTO_FREE char *whole = memory_printf("%s\n;%s", sql, run->nested ? "RELEASE step" : "COMMIT");
    if (connection_run(run->connection, error, whole))
        return true;
    struct error ignored;
    connection_run(run->connection, &ignored,
                   run->nested ? "ROLLBACK TO step; RELEASE step" : "ROLLBACK");
    return false;
}

/* A foreign key that cannot hold yet is validated at the end, or failing that is added then. */
static bool put_off_key(struct run *run, const char *number, PGresult **step, struct error *error) {
    const char *sql = result_text(*step, 0, "sql");
    AUTO_FREE char *unvalidated =
        memory_printf("%.*s NOT VALID", (int)(strlen(sql) - strlen(";\n")), sql);
    return try_step(run, number, unvalidated, step, error)
               ? agenda_validate_later(run->connection, run->owner, false, error)
               : !error_is_retryable(error);
}

static bool run_step(struct run *run, const char *number, struct error *error) {
    AUTO_RESULT *step = NULL;
    if (try_step(run, number, NULL, &step, error))
        return true;
    if (PQntuples(step) == 0 || error_is_retryable(error))
        return false;
    if (run->nested && error_has_state(error, "23503"))
        return put_off_key(run, number, &step, error);
    /* Nor does a partition fit whose rows the target's default one holds: they go by the root. */
    if (error_has_state(error, "23514") &&
        strstr(result_text(step, 0, "sql"), " ATTACH PARTITION ") != NULL)
        return skip(run->connection, number, error);
    const char *label = result_text(step, 0, "label");
    if (!means_present(error) && !result_flag(step, 0, "optional")) {
        error_wrap(error, "cannot create %s on the target", label);
        return error_hint(error,
                          "create it there by hand, or what it needs; the load then goes on");
    }
    if (!means_present(error) && strcmp(run->warned.message, error->message) != 0) {
        run->warned = *error;
        log_warning(EVENT_TARGET, "the target does not get %s: %s", label, error->message);
    }
    AUTO_FREE char *disowned =
        error_has_state(error, "42704") ? rewrite_owner(result_text(step, 0, "sql")) : NULL;
    return (disowned != NULL && try_step(run, number, disowned, &step, error)) ||
           skip(run->connection, number, error);
}

bool agenda_run(struct connection *connection, const char *owner, const char *phase,
                const char *schema, const char *table, struct error *error) {
    AUTO_RESULT *steps =
        connection_query(connection, error,
                         "SELECT number FROM strait.steps WHERE owner = $1 AND phase = $2"
                         "   AND ($4 = '' OR schema_name = $3 AND table_name = $4) ORDER BY number",
                         owner, phase, schema, table);
    struct run run = {.connection = connection,
                      .owner = owner,
                      .nested = PQtransactionStatus(connection->pg) != PQTRANS_IDLE};
    for (int row = 0; row < PQntuples(steps); row++)
        if (!run_step(&run, PQgetvalue(steps, row, 0), error))
            return false;
    return steps != NULL;
}
