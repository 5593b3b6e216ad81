/* Starts the processes that should run. Every decision starts from what the locks and counters say
 * now, so a child of this Manager and an adopted one are treated alike. */
#include "control/home/default_key.h"
#include "control/home/registry.h"
#include "control/manager/process.h"
#include "control/manager/removal.h"
#include "control/manager/state.h"
#include "dataplane/base/clock.h"
#include "dataplane/base/log.h"

#include <signal.h>
#include <sys/wait.h>

/* While a pump waits for the link process to open its port. */
#define LINK_CHECK_INTERVAL (5 * MILLISECOND)
#define LINK_PATIENCE (10 * SECOND)
#define LINK_SETTINGS "link.settings"

struct charge *supervise_find(struct manager *manager, const char *name) {
    for (size_t i = 0; i < manager->group_count; i++)
        if (strcmp(manager->groups[i].group.name, name) == 0)
            return &manager->groups[i];
    return NULL;
}

bool supervise_list(struct manager *manager, struct error *error) {
    AUTO_GROUPS groups = {};
    if (!registry_list(manager->home, &groups, error))
        return false;
    struct charge *charges = memory_zeroed(groups.count, sizeof *charges);
    for (size_t i = 0; i < groups.count; i++) {
        const struct charge *known = supervise_find(manager, groups.items[i].name);
        charges[i] = known != NULL ? *known : (struct charge){.start_due = NEVER};
        charges[i].group = groups.items[i];
    }
    free(manager->groups);
    manager->groups = charges;
    manager->group_count = groups.count;
    return true;
}

static bool is_due(struct manager *manager, struct charge *charge) {
    if (charge->start_due > clock_steady() || charge->state.alive || charge->child > 0)
        return false;
    if (!process_is_held(manager->home, charge->group.name))
        return true;
    charge->start_due = NEVER;
    return false;
}

static void start_process(struct manager *manager, struct charge *charge) {
    struct error failure;
    charge->start_due = NEVER;
    charge->launched = clock_steady();
    pid_t child = process_start(manager->home, charge->group.name, &failure);
    if (child < 0)
        charge_record(manager, charge, &failure);
    charge->child = MAX(child, 0);
}

static void start_pump(struct manager *manager, struct charge *charge) {
    const struct charge *link = &manager->link;
    struct error failure = link->state.status.error;
    bool link_failed = !link->state.alive && link->child == 0 && !link->state.killed &&
                       link->state.status.phase == GROUP_ABENDED;
    json_auto_t *request = json_pack("{s:s,s:s}", "request", "start", "group", charge->group.name);
    json_auto_t *reply =
        link_failed ? NULL : home_ask(manager->home, LINK_NAME, request, LINK_PATIENCE, &failure);
    if (reply == NULL && !link_failed && failure.code == ERROR_TRANSIENT) {
        charge->start_due = clock_steady() + LINK_CHECK_INTERVAL;
        return;
    }
    charge->start_due = NEVER;
    charge->launched = clock_steady();
    int64_t before = charge->state.status.updated;
    presence_read(manager->home, charge->group.name, &charge->state);
    if (reply == NULL && charge->state.status.updated == before)
        charge_record(manager, charge, &failure);
}

static void tend_link(struct manager *manager) {
    struct charge *link = &manager->link;
    bool wanted = manager->accepts_pumps;
    for (size_t i = 0; i < manager->group_count; i++)
        wanted |= manager->groups[i].group.kind == GROUP_PUMP &&
                  manager->groups[i].start_due <= clock_steady();
    if (link->state.alive || link->child > 0)
        return;
    if (wanted && (link->start_due == NEVER || link->start_due <= clock_steady()))
        start_process(manager, link);
    else if (link->start_due <= clock_steady())
        link->start_due = NEVER;
}

static void for_each_charge(struct manager *manager,
                            void (*act)(struct manager *manager, struct charge *charge)) {
    act(manager, &manager->link);
    for (size_t i = 0; i < manager->group_count; i++)
        act(manager, &manager->groups[i]);
}

int64_t supervise(struct manager *manager) {
    for_each_charge(manager, charge_observe);
    if (manager->finished)
        return NEVER;
    for_each_charge(manager, companion_tend);
    tend_link(manager);
    int64_t next = manager->link.start_due;
    for (size_t i = 0; i < manager->group_count; i++) {
        struct charge *charge = &manager->groups[i];
        if (is_due(manager, charge))
            (charge->group.kind == GROUP_PUMP ? start_pump : start_process)(manager, charge);
        next = MIN(next, charge->start_due);
    }
    return next;
}

/* Wipes the end of an earlier run, so that nobody takes it for this run's. */
static void forget_end(struct manager *manager, struct charge *charge) {
    if (!charge->state.alive && charge->state.status.phase == GROUP_ABENDED)
        charge_record(manager, charge, NULL);
}

