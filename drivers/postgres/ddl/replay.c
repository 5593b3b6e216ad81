/* A statement is tried under a savepoint. Each kind of failure that has a remedy is remedied once
 * and the statement tried again; a lock is waited for as long as it takes. */
#include "drivers/postgres/ddl/replay.h"

#include "dataplane/base/clock.h"
#include "drivers/postgres/ddl/effects.h"
#include "drivers/postgres/ddl/guise.h"
#include "drivers/postgres/ddl/lexer.h"
#include "drivers/postgres/ddl/rewrite.h"
#include "drivers/postgres/load/agenda.h"

#define LOCK_PAUSE (750 * MILLISECOND)

struct attempt {
    const struct ddl_replay *replay;
    const struct record *note;
    const char *tag, *facts;
    char *sql;
    bool insist, hurried, unvalidated, disowned, populated, blocked;
    int retries;
};

static bool has_tag(const struct attempt *attempt, const char *start) {
    return strncmp(attempt->tag, start, strlen(start)) == 0;
}

/* Some table on the source has rows whose load may not even be planned yet. */
static bool is_awaiting(const struct attempt *attempt) {
    return strstr(attempt->facts, "\"awaiting\": true") != NULL;
}

static bool try_once(struct attempt *attempt, struct error *error) {
    struct connection *connection = attempt->replay->connection;
    if (!connection_run(connection, error, "SAVEPOINT ddl"))
        return false;
    AUTO_RESULT *foreseen = effects_foresee(connection, attempt->facts,
                                            sql_has(attempt->sql, "cascade", NULL, NULL) &&
                                                sql_has(attempt->sql, "drop", NULL, NULL),
                                            error);
    if (foreseen != NULL &&
        guise_run(connection, attempt->sql, attempt->facts, attempt->insist, error) &&
        effects_complete(connection, attempt->facts, foreseen, error))
        return connection_run(connection, error, "RELEASE ddl");
    struct error fatal;
    if (!connection_run(connection, &fatal, "ROLLBACK TO ddl; RELEASE ddl"))
        *error = fatal;
    return false;
}

/* On a peer, the session in the way may itself be waiting for a row that this transaction has
 * changed. The server sees that deadlock only by chance, since the statement waits in turns. */
static bool check_unawaited(const struct ddl_replay *replay, struct error *error) {
    return !replay->job->target->peering.latest_wins ||
           connection_run(
               replay->connection, error,
               "SELECT strait.refuse('55P03', 'another session waits for the Replicat')"
               " FROM pg_locks WHERE CASE WHEN NOT granted THEN pg_backend_pid() = ANY (pg_blocking_pids(pid)) END");
}

static bool wait_for_lock(struct attempt *attempt, struct error *error) {
    const struct apply_job *job = attempt->replay->job;
    if (!check_unawaited(attempt->replay, error))
        return false;
    AUTO_RESULT *found = effects_find_blocker(attempt->replay->connection, attempt->facts, error);
    if (found == NULL)
        return false;
    if (PQntuples(found) > 0) {
        const char *blocker = result_text(found, 0, "blocker");
        counters_activity(job->counters, "%s is blocked by %s", attempt->tag, blocker);
        if (!attempt->blocked)
            log_warning(EVENT_TARGET, "%s is blocked by %s", attempt->tag, blocker);
        attempt->blocked = true;
    }
    if (!stop_sleep(job->stop, LOCK_PAUSE))
        return error_set(error, ERROR_TRANSIENT, "stopped on request");
    /* One that began to wait in the pause would find a deadlock during the next try. */
    return check_unawaited(attempt->replay, error);
}

static bool once(bool *tried) {
    bool first = !*tried;
    *tried = true;
    return first;
}

static bool rewrite(struct attempt *attempt, char *sql) {
    if (sql == NULL)
        return false;
    free(attempt->sql);
    attempt->sql = sql;
    return true;
}

/* True if the statement is worth another try. */
static bool remedy(struct attempt *attempt, struct error *error) {
    const struct ddl_replay *replay = attempt->replay;
    bool loading = intake_is_loading(replay->intake);
    if (error_has_state(error, "55P03"))
        return wait_for_lock(attempt, error);
    if (error_is_retryable(error))
        return false;
    if (error_has_state(error, "42501") && once(&attempt->insist))
        return true;
    if (loading && once(&attempt->hurried))
        return intake_hurry(replay->intake, error);
    if ((loading || is_awaiting(attempt)) && error_has_state(error, "23503") &&
        once(&attempt->unvalidated))
        return rewrite(attempt, memory_printf("%s NOT VALID", attempt->sql));
    if (error_has_state(error, "42704") && once(&attempt->disowned) &&
        rewrite(attempt, rewrite_owner(attempt->sql)))
        return true;
    if (error_has_state(error, "55000") && strstr(attempt->tag, "MATERIALIZED VIEW") != NULL &&
        once(&attempt->populated))
        return effects_populate_views(replay->connection, error);
    const struct ddl_response *response =
        ddl_rules_respond(&replay->job->target->ddl, attempt->note, error->state);
    return response != NULL && attempt->retries++ < response->retries &&
           stop_sleep(replay->job->stop, SECOND);
}

/* Failures of a target with a layout of its own, whose root takes the partition's rows. Dropping or
 * detaching one takes rows away, and so is not among them. */
static bool is_about_layout(const struct attempt *attempt, const struct error *error) {
    const struct table *table = attempt->note->table;
    if (table == NULL || table->root_name[0] == '\0' || has_tag(attempt, "DROP TABLE") ||
        sql_has(attempt->sql, "partition", NULL, NULL) != has_tag(attempt, "CREATE TABLE"))
        return false;
    return error_has_state(error, "42P01") ||
           (has_tag(attempt, "CREATE TABLE") &&
            (error_has_state(error, "42P17") || error_has_state(error, "42P16")));
}

