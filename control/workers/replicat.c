/* A Replicat: feeds a trail to a target driver, and reconnects until it is stopped. */
#include "control/workers/worker.h"

#include "control/workers/delivery.h"
#include "control/workers/policy.h"
#include "control/workers/replicat_duties.h"
#include "control/workers/tuning.h"
#include "dataplane/base/clock.h"
#include "dataplane/base/log.h"
#include "dataplane/trail/feed.h"
#include "dataplane/trail/files.h"
#include "drivers/apply.h"
#include "drivers/cutover.h"
#include "drivers/verify.h"

#include <poll.h>
#include <stdatomic.h>

#define CHECKPOINT_INTERVAL (10 * SECOND)

struct replicat {
    struct worker *worker;
    const struct apply_driver *driver;
    struct catalog *catalog;
    struct apply *apply;
    struct delivery *delivery;
    const struct verify_driver *verifier; /* or NULL */
    struct verify_desk *desk;

    bool starved;         /* its trail has failed, and has given nothing since */
    struct mark recorded; /* in the home, for purging */
    int64_t recorded_at;
    atomic_bool refused; /* the checks before a first load have failed, with `refusal` */
    struct error refusal;
};

static struct table_counters *counters_of(void *context, const struct table *table) {
    struct replicat *replicat = context;
    return delivery_counters(replicat->delivery, table);
}

static const struct conflict_rules *conflict_rules(void *context, const struct table *table) {
    struct replicat *replicat = context;
    return delivery_conflict_rules(replicat->delivery, table);
}

static void record_checkpoint(struct replicat *replicat, const struct mark *mark) {
    struct worker *worker = replicat->worker;
    struct error error;
    replicat->recorded_at = clock_steady();
    if (home_write_checkpoint(worker->home, worker->group.name, mark, &error))
        replicat->recorded = *mark;
    else
        log_failure(LOG_LEVEL_WARNING, EVENT_DISK, &error);
}

static void applied(void *context, const struct mark *mark, bool stored, bool loading) {
    struct replicat *replicat = context;
    struct counters *counters = replicat->worker->counters;
    counters_note_lag(counters, mark->time);
    struct group_status *status = counters_edit(counters);
    status->done = status->progress.applied = *mark;
    status->progress.loading = loading;
    counters_publish(counters);
    if (stored && mark->trail.identity != 0 &&
        (mark->trail.identity != replicat->recorded.trail.identity ||
         mark->trail.file != replicat->recorded.trail.file ||
         clock_steady() - replicat->recorded_at >= CHECKPOINT_INTERVAL))
        record_checkpoint(replicat, mark);
}

static struct trail_position trail_end(void *context) {
    const struct replicat *replicat = context;
    struct mark head = {};
    struct error ignored;
    trail_head(replicat->worker->group.input, &head, &ignored);
    return head.trail;
}

static json_t *answer(void *context, json_t *request, struct error *error) {
    struct replicat *replicat = context;
    if (replicat->desk != NULL && strcmp(request_name(request), "target.verify") == 0)
        return replicat->verifier->answer(replicat->desk, request, error);
    if (strcmp(request_name(request), REQUEST_TARGET_STEP) == 0)
        return step_answer(&replicat->worker->endpoint, request, replicat->worker->stop, error);
    json_t *reply = replicat->driver->answer(&replicat->worker->endpoint, request, error);
    if (reply == NULL && !error_is_retryable(error) &&
        strcmp(request_name(request), "target.check") == 0 &&
        !atomic_exchange(&replicat->refused, true)) {
        replicat->refusal = *error;
        stop_request(replicat->worker->stop);
    }
    return reply;
}

static bool rest(struct replicat *replicat, struct trail_feed *feed, struct error *error) {
    int64_t patience;
    bool more;
    if (!delivery_pause(replicat->delivery, error) ||
        !delivery_check_lines(replicat->delivery, trail_feed_mark(feed), &more, error) ||
        !replicat->driver->idle(replicat->apply, &patience, error))
        return false;
    replicat_stop_if_finished(replicat->worker, trail_feed_mark(feed), &patience);
    struct pollfd watched[] = {
        {.fd = trail_feed_descriptor(feed), .events = POLLIN},
        {.fd = replicat->driver->descriptor(replicat->apply), .events = POLLIN},
        {.fd = stop_descriptor(replicat->worker->stop), .events = POLLIN},
    };
    poll(watched, COUNT_OF(watched), more ? 0 : (int)(patience / MILLISECOND));
    return true;
}

static bool ask_for_repair(struct replicat *replicat, const struct mark *at, struct error *error) {
    struct worker *worker = replicat->worker;
    replicat->starved = true;
    return home_ask_for_repair(worker->home, worker->group.input, at->trail.file, error);
}

static bool step(struct replicat *replicat, struct trail_feed *feed, struct error *error) {
    struct record record;
    enum feed_step next = trail_feed_next(feed, &record, error);
    if (replicat->starved && next != FEED_FAILED) {
        replicat->starved = false;
        worker_running(replicat->worker);
    }
    switch (next) {
    case FEED_RECORD:
        return delivery_give(replicat->delivery, feed, &record, error);
    case FEED_MARK:
        return delivery_reach(replicat->delivery, trail_feed_mark(feed), error);
    case FEED_ABANDONED:
        return delivery_abandon(replicat->delivery, error) &&
               delivery_reach(replicat->delivery, trail_feed_mark(feed), error);
    case FEED_DRY:
        return rest(replicat, feed, error);
    default:
        return ask_for_repair(replicat, trail_feed_mark(feed), error);
    }
}

