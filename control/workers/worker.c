#include "control/workers/worker.h"

#include "control/home/presence.h"
#include "control/home/registry.h"
#include "control/home/report.h"
#include "control/workers/setup.h"
#include "control/workers/statistics.h"
#include "control/workers/tuning.h"
#include "control/workers/vitals.h"
#include "dataplane/base/clock.h"

#include <pthread.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>

#define FIRST_BACK_OFF (50 * MILLISECOND)
#define LONGEST_BACK_OFF (2 * SECOND)

struct worker_private {
    struct presence presence;
    struct request_server *server;
    struct statistics *statistics;
    struct vitals *vitals;
    char *report;

    pthread_mutex_t lock; /* over the rest */
    pthread_cond_t idle;
    request_handler *handler;
    void *context;
    size_t calls;
    int64_t back_off;
};

/* A signal handler can reach nothing but a global. Set once, at start-up. */
static struct stop *stop_on_signal;

static void handle_termination(UNUSED int signal) {
    stop_request(stop_on_signal);
}

void worker_process_begin(struct home *home, const char *name, struct stop *stop) {
    signal(SIGINT, SIG_IGN);
    signal(SIGHUP, SIG_IGN);
    signal(SIGPIPE, SIG_IGN);
    home_open_log(home, name);
    if (stop != NULL)
        worker_process_stop_on_signal(stop);
}

void worker_process_stop_on_signal(struct stop *stop) {
    stop_on_signal = stop;
    signal(SIGTERM, stop != NULL ? handle_termination : SIG_IGN);
}

void worker_log(struct worker *worker, enum log_level level, enum log_event event,
                const char *format, ...) {
    char text[4096];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    log_write_as(worker->group.name, worker->private->report, level, event, text);
}

static void log_cause(struct worker *worker, enum log_level level, enum log_event event,
                      const char *what, const struct error *cause) {
    worker_log(worker, level, event, "%s %s %s: %s%s%s", group_program(worker->group.kind),
               worker->group.name, what, cause->message, error_joint(cause), cause->hint);
}

static json_t *pass_on(struct worker *worker, json_t *request, struct error *error) {
    struct worker_private *private = worker->private;
    pthread_mutex_lock(&private->lock);
    request_handler *handler = private->handler;
    void *context = private->context;
    private->calls++;
    pthread_mutex_unlock(&private->lock);

    json_t *reply = NULL;
    if (handler != NULL)
        reply = handler(context, request, error);
    else
        error_set(error, ERROR_TRANSIENT, "%s is not ready for requests", worker->group.name);

    pthread_mutex_lock(&private->lock);
    private->calls--;
    pthread_cond_broadcast(&private->idle);
    pthread_mutex_unlock(&private->lock);
    return reply;
}

static json_t *answer(void *context, json_t *request, struct error *error) {
    struct worker *worker = context;
    const char *name = request_name(request);
    if (strcmp(name, "stats") == 0)
        return statistics_answer(worker->private->statistics, request);
    if (strcmp(name, "tune") == 0)
        return tuning_load(worker->home, worker->group.name, worker->counters, error)
                   ? json_object()
                   : NULL;
    if (strcmp(name, CLOCK_REQUEST) == 0 && worker->group.kind == GROUP_EXTRACT)
        return vitals_answer_clock(worker);
    if (strcmp(name, "stop") == 0)
        stop_request(worker->stop);
    else if (strcmp(name, "report") == 0)
        statistics_report(worker->private->statistics);
    else
        return pass_on(worker, request, error);
    return json_object();
}

void worker_serve(struct worker *worker, request_handler *handler, void *context) {
    struct worker_private *private = worker->private;
    pthread_mutex_lock(&private->lock);
    private->handler = handler;
    private->context = context;
    while (handler == NULL && private->calls > 0)
        pthread_cond_wait(&private->idle, &private->lock);
    pthread_mutex_unlock(&private->lock);
}

