#include "control/workers/link/process.h"

#include "control/home/presence.h"
#include "control/home/registry.h"
#include "control/workers/link/lobby.h"
#include "control/workers/link/pump_task.h"
#include "control/workers/tuning.h"
#include "dataplane/base/log.h"
#include "dataplane/io/placement.h"

#include <pthread.h>
#include <unistd.h>

#define KEY_CHECK_INTERVAL SECOND

struct process {
    struct link link;
    struct presence presence;
    struct config *config;
    struct lobby lobby;
    struct request_server *server;
    struct waiter waiter;
    bool rung, listens_unasked;
    int64_t key_check_time;
    pthread_mutex_t lock;
    LIST_HEAD(, task) arrivals; /* pumps that the loop has yet to take; guarded by `lock` */
};

static json_t *on_request(void *context, json_t *request, struct error *error) {
    struct process *process = context;
    char name[GROUP_NAME_SIZE];
    if (strcmp(request_name(request), "stop") == 0) {
        stop_request(process->link.stop);
        return json_object();
    }
    if (strcmp(request_name(request), "tune") == 0) {
        bool loaded = tuning_load(process->link.home, LINK_NAME, process->presence.counters, error);
        bell_ring(process->link.errands.bell);
        return loaded ? json_object() : NULL;
    }
    if (strcmp(request_name(request), "start") != 0) {
        error_set(error, ERROR_FAILED, "the link process has no request \"%.64s\"",
                  request_name(request));
        return NULL;
    }
    if (!group_name_parse(request_member(request, "group"), name, error))
        return NULL;
    struct task *task = pump_task_open(&process->link, name, error);
    if (task == NULL)
        return NULL;
    pthread_mutex_lock(&process->lock);
    LIST_INSERT_HEAD(&process->arrivals, task, siblings);
    pthread_mutex_unlock(&process->lock);
    bell_ring(process->link.errands.bell);
    return json_object();
}

static void take_arrivals(struct process *process) {
    pthread_mutex_lock(&process->lock);
    for (struct task *task; (task = LIST_FIRST(&process->arrivals)) != NULL;) {
        LIST_REMOVE(task, siblings);
        LIST_INSERT_HEAD(&process->link.tasks, task, siblings);
    }
    pthread_mutex_unlock(&process->lock);
}

static void take_turn(struct process *process) {
    struct link *link = &process->link;
    if (process->rung) {
        process->rung = false;
        bell_clear(link->errands.bell);
        take_arrivals(process);
    }
    int64_t now = clock_steady();
    if (now >= process->key_check_time) {
        keys_refresh(link->keys);
        process->key_check_time = now + KEY_CHECK_INTERVAL;
    }
    const struct counters *counters = process->presence.counters;
    link->throttle.bytes_per_second = (uint64_t)counters_setting(
        counters, SETTING_BANDWIDTH, tuning_configured(SETTING_BANDWIDTH, process->config));
    process->waiter.longest_nap = counters_setting(counters, SETTING_PORT_POLL, USUAL_NAP);
    network_receive(&link->network, now);
    lobby_step(&process->lobby, now);
    for (struct task *next, *task = LIST_FIRST(&link->tasks); task != NULL; task = next) {
        next = LIST_NEXT(task, siblings);
        task_step(task, now);
    }
    network_send(&link->network, clock_steady());
}

static void sleep_until_needed(struct process *process, bool stopping) {
    struct link *link = &process->link;
    struct waiter *waiter = &process->waiter;
    int64_t now = clock_steady();
    network_wait(&link->network, waiter, now);
    lobby_wait(&process->lobby, waiter);
    for (struct task *task = LIST_FIRST(&link->tasks); task; task = LIST_NEXT(task, siblings))
        task_wait(task, waiter, now);
    waiter_watch(waiter, link->errands.bell, POLLIN, &process->rung);
    if (!stopping)
        waiter_watch(waiter, stop_descriptor(link->stop), POLLIN, NULL);
    waiter_sleep(waiter);
}

static void run_loop(struct process *process) {
    struct link *link = &process->link;
    for (;;) {
        bool stopping = stop_requested(link->stop);
        if (stopping && process->server != NULL) {
            request_server_close(process->server);
            process->server = NULL;
            take_arrivals(process);
        }
        take_turn(process);
        if (stopping && LIST_EMPTY(&link->tasks) && network_is_quiet(&link->network))
            return;
        sleep_until_needed(process, stopping);
    }
}