/* A target that has lost its checkpoint has to be given the whole trail again, or nothing. */
static struct trail_feed *open_feed(struct replicat *replicat, struct counters *counters,
                                    struct error *error) {
    struct mark from = replicat->driver->checkpoint(replicat->apply);
    if (from.trail.identity == 0)
        from.trail.identity = replicat->recorded.trail.identity;
    return trail_feed_open(replicat->worker->group.input, &from, replicat->catalog, counters,
                           error);
}

static bool apply_trail(struct replicat *replicat, struct error *error) {
    struct trail_feed *feed = open_feed(replicat, replicat->worker->counters, error);
    struct mark from = replicat->driver->checkpoint(replicat->apply);
    bool fine = feed != NULL || ask_for_repair(replicat, &from, error);
    while (fine && !stop_requested(replicat->worker->stop))
        fine = step(replicat, feed, error);
    trail_feed_close(feed);
    return fine;
}

/* A reload that was asked for after a fault stands behind the fault in the trail. */
static bool find_remedy(struct replicat *replicat) {
    struct error ignored;
    struct trail_feed *feed = open_feed(replicat, NULL, &ignored);
    bool found = false;
    while (feed != NULL && !found && !stop_requested(replicat->worker->stop)) {
        struct record record;
        enum feed_step step = trail_feed_next(feed, &record, &ignored);
        if (step == FEED_FAILED || step == FEED_DRY)
            break;
        found = step == FEED_RECORD && record.kind == RECORD_NOTE &&
                delivery_look_ahead(replicat->delivery, &record);
    }
    trail_feed_close(feed);
    return found;
}

static bool apply_once(struct replicat *replicat, struct error *error) {
    struct worker *worker = replicat->worker;
    const struct replicat_config *config = &worker->config->replicat;
    struct apply_job job = {
        .target = &worker->endpoint,
        .catalog = replicat->catalog,
        .batch_bytes = config->batch_bytes,
        .batch_changes = (uint64_t)config->group_operations,
        .row_by_row = config->row_by_row,
        .commit_wait = !config->commit_nowait,
        .expects_collisions = policy_is_tolerant(config),
        .parallelism = config->parallelism,
        .load_parallelism = (int)tuning_configured(SETTING_WRITERS, worker->config),
        .counters = worker->counters,
        .stop = worker->stop,
        .context = replicat,
        .trail_end = trail_end,
        .counters_of = counters_of,
        .conflict_rules = policy_has_conflict_rules(config) ? conflict_rules : NULL,
        .applied = applied,
    };
    if (apply_parallelism_is_set(&job) && apply_parallelism(&job) > 1 && !apply_may_overlap(&job))
        log_warning(
            EVENT_TARGET,
            "APPLY_PARALLELISM has no effect beside LATESTWINS, "
            "HANDLECOLLISIONS and its kin, a REPERROR that does not abend, or a RESOLVECONFLICT with DISCARD");
    if (!replicat_reposition(worker, error) ||
        !home_read_checkpoint(worker->home, worker->group.name, &replicat->recorded, error))
        return false;
    replicat->apply = replicat->driver->open(&job, error);
    if (replicat->apply == NULL)
        return false;
    delivery_attach(replicat->delivery, replicat->apply);
    if (!replicat->starved)
        worker_running(worker);
    bool stopped;
    while (!(stopped = apply_trail(replicat, error)) && delivery_rewind(replicat->delivery, error))
        continue;
    if (!stopped && error->code == ERROR_FAILED && find_remedy(replicat))
        error_set(error, ERROR_TRANSIENT, "a table's changes are skipped up to its reload");
    replicat->driver->close(replicat->apply);
    return stopped;
}

static void start_serving(struct replicat *replicat) {
    const struct endpoint *target = &replicat->worker->endpoint;
    replicat->verifier = driver_for(target->connection)->verify;
    if (replicat->verifier != NULL)
        replicat->desk = replicat->verifier->open_desk(target);
    worker_serve(replicat->worker, answer, replicat);
}

static void stop_serving(struct replicat *replicat) {
    if (replicat->desk != NULL)
        replicat->verifier->halt_desk(replicat->desk);
    worker_serve(replicat->worker, NULL, NULL);
    if (replicat->desk != NULL)
        replicat->verifier->close_desk(replicat->desk);
}

bool replicat_run(struct worker *worker, struct error *error) {
    struct replicat replicat = {.worker = worker,
                                .driver = driver_for(worker->endpoint.connection)->apply,
                                .catalog = catalog_new()};
    bool fine = replicat_may_run(worker, error) && replicat_choose_input(worker, error) &&
                (replicat.delivery = delivery_new(worker, replicat.catalog, error)) != NULL;
    start_serving(&replicat);
    while (fine && !apply_once(&replicat, error) && !stop_requested(worker->stop)) {
        fine = error_is_retryable(error);
        if (fine && !stop_sleep(worker->stop, worker_retrying(worker, error)))
            break;
    }
    stop_serving(&replicat);
    if (replicat.refused)
        *error = replicat.refusal;
    delivery_free(replicat.delivery);
    catalog_free(replicat.catalog);
    return fine && !replicat.refused;
}
