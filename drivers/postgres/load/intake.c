#include "drivers/postgres/load/intake.h"

#include "dataplane/base/log.h"
#include "dataplane/trail/note.h"
#include "drivers/postgres/load/agenda.h"
#include "drivers/postgres/load/berth.h"
#include "drivers/postgres/load/lanes.h"
#include "drivers/postgres/peers/origin.h"
#include "drivers/postgres/sql.h"

#include <stdatomic.h>

#define HELD_ROW_SIZE MIB
#define LARGE_TABLE (4 << 20)

struct intake {
    struct intake_options options;
    const char *owner;
    struct roster roster;
    struct lanes *lanes; /* while there is a load */
    struct load **holding, **copied;
    size_t holding_count, held_size, copied_count;

    bool needs_commit;
    bool wants_commit; /* a table has moved on, and more of the load can come before the commit */
    bool before_steps, after_steps; /* may be waiting in strait.steps */
    bool chunks;                    /* may be listed in strait.chunks */
    struct trail_position chunk_at;
    uint32_t chunk_part;
};

static struct lanes *lanes_of(struct intake *intake) {
    if (intake->lanes == NULL)
        intake->lanes = lanes_new(intake->options.job, intake->options.bell);
    return intake->lanes;
}

struct intake *intake_open(const struct intake_options *options, struct error *error) {
    struct intake *intake = memory_zeroed(1, sizeof *intake);
    intake->options = *options;
    intake->owner = options->ledger->owner.text;
    intake->roster = (struct roster){
        .job = options->job, .connection = options->connection, .owner = intake->owner};
    if (!options->ledger->installed)
        return intake;
    AUTO_RESULT *steps =
        connection_query(options->connection, error,
                         "SELECT FROM strait.steps WHERE owner = $1 LIMIT 1", intake->owner);
    if (steps == NULL || !roster_read(&intake->roster, error)) {
        intake_close(intake);
        return NULL;
    }
    size_t place = 0;
    for (struct load *load; (load = roster_next(&intake->roster, &place)) != NULL;)
        if (load->state == LOAD_COPIED)
            ARRAY_PUSH(intake->copied, intake->copied_count) = load;
    intake->before_steps = intake->after_steps = PQntuples(steps) > 0;
    intake->needs_commit = intake->chunks = intake_is_loading(intake);
    return intake;
}

void intake_close(struct intake *intake) {
    if (intake == NULL)
        return;
    lanes_free(intake->lanes);
    roster_free(&intake->roster);
    free(intake->holding);
    free(intake->copied);
    free(intake);
}

static void flush_held(struct intake *intake) {
    for (size_t i = 0; i < intake->holding_count; i++)
        held_flush(&intake->holding[i]->held, batch_script(intake->options.batch),
                   intake->holding[i]->number);
    intake->holding_count = intake->held_size = 0;
}

static bool take_plan(struct intake *intake, const struct record *note, struct error *error) {
    const struct table *table = note->table;
    const char *reason = record_token(note, "reason");
    bool reload = strcmp(reason, "reload") == 0, again = strcmp(reason, "again") == 0,
         filled = true;
    if (roster_find(&intake->roster, table) != NULL)
        return true;
    if (!batch_settle(intake->options.batch, error) ||
        (!reload && !berth_is_filled(intake->options.connection, table,
                                     strcmp(reason, "added") != 0, &filled, error)))
        return false;
    if (filled && !reload && !again)
        return error_refuse(error, "empty it, or have `strait reload` replace its rows",
                            "target table %s.%s already holds rows", table->schema, table->name);
    return roster_enter(&intake->roster, note, filled, error) != NULL;
}

