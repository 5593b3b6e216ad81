/* A batch commits when it is full, or when the trail is dry and the executor free, so batches grow
 * with the backlog and vanish when there is none.
 *
 * A batch that fails is read from the trail again, with more care each time: first the table at
 * fault goes row by row, which finds the change; then all before that change's transaction is
 * committed, so that the checkpoint stands right at it. */
#include "drivers/postgres/apply/session.h"

#include "dataplane/base/clock.h"
#include "dataplane/base/log.h"
#include "dataplane/trail/note.h"
#include "drivers/postgres/apply/check.h"
#include "drivers/postgres/apply/history.h"
#include "drivers/postgres/apply/inquiry.h"
#include "drivers/postgres/ddl/replay.h"
#include "drivers/postgres/ddl/sequences.h"
#include "drivers/postgres/lsn.h"
#include "drivers/postgres/peers/origin.h"
#include "drivers/postgres/peers/versions.h"
#include "drivers/postgres/verify/point.h"

#include <inttypes.h>
#include <unistd.h>

#define LOAD_COMMIT_INTERVAL (500 * MILLISECOND)
#define IDLE_COMMIT_INTERVAL (10 * SECOND)
#define FLUSH_WHEN_IDLE (20 * MILLISECOND)
#define PART_SIZE (4 * MIB)
/* With LATESTWINS, a batch locks rows that the application writes too. */
#define CONTESTED_MOST (2 * MIB)
#define CONTESTED_LEAST (2 * KIB)

struct apply {
    struct apply_job job;
    int bell;
    struct connection *connection;
    struct ledger ledger;
    struct origin origin;
    struct executor *executor;
    struct batch *batch;
    struct intake *intake;

    struct mark mark;   /* after the last whole transaction given */
    struct mark stored; /* of the last commit started */
    struct mark shown;  /* in the last call of `applied` from this thread */
    int64_t stored_at;
    uint64_t xid;
    bool inside, spans, ends_batch, loaded_rows;

    struct trail_position commit_before;
    const struct table *at_fault;
    size_t batch_limit; /* which job.batch_bytes returns to after a Replicat has given way */
    bool joined;        /* it is among the target's peers */
    char point[POINT_NAME_SIZE]; /* to pause at once the open transaction has ended, or empty */
};

static bool same_place(struct trail_position a, struct trail_position b) {
    return a.identity == b.identity && trail_position_compare(a, b) == 0;
}

static bool open_intake(struct apply *apply, struct error *error) {
    intake_close(apply->intake);
    apply->intake = intake_open(&(struct intake_options){.job = &apply->job,
                                                         .connection = apply->connection,
                                                         .batch = apply->batch,
                                                         .ledger = &apply->ledger,
                                                         .bell = apply->bell},
                                error);
    return apply->intake != NULL;
}

static void close_apply(struct apply *apply) {
    intake_close(apply->intake);
    executor_free(apply->executor);
    batch_free(apply->batch);
    origin_close(&apply->origin);
    connection_close(apply->connection);
    close(apply->bell);
    free(apply);
}

static struct apply *open_apply(const struct apply_job *job, struct error *error) {
    struct apply *apply = memory_zeroed(1, sizeof *apply);
    apply->job = *job;
    apply->bell = bell_new();
    bool contests = job->target->peering.latest_wins;
    apply->job.batch_bytes = apply->batch_limit =
        contests ? MIN(job->batch_bytes, CONTESTED_MOST) : job->batch_bytes;
    bool replica;
    apply->connection = target_connect(job->target, job->stop, false, &replica, error);
    if (apply->connection != NULL &&
        ledger_open(&apply->ledger, apply->connection, job->target, error) &&
        origin_open(&apply->origin, apply->connection, job->target, error) &&
        (!contests || contest_install(apply->connection, error))) {
        apply->executor = executor_new(apply->connection, &apply->job, apply->bell);
        apply->batch = batch_new(apply->connection, apply->executor, &apply->job, replica);
        apply->mark = apply->stored = apply->shown = apply->ledger.checkpoint;
        apply->stored_at = clock_steady();
        if (open_intake(apply, error)) {
            job->applied(job->context, &apply->mark, true, intake_is_loading(apply->intake));
            return apply;
        }
    }
    close_apply(apply);
    return NULL;
}

static struct mark checkpoint(const struct apply *apply) {
    return apply->ledger.checkpoint;
}

