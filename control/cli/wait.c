/* `strait wait` asks each source where its log ends, and watches the counters of the groups behind
 * it until the targets have applied that much.
 *
 * It is often run right after a command that starts the instance, and may get there first. So what
 * it finds with no Manager running may be an earlier run's, and is believed only after a moment;
 * a Manager wipes the abends of the groups that it starts before it shows as running. */
#include "control/cli/wait.h"

#include "control/cli/verb.h"
#include "control/home/presence.h"
#include "control/home/registry.h"
#include "dataplane/base/clock.h"

#include <stdio.h>
#include <unistd.h>

#define PROGRESS_INTERVAL (2 * MILLISECOND)
#define HEALTH_INTERVAL (20 * MILLISECOND)
#define SLOWDOWN_AFTER (400 * MILLISECOND)
#define SLOWDOWN_MOST 10
/* How long an old abend, and how long something that should run and does not, is overlooked. */
#define ABEND_GRACE (2 * SECOND)
#define ABSENCE_GRACE (10 * SECOND)
#define LONGEST_TIMEOUT 1e9

struct source {
    char name[GROUP_NAME_SIZE];
    struct downstream *downstream;
    bool marked;
    struct source_position mark;
};

struct waiting {
    const char *folder;
    struct home *home;
    int64_t began, began_wall, deadline;
    int64_t last_whole; /* when nothing was last seen missing */
    bool trusted;       /* what the counters say is not an earlier run's */
    bool impatient;     /* a group that retries counts as missing */
    bool loading;
    struct source *sources;
    size_t source_count;
    struct error obstacle; /* why it is not done yet */
    struct error retry;    /* of a group behind a source, perhaps on another host */
};

enum outcome {
    OUTCOME_FAILED,
    OUTCOME_PENDING,
    OUTCOME_DONE,
};

static bool add_sources(struct waiting *waiting, const struct group_list *groups,
                        enum group_kind kind, struct error *error) {
    AUTO_GROUPS writers = {};
    for (size_t i = 0; i < groups->count; i++)
        if (groups->items[i].kind == kind && !groups->items[i].task &&
            !registry_outputs(waiting->home, groups->items[i].name, &writers, error))
            return false;
    for (size_t i = 0; i < writers.count; i++) {
        struct source *source = &ARRAY_PUSH(waiting->sources, waiting->source_count);
        *source =
            (struct source){.downstream = downstream_open(waiting->home, writers.items[i].output)};
        memcpy(source->name, writers.items[i].name, sizeof source->name);
    }
    return true;
}

/* A home with no Extract asks through its collectors. */
static bool choose_sources(struct waiting *waiting, const struct group_list *groups,
                           struct error *error) {
    return (waiting->source_count > 0 || add_sources(waiting, groups, GROUP_EXTRACT, error)) &&
           (waiting->source_count > 0 || add_sources(waiting, groups, GROUP_COLLECTOR, error));
}

static bool has_abended(const struct waiting *waiting, const struct presence_state *state) {
    return state->status.phase == GROUP_ABENDED && !state->killed &&
           (waiting->trusted || state->status.updated >= waiting->began_wall);
}

/* Fails on an abend, and otherwise notes the first thing that is in the way. */
static bool check_groups(struct waiting *waiting, const struct group_list *groups, bool managed,
                         struct error *error) {
    bool whole = managed || groups->count > 0;
    for (size_t i = groups->count; i-- > 0;) {
        const struct group *group = &groups->items[i];
        struct presence_state state;
        presence_read(waiting->home, group->name, &state);
        if (group->task || state.status.phase == GROUP_RUNNING)
            continue;
        whole &= state.alive || (managed && !state.killed);
        whole &= !waiting->impatient || state.status.error.code == ERROR_NONE;
        waiting->obstacle = state.status.error;
        if (waiting->obstacle.code == ERROR_NONE)
            error_set(&waiting->obstacle, ERROR_FAILED, "%s",
                      state.alive ? "it is starting" : "it is not running");
        error_wrap(&waiting->obstacle, "%s %s%s", group_program(group->kind), group->name,
                   state.status.phase == GROUP_ABENDED ? " abended" : "");
        if (has_abended(waiting, &state)) {
            *error = waiting->obstacle;
            return false;
        }
    }
    if (whole)
        waiting->last_whole = clock_steady();
    return true;
}

