/* A batch that fails is read from the trail again, with more care each time. One that ran beside
 * others first runs alone. Then the table at fault goes row by row, which finds the change. Then
 * all before that change's transaction is committed, so that the checkpoint stands right at it. */
#include "drivers/postgres/apply/rewind.h"

#include "dataplane/base/log.h"
#include "dataplane/trail/note.h"
#include "drivers/postgres/lsn.h"

#include <inttypes.h>

#define CONTESTED_LEAST (2 * KIB)

bool apply_open_intake(struct apply *apply, struct error *error) {
    intake_close(apply->intake);
    apply->intake = intake_open(&(struct intake_options){.job = &apply->job,
                                                         .connection = apply->connection,
                                                         .batch = apply->batch,
                                                         .ledger = &apply->ledger,
                                                         .bell = apply->bell},
                                error);
    return apply->intake != NULL;
}

static bool roll_back(struct apply *apply, struct error *error) {
    apply->inside = apply->spans = apply->redefines = apply->ends_load = false;
    apply->point[0] = '\0';
    return batch_roll_back(apply->batch, error) &&
           ledger_roll_back(&apply->ledger, apply->connection, error) &&
           apply_open_intake(apply, error);
}

bool apply_abandon(struct apply *apply, struct error *error) {
    return crew_wait(apply->crew, error) && roll_back(apply, error);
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

bool apply_restart(struct apply *apply, struct error *error) {
    if (!crew_wait(apply->crew, error))
        return false;
    if (crew_committed(apply->crew).trail.identity != 0)
        apply->ledger.checkpoint = crew_committed(apply->crew);
    apply->mark = apply->stored = apply->ledger.checkpoint;
    return roll_back(apply, error);
}

static bool try_again(struct apply *apply, struct error *error) {
    crew_recover(apply->crew);
    counters_add(apply->job.counters, COUNTER_REPLAYS, 1);
    return apply_restart(apply, error);
}

/* After a lock has timed out: a smaller batch needs fewer locks at once. */
static bool give_way(struct apply *apply, struct error *error) {
    apply->job.batch_bytes = MAX(apply->job.batch_bytes / 8, CONTESTED_LEAST);
    return try_again(apply, error);
}

/* A deadlock is how a later batch that blocks an earlier one shows. */
static bool go_one_by_one(struct apply *apply, struct error *error) {
    if (error_is_retryable(error) && !error_has_state(error, "40P01"))
        return false;
    log_info(EVENT_TARGET, "parallel batches are rolled back, to be applied one by one: %s",
             error->message);
    crew_take_care(apply->crew, apply->mark.trail);
    return try_again(apply, error);
}

bool apply_rewind(struct apply *apply, struct error *error) {
    /* A fault in an earlier batch comes first. */
    bool executed = !crew_wait(apply->crew, error);
    if (executed && crew_blame(apply->crew) == NULL)
        return go_one_by_one(apply, error);
    if (apply->job.target->peering.latest_wins && error_has_state(error, "55P03") &&
        (executed || apply->inside)) {
        /* DDL has given way, and comes again without the locks of the transactions before it. */
        if (!executed)
            apply->commit_before = apply->mark.trail;
        return give_way(apply, error);
    }
    if (error_is_retryable(error) || (!executed && !apply->inside))
        return false;
    if (lineage_is_outdated(batch_lineage(apply->batch)))
        return try_again(apply, error);
    struct blame blame = executed ? *crew_blame(apply->crew)
                                  : (struct blame){.table = apply->at_fault, .start = apply->mark};
    apply->at_fault = blame.table;
    if (executed && blame.table == NULL)
        return error_wrap(error, "cannot commit to the target") ||
               contest_advise(apply->job.target, error);
    if (crew_committed(apply->crew).trail.identity != 0)
        apply->ledger.checkpoint = crew_committed(apply->crew);

    if (blame.folded) {
        care_take(&blame.destination->care, apply->mark.trail);
    } else if (same_place(blame.start.trail, apply->ledger.checkpoint.trail) ||
               same_place(blame.start.trail, apply->commit_before)) {
        if (executed)
            explain(&blame, error);
        return contest_advise(apply->job.target, error);
    } else {
        apply->commit_before = blame.start.trail;
        if (blame.destination != NULL)
            care_take(&blame.destination->care, blame.start.trail);
    }
    return try_again(apply, error);
}

bool apply_look_ahead(struct apply *apply, const struct record *note) {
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