/* Whether the target was never meant to have what the statement has found missing. */
static bool may_lack(const struct attempt *attempt) {
    bool narrow = !selection_is_whole(&attempt->replay->job->target->selection);
    bool partial = narrow || strstr(attempt->facts, "\"partial\": true") != NULL;
    if (has_tag(attempt, "DROP "))
        return narrow || !has_tag(attempt, "DROP TABLE");
    /* Leaving out a permissive policy opens nothing. */
    if (has_tag(attempt, "CREATE POLICY"))
        return !sql_has(attempt->sql, "as", "restrictive", NULL);
    /* A partition that was not followed until now is loaded, and attached by its load. */
    if (has_tag(attempt, "ALTER TABLE") && sql_has(attempt->sql, "attach", "partition", NULL))
        return strstr(attempt->facts, "\"incomplete\": true") != NULL;
    return partial &&
           (attempt->note->table == NULL ||
            (has_tag(attempt, "ALTER TABLE") && sql_has(attempt->sql, "foreign", "key", NULL)));
}

/* Failures that cost no rows: the target lacks a role, or an object that it was never meant to
 * have. A table or column that it should have had still stops the first change to it. */
static bool is_harmless(const struct attempt *attempt, const struct error *error) {
    bool missing = error_has_state(error, "42P01") || error_has_state(error, "42704") ||
                   error_has_state(error, "42883") || error_has_state(error, "3F000");
    return has_tag(attempt, "GRANT") || has_tag(attempt, "REVOKE") ||
           has_tag(attempt, "ALTER DEFAULT PRIVILEGES") || has_tag(attempt, "COMMENT") ||
           has_tag(attempt, "SECURITY LABEL") || (missing && may_lack(attempt)) ||
           is_about_layout(attempt, error);
}

static bool give_up(const struct attempt *attempt, struct error *error) {
    if (error_is_retryable(error))
        return false;
    const struct record *note = attempt->note;
    const struct ddl_response *response =
        ddl_rules_respond(&attempt->replay->job->target->ddl, note, error->state);
    bool skip = response != NULL ? response->ignore : is_harmless(attempt, error);
    const char *schema = record_token(note, "schema"), *table = record_token(note, "table");
    error_wrap(error, "cannot follow %s %s%s%s", attempt->tag, schema, schema[0] != '\0' ? "." : "",
               table[0] != '\0' ? table : record_token(note, "object"));
    if (skip)
        log_warning(EVENT_TARGET, "skipped: %s", error->message);
    const struct trail_position *at = &attempt->replay->start->trail;
    error_hint(
        error,
        "mend the target so that it can run, and start the Replicat again; or make the change "
        "by hand and add DDLERROR %s IGNORE. logdump shows it at EXTSEQNO %u, RBA %u",
        error->state[0] != '\0' ? error->state : "DEFAULT", at->file, at->offset + at->index);
    return skip;
}

static char *statement_for_target(const struct record *note) {
    const char *sql = record_token(note, "sql");
    /* REFRESH may be concurrent in a transaction, which spares the view's readers. */
    char *plain = strncmp(record_token(note, "tag"), "REFRESH", strlen("REFRESH")) == 0
                      ? memory_text(sql)
                      : rewrite_as_plain(sql);
    struct table source = {.schema = record_token(note, "schema"),
                           .name = record_token(note, "table")};
    if (note->table == NULL || (strcmp(note->table->schema, source.schema) == 0 &&
                                strcmp(note->table->name, source.name) == 0))
        return plain;
    char *renamed = rewrite_table(plain, &source, note->table);
    free(plain);
    return renamed;
}

static bool run(struct attempt *attempt, struct error *error) {
    const struct ddl_replay *replay = attempt->replay;
    const char *problem = record_token(attempt->note, "problem");
    if (problem[0] != '\0')
        return error_set(error, ERROR_FAILED, "it was not captured: %s", problem);
    /* What a load has yet to build was dumped before this statement, and has to come before it. */
    if (intake_is_loading(replay->intake) &&
        (has_tag(attempt, "ALTER") || has_tag(attempt, "DROP")) && once(&attempt->hurried) &&
        !intake_hurry(replay->intake, error))
        return false;
    while (!try_once(attempt, error)) {
        /* A view that the load left empty cannot be refreshed concurrently. */
        if (has_tag(attempt, "REFRESH") && error_has_state(error, "0A000") &&
            once(&attempt->insist))
            rewrite(attempt, rewrite_as_plain(attempt->sql));
        else if (!remedy(attempt, error))
            return false;
    }
    return !attempt->unvalidated ||
           agenda_validate_later(replay->connection, owner_name(replay->job->target).text,
                                 is_awaiting(attempt), error);
}

bool ddl_replay(const struct ddl_replay *replay, const struct record *note, struct error *error) {
    if (!ddl_filter_takes(&replay->job->target->ddl.filter, note))
        return true;
    if (!batch_settle(replay->batch, error) ||
        !intake_quiesce(replay->intake, replay->start, error) ||
        !batch_settle(replay->batch, error) ||
        !connection_set_encoding(replay->connection, record_token(note, "encoding"), error))
        return false;
    struct attempt attempt = {.replay = replay,
                              .note = note,
                              .tag = record_token(note, "tag"),
                              .facts = record_token(note, "facts"),
                              .sql = statement_for_target(note)};
    bool applied = run(&attempt, error) || give_up(&attempt, error);
    free(attempt.sql);
    if (attempt.blocked)
        counters_activity(replay->job->counters, "%s", "");
    return applied && batch_forget_routes(replay->batch, error);
}
