#include "drivers/postgres/verify/point.h"

#include "dataplane/base/clock.h"
#include "dataplane/base/request.h"
#include "dataplane/trail/note.h"
#include "dataplane/trail/snapshot.h"
#include "drivers/postgres/lsn.h"
#include "drivers/postgres/sql.h"

/* A transaction can be captured before it is visible, so this many are remembered. */
#define RECENT_COUNT 16384
#define SNAPSHOT_ATTEMPTS 20
#define BEGIN_SNAPSHOT "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; SAVEPOINT " POINT_SAVEPOINT

struct point {
    struct outlet *outlet;
    pthread_mutex_t lock; /* guards the rest, and holds capture back while a snapshot is taken */
    pthread_cond_t changed;
    uint32_t recent[RECENT_COUNT];
    size_t admitted;
    bool halted;

    enum {
        POINT_NONE,
        POINT_DUE,
        POINT_WRITTEN,
        POINT_PASSED
    } phase;
    char name[POINT_NAME_SIZE];
    struct load_snapshot snapshot;
    uint64_t end;           /* no commit from here on is in the snapshot */
    uint32_t first_lacking; /* the transaction that the note stands before */
    uint32_t laggard;
};

struct point *point_new(struct outlet *outlet) {
    struct point *point = memory_zeroed(1, sizeof *point);
    point->outlet = outlet;
    pthread_mutex_init(&point->lock, NULL);
    pthread_cond_init(&point->changed, NULL);
    return point;
}

void point_halt(struct point *point) {
    pthread_mutex_lock(&point->lock);
    point->halted = true;
    pthread_cond_broadcast(&point->changed);
    pthread_mutex_unlock(&point->lock);
}

void point_free(struct point *point) {
    free(point->snapshot.running);
    free(point);
}

static bool write_note(struct point *point, struct error *error) {
    struct token name = {"name", point->name};
    struct record note = note_make(NOTE_VERIFY_POINT, NULL, &name, 1);
    point->phase = POINT_WRITTEN;
    outlet_begin_own(point->outlet);
    return outlet_add(point->outlet, &note, error) &&
           outlet_commit(point->outlet, outlet_position(point->outlet), error);
}

bool point_admit(struct point *point, uint32_t xid, struct error *error) {
    bool fine = true;
    pthread_mutex_lock(&point->lock);
    point->recent[point->admitted++ % RECENT_COUNT] = xid;
    if (point->phase == POINT_DUE && !load_snapshot_holds(&point->snapshot, xid)) {
        point->first_lacking = xid;
        fine = write_note(point, error);
    } else if (point->phase == POINT_WRITTEN && point->laggard == 0 &&
               load_snapshot_holds(&point->snapshot, xid)) {
        point->laggard = point->first_lacking;
    }
    pthread_mutex_unlock(&point->lock);
    return fine;
}

bool point_advance(struct point *point, struct error *error) {
    bool fine = true;
    pthread_mutex_lock(&point->lock);
    if ((point->phase == POINT_DUE || point->phase == POINT_WRITTEN) &&
        lsn_of(outlet_position(point->outlet)) >= point->end) {
        fine = point->phase == POINT_WRITTEN || write_note(point, error);
        point->phase = POINT_PASSED;
        pthread_cond_broadcast(&point->changed);
    }
    pthread_mutex_unlock(&point->lock);
    return fine;
}

static bool take_snapshot(struct point *point, struct connection *connection, struct error *error) {
    connection_roll_back(connection);
    AUTO_RESULT *taken = connection_query(
        connection, error,
        BEGIN_SNAPSHOT
        "; SELECT pg_current_snapshot() AS held, pg_current_wal_insert_lsn() AS lsn");
    if (taken == NULL)
        return false;
    free(point->snapshot.running);
    point->snapshot = load_snapshot_parse(result_text(taken, 0, "held"));
    point->end = lsn_parse(result_text(taken, 0, "lsn"));
    point->laggard = 0;
    for (size_t age = MIN(point->admitted, RECENT_COUNT); age > 0 && point->laggard == 0; age--) {
        uint32_t xid = point->recent[(point->admitted - age) % RECENT_COUNT];
        if (!load_snapshot_holds(&point->snapshot, xid))
            point->laggard = xid;
    }
    return true;
}

