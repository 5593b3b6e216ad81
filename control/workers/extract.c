/* An Extract: joins a source driver to the group's trails, and reconnects until it is stopped. */
#include "control/workers/worker.h"

#include "control/workers/extract_duties.h"
#include "control/workers/peer.h"
#include "control/workers/preview.h"
#include "control/workers/setup.h"
#include "control/workers/tuning.h"
#include "dataplane/base/clock.h"
#include "dataplane/trail/files.h"
#include "drivers/capture.h"
#include "drivers/cutover.h"

#include <sys/statvfs.h>

#define BUDGET_CHECK_INTERVAL (20 * MILLISECOND)
#define ASK_AGAIN_AFTER (20 * MILLISECOND)

struct extract {
    struct worker *worker;
    struct outlet_trail *trails;
    char **prefixes;
    size_t trail_count;
    struct downstream *downstream; /* of the first trail */
    struct outlet *outlet;
    struct duties *duties;
    struct capture *capture;
    int64_t budget_checked_at;
    bool has_room;
};

static json_t *ask_target(void *context, json_t *request, struct error *error) {
    struct extract *extract = context;
    struct worker *worker = extract->worker;
    if (duties_writes_files(worker))
        return json_object();
    json_t *reply;
    for (int attempt = 0;; attempt++) {
        reply = home_ask_downstream(worker->home, extract->prefixes[0], request, 0, error);
        if (reply != NULL || error->code != ERROR_TRANSIENT)
            break;
        if (attempt == 50) {
            log_info(EVENT_TARGET, "waiting for the target: %s", error->message);
            counters_activity(worker->counters, "waiting for the target, to check it");
        }
        if (!stop_sleep(worker->stop, attempt < 50 ? ASK_AGAIN_AFTER : 10 * ASK_AGAIN_AFTER))
            break;
    }
    counters_activity(worker->counters, "%s", "");
    return reply;
}

/* The load also yields while the disk is nearly full, so that capture has the rest of it. */
static bool load_has_room(void *context) {
    struct extract *extract = context;
    if (duties_writes_files(extract->worker))
        return true;
    if (clock_steady() - extract->budget_checked_at < BUDGET_CHECK_INTERVAL)
        return extract->has_room;
    extract->budget_checked_at = clock_steady();
    size_t budget = (size_t)counters_setting(extract->worker->counters, SETTING_LOAD_BUDGET,
                                             (int64_t)extract->worker->config->extract.load.budget);
    AUTO_FREE char *folder = home_path(extract->worker->home, "dirdat");
    struct progress progress;
    downstream_read(extract->downstream, &progress);
    struct error ignored;
    uint64_t backlog = 0;
    trail_backlog(extract->prefixes[0], progress.applied.trail, &backlog, &ignored);
    struct statvfs disk;
    if (statvfs(folder, &disk) == 0)
        budget = MIN(budget, (backlog + disk.f_bavail * disk.f_frsize) / 2);
    return extract->has_room = backlog < budget;
}

static json_t *answer_preview(struct extract *extract, json_t *request, struct error *error) {
    const struct driver *driver = driver_for(extract->worker->endpoint.connection);
    size_t i = extract->trail_count - 1;
    while (i > 0 && strcmp(extract->prefixes[i], request_member(request, "trail")) != 0)
        i--;
    return preview_answer(extract->worker, &extract->trails[i].selection, request,
                          driver->capture->answer, extract->capture, error);
}

static json_t *answer(void *context, json_t *request, struct error *error) {
    struct extract *extract = context;
    const struct driver *driver = driver_for(extract->worker->endpoint.connection);
    if (strcmp(request_name(request), REQUEST_SOURCE_STEP) == 0)
        return step_answer(&extract->worker->endpoint, request, extract->worker->stop, error);
    if (strcmp(request_name(request), REQUEST_DEFINITIONS) == 0)
        return answer_preview(extract, request, error);
    json_t *reply;
    return duties_answer(extract->duties, request, &reply, error)
               ? reply
               : driver->capture->answer(extract->capture, request, error);
}

static void tick(void *context) {
    struct extract *extract = context;
    duties_tick(extract->duties, extract->outlet);
}