/* Pumps are accepted from other hosts only once the home has been given a key. */
static bool use_default_key(struct process *process, struct error *error) {
    struct link_config *config = &process->config->manager.link;
    struct default_key *key = &process->link.default_key;
    if (!default_key_find(process->link.home, key, error))
        return false;
    process->listens_unasked = config->listen == NULL && link_may_listen(config);
    if (process->listens_unasked)
        config->listen = key->of_home ? "0.0.0.0" : "127.0.0.1";
    config->key_file = key->path;
    return true;
}

static bool read_configuration(struct process *process, struct error *error) {
    struct link *link = &process->link;
    AUTO_FREE char *path = home_parameter_path(link->home, MANAGER_NAME);
    process->config = config_load(home_folder(link->home), path, error);
    if (process->config == NULL)
        return false;
    const struct link_config *config = &process->config->manager.link;
    if (config->key_file == NULL && !use_default_key(process, error))
        return false;
    AUTO_FREE char *key_path = home_path(link->home, "%s", config->key_file);
    link->keys = keys_open(key_path, error);
    return link->keys != NULL;
}

/* A home that did not ask to listen may only have pumps to run, and needs no port for that. */
static bool open_network(struct process *process, struct error *error) {
    struct link *link = &process->link;
    struct manager_config *manager = &process->config->manager;
    struct transport_options options = {link->keys, lobby_admit, &process->lobby};
    if (network_open(&link->network, manager, &options, error)) {
        if (process->listens_unasked && !link->default_key.of_home)
            log_info(EVENT_LINK,
                     "to accept pumps from another host, copy their key to %s/" HOME_KEY_FILE,
                     home_folder(link->home));
        return true;
    }
    if (!process->listens_unasked)
        return false;
    error_wrap(error, "this home accepts no pumps");
    error_hint(error, "If it should, give its Manager a free PORT, and REFRESH MGR.");
    log_failure(LOG_LEVEL_WARNING, EVENT_LINK, error);
    manager->link.listen = NULL;
    return network_open(&link->network, manager, &options, error);
}

static bool start(struct process *process, struct error *error) {
    struct link *link = &process->link;
    if (!read_configuration(process, error) ||
        !tuning_load(link->home, LINK_NAME, process->presence.counters, error))
        return false;
    process->lobby.link = link;
    process->lobby.manager = &process->config->manager;
    if (!open_network(process, error))
        return false;
    AUTO_FREE char *path = home_path(link->home, "dirpcs/%s.sock", LINK_NAME);
    process->server = request_listen(path, on_request, process, error);
    return process->server != NULL;
}

/* A loop without a NIC is left to the scheduler, since it may share its cores with a database. */
static void place_loop(struct process *process) {
    struct placement_request request = {.node = process->link.network.node};
    struct error ignored;
    struct placement *placement = request.node >= 0 ? placement_choose(&request, &ignored) : NULL;
    if (placement != NULL && placement_pin(placement)) {
        AUTO_FREE char *text = memory_printf("the poll loop runs on %s: the NIC is on node %d",
                                             placement_reason(placement), request.node);
        log_info(EVENT_LINK, "%s", text);
        counters_place(process->presence.counters, text);
    } else {
        counters_place(process->presence.counters,
                       "the poll loop runs on any CPU: its port belongs to no NUMA node");
    }
    placement_free(placement);
}

static void release(struct process *process) {
    struct link *link = &process->link;
    keys_close(link->keys);
    config_free(process->config);
    waiter_free(&process->waiter);
    if (!errands_await(&link->errands))
        return;
    close(link->errands.bell);
    home_close(link->home);
    free(process);
}

bool link_run(struct home *home, struct stop *stop, struct error *error) {
    struct process *process = memory_zeroed(1, sizeof *process);
    process->link = (struct link){.home = home, .stop = stop, .errands.bell = bell_new()};
    sched_getaffinity(0, sizeof(cpu_set_t), &process->link.errands.cpus);
    pthread_mutex_init(&process->lock, NULL);
    bool present = presence_begin(home, LINK_NAME, &process->presence, error);
    bool started = present && start(process, error);
    if (started) {
        place_loop(process);
        presence_publish(&process->presence, GROUP_RUNNING, NULL);
        run_loop(process);
    } else {
        log_failure(LOG_LEVEL_ERROR, EVENT_ABENDED, error);
    }
    network_close(&process->link.network);
    if (present)
        presence_end(&process->presence, started ? NULL : error);
    release(process);
    return started;
}
