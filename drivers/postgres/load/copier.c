/* The copier that takes a table leads it: it holds the lock and the snapshot, and exports the
 * snapshot so that idle copiers can read ranges of the table's blocks beside it. */
#include "drivers/postgres/load/copier.h"

#include "dataplane/base/clock.h"
#include "dataplane/base/crash.h"
#include "dataplane/trail/note.h"
#include "drivers/postgres/capture/continuity.h"
#include "drivers/postgres/load/board.h"
#include "drivers/postgres/load/survey.h"
#include "drivers/postgres/sql.h"

#define RANGE_BLOCKS 1024
#define CHUNK_SIZE (768 * KIB)
#define BEGIN_SNAPSHOT "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"

struct share {
    struct share *next;
    struct table table;
    const char *snapshot;
    const struct pending_load *load;
    int64_t ranges;
    int64_t next_range, helpers; /* under the board's lock */
    bool closed;                 /* to more helpers; under the board's lock */
};

struct copier {
    struct board *board;
    struct connection *connection;
    const struct share *share;
    struct parcel *chunk;
    size_t rows;
    int64_t unreported; /* of the range's part of the table's size */
};

static bool keep_to_rate(struct board *board, size_t size) {
    size_t rate = (size_t)counters_setting(board->job->counters, SETTING_LOAD_RATE,
                                           (int64_t)board->job->load.rate);
    if (rate == 0)
        return true;
    int64_t now = clock_steady();
    pthread_mutex_lock(&board->lock);
    board->rate_clock = MAX(board->rate_clock, now) + (int64_t)(size * SECOND / rate);
    int64_t pause = board->rate_clock - now;
    pthread_mutex_unlock(&board->lock);
    return stop_sleep(board->halt, pause);
}

/* `progress` is the part of the table's size on the source that these rows complete. */
static bool post_chunk(struct copier *copier, int64_t progress, struct error *error) {
    struct parcel *chunk = copier->chunk;
    chunk->load = copier->share->load->oid;
    chunk->attempt = copier->share->load->attempt;
    struct number_text share = number_text(progress);
    parcel_add(chunk, (struct record){.kind = RECORD_ROWS,
                                      .table = &copier->share->table,
                                      .tokens = &(struct token){"progress", share.text},
                                      .token_count = progress > 0,
                                      .text = buffer_text(&chunk->rows),
                                      .size = chunk->rows.size,
                                      .row_count = copier->rows});
    counters_add(copier->board->job->counters, COUNTER_LOAD_ROWS, copier->rows);
    counters_add(copier->board->job->counters, COUNTER_LOAD_BYTES_DONE, (uint64_t)progress);
    copier->chunk = parcel_new(PARCEL_ROWS);
    copier->rows = 0;
    copier->unreported -= progress;
    keep_to_rate(copier->board, chunk->rows.size);
    return board_post(copier->board, chunk, false, error);
}

static bool take_row(void *context, const char *row, size_t size, struct error *error) {
    struct copier *copier = context;
    /* The rows' size as text stands in for their size on disk, until the range's end settles it. */
    size_t held = copier->chunk->rows.size;
    if (copier->rows > 0 && held + size > CHUNK_SIZE &&
        !post_chunk(copier, MIN((int64_t)held, copier->unreported), error))
        return false;
    buffer_append(&copier->chunk->rows, row, size);
    copier->rows++;
    return true;
}

static bool copy_range(struct copier *copier, int64_t range, struct error *error) {
    const struct share *share = copier->share;
    AUTO_BUFFER sql = {};
    sql_put(&sql, "COPY (SELECT ");
    for (size_t i = 0; i < share->table.column_count; i++)
        sql_put(&sql, i > 0 ? ", %I" : "%I", share->table.columns[i].name);
    sql_put(&sql, " FROM ONLY %T WHERE ctid >= '(%u,0)'", share->table.schema, share->table.name,
            (size_t)range * RANGE_BLOCKS);
    if (range + 1 < share->ranges)
        sql_put(&sql, " AND ctid < '(%u,0)'", (size_t)(range + 1) * RANGE_BLOCKS);
    sql_put(&sql, ") TO STDOUT");
    copier->unreported =
        share->load->bytes / share->ranges + (range == 0 ? share->load->bytes % share->ranges : 0);
    return connection_copy_out(copier->connection, buffer_text(&sql), take_row, copier, error) &&
           post_chunk(copier, copier->unreported, error);
}

static bool copy_ranges(struct copier *copier, struct share *share, struct error *error) {
    copier->share = share;
    for (;;) {
        pthread_mutex_lock(&copier->board->lock);
        int64_t range = share->next_range++;
        pthread_mutex_unlock(&copier->board->lock);
        if (range >= share->ranges)
            return true;
        if (!copy_range(copier, range, error))
            return false;
    }
}