static bool take_cancel(struct intake *intake, const struct record *note, const struct mark *start,
                        struct error *error) {
    struct batch *batch = intake->options.batch;
    if (!batch_settle(batch, error) || !intake_quiesce(intake, start, error))
        return false;
    flush_held(intake);
    size_t place = 0;
    for (struct load *load; (load = roster_next(&intake->roster, &place)) != NULL;) {
        if (load->state == LOAD_LIVE || strcmp(load->source_id, record_token(note, "id")) != 0)
            continue;
        struct record empty = {.kind = RECORD_TRUNCATE, .table = load->table};
        if ((load->state != LOAD_WAITING && !load->staged &&
             !batch_add(batch, &empty, start, error)) ||
            !batch_settle(batch, error) || !roster_remove(&intake->roster, load, error))
            return false;
    }
    return true;
}

/* Voids what an earlier attempt has left. */
static bool clear(struct intake *intake, struct load *load, const struct table *table,
                  const struct mark *start, struct error *error) {
    struct batch *batch = intake->options.batch;
    if (load->state != LOAD_WAITING && !load->staged &&
        !batch_add(batch, &(struct record){.kind = RECORD_TRUNCATE, .table = table}, start, error))
        return false;
    const struct route *route = batch_route(batch, table, error);
    if (route == NULL || !batch_settle(batch, error))
        return false;
    buffer_free(&load->held.changes);
    load->held.table = NULL;
    return berth_prepare(intake->options.connection, load, route, table, error);
}

static bool take_begin(struct intake *intake, const struct record *note, const struct mark *start,
                       struct error *error) {
    const struct table *table = note->table;
    struct load *load = roster_find(&intake->roster, table);
    if (!batch_settle(intake->options.batch, error) ||
        (load != NULL && load->state != LOAD_WAITING && !lanes_wait(lanes_of(intake), true, error)))
        return false;
    if (load != NULL && load->state == LOAD_COPIED) {
        /* An earlier load is whole, so it goes live, and this one replaces it. */
        if (!intake_advance(intake, start, error) || !batch_settle(intake->options.batch, error))
            return false;
        load = roster_find(&intake->roster, table);
    }
    if (load == NULL)
        load = roster_enter(&intake->roster, note, true, error);
    if (load == NULL || !clear(intake, load, table, start, error))
        return false;
    /* The lanes must see what has been cleared. Looking up a root locks all its partitions. */
    intake->needs_commit |= load->state != LOAD_WAITING || load->staged ||
                            batch_route(intake->options.batch, table, error)->table != table;
    return roster_move(&intake->roster, load, LOAD_COPYING, table, "", error);
}

static bool take_end(struct intake *intake, const struct record *note, struct error *error) {
    struct load *load = roster_find(&intake->roster, note->table);
    const char *snapshot = record_token(note, "snapshot");
    /* Without a snapshot, the table was dropped on the source before it could be read. */
    if (load == NULL || (load->state != LOAD_COPYING && snapshot[0] != '\0'))
        return true;
    ARRAY_PUSH(intake->copied, intake->copied_count) = load;
    return batch_settle(intake->options.batch, error) &&
           roster_move(&intake->roster, load, LOAD_COPIED, load->table, snapshot, error);
}

static bool take_note(struct intake *intake, const struct record *note, const struct mark *start,
                      struct error *error) {
    if (note_is(note, NOTE_LOAD_STEP)) {
        intake->before_steps = intake->after_steps = intake->needs_commit = true;
        agenda_add(batch_script(intake->options.batch), intake->owner, note, start->trail);
        return true;
    }
    intake->wants_commit = true;
    intake->needs_commit |= !note_is(note, NOTE_LOAD_BEGIN) && !note_is(note, NOTE_LOAD_END);
    if (note_is(note, NOTE_LOAD_CANCEL))
        return take_cancel(intake, note, start, error);
    if (note->table != NULL && note_is(note, NOTE_LOAD_PLAN))
        return take_plan(intake, note, error);
    if (note->table != NULL && note_is(note, NOTE_LOAD_BEGIN))
        return take_begin(intake, note, start, error);
    if (note->table != NULL && note_is(note, NOTE_LOAD_END))
        return take_end(intake, note, error);
    return error_refuse(error, "upgrade Strait on this host",
                        "the trail holds a note \"%s\" that this Strait does not know", note->text);
}

