/* A batch commits when it is full, or when the trail is dry and the crew free, so batches grow
 * with the backlog and vanish when there is none. Small ones run alone, unless they are full. */
#include "drivers/postgres/apply/session.h"

#include "dataplane/base/clock.h"
#include "dataplane/trail/note.h"
#include "drivers/postgres/apply/check.h"
#include "drivers/postgres/apply/history.h"
#include "drivers/postgres/apply/inquiry.h"
#include "drivers/postgres/apply/rewind.h"
#include "drivers/postgres/apply/shares.h"
#include "drivers/postgres/ddl/replay.h"
#include "drivers/postgres/ddl/sequences.h"
#include "drivers/postgres/peers/precedence.h"
#include "drivers/postgres/peers/versions.h"

#include <unistd.h>

#define LOAD_COMMIT_INTERVAL (500 * MILLISECOND)
#define LOAD_GROUP_TIME (50 * MILLISECOND)
#define IDLE_COMMIT_INTERVAL (10 * SECOND)
#define FLUSH_WHEN_IDLE (20 * MILLISECOND)
#define LAGGARD_PAUSE (50 * MILLISECOND)
#define PART_SIZE (4 * MIB)
/* With LATESTWINS, a batch locks rows that the application writes too. */
#define CONTESTED_MOST (2 * MIB)

static void close_apply(struct apply *apply) {
    intake_close(apply->intake);
    crew_free(apply->crew);
    batch_free(apply->batch);
    origin_close(&apply->origin);
    connection_close(apply->connection);
    connection_close(apply->courier);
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
        apply->crew = crew_new(&apply->origin, &apply->job, apply->bell);
        apply->batch = batch_new(apply->connection, apply->crew, &apply->job, replica);
        apply->mark = apply->stored = apply->shown = apply->ledger.checkpoint;
        apply->stored_at = clock_steady();
        if (apply_open_intake(apply, error)) {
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
            !(crew_wait(apply->crew, error) && intake_committed(apply->intake, error)))
            return false;
    } while (intake_needs_commit(apply->intake));
    return true;
}

/* For where no batch will follow at once, so that taking a turn would only cost a round trip. */
static bool commit_alone(struct apply *apply, struct error *error) {
    batch_go_alone(apply->batch);
    return commit(apply, error);
}

/* A load commits by its own rules, and has connections of its own. */
static void choose_width(struct apply *apply) {
    size_t width = crew_width(apply->crew, apply->mark.trail);
    batch_set_width(apply->batch, width > 1 && intake_is_loading(apply->intake) ? 1 : width);
}

static bool load_can_wait(const struct apply *apply, uint64_t xid) {
    return xid == 0 && intake_can_wait(apply->intake) && apply_may_overlap(&apply->job) &&
           clock_steady() - apply->stored_at < LOAD_GROUP_TIME;
}

static bool begin(struct apply *apply, const struct transaction *transaction, bool spans,
                  struct error *error) {
    bool boundary = spans || same_place(apply->mark.trail, apply->commit_before);
    if (!ledger_install(&apply->ledger, apply->connection, error) ||
        (((boundary && !same_place(apply->mark.trail, apply->stored.trail)) ||
          (intake_needs_commit(apply->intake) && !load_can_wait(apply, transaction->xid)) ||
          (spans && !batch_is_empty(apply->batch))) &&
         !commit(apply, error)))
        return false;
    if (batch_is_empty(apply->batch))
        choose_width(apply);
    apply->inside = true;
    apply->spans = spans;
    apply->xid = transaction->xid;
    return true;
}

static bool adopt_encoding(struct apply *apply, const struct table *table, struct error *error) {
    if (strcmp(apply->ledger.encoding, table->encoding) == 0)
        return true;
    text_format(apply->ledger.encoding, sizeof apply->ledger.encoding, "%s", table->encoding);
    return crew_wait(apply->crew, error) &&
           connection_set_encoding(apply->connection, table->encoding, error);
}