void supervise_begin(struct manager *manager) {
    manager->link = (struct charge){.group.name = LINK_NAME, .is_link = true, .start_due = NEVER};
    presence_read(manager->home, LINK_NAME, &manager->link.state);
    forget_end(manager, &manager->link);
    for (size_t i = 0; i < manager->group_count; i++) {
        struct charge *charge = &manager->groups[i];
        struct error ignored;
        presence_read(manager->home, charge->group.name, &charge->state);
        bool starts = charge_autostarts(manager, &charge->group);
        if (starts || charge->group.kind == GROUP_COLLECTOR)
            forget_end(manager, charge);
        if (starts)
            process_hold(manager->home, charge->group.name, false, &ignored);
        if (charge->state.alive) {
            charge->has_run = true;
            log_info(EVENT_STARTED, "%s %s is already running, as process %d",
                     charge_program(charge), charge->group.name, charge->state.status.pid);
        } else if (starts) {
            charge->start_due = 0;
        }
    }
}

static void describe_link(const struct manager_config *config, struct buffer *out) {
    const struct link_config *link = &config->link;
    const char *texts[] = {link->key_file, link->listen, link->dpdk_device, link->dpdk_address,
                           link->dpdk_gateway};
    buffer_printf(out, "%d %d %d %d %d %d", config->port, link->kind, link->mtu, link->vlan,
                  link->queues, link->megabits);
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        buffer_printf(out, "\n%s", texts[i] != NULL ? texts[i] : "");
    for (const struct access_rule *rule = config->access;
         rule != NULL && rule < config->access + config->access_count; rule++)
        buffer_printf(out, "\n%s %s %s %d %d", rule->program, rule->address, rule->user,
                      rule->priority, rule->deny);
}

/* Such a home was not brought from GoldenGate, and its PORT is no wish to listen. */
static bool is_shorthand(struct home *home) {
    AUTO_FREE char *role = NULL;
    struct error ignored;
    return registry_setting(home, ROLE_SETTING, &role, &ignored) && role != NULL;
}

void supervise_link_settings(struct manager *manager) {
    AUTO_BUFFER settings = {};
    describe_link(&manager->config->manager, &settings);
    struct error ignored; /* a pump that needs the key reports why there is none */
    const struct link_config *link = &manager->config->manager.link;
    manager->has_home_key = default_key_is_in(manager->home);
    struct default_key key;
    bool has_default_key = link->key_file == NULL && !is_shorthand(manager->home) &&
                           default_key_find(manager->home, &key, &ignored);
    if (has_default_key)
        buffer_printf(&settings, "\n%s", key.path);
    manager->accepts_pumps = link->listen != NULL || (has_default_key && link_may_listen(link));
    AUTO_FREE char *before = NULL;
    if (!registry_setting(manager->home, LINK_SETTINGS, &before, &ignored) ||
        (before != NULL && strcmp(before, buffer_text(&settings)) == 0))
        return;
    for (size_t i = 0; i < manager->group_count; i++)
        if (manager->groups[i].group.kind == GROUP_PUMP && manager->groups[i].state.alive)
            manager->groups[i].start_due = 0;
    process_stop(manager->home, LINK_NAME);
    registry_set(manager->home, LINK_SETTINGS, buffer_text(&settings), &ignored);
}

void supervise_key(struct manager *manager) {
    if (default_key_is_in(manager->home) != manager->has_home_key)
        supervise_link_settings(manager);
}

static void await_child(UNUSED struct manager *manager, struct charge *charge) {
    if (charge->child > 0)
        waitpid(charge->child, NULL, 0);
    charge->child = 0;
}

/* A child that has not published a status has done no work, and would take its lock after it has
 * been found stopped. */
static void kill_if_unborn(struct manager *manager, struct charge *charge) {
    presence_read(manager->home, charge->group.name, &charge->state);
    if (charge->child > 0 && charge->state.status.pid != charge->child) {
        kill(charge->child, SIGKILL);
        await_child(manager, charge);
    }
}

static bool link_is_idle(struct manager *manager) {
    for (size_t i = 0; i < manager->group_count; i++) {
        const struct charge *charge = &manager->groups[i];
        if (charge->state.alive &&
            (charge->group.kind == GROUP_PUMP || charge->group.kind == GROUP_COLLECTOR))
            return false;
    }
    return true;
}

void supervise_end(struct manager *manager) {
    if (!manager->stop_groups) {
        if (link_is_idle(manager)) {
            kill_if_unborn(manager, &manager->link);
            process_stop(manager->home, LINK_NAME);
        }
        return;
    }
    for_each_charge(manager, kill_if_unborn);
    struct error error;
    if (process_stop_all(manager->home, &error))
        for_each_charge(manager, await_child);
    else
        log_failure(LOG_LEVEL_WARNING, EVENT_STOPPED, &error);
}