static bool commit(struct apply *apply, struct error *error) {
    if (!ledger_install(&apply->ledger, apply->connection, error))
        return false;
    do {
        if (!intake_prepare_commit(apply->intake, &apply->mark, error))
            return false;
        ledger_save(&apply->ledger, batch_script(apply->batch), &apply->mark);
        origin_date(&apply->origin, batch_script(apply->batch), apply->mark.time);
        if (!batch_commit(apply->batch, &apply->mark, intake_is_loading(apply->intake), error))
            return false;
        apply->stored = apply->shown = apply->mark;
        apply->job.batch_bytes = MIN(2 * apply->job.batch_bytes, apply->batch_limit);
        apply->stored_at = clock_steady();
        apply->loaded_rows = false;
        if (intake_needs_commit(apply->intake) &&
            !(executor_wait(apply->executor, error) && intake_committed(apply->intake, error)))
            return false;
    } while (intake_needs_commit(apply->intake));
    return true;
}

static bool begin(struct apply *apply, const struct transaction *transaction, bool spans,
                  struct error *error) {
    bool boundary = spans || same_place(apply->mark.trail, apply->commit_before);
    if (!ledger_install(&apply->ledger, apply->connection, error) ||
        (((boundary && !same_place(apply->mark.trail, apply->stored.trail)) ||
          intake_needs_commit(apply->intake) || (spans && !batch_is_empty(apply->batch))) &&
         !commit(apply, error)))
        return false;
    apply->inside = true;
    apply->spans = spans;
    apply->xid = transaction->xid;
    return true;
}

static bool adopt_encoding(struct apply *apply, const struct table *table, struct error *error) {
    if (strcmp(apply->ledger.encoding, table->encoding) == 0)
        return true;
    text_format(apply->ledger.encoding, sizeof apply->ledger.encoding, "%s", table->encoding);
    return executor_wait(apply->executor, error) &&
           connection_set_encoding(apply->connection, table->encoding, error);
}

/* New enum labels can be used only once they are committed, so DDL ends its batch. */
static bool add_ddl(struct apply *apply, const struct record *note, struct error *error) {
    apply->ends_batch = true;
    return ddl_replay(&(struct ddl_replay){.job = &apply->job,
                                           .connection = apply->connection,
                                           .batch = apply->batch,
                                           .intake = apply->intake,
                                           .start = &apply->mark},
                      note, error);
}

/* A large transaction goes out in parts, and an idle target need not wait for a full one. */
static bool send_if_large(struct apply *apply, struct error *error) {
    size_t size = batch_size(apply->batch);
    size_t limit =
        apply->job.target->peering.latest_wins ? PART_SIZE : apply_batch_limit(&apply->job);
    bool due = apply->spans &&
               (size >= limit || (size >= PART_SIZE && !executor_is_busy(apply->executor)));
    return !due || batch_send(apply->batch, error);
}

static bool add(struct apply *apply, const struct record *record, struct error *error) {
    if (note_is(record, NOTE_VERIFY_POINT)) {
        text_format(apply->point, sizeof apply->point, "%s", record_token(record, "name"));
        return true;
    }
    bool taken = false;
    apply->at_fault = record->table;
    bool contests = apply->job.target->peering.latest_wins;
    if (contests &&
        (record->kind != RECORD_TRUNCATE || !intake_holds(apply->intake, record->table)) &&
        !batch_contest(apply->batch, record, &taken, error))
        return false;
    if (taken)
        return send_if_large(apply, error);
    if (note_is(record, NOTE_DDL))
        return add_ddl(apply, record, error) &&
               (!contests ||
                (batch_settle(apply->batch, error) && contest_install(apply->connection, error)));
    if (note_is(record, NOTE_SEQUENCES)) {
        sequences_apply(batch_script(apply->batch), record);
        return true;
    }
    apply->loaded_rows |= record->kind == RECORD_ROWS;
    if ((record->kind == RECORD_NOTE && record->table != NULL &&
         !adopt_encoding(apply, record->table, error)) ||
        !intake_add(apply->intake, record, apply->xid, &apply->mark, &taken, error) ||
        (!taken && !batch_add(apply->batch, record, &apply->mark, error)))
        return false;
    apply->at_fault = NULL;
    return send_if_large(apply, error);
}

static bool is_load_commit_due(const struct apply *apply) {
    return apply->loaded_rows && clock_steady() - apply->stored_at >= LOAD_COMMIT_INTERVAL;
}

static bool pause_at_point(struct apply *apply, struct error *error) {
    bool fine = commit(apply, error) && executor_wait(apply->executor, error) &&
                point_pause(apply->connection, apply->ledger.owner.text, apply->point, error);
    apply->point[0] = '\0';
    return fine;
}

static bool reach(struct apply *apply, const struct mark *mark, struct error *error) {
    apply->mark = *mark;
    apply->inside = false;
    batch_end_transaction(apply->batch);
    if (!intake_advance(apply->intake, mark, error))
        return false;
    bool due = intake_needs_commit(apply->intake) || is_load_commit_due(apply) ||
               batch_size(apply->batch) >= apply_batch_limit(&apply->job) || apply->spans ||
               apply->ends_batch || batch_has_enough(apply->batch);
    apply->spans = apply->ends_batch = false;
    if (apply->point[0] != '\0')
        return pause_at_point(apply, error);
    return !due || commit(apply, error);
}