/* New enum labels can be used only once they are committed, so DDL ends its batch. */
static bool add_ddl(struct apply *apply, const struct record *note, struct error *error) {
    apply->ends_batch = true;
    apply->redefines = apply->job.target->peering.latest_wins;
    return ddl_replay(&(struct ddl_replay){.job = &apply->job,
                                           .connection = apply->connection,
                                           .batch = apply->batch,
                                           .intake = apply->intake,
                                           .start = &apply->mark},
                      note, error);
}

/* A large transaction goes out in parts, and an idle target need not wait for a full one, unless
 * that would keep the transaction from running beside others. */
static bool send_if_large(struct apply *apply, struct error *error) {
    size_t size = batch_size(apply->batch);
    size_t limit =
        apply->job.target->peering.latest_wins ? PART_SIZE : apply_batch_limit(&apply->job);
    bool due =
        apply->spans && (size >= limit || (size >= PART_SIZE && batch_width(apply->batch) == 1 &&
                                           !crew_is_busy(apply->crew)));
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
    if (contests && !lineage_translate(batch_lineage(apply->batch), &record, error))
        return false;
    if (record == NULL)
        return true;
    apply->ends_load |= contests && note_is(record, NOTE_LOAD_END);
    if (contests &&
        (record->kind != RECORD_TRUNCATE || !intake_holds(apply->intake, record->table)) &&
        !batch_contest(apply->batch, record, &taken, error))
        return false;
    if (taken)
        return send_if_large(apply, error);
    if (note_is(record, NOTE_DDL))
        return add_ddl(apply, record, error) &&
               (!contests ||
                (batch_settle(apply->batch, error) && contest_install(apply->connection, error) &&
                 lineage_record(apply->connection, record, error)));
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
    bool fine = commit_alone(apply, error) && crew_wait(apply->crew, error) &&
                point_pause(apply->connection, apply->ledger.owner.text, apply->point, error);
    apply->point[0] = '\0';
    return fine;
}

/* Batches shrink towards the end of a backlog, so that the connections finish together. A batch
 * that only follows the trail's writer has next to nothing ahead of it, and goes on growing. */
static bool has_its_share(const struct apply *apply) {
    struct trail_position from = apply->stored.trail, at = apply->mark.trail;
    if (at.index != 0 || !crew_is_hired(apply->crew) || !batch_is_worth_sharing(apply->batch))
        return false;
    struct trail_position end = apply->job.trail_end(apply->job.context);
    if (end.file != at.file || end.offset < at.offset)
        return false;
    size_t taken = at.offset - (from.file == at.file ? from.offset : 0);
    size_t share = (end.offset - at.offset) / (batch_width(apply->batch) - 1);
    return taken >= share && taken < 2 * share;
}

static bool reach(struct apply *apply, const struct mark *mark, struct error *error) {
    if (apply->inside && apply->job.target->peering.latest_wins)
        ledger_pass(&apply->ledger, apply->origin.path, apply->xid, mark);
    if (apply->ends_load)
        ledger_pass_load(&apply->ledger, mark);
    if (apply->redefines) {
        precedence_announce(&apply->ledger, batch_script(apply->batch));
        lineage_acknowledge(batch_script(apply->batch));
    }
    apply->mark = *mark;
    apply->inside = apply->redefines = apply->ends_load = false;
    batch_end_transaction(apply->batch);
    bool waits = load_can_wait(apply, apply->xid);
    if (!waits && !intake_advance(apply->intake, mark, error))
        return false;
    bool due = (intake_needs_commit(apply->intake) && !waits) || is_load_commit_due(apply) ||
               batch_is_full(apply->batch) || apply->spans || apply->ends_batch ||
               has_its_share(apply);
    apply->spans = apply->ends_batch = false;
    if (apply->point[0] != '\0')
        return pause_at_point(apply, error);
    return !due || commit(apply, error);
}

static bool split(struct apply *apply, const struct mark *start, const struct portion *portion,
                  struct error *error) {
    apply->mark = *start;
    apply->ledger.portion = *portion;
    if (!commit(apply, error))
        return false;
    choose_width(apply);
    return true;
}

static const struct portion *portion(const struct apply *apply) {
    return &apply->ledger.portion;
}