static bool is_any_alive(struct home *home, const struct group_list *groups) {
    struct presence_state state = {};
    for (size_t i = 0; i < groups->count && !state.alive; i++)
        presence_read(home, groups->items[i].name, &state);
    return state.alive;
}

static bool check_home(struct waiting *waiting, struct error *error) {
    struct presence_state manager;
    presence_read(waiting->home, MANAGER_NAME, &manager);
    if (manager.status.phase == GROUP_STARTING) {
        waiting->trusted = false;
        waiting->last_whole = clock_steady();
        error_set(&waiting->obstacle, ERROR_FAILED, "the instance is still starting");
        return true;
    }
    waiting->trusted = manager.alive || clock_steady() - waiting->began >= ABEND_GRACE;
    AUTO_GROUPS groups = {};
    if (!registry_list(waiting->home, &groups, error) || !choose_sources(waiting, &groups, error))
        return false;
    /* A Manager that could not start does not stop the groups of an earlier one. */
    if (has_abended(waiting, &manager) && !is_any_alive(waiting->home, &groups)) {
        *error = manager.status.error;
        return false;
    }
    error_set(&waiting->obstacle, ERROR_FAILED, "%s",
              waiting->source_count == 0 ? "nothing in this home captures or receives changes"
              : waiting->loading         ? "the load is not complete"
                                         : "the target has not caught up");
    if (waiting->retry.code != ERROR_NONE)
        waiting->obstacle = waiting->retry;
    return check_groups(waiting, &groups, manager.alive, error);
}

static bool check_health(struct waiting *waiting, struct error *error) {
    if (waiting->home == NULL)
        waiting->home = home_open(waiting->folder, false, &waiting->obstacle);
    if (waiting->home != NULL && !check_home(waiting, error))
        return false;
    bool unusable = waiting->home == NULL && waiting->obstacle.code != ERROR_MISSING;
    if (!unusable && clock_steady() - waiting->last_whole < ABSENCE_GRACE)
        return true;
    *error = waiting->obstacle;
    if (error->hint[0] == '\0')
        error_hint(error, "Start the instance, and wait again.");
    return false;
}

static enum outcome take_mark(struct waiting *waiting, struct source *source, struct error *error) {
    int64_t timeout = MAX(waiting->deadline - clock_steady(), SECOND);
    json_auto_t *reply = home_tell(waiting->home, source->name, "source.mark", timeout, error);
    if (reply == NULL)
        return error_is_retryable(error) ? OUTCOME_PENDING : OUTCOME_FAILED;
    source->marked = source_position_parse(request_member(reply, "position"), &source->mark);
    if (!source->marked)
        error_set(error, ERROR_FAILED, "%s did not give the source's position", source->name);
    return source->marked ? OUTCOME_DONE : OUTCOME_FAILED;
}

static enum outcome follow(struct waiting *waiting, struct source *source, struct error *error) {
    if (!source->marked && take_mark(waiting, source, error) == OUTCOME_FAILED)
        return OUTCOME_FAILED;
    struct progress progress;
    downstream_read(source->downstream, &progress);
    if (source->marked && !progress.loading &&
        source_position_compare(progress.applied.source, source->mark) >= 0)
        return OUTCOME_DONE;
    waiting->loading |= progress.loading;
    if (progress.failure.code == ERROR_TRANSIENT)
        waiting->retry = progress.failure;
    if (!progress_has_abend(&progress) || !waiting->trusted)
        return OUTCOME_PENDING;
    *error = progress.failure;
    return OUTCOME_FAILED;
}