static bool take_rows(struct intake *intake, const struct load *load, const struct record *rows,
                      const struct mark *start, struct error *error) {
    const struct table *table = rows->table;
    if (load == NULL)
        return error_refuse(error, "position the Replicat before the load, or run `strait reload`",
                            "the trail holds rows of a load of %s.%s whose start was not applied",
                            table->schema, table->name);
    if (load->state != LOAD_COPYING)
        return true;
    const struct route *route = batch_route(intake->options.batch, table, error);
    if (route == NULL)
        return false;
    bool again = trail_position_compare(intake->chunk_at, start->trail) == 0;
    intake->chunk_part = again ? intake->chunk_part + 1 : 0;
    intake->chunk_at = start->trail;
    intake->chunks = true;

    struct counters *counters = intake->options.job->counters;
    counters_add(counters, COUNTER_LOAD_ROWS, rows->row_count);
    counters_add(counters, COUNTER_LOAD_BYTES_DONE,
                 strtoull(record_token(rows, "progress"), NULL, 10));
    atomic_fetch_add(&load->counters->values[TABLE_LOADED_ROWS], rows->row_count);
    AUTO_FREE char *label = memory_printf("%s.%s", table->schema, table->name);
    AUTO_FREE char *sql = berth_copy_sql(load, route, table);
    struct chunk chunk = {.label = label,
                          .sql = sql,
                          .rows = rows,
                          .route = load->staged ? NULL : route,
                          .transaction = start->trail,
                          .part = intake->chunk_part};
    return rows->row_count == 0 || lanes_copy(lanes_of(intake), &chunk, error);
}

static void hold(struct intake *intake, struct load *load, const struct record *change,
                 uint64_t xid) {
    size_t before = load->held.changes.size;
    if (before == 0)
        ARRAY_PUSH(intake->holding, intake->holding_count) = load;
    held_add(&load->held, change, xid);
    batch_script(intake->options.batch);
    intake->held_size += load->held.changes.size - before;
    if (intake->held_size >= HELD_ROW_SIZE)
        flush_held(intake);
}

bool intake_add(struct intake *intake, const struct record *record, uint64_t xid,
                const struct mark *start, bool *taken, struct error *error) {
    *taken = true;
    if (record->kind == RECORD_NOTE)
        return take_note(intake, record, start, error);
    struct load *load = roster_find(&intake->roster, record->table);
    if (record->kind == RECORD_ROWS)
        return take_rows(intake, load, record, start, error);
    *taken = load != NULL;
    if (load != NULL && load->state != LOAD_WAITING)
        hold(intake, load, record, xid);
    return true;
}

static bool make_live(struct intake *intake, struct load *load, const struct mark *mark,
                      struct error *error) {
    const struct intake_options *options = &intake->options;
    flush_held(intake);
    intake->wants_commit = true;
    intake->needs_commit |= load->staged;
    struct held_replay replay = {.batch = options->batch,
                                 .connection = options->connection,
                                 .job = options->job,
                                 .load = load->number,
                                 .snapshot = load->snapshot,
                                 .mark = *mark};
    if (!batch_settle(options->batch, error))
        return false;
    /* Its indexes are new. */
    batch_forget_table(options->batch, load->table);
    bool dropped = load->snapshot[0] == '\0';
    return (dropped ||
            ((!load->staged || berth_swap_in(options->connection, options->batch, load, error)) &&
             held_replay(&replay, error))) &&
           roster_remove(&intake->roster, load, error);
}

bool intake_advance(struct intake *intake, const struct mark *mark, struct error *error) {
    if (intake->lanes == NULL)
        return true;
    for (struct load *load; (load = lanes_finished(intake->lanes)) != NULL;)
        if (load->state == LOAD_COPIED && !make_live(intake, load, mark, error))
            return false;
    return lanes_check(intake->lanes, error);
}

bool intake_quiesce(struct intake *intake, const struct mark *mark, struct error *error) {
    return intake->lanes == NULL ||
           (lanes_wait(intake->lanes, true, error) && intake_advance(intake, mark, error));
}

