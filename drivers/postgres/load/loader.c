#include "drivers/postgres/load/loader.h"

#include "dataplane/base/clock.h"
#include "dataplane/base/crash.h"
#include "dataplane/trail/note.h"
#include "drivers/postgres/capture/continuity.h"
#include "drivers/postgres/ddl/sequences.h"
#include "drivers/postgres/load/copier.h"
#include "drivers/postgres/load/survey.h"
#include "drivers/postgres/lsn.h"

#include <stdatomic.h>

#define SURVEY_INTERVAL (2 * SECOND)
#define SETTLE_INTERVAL (100 * MILLISECOND)
#define PARCELS_PER_DELIVERY 8

struct loader {
    struct board board;
    pthread_t *threads;
    size_t thread_count;
    _Atomic uint64_t awaited;
    int64_t first_pause; /* before the first survey */

    pthread_mutex_t surveying; /* guards the next three */
    struct connection *surveyor;
    int64_t fingerprint;
    struct sequence_watch sequences;

    struct parcel *early; /* waiting for the stream to reach them */
    bool unsettled;       /* some loads have ended, and the saved state does not say so */
    int64_t settled_at;
    bool paused, loading;
};

static void await(struct loader *loader, uint64_t lsn) {
    uint64_t known = atomic_load(&loader->awaited);
    while (known < lsn && !atomic_compare_exchange_weak(&loader->awaited, &known, lsn))
        continue;
}

static void publish_loading(struct loader *loader, bool loading) {
    struct counters *counters = loader->board.job->counters;
    if (loader->loading && !loading)
        log_info(EVENT_LOAD, "all tables have been read");
    loader->loading = loading;
    counters_edit(counters)->progress.loading = loading;
    counters_publish(counters);
}

/* The state may only say what the trail has synced. A crash in between repeats a plan or a
 * table, which the target takes in its stride. `plan` may be NULL. */
static bool settle(struct loader *loader, const struct parcel *plan, struct error *error) {
    struct board *board = &loader->board;
    struct source_state *state = &board->state;
    if (!outlet_sync(board->job->outlet, error))
        return false;
    crash_point("load-before-state");
    pthread_mutex_lock(&board->lock);
    state->schema_pending &= plan == NULL;
    for (size_t i = 0; plan != NULL && i < plan->oid_count; i++)
        board_find(board, plan->oids[i])->planned = true;
    for (size_t i = state->load_count; i-- > 0;) {
        if (state->loads[i].ended) {
            state->loads[i] = state->loads[--state->load_count];
            counters_add(board->job->counters, COUNTER_LOAD_TABLES_DONE, 1);
        }
    }
    bool saved = board_save(board, error), loading = state->load_count > 0;
    pthread_cond_broadcast(&board->changed);
    pthread_mutex_unlock(&board->lock);
    loader->unsettled = false;
    loader->settled_at = clock_steady();
    publish_loading(loader, loading);
    return saved;
}

/* Needs the lock. */
static bool have_all_ended(const struct source_state *state) {
    for (size_t i = 0; i < state->load_count; i++)
        if (!state->loads[i].ended)
            return false;
    return true;
}

/* Takes over the parcel. */
static bool write_parcel(struct loader *loader, struct parcel *taken, struct error *error) {
    struct board *board = &loader->board;
    AUTO_PARCEL *parcel = taken;
    bool current = parcel->load == 0 || board_is_current(board, parcel->load, parcel->attempt);
    if ((current && !parcel_write(parcel, board->job->outlet, error)) ||
        (parcel->kind == PARCEL_PLAN && !settle(loader, parcel, error)))
        return false;
    if (current && parcel->kind == PARCEL_END) {
        pthread_mutex_lock(&board->lock);
        loader->unsettled = board_find(board, parcel->load)->ended = true;
        /* The last is recorded at once, since the target will soon call the load complete. */
        if (have_all_ended(&board->state))
            loader->settled_at = 0;
        pthread_mutex_unlock(&board->lock);
    }
    board_written(board, parcel->written);
    return true;
}

static void put_off(struct loader *loader, struct parcel *parcel) {
    await(loader, parcel->after);
    struct parcel **place = &loader->early;
    while (*place != NULL)
        place = &(*place)->next;
    *place = parcel;
}

static bool write_due(struct loader *loader, struct error *error) {
    uint64_t position = lsn_of(outlet_position(loader->board.job->outlet));
    for (struct parcel **place = &loader->early; *place != NULL;) {
        struct parcel *parcel = *place;
        if (parcel->after > position) {
            place = &parcel->next;
            continue;
        }
        *place = parcel->next;
        parcel->next = NULL;
        if (!write_parcel(loader, parcel, error))
            return false;
    }
    return true;
}

