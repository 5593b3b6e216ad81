/* START, STOP and KILL, of groups and of the Manager. */
#include "control/home/presence.h"
#include "control/manager/process.h"
#include "control/shell/position.h"
#include "dataplane/base/clock.h"
#include "dataplane/base/file.h"

#include <signal.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#define ANSWER_PATIENCE (30 * SECOND)
/* How long START watches for an early abend. */
#define START_PATIENCE (3 * SECOND)
#define CHECK_INTERVAL (2 * MILLISECOND)

static bool is_alive(struct home *home, const char *name) {
    struct presence_state state;
    presence_read(home, name, &state);
    return state.alive;
}

static bool ask_manager(struct line *line, json_t *request, struct error *error) {
    json_auto_t *owned = request;
    json_auto_t *reply = home_ask(line->home, MANAGER_NAME, owned, ANSWER_PATIENCE, error);
    if (reply == NULL && !is_alive(line->home, MANAGER_NAME))
        return error_refuse(error, "Start it with START MGR.", "the Manager is not running");
    return reply != NULL;
}

static bool await_manager(struct home *home, pid_t child, struct error *error) {
    for (;; usleep(CHECK_INTERVAL)) {
        int status = 0;
        bool ended = waitpid(child, &status, WNOHANG) != 0;
        struct presence_state state;
        presence_read(home, MANAGER_NAME, &state);
        if (state.status.phase == GROUP_RUNNING)
            return true;
        if (!ended)
            continue;
        *error = state.status.error;
        if (state.status.pid != child)
            process_explain_exit(home, MANAGER_NAME, status, error);
        return error_wrap(error, "the Manager did not start");
    }
}

bool command_start_manager(struct line *line, struct error *error) {
    if (!line_end(line, error))
        return false;
    if (is_alive(line->home, MANAGER_NAME)) {
        puts("Manager is already running.");
        return true;
    }
    pid_t child = process_start(line->home, MANAGER_NAME, error);
    if (child < 0 || !await_manager(line->home, child, error))
        return false;
    puts("Manager started.");
    return true;
}

bool command_stop_manager(struct line *line, struct error *error) {
    if (!line_end(line, error))
        return false;
    if (!is_alive(line->home, MANAGER_NAME)) {
        puts("Manager is already stopped.");
        return true;
    }
    if (!session_confirm(line, "Groups keep running, but nothing restarts them. Stop the Manager"))
        return true;
    puts("Sending STOP request to MANAGER ...");
    if (!ask_manager(line, json_pack("{s:s}", "request", "stop"), error))
        return false;
    if (!process_await_end(line->home, MANAGER_NAME, clock_steady() + ANSWER_PATIENCE))
        return error_set(error, ERROR_FAILED, "the Manager has not stopped yet");
    puts("Request processed.\nManager stopped.");
    return true;
}

bool command_refresh_manager(struct line *line, struct error *error) {
    if (!line_end(line, error) ||
        !ask_manager(line, json_pack("{s:s}", "request", "refresh"), error))
        return false;
    puts("Manager has read its parameters again.");
    return true;
}

struct start {
    struct order order; /* what the options add */
    int64_t began;
    struct group_list started;
};

static bool read_start_options(struct line *line, struct order *order, struct error *error) {
    if (line_accept(line, "SKIPTRANSACTION")) {
        order->skips_one = true;
    } else {
        order->after_source = line_accept(line, "AFTERCSN");
        if ((order->after_source || line_accept(line, "ATCSN")) &&
            !position_read_source(line, &order->from_source, error))
            return false;
    }
    return line_end(line, error);
}

static bool add_to_order(struct line *line, const struct group *group, const struct order *more,
                         struct error *error) {
    if (group->kind != GROUP_REPLICAT)
        return error_refuse(
            error, "ALTER EXTRACT moves an Extract forwards.",
            "ATCSN, AFTERCSN and SKIPTRANSACTION are for a Replicat, and %s is none", group->name);
    AUTO_CLOSE int lock = groups_hold(line, group, error);
    struct order order;
    if (lock < 0 || !order_read(line->home, group->name, &order, error))
        return false;
    order.skips_one = more->skips_one;
    order.from_source = more->from_source;
    order.after_source = more->after_source;
    return order_write(line->home, group->name, &order, error);
}