static bool open_trails(struct extract *extract, struct error *error) {
    struct worker *worker = extract->worker;
    const struct extract_config *config = &worker->config->extract;
    extract->trails = memory_zeroed(config->output_count, sizeof *extract->trails);
    extract->prefixes = memory_zeroed(config->output_count, sizeof *extract->prefixes);
    for (size_t i = 0; i < config->output_count; i++) {
        const struct output_config *output = &config->outputs[i];
        extract->prefixes[extract->trail_count++] = duties_trail(worker, output);
        extract->trails[i] = (struct outlet_trail){
            .writer = trail_writer_open(
                &(struct trail_writer_options){
                    .prefix = extract->prefixes[i], .counters = worker->counters, .node = -1},
                error),
            .selection = output->selection,
            .encrypted = config->encrypt ? extract->prefixes[i] : NULL,
            .file_size = duties_file_size(worker, output),
        };
        if (extract->trails[i].writer == NULL)
            return false;
    }
    extract->downstream = downstream_open(worker->home, extract->prefixes[0]);
    return true;
}

static void close_trails(struct extract *extract) {
    for (size_t i = 0; i < extract->trail_count; i++) {
        if (extract->trails[i].writer != NULL)
            trail_writer_close(extract->trails[i].writer);
        free(extract->prefixes[i]);
    }
    if (extract->downstream != NULL)
        downstream_close(extract->downstream);
    free(extract->trails);
    free(extract->prefixes);
}

static bool capture_once(struct extract *extract, struct error *error) {
    struct worker *worker = extract->worker;
    const struct extract_config *config = &worker->config->extract;
    const struct capture_driver *driver = driver_for(worker->endpoint.connection)->capture;
    if (driver == NULL)
        return error_refuse(error, "name a PostgreSQL database", "SOURCEDB cannot be a source");
    AUTO_FREE char *state_path = setup_state_path(worker->home, worker->group.name);
    AUTO_FREE char *spool_folder = home_path(worker->home, "dirdat");
    extract->outlet = outlet_new(&(struct outlet_options){
        .trails = extract->trails,
        .trail_count = extract->trail_count,
        .compression = config->compression,
        .counters = worker->counters,
        .stop = worker->stop,
        .group = worker->group.name,
        .format_position = driver_for(worker->endpoint.connection)->format_position});
    struct capture_job job = {
        .source = &worker->endpoint,
        .state_path = state_path,
        .spool_folder = spool_folder,
        .load = {.enabled = config->load.enabled,
                 .parallelism = (int)tuning_configured(SETTING_READERS, worker->config),
                 .rate = config->load.rate,
                 .dump_program = config->load.dump_program},
        .outlet = extract->outlet,
        .counters = worker->counters,
        .stop = worker->stop,
        .context = extract,
        .ask_target = ask_target,
        .load_has_room = load_has_room,
        .tick = tick,
    };
    duties_prepare(extract->duties, extract->outlet);
    bool waits =
        worker->endpoint.peering.first != NULL &&
        source_position_compare(outlet_position(extract->outlet), (struct source_position){}) == 0;
    struct capture *capture = extract->capture =
        !waits || peer_await_load(worker, error) ? driver->open(&job, error) : NULL;
    bool stopped = false;
    if (capture != NULL) {
        worker_serve(worker, answer, extract);
        worker_running(worker);
        stopped = driver->run(capture, error);
        worker_serve(worker, NULL, NULL);
        driver->close(capture);
    }
    outlet_free(extract->outlet);
    return stopped;
}

bool extract_run(struct worker *worker, struct error *error) {
    struct extract extract = {.worker = worker, .duties = duties_begin(worker, error)};
    if (extract.duties == NULL)
        return false;
    bool fine = open_trails(&extract, error);
    while (fine && !capture_once(&extract, error) && !stop_requested(worker->stop)) {
        fine = error_is_retryable(error);
        if (fine && !stop_sleep(worker->stop, worker_retrying(worker, error)))
            break;
    }
    close_trails(&extract);
    return duties_end(extract.duties, error) && fine;
}