static bool roll_back(struct apply *apply, struct error *error) {
    apply->inside = apply->spans = false;
    apply->point[0] = '\0';
    return batch_roll_back(apply->batch, error) && open_intake(apply, error);
}

static bool abandon(struct apply *apply, struct error *error) {
    return executor_wait(apply->executor, error) && roll_back(apply, error);
}

/* A mark that only heartbeats have moved needs no commit to be true, so an idle target gets few. */
static bool idle(struct apply *apply, int64_t *patience, struct error *error) {
    *patience = LOAD_COMMIT_INTERVAL;
    bell_clear(apply->bell);
    if (executor_is_busy(apply->executor))
        return true;
    if (!executor_wait(apply->executor, error))
        return false;
    if (apply->inside)
        return batch_size(apply->batch) < PART_SIZE || batch_send(apply->batch, error);
    if (!intake_advance(apply->intake, &apply->mark, error))
        return false;
    if (intake_needs_commit(apply->intake) || is_load_commit_due(apply))
        return commit(apply, error);
    if (intake_has_chunks(apply->intake))
        return true;
    if (!executor_is_flushed(apply->executor) && batch_is_empty(apply->batch)) {
        *patience = FLUSH_WHEN_IDLE;
        return clock_steady() - apply->stored_at < FLUSH_WHEN_IDLE || commit(apply, error);
    }
    *patience = IDLE_COMMIT_INTERVAL;
    bool stale = apply->mark.trail.file != apply->stored.trail.file ||
                 clock_steady() - apply->stored_at >= IDLE_COMMIT_INTERVAL;
    if (!batch_is_empty(apply->batch) || apply->loaded_rows ||
        (stale && !same_place(apply->mark.trail, apply->stored.trail)))
        return commit(apply, error);
    if (!same_place(apply->mark.trail, apply->shown.trail))
        apply->job.applied(apply->job.context, &apply->mark, false,
                           intake_is_loading(apply->intake));
    apply->shown = apply->mark;
    return true;
}

static int descriptor(const struct apply *apply) {
    return apply->bell;
}

static void explain(const struct blame *blame, struct error *error) {
    static const char *const verbs[] = {[RECORD_INSERT] = "insert into",
                                        [RECORD_UPDATE] = "update",
                                        [RECORD_DELETE] = "delete from",
                                        [RECORD_TRUNCATE] = "truncate"};
    const struct table *table = blame->table;
    const struct trail_position *at = &blame->start.trail;
    error_wrap(error, "cannot %s %s.%s (%s) at EXTSEQNO %" PRIu32 ", RBA %" PRIu32 ", after LSN %s",
               verbs[blame->kind], table->schema, table->name, blame->key, at->file,
               at->offset + at->index, lsn_format(lsn_of(blame->start.source)).text);
    error_hint(error, "mend the target, or run `strait reload %s.%s`, and start the Replicat again",
               table->schema, table->name);
}

static bool restart(struct apply *apply, struct error *error) {
    if (!executor_wait(apply->executor, error))
        return false;
    if (executor_committed(apply->executor).trail.identity != 0)
        apply->ledger.checkpoint = executor_committed(apply->executor);
    apply->mark = apply->stored = apply->ledger.checkpoint;
    return roll_back(apply, error);
}

/* After a lock has timed out: a smaller batch needs fewer locks at once. */
static bool give_way(struct apply *apply, struct error *error) {
    executor_recover(apply->executor);
    apply->job.batch_bytes = MAX(apply->job.batch_bytes / 8, CONTESTED_LEAST);
    counters_add(apply->job.counters, COUNTER_REPLAYS, 1);
    return restart(apply, error);
}

static bool rewind_apply(struct apply *apply, struct error *error) {
    /* A fault in an earlier batch comes first. */
    bool executed = !executor_wait(apply->executor, error);
    if (executed && apply->job.target->peering.latest_wins && error_has_state(error, "55P03"))
        return give_way(apply, error);
    if (error_is_retryable(error) || (!executed && !apply->inside))
        return false;
    struct blame blame = executed ? *executor_blame(apply->executor)
                                  : (struct blame){.table = apply->at_fault, .start = apply->mark};
    apply->at_fault = blame.table;
    if (executed && blame.table == NULL)
        return error_wrap(error, "cannot commit to the target");
    if (executor_committed(apply->executor).trail.identity != 0)
        apply->ledger.checkpoint = executor_committed(apply->executor);

    if (blame.folded) {
        batch_take_care(blame.destination, apply->mark.trail);
    } else if (same_place(blame.start.trail, apply->ledger.checkpoint.trail) ||
               same_place(blame.start.trail, apply->commit_before)) {
        if (executed)
            explain(&blame, error);
        return false;
    } else {
        apply->commit_before = blame.start.trail;
        if (blame.destination != NULL)
            batch_take_care(blame.destination, blame.start.trail);
    }
    counters_add(apply->job.counters, COUNTER_REPLAYS, 1);
    apply->mark = apply->stored = apply->ledger.checkpoint;
    return roll_back(apply, error);
}