bool intake_hurry(struct intake *intake, struct error *error) {
    struct connection *connection = intake->options.connection;
    intake->after_steps = intake->needs_commit = true;
    return agenda_run(connection, intake->owner, "index", "", "", error) &&
           agenda_run(connection, intake->owner, "after", "", "", error);
}

bool intake_is_loading(const struct intake *intake) {
    return intake->roster.count > 0 || intake->after_steps;
}

bool intake_holds(struct intake *intake, const struct table *table) {
    return roster_find(&intake->roster, table) != NULL;
}

bool intake_needs_commit(const struct intake *intake) {
    return intake->needs_commit || intake->wants_commit;
}

bool intake_can_wait(const struct intake *intake) {
    return !intake->needs_commit && intake->roster.count > 0;
}

bool intake_has_chunks(const struct intake *intake) {
    return intake->lanes != NULL && lanes_have_chunks(intake->lanes);
}

bool intake_prepare_commit(struct intake *intake, const struct mark *mark, struct error *error) {
    flush_held(intake);
    if (!intake->chunks)
        return true;
    intake->chunks = intake->roster.count > 0;
    AUTO_FREE char *sql = sql_make(
        "DELETE FROM strait.chunks WHERE owner = %L AND (file, rba) < (%u, %u)", intake->owner,
        (size_t)mark->trail.file, (size_t)mark->trail.offset + mark->trail.index);
    script_add_sql(batch_script(intake->options.batch), sql, NULL, 0);
    return intake->lanes == NULL || lanes_wait(intake->lanes, false, error);
}

static bool run_steps(struct intake *intake, bool before, struct error *error) {
    const struct apply_job *job = intake->options.job;
    counters_activity(job->counters,
                      before ? "creating the schema" : "adding constraints and triggers");
    AUTO_CONNECTION *connection = target_connect_helper(job->target, job->stop, error);
    bool done = connection != NULL &&
                connection_set_encoding(connection, intake->options.ledger->encoding, error) &&
                agenda_run(connection, intake->owner, before ? "before" : "index", "", "", error) &&
                (before || (agenda_run(connection, intake->owner, "after", "", "", error) &&
                            agenda_run(connection, intake->owner, "validate", "", "", error))) &&
                batch_forget_routes(intake->options.batch, error);
    counters_activity(job->counters, "%s", "");
    return done;
}

bool intake_committed(struct intake *intake, struct error *error) {
    intake->needs_commit = intake->wants_commit = false;
    if (intake->before_steps && !run_steps(intake, true, error))
        return false;
    intake->before_steps = false;
    for (size_t i = 0; i < intake->copied_count; i++) {
        struct load *load = intake->copied[i];
        const char *analyzed = NULL;
        if (load->state != LOAD_COPIED)
            continue; /* it has begun again */
        if (load->snapshot[0] != '\0' && !load->staged) {
            const struct route *route = batch_route(intake->options.batch, load->table, error);
            if (route == NULL)
                return false;
            analyzed = route->name;
        }
        lanes_finish(lanes_of(intake), load->table, analyzed, load->bytes >= LARGE_TABLE, load);
    }
    intake->copied_count = 0;
    if (intake->roster.count > 0)
        return true;

    lanes_free(intake->lanes);
    intake->lanes = NULL;
    roster_free(&intake->roster);
    if (intake->after_steps && !run_steps(intake, false, error))
        return false;
    /* The steps did not wait for their flush, so the load ends with one more commit. */
    intake->needs_commit = intake->after_steps;
    intake->after_steps = false;
    if (!intake->needs_commit)
        log_info(EVENT_LOAD, "the load is complete");
    return origin_sweep(intake->options.connection, intake->options.job->target, error);
}

bool intake_suspend(struct intake *intake, const struct record *plan, struct error *error) {
    const struct load *load = roster_find(&intake->roster, plan->table);
    if (load != NULL && load->state == LOAD_WAITING)
        return error_set(error, ERROR_FAILED, "the table waits for its load already");
    return roster_suspend(&intake->roster, plan, error);
}
