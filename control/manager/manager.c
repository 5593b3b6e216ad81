/* The Manager's loop and its requests. It sleeps until a child ends, a process logs an event or
 * drops its lock, a request arrives, a restart is due, or the next second's chores are. */
#include "control/home/registry.h"
#include "control/home/report.h"
#include "control/manager/console.h"
#include "control/manager/process.h"
#include "control/manager/state.h"
#include "dataplane/base/clock.h"
#include "dataplane/base/file.h"
#include "dataplane/base/log.h"
#include "dataplane/base/stop.h"

#include <event2/event.h>
#include <signal.h>
#include <sys/inotify.h>
#include <unistd.h>

/* The kernel reports that a dying process has closed its lock file just before it drops the lock,
 * so the Manager looks a second time. */
#define SECOND_LOOK (10 * MILLISECOND)
#define EVENT_LIMIT 8

struct loop {
    struct event_base *base;
    struct event *events[EVENT_LIMIT];
    size_t event_count;
    struct event *alarm;
    int changes; /* inotify */
    int bell;    /* rung by requests */
    struct console *console;
    struct request_server *server;
};

static struct timeval to_timeval(int64_t duration) {
    return (struct timeval){.tv_sec = duration / SECOND, .tv_usec = duration % SECOND};
}

/* `soon` is a time by which to look again, or NEVER. */
static void take_turn(struct manager *manager, bool with_chores, int64_t soon) {
    struct loop *loop = manager->loop;
    pthread_mutex_lock(&manager->lock);
    struct error ignored;
    bool listed = supervise_list(manager, &ignored);
    if (loop->console != NULL)
        console_show_events(loop->console);
    int64_t next = supervise(manager);
    /* Purging by an old list could miss a new reader. */
    if (with_chores && listed)
        chores_do(manager);
    if (manager->finished)
        event_base_loopbreak(loop->base);
    pthread_mutex_unlock(&manager->lock);
    next = MIN(next, soon);
    if (next != NEVER) {
        struct timeval wait = to_timeval(MAX(next - clock_steady(), MILLISECOND));
        event_add(loop->alarm, &wait);
    }
}

static void on_wake(UNUSED evutil_socket_t source, UNUSED short what, void *context) {
    struct manager *manager = context;
    bell_clear(manager->loop->bell);
    take_turn(manager, false, NEVER);
}

static void on_second(UNUSED evutil_socket_t source, UNUSED short what, void *context) {
    take_turn(context, true, NEVER);
}

static void on_change(evutil_socket_t changes, UNUSED short what, void *context) {
    char records[4096];
    while (read(changes, records, sizeof records) > 0)
        continue;
    take_turn(context, false, clock_steady() + SECOND_LOOK);
}

static void on_stop_signal(UNUSED evutil_socket_t signal, UNUSED short what, void *context) {
    struct manager *manager = context;
    pthread_mutex_lock(&manager->lock);
    manager->finished = true;
    manager->stop_groups |= manager->options.owns_groups;
    pthread_mutex_unlock(&manager->lock);
    event_base_loopbreak(manager->loop->base);
}

static struct event *watch(struct manager *manager, int source, short what,
                           event_callback_fn callback, int64_t interval) {
    struct loop *loop = manager->loop;
    struct event *event = event_new(loop->base, source, what, callback, manager);
    struct timeval every = to_timeval(interval);
    event_add(event, interval > 0 ? &every : NULL);
    loop->events[loop->event_count++] = event;
    return event;
}

static bool read_parameters(struct manager *manager, struct error *error) {
    AUTO_FREE char *path = home_parameter_path(manager->home, MANAGER_NAME);
    if (access(path, F_OK) != 0)
        return error_refuse(error, "Write it with EDIT PARAMS MGR in ggsci; PORT 7809 is enough.",
                            "the parameter file %s does not exist", path);
    struct config *config = config_load(home_folder(manager->home), path, error);
    if (config == NULL)
        return false;
    if (config->kind != CONFIG_MANAGER) {
        config_free(config);
        return error_set(error, ERROR_FAILED, "%s is written for a group, not the Manager", path);
    }
    if (manager->config != NULL)
        config_free(manager->config);
    manager->config = config;
    return true;
}