static bool start_group(struct line *line, const struct group *group, void *context,
                        struct error *error) {
    struct start *start = context;
    if (order_is_empty(&start->order) && is_alive(line->home, group->name)) {
        printf("%s %s is already running.\n", group_program(group->kind), group->name);
        return true;
    }
    if ((!order_is_empty(&start->order) && !add_to_order(line, group, &start->order, error)) ||
        !ask_manager(line, json_pack("{s:s,s:s}", "request", "start", "group", group->name), error))
        return false;
    printf("Sending START request to MANAGER ...\n%s %s starting\n", group_program(group->kind),
           group->name);
    ARRAY_PUSH(start->started.items, start->started.count) = *group;
    return true;
}

static bool await_start(struct line *line, const struct group *group, void *context,
                        struct error *error) {
    const struct start *start = context;
    for (; clock_wall() < start->began + START_PATIENCE; usleep(CHECK_INTERVAL)) {
        struct presence_state state;
        presence_read(line->home, group->name, &state);
        const struct group_status *status = &state.status;
        if (status->updated < start->began || status->phase == GROUP_STARTING)
            continue;
        if (status->phase != GROUP_ABENDED || (status->has_run && status->started >= start->began))
            return true;
        *error = status->error;
        return error_wrap(error, "%s %s abended", group_program(group->kind), group->name);
    }
    return true;
}

bool command_start(struct line *line, struct error *error) {
    AUTO_GROUPS groups = {};
    struct start start = {.began = clock_wall()};
    /* The Manager is asked first, so that no order is left behind for some later start. */
    if (!line_groups(line, false, &groups, error) ||
        !read_start_options(line, &start.order, error) ||
        !ask_manager(line, json_pack("{s:s}", "request", "status"), error))
        return false;
    line_for_each(line, &groups, start_group, &start, error);
    line_for_each(line, &start.started, await_start, &start, error);
    group_list_free(&start.started);
    return true;
}

/* A pump or collector shares its process, so it is only ever asked. */
static bool halt(struct home *home, const struct group *group, bool killing, struct error *error) {
    if (!process_hold(home, group->name, true, error))
        return false;
    if (group->kind == GROUP_PUMP || group->kind == GROUP_COLLECTOR)
        json_decref(home_tell(home, group->name, "stop", ANSWER_PATIENCE, error));
    else if (killing)
        process_signal(home, group->name, SIGKILL);
    else
        process_stop(home, group->name);
    return process_await_end(home, group->name, clock_steady() + ANSWER_PATIENCE) ||
           error_refuse(error, "INFO shows what it is waiting for.", "%s %s has not stopped yet",
                        group_program(group->kind), group->name);
}

bool lifecycle_stop_own_pump(struct line *line, const struct group *group, struct group *pump) {
    struct error ignored;
    const char *name = arena_printf(&line->arena, "%s" OWN_PUMP_SUFFIX, group->name);
    if (!registry_find(line->home, name, pump, &ignored))
        return false;
    halt(line->home, pump, false, &ignored);
    return true;
}

bool lifecycle_stop(struct line *line, const struct group *group, UNUSED void *context,
                    struct error *error) {
    bool alive = is_alive(line->home, group->name);
    if (alive)
        printf("Sending STOP request to %s %s ...\n", group_program(group->kind), group->name);
    if (!halt(line->home, group, false, error))
        return false;
    struct group pump;
    lifecycle_stop_own_pump(line, group, &pump);
    if (alive)
        puts("Request processed.");
    else
        printf("%s %s is already stopped.\n", group_program(group->kind), group->name);
    return true;
}

static bool kill_group(struct line *line, const struct group *group, void *context,
                       struct error *error) {
    if (!is_alive(line->home, group->name))
        return lifecycle_stop(line, group, context, error);
    struct error cause;
    error_refuse(&cause, "Start it again: it resumes from its checkpoint.", "killed from ggsci");
    if (!halt(line->home, group, true, error) ||
        !presence_record(line->home, group->name, &cause, error))
        return false;
    printf("Killed %s %s.\n", group_program(group->kind), group->name);
    return true;
}

static bool end_groups(struct line *line, group_action *action, struct error *error) {
    AUTO_GROUPS groups = {};
    return line_groups(line, false, &groups, error) && line_end(line, error) &&
           line_for_each(line, &groups, action, NULL, error);
}

bool command_stop(struct line *line, struct error *error) {
    return end_groups(line, lifecycle_stop, error);
}

bool command_kill(struct line *line, struct error *error) {
    return end_groups(line, kill_group, error);
}
