#include "control/monitor/bottleneck.h"

#include "control/manager/meter.h"
#include "control/workers/tuning.h"
#include "dataplane/base/clock.h"
#include "dataplane/trail/files.h"

#include <stdarg.h>
#include <stdio.h>

#define BEHIND_FROM (2 * SECOND)
#define LONG_BATCH (2 * SECOND)
#define BUSY 0.6
#define TARGET_HINT "; look for a lock or a slow statement in the target's pg_stat_activity"
#define LONGEST_ESTIMATE 1e9 /* seconds */

int64_t bottleneck_own_lag(const struct group_view *view) {
    int64_t finished = (int64_t)view->values[COUNTER_SOURCE_TIME];
    struct mark head;
    struct error ignored;
    if (view->group.input[0] == '\0' || finished == 0 ||
        !trail_head(view->group.input, &head, &ignored))
        return view->lag;
    return MIN(view->lag, MAX(head.time - finished, 0));
}

int64_t bottleneck_target_lag(const struct group_view *view) {
    const struct group_status *status = &view->state.status;
    if (view->group.kind != GROUP_PUMP || status->progress.applied.time == 0)
        return view->lag;
    return MAX(meter_age(view->values, status->progress.applied.time, 0), view->lag);
}

int64_t bottleneck_total_lag(const struct overview *overview) {
    int64_t lag = 0;
    for (size_t i = 0; i < overview->count; i++)
        if (!overview->groups[i].group.task)
            lag = MAX(lag, bottleneck_target_lag(&overview->groups[i]));
    return lag;
}

/* How long the target has had the batch in hand; 0 if it has none. */
static int64_t batch_age(const struct group_view *view) {
    int64_t since = (int64_t)view->values[COUNTER_TARGET_SINCE];
    return view->state.alive && since != 0 ? clock_wall() - since : 0;
}

/* How long ago the group last finished anything. */
static int64_t silence(const struct group_view *view) {
    return clock_wall() - view->state.status.updated;
}

double bottleneck_share(const struct group_view *view, enum counter counter) {
    /* A batch's time is counted only as it ends. */
    if (counter == COUNTER_TARGET_TIME && batch_age(view) > LONG_BATCH)
        return 1;
    return MIN(view->rates[counter] / SECOND, 1);
}

PRINTF_LIKE(2, 3) static bool say(struct bottleneck *found, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(found->reason, sizeof found->reason, format, arguments);
    va_end(arguments);
    return true;
}

static bool explain_state(struct bottleneck *found) {
    const struct group_status *status = &found->view->state.status;
    switch (status->phase) {
    case GROUP_STOPPED:
        return say(found, "it is stopped");
    case GROUP_ABENDED:
        return say(found, "it has abended: %s", status->error.message);
    case GROUP_RETRYING:
        return say(found, "it is retrying: %s", status->error.message);
    default:
        if (status->activity[0] != '\0')
            return say(found, "%s", status->activity);
        return status->phase == GROUP_STARTING && say(found, "it is still starting");
    }
}

static bool explain_target(struct bottleneck *found) {
    const struct group_view *view = found->view;
    double share = bottleneck_share(view, COUNTER_TARGET_TIME);
    if (batch_age(view) > LONG_BATCH)
        return say(found, "it has waited %s for the target to finish one batch" TARGET_HINT,
                   amount_time(batch_age(view)).text);
    return share >= BUSY &&
           say(found, "it waits for the target database %.0f%% of the time", 100 * share);
}

static bool explain_link(struct bottleneck *found) {
    const struct group_view *view = found->view;
    uint64_t cap = view->values[COUNTER_BANDWIDTH];
    if (cap > 0 && view->rates[COUNTER_TRAIL_BYTES] >= BUSY * (double)cap)
        return say(found, "it sends at the bandwidth cap of %s/s; see \"strait tune %s\"",
                   amount_bytes((double)cap).text, tunables[SETTING_BANDWIDTH].name);
    return view->rates[COUNTER_TRAIL_BYTES] > 0 &&
           say(found,
               "the link carries %s/s, with a round trip of %.1f ms and %.0f losses a second",
               amount_bytes(view->rates[COUNTER_TRAIL_BYTES]).text,
               (double)view->values[COUNTER_ROUND_TRIP] / MILLISECOND, view->rates[COUNTER_LOSSES]);
}