static json_t *answer_start(struct manager *manager, json_t *request, struct error *error) {
    const char *name = request_member(request, "group");
    if (!supervise_list(manager, error))
        return NULL;
    struct charge *charge = supervise_find(manager, name);
    if (charge == NULL || charge->group.kind == GROUP_COLLECTOR) {
        error_set(error, ERROR_MISSING, "there is no Extract or Replicat called %s", name);
        return NULL;
    }
    if (!process_hold(manager->home, name, false, error))
        return NULL;
    charge->start_due = 0;
    charge->restarts = 0;
    if (charge->group.kind == GROUP_PUMP)
        manager->link.start_due = NEVER; /* ends any pause after a failure */
    return json_object();
}

static json_t *answer_refresh(struct manager *manager, UNUSED json_t *request,
                              struct error *error) {
    if (!read_parameters(manager, error))
        return NULL;
    log_info(EVENT_COMMAND, "Manager has read its parameters again");
    if (manager->services != NULL)
        manager->options.services->refresh(manager->services, &manager->config->manager);
    supervise_link_settings(manager);
    return json_object();
}

static json_t *answer_stop(struct manager *manager, UNUSED json_t *request,
                           UNUSED struct error *error) {
    manager->finished = true;
    return json_object();
}

static json_t *answer_status(struct manager *manager, UNUSED json_t *request,
                             UNUSED struct error *error) {
    json_t *groups = json_object();
    for (size_t i = 0; i < manager->group_count; i++) {
        const struct meter *meter = &manager->groups[i].meter;
        json_t *rates = json_object();
        for (enum counter counter = 0; counter < COUNTER_COUNT; counter++)
            json_object_set_new(rates, counter_name(counter),
                                json_real(meter_rate(meter, counter)));
        json_object_set_new(groups, manager->groups[i].group.name, rates);
    }
    return json_pack("{s:i,s:o,s:o}", "port", manager->config->manager.port, "rates", groups, "url",
                     request_text(manager->url));
}

static json_t *answer(void *context, json_t *request, struct error *error) {
    static const struct {
        const char *name;
        json_t *(*run)(struct manager *manager, json_t *request, struct error *error);
    } requests[] = {
        {"start", answer_start},
        {"refresh", answer_refresh},
        {"stop", answer_stop},
        {"status", answer_status},
    };
    struct manager *manager = context;
    for (size_t i = 0; i < COUNT_OF(requests); i++) {
        if (strcmp(requests[i].name, request_name(request)) != 0)
            continue;
        pthread_mutex_lock(&manager->lock);
        json_t *reply = requests[i].run(manager, request, error);
        pthread_mutex_unlock(&manager->lock);
        bell_ring(manager->loop->bell);
        return reply;
    }
    error_set(error, ERROR_FAILED, "the Manager knows no request \"%s\"", request_name(request));
    return NULL;
}

struct manager *manager_open(struct home *home, struct error *error) {
    struct event_base *base = event_base_new();
    if (base == NULL) {
        error_system(error, "cannot make the Manager's event loop");
        return NULL;
    }
    struct manager *manager = memory_zeroed(1, sizeof *manager);
    *manager = (struct manager){
        .home = home,
        .started = clock_wall(),
        .loop = memory_zeroed(1, sizeof *manager->loop),
        .lock = PTHREAD_MUTEX_INITIALIZER,
    };
    *manager->loop = (struct loop){.base = base, .changes = -1, .bell = bell_new()};
    signal(SIGPIPE, SIG_IGN);
    watch(manager, SIGINT, EV_SIGNAL | EV_PERSIST, on_stop_signal, 0);
    watch(manager, SIGTERM, EV_SIGNAL | EV_PERSIST, on_stop_signal, 0);
    if (presence_begin(home, MANAGER_NAME, &manager->presence, error)) {
        home_open_log(home, MANAGER_NAME);
        return manager;
    }
    if (error->code == ERROR_TRANSIENT) {
        struct presence_state other;
        presence_read(home, MANAGER_NAME, &other);
        error_refuse(error, "Stop it first, or give this instance its own folder with --home.",
                     "Strait is already running in %s, as process %d", home_folder(home),
                     other.status.pid);
    }
    manager->presence.counters = NULL;
    manager_close(manager, NULL);
    return NULL;
}

