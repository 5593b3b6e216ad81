#include "control/monitor/health.h"

#include "control/manager/meter.h"
#include "control/monitor/snapshot.h"

#include <ctype.h>

const struct thresholds usual_thresholds = {
    .lag = {60, 300},
    .held = {10240, 51200},
    .disk = {1024, 256},
};

struct verdict {
    enum health health;
    struct buffer *summary;
};

const char *health_name(enum health health) {
    static const char *const names[] = {"OK", "WARNING", "CRITICAL", "UNKNOWN"};
    return names[health];
}

/* A bar would start the figures, and a line break the long output. */
static void complain(struct verdict *verdict, enum health health, const char *subject,
                     const char *complaint, const char *cause) {
    if (health == HEALTH_OK)
        return;
    buffer_printf(verdict->summary, "%s%s %s%s", verdict->health != HEALTH_OK ? "; " : "", subject,
                  complaint, *cause != '\0' ? ": " : "");
    for (; *cause != '\0'; cause++)
        buffer_put_byte(verdict->summary,
                        *cause == '|' || iscntrl((unsigned char)*cause) ? ' ' : (uint8_t)*cause);
    verdict->health = MAX(verdict->health, health);
}

static enum health grade(double value, struct threshold most) {
    return value >= most.critical  ? HEALTH_CRITICAL
           : value >= most.warning ? HEALTH_WARNING
                                   : HEALTH_OK;
}

static bool is(const json_t *object, const char *path, const char *text) {
    return strcmp(snapshot_text(object, path), text) == 0;
}

static void judge_group(struct verdict *verdict, const json_t *group,
                        const struct thresholds *thresholds) {
    const char *name = snapshot_text(group, "name"), *cause = snapshot_text(group, "error.message");
    bool ends_by_itself =
        json_is_true(snapshot_at(group, "task")) || is(group, "kind", "collector");
    if (is(group, "state", "ABENDED"))
        complain(verdict, HEALTH_CRITICAL, name, "has abended", cause);
    else if (is(group, "state", "STOPPED") && !ends_by_itself)
        complain(verdict, HEALTH_CRITICAL, name, "is stopped", "");
    else if (is(group, "state", "RETRYING"))
        complain(verdict, HEALTH_WARNING, name, "is retrying", cause);
    else if (json_is_object(snapshot_at(group, "target_error")))
        complain(verdict, HEALTH_CRITICAL, name, "has a failed target",
                 snapshot_text(group, "target_error.message"));
    else if (json_is_object(snapshot_at(group, "target_retry")))
        complain(verdict, HEALTH_WARNING, name, "has a waiting target",
                 snapshot_text(group, "target_retry.message"));
    double held = snapshot_number(group, "counters.source_held_bytes");
    complain(verdict, grade(held / MIB, thresholds->held), name, "holds WAL on the source",
             amount_bytes(held).text);
}

enum health health_judge(const json_t *snapshot, const struct thresholds *thresholds,
                         struct buffer *summary) {
    struct verdict verdict = {.summary = summary};
    const json_t *groups = snapshot_at(snapshot, "groups");
    if (!json_is_integer(snapshot_at(snapshot, "manager.pid")))
        complain(&verdict, HEALTH_CRITICAL, "the Manager", "is not running", "");
    for (size_t i = 0; i < json_array_size(groups); i++)
        judge_group(&verdict, json_array_get(groups, i), thresholds);

    double lag = snapshot_number(snapshot, "lag_seconds");
    const char *stage = snapshot_text(snapshot, "bottleneck.group");
    AUTO_FREE char *behind =
        memory_printf("is %.3f s%s%s", lag, *stage != '\0' ? ", at " : "", stage);
    complain(&verdict, grade(lag, thresholds->lag), "lag", behind,
             snapshot_text(snapshot, "bottleneck.reason"));
    double room = snapshot_number(snapshot, "disk.free_bytes");
    struct threshold least = {-thresholds->disk.warning, -thresholds->disk.critical};
    complain(&verdict, grade(-room / MIB, least), "free disk", "is low", amount_bytes(room).text);
    if (verdict.health == HEALTH_OK)
        buffer_printf(summary, "%zu groups, and lag %s", json_array_size(groups), behind);
    return verdict.health;
}

void health_put_figures(const json_t *snapshot, const struct thresholds *thresholds,
                        struct buffer *out) {
    const json_t *groups = snapshot_at(snapshot, "groups");
    double backlog = 0, held = 0;
    for (size_t i = 0; i < json_array_size(groups); i++) {
        backlog += snapshot_number(json_array_get(groups, i), "backlog_bytes");
        held = MAX(held, snapshot_number(json_array_get(groups, i), "counters.source_held_bytes"));
    }
    buffer_printf(out, "lag=%.3fs;%g;%g;0 backlog=%.0fB;;;0 wal_held=%.0fB;%.0f;%.0f;0 ",
                  snapshot_number(snapshot, "lag_seconds"), thresholds->lag.warning,
                  thresholds->lag.critical, backlog, held, thresholds->held.warning * MIB,
                  thresholds->held.critical * MIB);
    buffer_printf(out, "disk_free=%.0fB;%.0f:;%.0f:;0",
                  snapshot_number(snapshot, "disk.free_bytes"), thresholds->disk.warning * MIB,
                  thresholds->disk.critical * MIB);
}