static bool flush(struct apply *apply, struct error *error) {
    return commit(apply, error) && executor_wait(apply->executor, error);
}

static bool end_transaction(struct apply *apply, struct error *error) {
    return (batch_is_empty(apply->batch) || commit(apply, error)) &&
           executor_wait(apply->executor, error);
}

static bool join_peers(struct apply *apply, struct error *error) {
    if (apply->joined ||
        (!apply->job.target->peering.latest_wins && apply->job.conflict_rules == NULL))
        return true;
    return apply->joined = end_transaction(apply, error) &&
                           versions_join(apply->connection, apply->job.target, error);
}

/* A target transaction has one origin, so a batch ends where the path changes. */
static bool admit(struct apply *apply, const struct transaction *transaction, bool *echo,
                  struct error *error) {
    char path[ORIGIN_NAME_SIZE];
    origin_path(transaction, path);
    if (!ledger_install(&apply->ledger, apply->connection, error) || !join_peers(apply, error) ||
        (!origin_knows(&apply->origin, path) && !executor_wait(apply->executor, error)) ||
        !origin_is_echo(&apply->origin, path, echo, error))
        return false;
    return *echo || strcmp(path, apply->origin.path) == 0 ||
           (end_transaction(apply, error) && origin_switch(&apply->origin, path, error));
}

static bool describe(struct apply *apply, const struct table *named, const struct table **found,
                     struct error *error) {
    return executor_wait(apply->executor, error) &&
           inquiry_describe(apply->connection, apply->job.catalog, named, found, error);
}

static bool provide(struct apply *apply, const struct table *table, enum history_kind kind,
                    struct error *error) {
    return batch_settle(apply->batch, error) &&
           history_provide(apply->connection, table, kind, error);
}

static bool look_up(struct apply *apply, const char *query, const struct value *parameters,
                    size_t count, struct arena *arena, struct lookup_row *row,
                    struct error *error) {
    return batch_settle(apply->batch, error) &&
           inquiry_look_up(apply->connection, query, parameters, count, arena, row, error);
}

static bool start_attempt(struct apply *apply, struct error *error) {
    return batch_start_attempt(apply->batch, error);
}

static bool end_attempt(struct apply *apply, bool keep, struct error *error) {
    return batch_end_attempt(apply->batch, keep, error);
}

static bool is_loading(struct apply *apply, const struct table *table) {
    return table == NULL ? intake_is_loading(apply->intake) : intake_holds(apply->intake, table);
}

static bool look_ahead(struct apply *apply, const struct record *note) {
    const struct table *table = note->table, *at_fault = apply->at_fault;
    if (at_fault == NULL || table == NULL || !note_is(note, NOTE_LOAD_PLAN) ||
        strcmp(record_token(note, "reason"), "reload") != 0 ||
        strcmp(table->schema, at_fault->schema) != 0 || strcmp(table->name, at_fault->name) != 0)
        return false;
    struct error ignored;
    if (!roll_back(apply, &ignored) || !intake_suspend(apply->intake, note, &ignored))
        return false;
    log_info(EVENT_LOAD, "skipping the changes to %s.%s up to its reload", table->schema,
             table->name);
    return true;
}

static json_t *answer(const struct endpoint *target, json_t *request, struct error *error) {
    if (strcmp(request_name(request), "target.check") != 0) {
        error_set(error, ERROR_FAILED, "a Replicat does not answer \"%s\"", request_name(request));
        return NULL;
    }
    CLEANUP(findings_free) struct findings findings = {0};
    if (!target_check(target, request_member(request, "manifest"), &findings, error) ||
        !findings_pass(&findings, error))
        return NULL;
    findings_log(&findings, EVENT_TARGET);
    return json_pack("{s:s,s:o}", "instance", target->instance, "warnings",
                     findings_encode(&findings));
}

const struct apply_driver postgres_apply = {
    .open = open_apply,
    .close = close_apply,
    .checkpoint = checkpoint,
    .admit = admit,
    .begin = begin,
    .add = add,
    .reach = reach,
    .abandon = abandon,
    .idle = idle,
    .descriptor = descriptor,
    .rewind = rewind_apply,
    .look_ahead = look_ahead,
    .flush = flush,
    .describe = describe,
    .provide = provide,
    .look_up = look_up,
    .start_attempt = start_attempt,
    .end_attempt = end_attempt,
    .is_loading = is_loading,
    .restart = restart,
    .answer = answer,
};