/* A long wait looks less often, so that it takes little CPU from what it waits for. */
static int64_t stretch(const struct waiting *waiting, int64_t interval) {
    int64_t factor = (clock_steady() - waiting->began) / SLOWDOWN_AFTER;
    return interval * MIN(MAX(factor, 1), SLOWDOWN_MOST);
}

static bool wait_for_targets(struct waiting *waiting, struct error *error) {
    for (int64_t health_due = 0;; usleep((useconds_t)stretch(waiting, PROGRESS_INTERVAL))) {
        if (clock_steady() >= health_due) {
            if (!check_health(waiting, error))
                return false;
            health_due = clock_steady() + stretch(waiting, HEALTH_INTERVAL);
        }
        waiting->loading = false;
        waiting->retry.code = ERROR_NONE;
        enum outcome outcome = waiting->source_count > 0 ? OUTCOME_DONE : OUTCOME_PENDING;
        for (size_t i = 0; i < waiting->source_count && outcome != OUTCOME_FAILED; i++) {
            enum outcome own = follow(waiting, &waiting->sources[i], error);
            outcome = MIN(outcome, own);
        }
        if (outcome != OUTCOME_PENDING)
            return outcome == OUTCOME_DONE;
        if (clock_steady() >= waiting->deadline) {
            *error = waiting->obstacle;
            return error_wrap(error, "timed out after %.1f seconds",
                              (double)(clock_steady() - waiting->began) / SECOND);
        }
    }
}

/* What one peer has applied can give its own Extract something to do, such as a table to open. */
static bool wait_for_answers(struct waiting *waiting, struct error *error) {
    for (size_t i = 0; i < waiting->source_count; i++)
        waiting->sources[i].marked = false;
    return waiting->source_count == 1 || wait_for_targets(waiting, error);
}

static bool wait_for_all(struct waiting *waiting, double timeout, struct error *error) {
    waiting->began = waiting->last_whole = clock_steady();
    waiting->began_wall = clock_wall();
    waiting->deadline = waiting->began + (int64_t)(timeout * SECOND);
    bool done = wait_for_targets(waiting, error) && wait_for_answers(waiting, error);
    for (size_t i = 0; i < waiting->source_count; i++)
        downstream_close(waiting->sources[i].downstream);
    free(waiting->sources);
    home_close(waiting->home);
    return done;
}

bool wait_while_healthy(const char *folder, struct error *error) {
    struct waiting waiting = {.folder = folder, .impatient = true};
    return wait_for_all(&waiting, LONGEST_TIMEOUT, error);
}

static bool run_wait(const struct arguments *arguments, struct error *error) {
    const char *text = arguments_value(arguments, "timeout");
    char *end = NULL;
    double timeout = text != NULL ? strtod(text, &end) : LONGEST_TIMEOUT;
    if (text != NULL && (end == text || *end != '\0' || !(timeout >= 0)))
        return error_set(error, ERROR_USAGE, "--timeout takes a number of seconds, not \"%s\"",
                         text);
    struct waiting waiting = {.folder = arguments->home};
    bool done = wait_for_all(&waiting, MIN(timeout, LONGEST_TIMEOUT), error);
    if (arguments_has(arguments, "json")) {
        json_auto_t *report = json_pack("{s:b,s:f,s:o}", "caught_up", done, "seconds",
                                        (double)(clock_steady() - waiting.began) / SECOND, "error",
                                        done ? json_null() : request_text(error->message));
        json_dumpf(report, stdout, JSON_REAL_PRECISION(9));
        putchar('\n');
    }
    return done;
}

const struct verb verb_wait = {
    .name = "wait",
    .summary = "Wait until the target has all that the source has committed",
    .description =
        "Exits 0 once the load is complete, indexes included, and all that the source committed\n"
        "before the call is committed on the target. It waits for an instance that is still\n"
        "starting, and fails at once with the cause if a group has stopped on an error.",
    .options =
        (const struct verb_option[]){
            {.name = "timeout", .value = "SECONDS", .help = "Fail after this long"},
            OPTION_JSON,
            {},
        },
    .run = run_wait,
};