/* A helper that queued for its lock behind an ALTER TABLE would deadlock with its leader. */
static bool help(struct copier *copier, struct share *share, struct error *error) {
    AUTO_FREE char *join = sql_make(BEGIN_SNAPSHOT
                                    "; SET TRANSACTION SNAPSHOT %L;"
                                    "LOCK ONLY %T IN ACCESS SHARE MODE NOWAIT",
                                    share->snapshot, share->table.schema, share->table.name);
    bool joined = connection_run(copier->connection, error, join);
    bool fine = joined ? copy_ranges(copier, share, error) : error_has_state(error, "55P03");
    connection_roll_back(copier->connection);
    return fine;
}

static bool copy_with_helpers(struct copier *copier, struct share *share, struct error *error) {
    struct board *board = copier->board;
    pthread_mutex_lock(&board->lock);
    share->next = board->shares;
    board->shares = share;
    if (share->ranges > 1)
        pthread_cond_broadcast(&board->changed);
    pthread_mutex_unlock(&board->lock);

    bool copied = copy_ranges(copier, share, error);

    pthread_mutex_lock(&board->lock);
    struct share **place = &board->shares;
    while (*place != share)
        place = &(*place)->next;
    *place = share->next;
    share->next_range = share->ranges;
    while (share->helpers > 0)
        pthread_cond_wait(&board->changed, &board->lock);
    /* A helper that failed has left its range incomplete. */
    if (copied && board->failure.code != ERROR_NONE) {
        *error = board->failure;
        copied = false;
    }
    pthread_mutex_unlock(&board->lock);
    return copied;
}

/* A transaction can be in the trail before it is visible, and one that wrote before the table was
 * published is not in the trail whole. The snapshot has to hold both kinds, and both still have
 * their lock. One that is idle has not committed, so it matters only to a newly published table. */
static bool wait_for_writers(struct copier *copier, const struct pending_load *load,
                             struct error *error) {
    AUTO_FREE char *writers = memory_text("");
    for (int64_t pause = MILLISECOND;; pause = MIN(2 * pause, 200 * MILLISECOND)) {
        AUTO_RESULT *left = connection_query_often(
            copier->connection, error,
            "SELECT string_agg(virtualtransaction, ',') AS writers, min(pid) AS pid FROM pg_locks l"
            " WHERE relation = $1 AND mode = 'RowExclusiveLock' AND granted"
            "   AND database = (SELECT oid FROM pg_database WHERE datname = current_database())"
            "   AND ($2 = '' OR pid IS NULL OR virtualtransaction = ANY (string_to_array($2, ',')))"
            "   AND ($3 OR pid IS NOT NULL AND NOT EXISTS (SELECT FROM pg_stat_get_activity(l.pid)"
            "                                     WHERE starts_with(state, 'idle in transaction')))",
            number_text(load->oid).text, writers,
            load->reason != LOAD_FIRST && load->reason != LOAD_RELOAD ? "t" : "f");
        if (left == NULL)
            return false;
        bool waiting = result_text(left, 0, "writers")[0] != '\0';
        char activity[256] = "";
        if (waiting)
            text_format(activity, sizeof activity,
                        "the load of %s.%s waits for a transaction of process %s", load->schema,
                        load->name, result_text(left, 0, "pid"));
        if (pause > 100 * MILLISECOND)
            counters_activity(copier->board->job->counters, "%s", activity);
        if (!waiting)
            return true;
        free(writers);
        writers = memory_text(result_text(left, 0, "writers"));
        if (!stop_sleep(copier->board->halt, pause))
            return error_set(error, ERROR_TRANSIENT, "capture has ended");
    }
}

/* Locks before it takes the snapshot: a table that is rewritten afterwards would read as empty.
 * Exporting a snapshot makes a file, so that is done only where there are ranges to share. Gives
 * the snapshot's text, which lives in the arena. */
static const char *copy_snapshot(struct copier *copier, const struct pending_load *load,
                                 const struct table *names, struct arena *arena,
                                 struct error *error) {
    AUTO_FREE char *sql =
        sql_make(BEGIN_SNAPSHOT
                 "; LOCK ONLY %T IN ACCESS SHARE MODE;"
                 "SELECT pg_current_snapshot() AS held, ranges,"
                 "  CASE WHEN ranges > 1 THEN pg_export_snapshot() END AS exported"
                 " FROM CAST(pg_relation_size(%u) / current_setting('block_size')::int / %u + 1"
                 "           AS int8) AS ranges",
                 names->schema, names->name, (size_t)load->oid, (size_t)RANGE_BLOCKS);
    AUTO_RESULT *start = connection_query(copier->connection, error, sql);
    if (start == NULL)
        return NULL;
    struct share share = {.snapshot = result_text(start, 0, "exported"),
                          .load = load,
                          .ranges = result_number(start, 0, "ranges")};
    if (!source_table_describe(copier->connection, arena, load->oid, &share.table, error))
        return NULL;
    if (!table_equal(&share.table, names)) {
        error_set(error, ERROR_MISSING, "it has just been altered");
        return NULL;
    }
    bool copied = copy_with_helpers(copier, &share, error) &&
                  connection_run(copier->connection, error, "COMMIT");
    copier->share = NULL;
    return copied ? arena_text(arena, result_text(start, 0, "held")) : NULL;
}