static bool explain_load(struct bottleneck *found) {
    const struct group_view *view = found->view;
    double disk = bottleneck_share(view, COUNTER_SYNC_TIME);
    double loop = bottleneck_share(view, COUNTER_LOOP_TIME);
    if (loop >= BUSY)
        return say(found, "its loop uses %.0f%% of a CPU", 100 * loop);
    return disk >= BUSY &&
           say(found, "it waits for the trail's disk %.0f%% of the time", 100 * disk);
}

static const char *quiet_hint(enum group_kind kind) {
    if (kind == GROUP_EXTRACT)
        return "; the source may be decoding a large transaction";
    return kind == GROUP_REPLICAT ? TARGET_HINT : "; look at the network and the other host";
}

static void explain(struct bottleneck *found) {
    const struct group_view *view = found->view;
    const struct group_status *status = &view->state.status;
    enum group_kind kind = view->group.kind;
    int64_t quiet = silence(view);
    if (found->beyond && status->progress.failure.code != ERROR_NONE)
        say(found, "%s", status->progress.failure.message);
    else if (found->beyond)
        say(found,
            "changes arrive faster than they are applied; run \"strait status\" on that host");
    else if (explain_state(found) || explain_target(found) || explain_load(found) ||
             (kind == GROUP_PUMP && explain_link(found)))
        return;
    else if (kind == GROUP_COLLECTOR)
        say(found, "changes arrive late; run \"strait status\" on the sending host");
    else if (status->progress.loading)
        say(found, "it is loading tables");
    else if (quiet > BEHIND_FROM)
        say(found, "it has finished nothing for %s%s", amount_time(quiet).text, quiet_hint(kind));
    else if (kind == GROUP_EXTRACT)
        say(found, "it reads as fast as the source decodes its log");
    else
        say(found, "it is working through %s of trail", amount_bytes((double)view->backlog).text);
}

static double write_rate(const struct overview *overview, const char *trail) {
    for (size_t i = 0; i < overview->count; i++)
        if (strcmp(overview->groups[i].group.output, trail) == 0)
            return overview->groups[i].rates[COUNTER_TRAIL_BYTES];
    return 0;
}

/* A reader's backlog is known in bytes. Otherwise, the measure is how much faster than the clock
 * a stage moves through the source's time. */
static int64_t estimate(const struct overview *overview, const struct bottleneck *found) {
    const struct group_view *view = found->view;
    bool reads = view->group.input[0] != '\0';
    double left = reads ? (double)view->backlog : (double)view->lag;
    double gain = reads ? view->rates[COUNTER_TRAIL_BYTES] - write_rate(overview, view->group.input)
                        : view->rates[COUNTER_SOURCE_TIME] - SECOND;
    if (found->beyond || !view->state.alive || silence(view) > BEHIND_FROM || gain <= 0)
        return NO_ESTIMATE;
    return (int64_t)(MIN(left / gain, LONGEST_ESTIMATE) * SECOND);
}

void bottleneck_find(const struct overview *overview, struct bottleneck *found) {
    *found = (struct bottleneck){.catch_up = NO_ESTIMATE};
    if (bottleneck_total_lag(overview) < BEHIND_FROM)
        return;
    int64_t worst = -1;
    for (const struct group_view *view = overview->groups;
         view < overview->groups + overview->count; view++) {
        int64_t own = bottleneck_own_lag(view), beyond = bottleneck_target_lag(view) - view->lag;
        if (view->group.task || MAX(own, beyond) <= worst)
            continue;
        worst = MAX(own, beyond);
        found->view = view;
        found->beyond = beyond > own;
    }
    if (found->view == NULL)
        return;
    explain(found);
    found->catch_up = estimate(overview, found);
}
