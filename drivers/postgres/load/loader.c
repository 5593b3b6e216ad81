#include "drivers/postgres/load/loader.h"

#include "dataplane/base/clock.h"
#include "dataplane/base/crash.h"
#include "drivers/postgres/capture/continuity.h"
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

    pthread_mutex_t surveying; /* guards the next two */
    struct connection *surveyor;
    int64_t fingerprint;

    struct parcel *ending;    /* waiting for the stream to pass their snapshots */
    struct parcel *unsettled; /* written, and not yet in the saved state */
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

static void settle_parcel(struct board *board, const struct parcel *parcel) {
    board->state.schema_pending &= parcel->kind != PARCEL_PLAN;
    for (size_t i = 0; i < parcel->oid_count; i++) {
        struct pending_load *load = board_find(board, parcel->oids[i]);
        load->planned = true;
        if (parcel->kind == PARCEL_END) {
            *load = board->state.loads[--board->state.load_count];
            counters_add(board->job->counters, COUNTER_LOAD_TABLES_DONE, 1);
        }
    }
}

/* The state may only say what the trail has synced. A crash in between repeats a plan or a
 * table, which the target takes in its stride. */
static bool settle(struct loader *loader, struct error *error) {
    struct board *board = &loader->board;
    if (!outlet_sync(board->job->outlet, error))
        return false;
    crash_point("load-before-state");
    pthread_mutex_lock(&board->lock);
    for (const struct parcel *parcel = loader->unsettled; parcel != NULL; parcel = parcel->next)
        settle_parcel(board, parcel);
    bool saved = board_save(board, error), loading = board->state.load_count > 0;
    pthread_cond_broadcast(&board->changed);
    pthread_mutex_unlock(&board->lock);
    parcel_free(loader->unsettled);
    loader->unsettled = NULL;
    loader->settled_at = clock_steady();
    publish_loading(loader, loading);
    return saved;
}

/* Takes over the parcel. */
static bool write_parcel(struct loader *loader, struct parcel *parcel, struct error *error) {
    enum parcel_kind kind = parcel->kind;
    bool *waiter = parcel->written;
    bool written = parcel_write(parcel, loader->board.job->outlet, error);
    if (kind == PARCEL_PLAN || kind == PARCEL_END) {
        parcel->next = loader->unsettled;
        loader->unsettled = parcel;
    } else {
        parcel_free(parcel);
    }
    if (!written || (kind == PARCEL_PLAN && !settle(loader, error)))
        return false;
    board_written(&loader->board, waiter);
    return true;
}

static bool write_endings(struct loader *loader, struct error *error) {
    uint64_t position = lsn_of(outlet_position(loader->board.job->outlet));
    for (struct parcel **place = &loader->ending; *place != NULL;) {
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

static void check_budget(struct loader *loader) {
    const struct capture_job *job = loader->board.job;
    bool paused = loader->loading && !job->load_has_room(job->context);
    if (paused != loader->paused)
        counters_activity(job->counters, "%s",
                          paused ? "the load has used its trail budget, and waits for the target"
                                 : "");
    loader->paused = paused;
}

bool loader_deliver(struct loader *loader, struct error *error) {
    struct board *board = &loader->board;
    bell_clear(board->bell);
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
        if (parcel->kind == PARCEL_END) {
            await(loader, parcel->after);
            parcel->next = loader->ending;
            loader->ending = parcel;
        } else if (!write_parcel(loader, parcel, error)) {
            return false;
        }
        /* Changes get their turn, and the rest of the queue comes after it. */
        if (count == PARCELS_PER_DELIVERY) {
            bell_ring(board->bell);
            break;
        }
    }
    return write_endings(loader, error) &&
           (loader->unsettled == NULL || clock_steady() - loader->settled_at < SETTLE_INTERVAL ||
            settle(loader, error));
}

int loader_descriptor(const struct loader *loader) {
    return loader->board.bell;
}

bool loader_is_busy(const struct loader *loader) {
    return loader->paused || loader->unsettled != NULL;
}

uint64_t loader_awaited(const struct loader *loader) {
    return atomic_load(&loader->awaited);
}

/* Needs `surveying`. Returns once any new plan is in the trail. */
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
    struct parcel *plan = NULL;
    if (!survey_plan(board, loader->surveyor, &plan, error)) {
        parcel_free(plan);
        board_fail(board, error);
        return false;
    }
    return plan == NULL || board_post(board, plan, true, error);
}

static void *run_surveys(void *context) {
    struct loader *loader = context;
    struct error error;
    for (bool going = true; going && stop_sleep(loader->board.halt, SURVEY_INTERVAL);) {
        pthread_mutex_lock(&loader->surveying);
        going = survey(loader, NULL, NULL, &error);
        pthread_mutex_unlock(&loader->surveying);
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

struct loader *loader_open(const struct capture_job *job, struct connection *connection,
                           struct source_state *state, struct error *error) {
    struct loader *loader = memory_zeroed(1, sizeof *loader);
    struct board *board = &loader->board;
    board_open(board, job, state);
    counters_reset_load(job->counters);
    pthread_mutex_init(&loader->surveying, NULL);
    struct parcel *plan = NULL;
    if (!survey_source(board, connection, &loader->fingerprint, error) ||
        !survey_plan(board, connection, &plan, error)) {
        parcel_free(plan);
        loader_close(loader);
        return NULL;
    }
    if (plan != NULL && !write_parcel(loader, plan, error)) {
        loader_close(loader);
        return NULL;
    }
    publish_loading(loader, board->state.load_count > 0);
    ARRAY_PUSH(loader->threads, loader->thread_count) = thread_start(run_surveys, loader);
    for (int i = 0; i < job->load.parallelism; i++)
        ARRAY_PUSH(loader->threads, loader->thread_count) = thread_start(copier_run, board);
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
    parcel_free(loader->ending);
    parcel_free(loader->unsettled);
    board_close(&loader->board);
    free(loader->threads);
    free(loader);
}