bool loader_interrupt(struct loader *loader, Oid oid, struct error *error) {
    struct board *board = &loader->board;
    pthread_mutex_lock(&board->lock);
    struct pending_load *load = board_find(board, oid);
    bool running = load != NULL && load->planned && !load->ended;
    if (running)
        loader->unsettled = load->interrupted = load->ended = load->taken = true;
    pthread_mutex_unlock(&board->lock);
    struct number_text id = number_text(oid);
    struct token token = {"id", id.text};
    struct record note = note_make(NOTE_LOAD_CANCEL, NULL, &token, 1);
    return !running || outlet_add(board->job->outlet, &note, error);
}

bool loader_resume(struct loader *loader, Oid oid, const struct table *names, bool reload,
                   struct error *error) {
    struct board *board = &loader->board;
    pthread_mutex_lock(&board->lock);
    struct pending_load *load = board_find(board, oid);
    if (load != NULL ? !load->interrupted && !(reload && load->ended) : !reload) {
        pthread_mutex_unlock(&board->lock);
        return true;
    }
    int64_t bytes = load != NULL ? load->bytes : 0;
    if (load != NULL)
        *load = board->state.loads[--board->state.load_count];
    load = source_state_add_load(&board->state, oid, names, LOAD_AGAIN);
    load->planned = true;
    load->attempt = ++board->attempts;
    load->bytes = bytes;
    struct pending_load planned = *load;
    /* It is saved before the plan can reach the trail, or a crash would leave the target waiting.
     */
    bool saved = board_save(board, error);
    pthread_cond_broadcast(&board->changed);
    pthread_mutex_unlock(&board->lock);
    publish_loading(loader, true);
    AUTO_PARCEL *plan = parcel_new(PARCEL_PLAN);
    survey_add_plan(plan, &planned, names);
    return saved && parcel_write_inside(plan, board->job->outlet, error);
}

static void check_budget(struct loader *loader) {
    const struct capture_job *job = loader->board.job;
    bool paused = loader->loading && !job->load_has_room(job->context);
    if (paused != loader->paused)
        counters_activity(job->counters, "%s",
                          paused ? "the load has used its trail budget, and waits for the target"
                                 : "");
    loader->paused = paused;
}

/* The first thread is the survey's. */
static void start_copiers(struct loader *loader) {
    while (loader->thread_count <= board_parallelism(&loader->board))
        ARRAY_PUSH(loader->threads, loader->thread_count) =
            thread_start(copier_run, &loader->board);
}

bool loader_deliver(struct loader *loader, struct error *error) {
    struct board *board = &loader->board;
    bell_clear(board->bell);
    start_copiers(loader);
    pthread_mutex_lock(&board->lock);
    bool failed = board->failure.code != ERROR_NONE;
    if (failed)
        *error = board->failure;
    pthread_mutex_unlock(&board->lock);
    if (failed)
        return false;

    for (int count = 1;; count++) {
        check_budget(loader);
        struct parcel *parcel = board_collect(board, !loader->paused);
        if (parcel == NULL)
            break;
        if (parcel->after != 0)
            put_off(loader, parcel);
        else if (!write_parcel(loader, parcel, error))
            return false;
        /* Changes get their turn, and the rest of the queue comes after it. */
        if (count == PARCELS_PER_DELIVERY) {
            bell_ring(board->bell);
            break;
        }
    }
    return write_due(loader, error) &&
           (clock_steady() - loader->settled_at < SETTLE_INTERVAL || loader_settle(loader, error));
}

bool loader_settle(struct loader *loader, struct error *error) {
    return !loader->unsettled || settle(loader, NULL, error);
}

int loader_descriptor(const struct loader *loader) {
    return loader->board.bell;
}

bool loader_is_busy(const struct loader *loader) {
    return loader->paused || loader->unsettled;
}

uint64_t loader_awaited(const struct loader *loader) {
    return atomic_load(&loader->awaited);
}

/* Takes over the parcel, which may be NULL. It must follow the DDL that made what it names. */
static bool post_surveyed(struct loader *loader, bool made, struct parcel *parcel,
                          struct error *error) {
    if (made && parcel != NULL && continuity_mark(loader->surveyor, &parcel->after, error))
        return board_post(&loader->board, parcel, parcel->kind == PARCEL_PLAN, error);
    bool nothing = made && parcel == NULL;
    parcel_free(parcel);
    return nothing;
}

/* Needs `surveying`. Returns once any new plan is in the trail. `names` is NULL unless a request
 * waits for it. */