static bool watch_home(struct manager *manager, struct error *error) {
    struct loop *loop = manager->loop;
    AUTO_FREE char *locks = home_path(manager->home, "dirpcs");
    loop->changes = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
    if (loop->changes < 0 ||
        inotify_add_watch(loop->changes, home_folder(manager->home), IN_CLOSE_WRITE) < 0 ||
        inotify_add_watch(loop->changes, locks, IN_CLOSE_WRITE) < 0) {
        error_system(error, "cannot watch %s", home_folder(manager->home));
        return error_hint(error, "Raise the sysctl fs.inotify.max_user_instances.");
    }
    watch(manager, loop->changes, EV_READ | EV_PERSIST, on_change, 0);
    watch(manager, loop->bell, EV_READ | EV_PERSIST, on_wake, 0);
    watch(manager, SIGCHLD, EV_SIGNAL | EV_PERSIST, on_wake, 0);
    watch(manager, -1, EV_PERSIST, on_second, SECOND);
    loop->alarm = watch(manager, -1, 0, on_wake, 1);
    return true;
}

static bool start_services(struct manager *manager, struct error *error) {
    const struct manager_services *services = manager->options.services;
    manager->services = services->start(manager->home, &manager->config->manager, error);
    if (manager->services != NULL)
        text_format(manager->url, sizeof manager->url, "%s", services->url(manager->services));
    return manager->services != NULL;
}

/* Without the lock, which their last requests may need. */
static void stop_services(struct manager *manager) {
    pthread_mutex_lock(&manager->lock);
    struct services *services = manager->services;
    manager->services = NULL;
    pthread_mutex_unlock(&manager->lock);
    manager->options.services->stop(services);
}

bool manager_run(struct manager *manager, const struct manager_options *options,
                 struct error *error) {
    struct loop *loop = manager->loop;
    manager->options = *options;
    report_begin(manager->home, MANAGER_NAME, "MANAGER");
    if (options->console)
        loop->console = console_open(manager->home);
    if (!read_parameters(manager, error) || !supervise_list(manager, error) ||
        !watch_home(manager, error) || !start_services(manager, error))
        return false;
    supervise_begin(manager);
    supervise_link_settings(manager);
    AUTO_FREE char *socket = home_path(manager->home, "dirpcs/%s.sock", MANAGER_NAME);
    loop->server = request_listen(socket, answer, manager, error);
    if (loop->server == NULL) {
        stop_services(manager);
        return false;
    }
    manager->lag_checked = manager->load_began = clock_steady();
    presence_publish(&manager->presence, GROUP_RUNNING, NULL);
    log_info(EVENT_STARTED, "Manager started in %s", home_folder(manager->home));
    options->services->announce(manager->services);

    event_base_dispatch(loop->base);

    stop_services(manager);
    request_server_close(loop->server);
    supervise_end(manager);
    *error = manager->failure;
    return manager->failure.code == ERROR_NONE;
}

void manager_close(struct manager *manager, const struct error *failure) {
    struct loop *loop = manager->loop;
    if (manager->presence.counters != NULL) {
        if (failure != NULL)
            log_failure(LOG_LEVEL_ERROR, EVENT_ABENDED, failure);
        else
            log_info(EVENT_STOPPED, "Manager stopped normally");
        if (failure == NULL && loop->console != NULL)
            console_show_events(loop->console);
        presence_end(&manager->presence, failure);
    }
    console_close(loop->console);
    for (size_t i = 0; i < loop->event_count; i++)
        event_free(loop->events[i]);
    event_base_free(loop->base);
    file_close(&loop->changes);
    close(loop->bell);
    free(loop);
    if (manager->config != NULL)
        config_free(manager->config);
    free(manager->groups);
    pthread_mutex_destroy(&manager->lock);
    free(manager);
}
