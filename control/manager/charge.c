/* Notices that a process has ended, and decides whether and when it starts again. */
#include "control/home/registry.h"
#include "control/manager/console.h"
#include "control/manager/process.h"
#include "control/manager/state.h"
#include "dataplane/base/clock.h"
#include "dataplane/base/log.h"
#include "dataplane/trail/files.h"

#include <signal.h>
#include <sys/wait.h>

/* A process that keeps dying within moments of its start is restarted after a pause. */
#define QUICK_DEATH (200 * MILLISECOND)
#define QUICK_DEATH_LIMIT 10
#define QUICK_DEATH_PAUSE SECOND
#define LINK_RETRY_PAUSE (5 * SECOND)

const char *charge_program(const struct charge *charge) {
    return charge->is_link ? "Process" : group_program(charge->group.kind);
}

static bool is_named(const struct group_pattern *pattern, const struct group *group) {
    bool kind_fits = group->kind == GROUP_REPLICAT ? pattern->replicats : pattern->extracts;
    return kind_fits && group->kind != GROUP_COLLECTOR && !group->task &&
           wildcard_matches(pattern->name, group->name);
}

/* The last line that names a group is the one in force. */
static const struct restart_rule *restart_rule(const struct manager *manager,
                                               const struct group *group) {
    const struct manager_config *config = &manager->config->manager;
    for (size_t i = config->restart_count; i-- > 0;)
        if (is_named(&config->restarts[i].groups, group))
            return &config->restarts[i];
    return NULL;
}

bool charge_autostarts(const struct manager *manager, const struct group *group) {
    const struct manager_config *config = &manager->config->manager;
    char owner[GROUP_NAME_SIZE];
    for (size_t i = 0; i < config->autostart_count && !group_pump_owner(group, owner); i++)
        if (is_named(&config->autostart[i], group))
            return true;
    return false;
}

void charge_record(struct manager *manager, struct charge *charge, const struct error *failure) {
    struct error ignored; /* it has started meanwhile, or its own start will fail the same way */
    if (failure != NULL)
        log_write(LOG_LEVEL_ERROR, EVENT_ABENDED, "%s %s abended: %s", charge_program(charge),
                  charge->group.name, failure->message);
    presence_record(manager->home, charge->group.name, failure, &ignored);
    presence_read(manager->home, charge->group.name, &charge->state);
}

static bool ends_the_run(const struct manager *manager, const struct charge *charge) {
    if (!manager->options.owns_groups)
        return false;
    enum group_kind kind = charge->group.kind;
    if (!charge->has_run && (charge->is_link || kind == GROUP_EXTRACT || kind == GROUP_PUMP))
        return true;
    struct mark head;
    struct error ignored;
    return !trail_head(manager->options.first_trail, &head, &ignored) || head.trail.identity == 0;
}

static void restart_now(struct charge *charge) {
    int64_t now = clock_steady();
    charge->quick_deaths = now - charge->launched < QUICK_DEATH ? charge->quick_deaths + 1 : 0;
    charge->start_due = now + (charge->quick_deaths > QUICK_DEATH_LIMIT ? QUICK_DEATH_PAUSE : 0);
}

/* The first restart is not counted. */
static void restart_by_rule(struct manager *manager, struct charge *charge) {
    const struct restart_rule *rule = restart_rule(manager, &charge->group);
    if (rule == NULL)
        return;
    int64_t now = clock_steady();
    if (charge->restarts == 0 || now - charge->counted_from >= rule->reset) {
        charge->restarts = 0;
        charge->counted_from = now;
    }
    if (charge->restarts++ <= rule->retries)
        charge->start_due = now + rule->wait;
    else
        log_warning(EVENT_ABENDED,
                    "%s %s stays abended: AUTORESTART's %d retries are used up. Mend the cause, "
                    "then START it in ggsci",
                    charge_program(charge), charge->group.name, rule->retries);
}

static void handle_kill(struct manager *manager, struct charge *charge) {
    if (charge->group.kind == GROUP_COLLECTOR) {
        charge_record(manager, charge, NULL); /* its pump starts it again */
        return;
    }
    log_warning(EVENT_ABENDED, "%s %s abended: %s", charge_program(charge), charge->group.name,
                charge->state.status.error.message);
    if (charge->is_link || manager->options.owns_groups)
        restart_now(charge);
    else
        restart_by_rule(manager, charge);
}

static void handle_abend(struct manager *manager, struct charge *charge) {
    struct error cause = charge->state.status.error;
    if (ends_the_run(manager, charge)) {
        if (!manager->finished)
            manager->failure = cause;
        manager->finished = manager->stop_groups = true;
        return;
    }
    if (manager->options.console &&
        strncmp(charge->last_shown, cause.message, sizeof charge->last_shown - 1) != 0) {
        text_format(charge->last_shown, sizeof charge->last_shown, "%s", cause.message);
        error_wrap(&cause, "%s %s abended", charge_program(charge), charge->group.name);
        text_flatten(cause.message);
        console_show_failure(&cause);
    }
    if (charge->is_link)
        charge->start_due = clock_steady() + LINK_RETRY_PAUSE;
    else
        restart_by_rule(manager, charge);
}

/* A child that ends before it publishes a status leaves no trace but its exit status. */
static void reap(struct manager *manager, struct charge *charge) {
    int status = 0;
    pid_t child = charge->child;
    bool ended = child > 0 && waitpid(child, &status, WNOHANG) != 0;
    presence_read(manager->home, charge->group.name, &charge->state);
    if (!ended)
        return;
    charge->child = 0;
    if (charge->state.alive || charge->state.status.pid == child)
        return;
    if (WIFSIGNALED(status) && (WTERMSIG(status) == SIGKILL || WTERMSIG(status) == SIGTERM)) {
        restart_now(charge);
        return;
    }
    struct error failure;
    process_explain_exit(manager->home, charge->group.name, status, &failure);
    charge_record(manager, charge, &failure);
}

void charge_observe(struct manager *manager, struct charge *charge) {
    reap(manager, charge);
    const struct presence_state *state = &charge->state;
    charge->has_run |= state->status.has_run && state->status.started >= manager->started;
    if (state->alive && state->status.pid > 0 && state->status.phase != GROUP_STOPPED &&
        state->status.phase != GROUP_ABENDED)
        charge->start_due = NEVER;
    if (state->alive || charge->child > 0 || state->status.updated == charge->end_handled)
        return;
    charge->end_handled = state->status.updated;
    if (charge->start_due != NEVER)
        return;
    if (state->killed)
        handle_kill(manager, charge);
    else if (state->status.phase == GROUP_ABENDED)
        handle_abend(manager, charge);
    else if (manager->options.owns_groups && charge_autostarts(manager, &charge->group))
        restart_now(charge); /* a stray SIGTERM; STOP in ggsci holds the group */
}