static bool is_worth_sharing(const struct apply *apply) {
    return !apply->inside && batch_is_worth_sharing(apply->batch) &&
           crew_has_room(apply->crew, batch_width(apply->batch));
}

/* A mark that only heartbeats have moved needs no commit to be true, so an idle target gets few. */
static bool idle(struct apply *apply, int64_t *patience, struct error *error) {
    *patience = LOAD_COMMIT_INTERVAL;
    bell_clear(apply->bell);
    if (is_worth_sharing(apply))
        return commit(apply, error);
    if (crew_is_busy(apply->crew))
        return true;
    if (!crew_wait(apply->crew, error))
        return false;
    if (apply->inside)
        return batch_size(apply->batch) < PART_SIZE || batch_send(apply->batch, error);
    batch_go_alone(apply->batch);
    if ((batch_is_empty(apply->batch) && !crew_rest(apply->crew, error)) ||
        !intake_advance(apply->intake, &apply->mark, error))
        return false;
    if (intake_needs_commit(apply->intake) || is_load_commit_due(apply))
        return commit(apply, error);
    if (intake_has_chunks(apply->intake))
        return true;
    if (!crew_is_flushed(apply->crew) && batch_is_empty(apply->batch)) {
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

static bool flush(struct apply *apply, struct error *error) {
    return commit_alone(apply, error) && crew_wait(apply->crew, error);
}

static bool end_transaction(struct apply *apply, struct error *error) {
    return (batch_is_empty(apply->batch) || commit_alone(apply, error)) &&
           crew_wait(apply->crew, error);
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
        (!origin_knows(&apply->origin, path) && !crew_wait(apply->crew, error)) ||
        !origin_is_echo(&apply->origin, path, echo, error))
        return false;
    return *echo || strcmp(path, apply->origin.path) == 0 ||
           (end_transaction(apply, error) && crew_dismiss(apply->crew, error) &&
            origin_switch(&apply->origin, path, error));
}

/* Another Replicat may come to wait for this transaction, even if it holds nothing else. */
static bool is_early(struct apply *apply, const struct record *note, bool *early,
                     struct error *error) {
    struct laggard laggard;
    apply->ends_batch = true;
    if (!crew_wait(apply->crew, error) ||
        !precedence_find_laggard(apply->connection, note, &laggard, error))
        return false;
    *early = laggard.name[0] != '\0';
    return true;
}

/* Loads are finished meanwhile, since one of their tables may be what holds up the laggard. */
static bool await(struct apply *apply, const struct record *note, struct error *error) {
    struct laggard laggard;
    bool fine = flush(apply, error);
    while ((fine = fine && precedence_find_laggard(apply->connection, note, &laggard, error)) &&
           laggard.name[0] != '\0') {
        counters_activity(apply->job.counters, "waiting for %s, to keep DDL in order",
                          laggard.name);
        fine = (stop_sleep(apply->job.stop, LAGGARD_PAUSE) ||
                error_set(error, ERROR_TRANSIENT, "stopped on request")) &&
               intake_advance(apply->intake, &apply->mark, error) &&
               (!intake_needs_commit(apply->intake) || flush(apply, error));
    }
    counters_activity(apply->job.counters, "%s", "");
    return fine;
}

static bool describe(struct apply *apply, const struct table *named, const struct table **found,
                     struct error *error) {
    return crew_wait(apply->crew, error) &&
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

const struct apply_driver postgres_apply = {
    .open = open_apply,
    .close = close_apply,
    .checkpoint = checkpoint,
    .admit = admit,
    .is_early = is_early,
    .await = await,
    .begin = begin,
    .add = add,
    .reach = reach,
    .split = split,
    .portion = portion,
    .abandon = apply_abandon,
    .idle = idle,
    .descriptor = descriptor,
    .rewind = apply_rewind,
    .look_ahead = apply_look_ahead,
    .flush = flush,
    .describe = describe,
    .provide = provide,
    .look_up = look_up,
    .shares = &postgres_shares,
    .start_attempt = start_attempt,
    .end_attempt = end_attempt,
    .is_loading = is_loading,
    .restart = apply_restart,
    .answer = target_answer,
};