static bool prepare(struct worker *worker, struct error *error) {
    struct group *group = &worker->group;
    report_begin(worker->home, group->name, group_program(group->kind));
    /* Read again under the lock: ALTER may have come between. */
    AUTO_FREE char *name = memory_text(group->name);
    if (!registry_find(worker->home, name, group, error))
        return false;
    if (group->kind != GROUP_COLLECTOR) {
        worker->config = setup_config_to_run(worker->home, group, error);
        if (worker->config == NULL)
            return false;
    }
    if ((group->kind == GROUP_EXTRACT || group->kind == GROUP_REPLICAT) &&
        !setup_endpoint(worker->home, group, worker->config, &worker->endpoint, error))
        return false;
    if (!tuning_load(worker->home, group->name, worker->counters, error))
        return false;
    worker->private->statistics = statistics_start(worker);
    worker->private->vitals = vitals_start(worker);
    AUTO_FREE char *socket = home_path(worker->home, "dirpcs/%s.sock", group->name);
    worker->private->server = request_listen(socket, answer, worker, error);
    return worker->private->server != NULL;
}

struct worker *worker_open(struct home *home, const char *group, struct error *error) {
    struct group found;
    struct presence presence;
    if (!registry_find(home, group, &found, error) ||
        !presence_begin(home, found.name, &presence, error))
        return NULL;
    struct worker *worker = memory_zeroed(1, sizeof *worker);
    *worker = (struct worker){
        .home = home,
        .group = found,
        .counters = presence.counters,
        .stop = stop_new(),
        .private = memory_zeroed(1, sizeof *worker->private),
    };
    *worker->private = (struct worker_private){
        .presence = presence,
        .report = home_report_path(home, found.name),
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .idle = PTHREAD_COND_INITIALIZER,
    };
    if (prepare(worker, error))
        return worker;
    worker_close(worker, error);
    return NULL;
}

void worker_close(struct worker *worker, const struct error *failure) {
    if (worker == NULL)
        return;
    struct worker_private *private = worker->private;
    worker_serve(worker, NULL, NULL);
    request_server_close(private->server);
    statistics_finish(private->statistics);
    vitals_finish(private->vitals);
    if (failure != NULL)
        log_cause(worker, LOG_LEVEL_ERROR, EVENT_ABENDED, "abended", failure);
    else
        worker_log(worker, LOG_LEVEL_INFO, EVENT_STOPPED, "%s %s stopped normally",
                   group_program(worker->group.kind), worker->group.name);
    presence_end(&private->presence, failure);

    if (worker->config != NULL)
        config_free(worker->config);
    stop_free(worker->stop);
    pthread_mutex_destroy(&private->lock);
    pthread_cond_destroy(&private->idle);
    free(private->report);
    free(private);
    free(worker);
}

/* Returns the wait that was due, and sets the next. */
static int64_t step_back_off(struct worker_private *private, bool reset) {
    pthread_mutex_lock(&private->lock);
    int64_t wait = MAX(private->back_off, FIRST_BACK_OFF);
    private->back_off = reset ? 0 : MIN(2 * wait, LONGEST_BACK_OFF);
    pthread_mutex_unlock(&private->lock);
    return wait;
}

void worker_running(struct worker *worker) {
    step_back_off(worker->private, true);
    struct group_status before;
    counters_status(worker->counters, &before);
    if (before.phase == GROUP_RUNNING)
        return;
    presence_publish(&worker->private->presence, GROUP_RUNNING, NULL);
    worker_log(worker, LOG_LEVEL_INFO, EVENT_STARTED, "%s %s %s", group_program(worker->group.kind),
               worker->group.name, before.phase == GROUP_STARTING ? "started" : "is running");
}

int64_t worker_retrying(struct worker *worker, const struct error *cause) {
    struct group_status before;
    counters_status(worker->counters, &before);
    if (before.phase == GROUP_RUNNING)
        counters_add(worker->counters, COUNTER_RECONNECTS, 1);
    if (before.phase != GROUP_RETRYING || strcmp(before.error.message, cause->message) != 0) {
        presence_publish(&worker->private->presence, GROUP_RETRYING, cause);
        log_cause(worker, LOG_LEVEL_WARNING,
                  cause->code == ERROR_NO_SPACE ? EVENT_NO_SPACE : EVENT_RETRYING, "is retrying",
                  cause);
    }
    return step_back_off(worker->private, false);
}