static bool survey(struct loader *loader, const struct table_pattern *reload, json_t *names,
                   struct error *error) {
    struct board *board = &loader->board;
    if (loader->surveyor == NULL)
        loader->surveyor =
            connection_open(board->job->source->connection, CONNECTION_SOURCE, board->halt, error);
    if (loader->surveyor == NULL ||
        !survey_source(board, loader->surveyor, &loader->fingerprint, error)) {
        board_fail(board, error);
        return false;
    }
    if (reload != NULL && !survey_reload(board, loader->surveyor, reload, names, error))
        return false;
    struct parcel *plan = NULL, *sequences = NULL;
    const struct endpoint *source = board->job->source;
    bool planned = survey_plan(board, loader->surveyor, &plan, error);
    if (post_surveyed(loader, planned, plan, error)) {
        bool read = !source->ddl.sequences || source->peering.latest_wins ||
                    sequences_read(&loader->sequences, loader->surveyor, source, names != NULL,
                                   &sequences, error);
        if (post_surveyed(loader, read, sequences, error))
            return true;
    }
    board_fail(board, error);
    return false;
}

static void *run_surveys(void *context) {
    struct loader *loader = context;
    pthread_setname_np(pthread_self(), "survey");
    struct error error;
    for (int64_t pause = loader->first_pause; stop_sleep(loader->board.halt, pause);) {
        pthread_mutex_lock(&loader->surveying);
        int64_t start = clock_steady();
        bool going = survey(loader, NULL, NULL, &error);
        /* A large catalog is looked at less often. */
        pause = MIN(MAX(100 * (clock_steady() - start), SURVEY_INTERVAL), 10 * SURVEY_INTERVAL);
        pthread_mutex_unlock(&loader->surveying);
        if (!going)
            break;
    }
    return NULL;
}

json_t *loader_answer(struct loader *loader, json_t *request, struct error *error) {
    bool reload = strcmp(request_name(request), "source.reload") == 0;
    if (!reload && strcmp(request_name(request), "source.mark") != 0) {
        error_set(error, ERROR_FAILED, "an Extract does not answer \"%s\"", request_name(request));
        return NULL;
    }
    struct table_pattern pattern = {request_member(request, "schema"),
                                    request_member(request, "table")};
    json_auto_t *names = json_array();
    uint64_t lsn = 0;
    pthread_mutex_lock(&loader->surveying);
    bool marked = survey(loader, reload ? &pattern : NULL, names, error) &&
                  continuity_mark(loader->surveyor, &lsn, error);
    pthread_mutex_unlock(&loader->surveying);
    if (!marked)
        return NULL;
    await(loader, lsn);
    bell_ring(loader->board.bell);
    return json_pack("{s:s, s:O}", "position", source_position_format(lsn_position(lsn)).text,
                     "tables", names);
}

/* A backlog may hold DDL that a plan has to follow, so the surveys post that one. A gap is found
 * only where no DDL is captured, and its plan keeps the changes behind the gap from the target. */
static bool plans_at_once(const struct board *board) {
    bool gap = false;
    for (size_t i = 0; i < board->state.load_count; i++)
        gap |= board->state.loads[i].reason == LOAD_GAP;
    return gap || board->state.schema_pending || !board->job->source->ddl.enabled;
}

struct loader *loader_open(const struct capture_job *job, struct connection *connection,
                           struct source_state *state, struct error *error) {
    struct loader *loader = memory_zeroed(1, sizeof *loader);
    struct board *board = &loader->board;
    board_open(board, job, state);
    counters_reset_load(job->counters);
    pthread_mutex_init(&loader->surveying, NULL);
    struct parcel *plan = NULL;
    bool surveyed = board->state.schema_pending ||
                    survey_source(board, connection, &loader->fingerprint, error);
    bool plan_now = plans_at_once(board);
    if (!surveyed || (plan_now && !survey_plan(board, connection, &plan, error))) {
        parcel_free(plan);
        loader_close(loader);
        return NULL;
    }
    if (plan != NULL && !write_parcel(loader, plan, error)) {
        loader_close(loader);
        return NULL;
    }
    publish_loading(loader, board->state.load_count > 0);
    loader->first_pause = loader->loading && !plan_now ? 0 : SURVEY_INTERVAL;
    ARRAY_PUSH(loader->threads, loader->thread_count) = thread_start(run_surveys, loader);
    start_copiers(loader);
    return loader;
}

void loader_halt(struct loader *loader) {
    board_halt(&loader->board);
}

void loader_close(struct loader *loader) {
    if (loader == NULL)
        return;
    loader_halt(loader);
    for (size_t i = 0; i < loader->thread_count; i++)
        pthread_join(loader->threads[i], NULL);
    connection_close(loader->surveyor);
    parcel_free(loader->early);
    sequence_watch_free(&loader->sequences);
    board_close(&loader->board);
    free(loader->threads);
    free(loader);
}