bool point_start(struct point *point, struct connection *connection, const char *name,
                 struct error *error) {
    pthread_mutex_lock(&point->lock);
    bool fine = point->phase == POINT_NONE;
    if (!fine) {
        error_set(error, ERROR_TRANSIENT, "another comparison is starting");
        text_format(error->state, sizeof error->state, STATE_BUSY);
    }
    for (int attempt = 0; fine && attempt < SNAPSHOT_ATTEMPTS; attempt++) {
        fine = take_snapshot(point, connection, error);
        if (point->laggard == 0)
            break;
    }
    if (fine) {
        text_format(point->name, sizeof point->name, "%s", name);
        point->phase = POINT_DUE;
    }
    pthread_mutex_unlock(&point->lock);
    return fine;
}

bool point_finish(struct point *point, uint32_t *laggard, struct error *error) {
    pthread_mutex_lock(&point->lock);
    while (point->phase != POINT_PASSED && !point->halted)
        pthread_cond_wait(&point->changed, &point->lock);
    bool passed = point->phase == POINT_PASSED;
    *laggard = point->laggard;
    point->phase = POINT_NONE;
    pthread_mutex_unlock(&point->lock);
    return passed || error_set(error, ERROR_TRANSIENT, "capture has ended");
}

bool point_pause(struct connection *connection, const char *owner, const char *name,
                 struct error *error) {
    return connection_run(connection, error,
                          "SELECT pg_advisory_xact_lock(hashtextextended($1::text || $2, 0))",
                          owner, name);
}

bool point_arm(struct connection *connection, const char *owner, const char *name,
               struct error *error) {
    AUTO_FREE char *sql = sql_make(
        "SELECT pg_advisory_unlock_all(); SELECT pg_advisory_lock(hashtextextended(%L || %L, 0))",
        owner, name);
    return connection_run(connection, error, sql);
}

static bool is_paused(struct connection *connection, bool *paused, struct error *error) {
    AUTO_RESULT *waiters = connection_query(
        connection, error,
        "WITH locks AS MATERIALIZED (SELECT * FROM pg_locks WHERE locktype = 'advisory')"
        " SELECT FROM locks mine JOIN locks theirs USING (database, classid, objid)"
        " WHERE mine.pid = pg_backend_pid() AND NOT theirs.granted");
    *paused = PQntuples(waiters) > 0;
    return waiters != NULL;
}

/* A Replicat that loses its connection while it pauses does not pause again. So the pause is
 * confirmed after the snapshot, and a writer first locks the row that each commit needs. */
static bool enter(struct connection *connection, const char *owner, bool hold,
                  struct error *error) {
    AUTO_FREE char *lock = sql_make(
        "BEGIN; SET LOCAL synchronous_commit = local;"
        "SELECT FROM strait.checkpoints WHERE owner = %L FOR UPDATE",
        owner);
    bool paused;
    if (!connection_run(connection, error, hold ? lock : BEGIN_SNAPSHOT "; SELECT") ||
        !is_paused(connection, &paused, error))
        return false;
    if (!paused)
        return error_set(error, ERROR_TRANSIENT, "the Replicat was interrupted");
    return hold || connection_run(connection, error, "SELECT pg_advisory_unlock_all()");
}

bool point_await(struct connection *connection, const char *owner, const char *after, bool hold,
                 bool *arrived, struct error *error) {
    AUTO_RESULT *passed = connection_query(
        connection, error,
        "SELECT FROM strait.checkpoints WHERE owner = $1 AND source_position > $2 COLLATE \"C\"",
        owner, after);
    if (passed == NULL)
        return false;
    int64_t deadline = clock_steady() + SECOND;
    for (int64_t pause = MILLISECOND; clock_steady() < deadline;
         pause = MIN(pause + MILLISECOND, 10 * MILLISECOND)) {
        if (!is_paused(connection, arrived, error))
            return false;
        if (*arrived)
            return enter(connection, owner, hold, error);
        stop_sleep(connection->stop, pause);
    }
    return PQntuples(passed) == 0 ||
           error_set(error, ERROR_TRANSIENT, "the Replicat has passed the point of comparison");
}