/* The note stands after all that has committed so far: DDL that shaped the table as it was just
 * seen, or changes that its snapshot holds. */
static bool post_note(struct copier *copier, const struct pending_load *load, enum parcel_kind kind,
                      struct record note, struct error *error) {
    uint64_t after = 0;
    if (!continuity_mark(copier->connection, &after, error))
        return false;
    struct parcel *parcel = parcel_new(kind);
    parcel->after = after;
    parcel->load = load->oid;
    parcel->attempt = load->attempt;
    parcel_add(parcel, note);
    return board_post(copier->board, parcel, kind != PARCEL_END, error);
}

static bool lead(struct copier *copier, const struct pending_load *load, struct error *error) {
    CLEANUP(arena_free) struct arena arena = {};
    struct connection *connection = copier->connection;
    struct table table = {.schema = load->schema, .name = load->name};
    crash_point("load-before-copy");
    bool present = source_table_describe(connection, &arena, load->oid, &table, error);
    if (!present && error->code != ERROR_MISSING)
        return false;

    const char *snapshot = "";
    if (present) {
        if ((load->reason != LOAD_FIRST &&
             !survey_publish(copier->board, connection, load->oid, error)) ||
            !post_note(copier, load, PARCEL_NOTES,
                       note_make(NOTE_LOAD_BEGIN, &table,
                                 &(struct token){"id", number_text(load->oid).text}, 1),
                       error))
            return false;
        if (!board_is_current(copier->board, load->oid, load->attempt))
            return true;
        if (!wait_for_writers(copier, load, error))
            return false;
        snapshot = copy_snapshot(copier, load, &table, &arena, error);
    }
    return snapshot != NULL &&
           post_note(copier, load, PARCEL_END,
                     note_make(NOTE_LOAD_END, &table, &(struct token){"snapshot", snapshot}, 1),
                     error);
}

static void put_back(struct board *board, const struct pending_load *load) {
    pthread_mutex_lock(&board->lock);
    struct pending_load *entry = board_find(board, load->oid);
    if (entry != NULL && entry->attempt == load->attempt && !entry->ended)
        entry->taken = false;
    pthread_mutex_unlock(&board->lock);
}

/* Needs the lock. The largest table goes first, so that it does not finish long after the rest. */
static bool find_work(struct board *board, struct pending_load *load, struct share **share) {
    struct pending_load *best = NULL;
    for (size_t i = 0; i < board->state.load_count; i++) {
        struct pending_load *other = &board->state.loads[i];
        if (other->planned && !other->taken && (best == NULL || other->bytes > best->bytes))
            best = other;
    }
    if (best != NULL) {
        best->taken = true;
        *load = *best;
        return true;
    }
    for (*share = board->shares; *share != NULL; *share = (*share)->next) {
        if (!(*share)->closed && (*share)->next_range + 1 < (*share)->ranges) {
            (*share)->helpers++;
            return true;
        }
    }
    return false;
}

static bool work(struct copier *copier, const struct pending_load *load, struct share *share,
                 struct error *error) {
    struct board *board = copier->board;
    if (copier->connection == NULL)
        copier->connection =
            connection_open(board->job->source->connection, CONNECTION_SOURCE, board->halt, error);
    if (copier->connection == NULL)
        return false;
    if (share != NULL ? help(copier, share, error) : lead(copier, load, error))
        return true;
    /* A table that was altered or dropped just before it was locked is looked up afresh, and so
     * is one whose parent is locked. */
    if (share == NULL && (error_has_state(error, "42P01") || error_has_state(error, "3F000") ||
                          error_has_state(error, "55P03") || error->code == ERROR_MISSING)) {
        connection_roll_back(copier->connection);
        put_back(board, load);
        return true;
    }
    return error_wrap(error, "cannot load %s.%s",
                      share != NULL ? share->table.schema : load->schema,
                      share != NULL ? share->table.name : load->name);
}

void *copier_run(void *context) {
    struct board *board = context;
    pthread_setname_np(pthread_self(), "load-reader");
    struct copier copier = {.board = board, .chunk = parcel_new(PARCEL_ROWS)};
    pthread_mutex_lock(&board->lock);
    while (!stop_requested(board->halt) && board->failure.code == ERROR_NONE) {
        struct pending_load load;
        struct share *share = NULL;
        if (board->copying >= board_parallelism(board) || !find_work(board, &load, &share)) {
            if (board->state.load_count == 0) {
                connection_close(copier.connection);
                copier.connection = NULL;
            }
            pthread_cond_wait(&board->changed, &board->lock);
            continue;
        }
        board->copying++;
        pthread_mutex_unlock(&board->lock);
        struct error error;
        if (!work(&copier, &load, share, &error))
            board_fail(board, &error);
        pthread_mutex_lock(&board->lock);
        board->copying--;
        if (share != NULL) {
            share->helpers--;
            share->closed = true;
            pthread_cond_broadcast(&board->changed);
        }
    }
    pthread_mutex_unlock(&board->lock);
    connection_close(copier.connection);
    parcel_free(copier.chunk);
    return NULL;
}
