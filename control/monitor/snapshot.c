#include "control/monitor/snapshot.h"

#include "control/home/registry.h"
#include "control/manager/meter.h"
#include "control/monitor/bottleneck.h"
#include "dataplane/base/clock.h"
#include "drivers/driver.h"

#include <sys/statvfs.h>

#define SNAPSHOT_VERSION 1

const char *const table_counter_names[TABLE_COUNTER_COUNT] = {
    [TABLE_INSERTS] = "inserts",           [TABLE_UPDATES] = "updates",
    [TABLE_DELETES] = "deletes",           [TABLE_TRUNCATES] = "truncates",
    [TABLE_DISCARDS] = "discards",         [TABLE_LOADED_ROWS] = "loaded_rows",
    [TABLE_TRANSACTIONS] = "transactions", [TABLE_BYTES] = "bytes",
    [TABLE_LOADING] = "loading",
};

json_t *snapshot_at(const json_t *object, const char *path) {
    size_t length = strcspn(path, ".");
    json_t *member = json_object_getn(object, path, length);
    return path[length] == '.' ? json_object_get(member, path + length + 1) : member;
}

double snapshot_number(const json_t *object, const char *path) {
    return json_number_value(snapshot_at(object, path));
}

const char *snapshot_text(const json_t *object, const char *path) {
    const char *text = json_string_value(snapshot_at(object, path));
    return text != NULL ? text : "";
}

json_t *snapshot_group(const json_t *snapshot, const char *name) {
    size_t i;
    json_t *group;
    json_array_foreach(json_object_get(snapshot, "groups"), i, group) {
        if (strcmp(snapshot_text(group, "name"), name) == 0)
            return group;
    }
    return NULL;
}

struct disk_space snapshot_disk(const struct home *home) {
    AUTO_FREE char *folder = home_path(home, "dirdat");
    struct statvfs disk;
    if (statvfs(folder, &disk) != 0)
        return (struct disk_space){};
    return (struct disk_space){disk.f_bavail * disk.f_frsize, disk.f_blocks * disk.f_frsize};
}

static void put(json_t *object, const char *name, json_t *value) {
    json_object_set_new(object, name, value);
}

static json_t *count_json(uint64_t count) {
    return json_integer((json_int_t)count);
}

static json_t *seconds_json(int64_t duration) {
    return duration >= 0 ? json_real((double)duration / SECOND) : json_null();
}

static json_t *ratio_json(uint64_t above, uint64_t below) {
    return above > 0 && below > 0 ? json_real((double)above / (double)below) : json_null();
}

static json_t *error_json(const struct error *error) {
    if (error->code == ERROR_NONE)
        return json_null();
    return json_pack("{s:o,s:o,s:o}", "message", request_text(error->message), "hint",
                     request_text(error->hint), "sqlstate", request_text(error->state));
}

static json_t *process_json(const struct presence_state *state) {
    return json_pack("{s:s,s:o,s:o}", "state", presence_phase_name(state->status.phase), "pid",
                     state->alive ? json_integer(state->status.pid) : json_null(), "error",
                     error_json(&state->status.error));
}

static json_t *position_json(const struct mark *mark) {
    if (mark->trail.identity == 0)
        return json_null();
    return json_pack("{s:I,s:I,s:s}", "seqno", (json_int_t)mark->trail.file, "rba",
                     (json_int_t)mark->trail.offset + mark->trail.index, "source",
                     driver_for("")->format_position(mark->source).text);
}

static json_t *table_json(const struct table_counters *table) {
    json_t *entry = json_pack("{s:o,s:o}", "source", request_text(table->source), "target",
                              request_text(table->target));
    for (enum table_counter counter = 0; counter < TABLE_COUNTER_COUNT; counter++)
        put(entry, table_counter_names[counter], count_json(table->values[counter]));
    return entry;
}

/* Each bucket counts all that is at most its bound; the last bound is null. */
static json_t *histogram_json(const struct counters *counters, enum histogram histogram) {
    struct histogram_values values = {};
    if (counters != NULL)
        counters_histogram(counters, histogram, &values);
    json_t *buckets = json_array();
    uint64_t count = 0;
    for (size_t i = 0; i < HISTOGRAM_BUCKETS; i++) {
        count += values.counts[i];
        json_t *bound = i + 1 < HISTOGRAM_BUCKETS ? seconds_json(histogram_bounds[i]) : json_null();
        json_array_append_new(buckets, json_pack("[o,o]", bound, count_json(count)));
    }
    return json_pack("{s:o,s:o,s:o}", "buckets", buckets, "count", count_json(count), "sum_seconds",
                     seconds_json((int64_t)values.sum));
}

static void add_tables_and_histograms(struct home *home, const char *name, bool details,
                                      json_t *group) {
    struct counters *counters = presence_counters(home, name);
    json_auto_t *loading = json_array(), *tables = json_array();
    const struct table_counters *table;
    for (size_t i = 0; counters != NULL && (table = counters_table_at(counters, i)) != NULL; i++) {
        if (table->values[TABLE_LOADING] != 0)
            json_array_append_new(loading, request_text(table->source));
        if (details)
            json_array_append_new(tables, table_json(table));
    }
    json_object_set(group, "loading_tables", loading);
    if (details) {
        json_object_set(group, "tables", tables);
        put(group, "lag_histogram", histogram_json(counters, HISTOGRAM_LAG));
        put(group, "sync_histogram", histogram_json(counters, HISTOGRAM_SYNC));
    }
    counters_close(counters);
}

static void add_figures(const struct group_view *view, json_t *group) {
    const uint64_t *values = view->values;
    put(group, "lag_seconds", seconds_json(view->lag));
    put(group, "own_lag_seconds", seconds_json(bottleneck_own_lag(view)));
    if (view->group.kind == GROUP_PUMP)
        put(group, "target_lag_seconds", seconds_json(bottleneck_target_lag(view)));
    put(group, "backlog_bytes", count_json(view->backlog));
    put(group, "transactions_per_second", json_real(view->rates[COUNTER_TRANSACTIONS]));
    put(group, "rows_per_second", json_real(view->rates[COUNTER_ROWS]));
    put(group, "bytes_per_second", json_real(view->rates[COUNTER_TRAIL_BYTES]));
    put(group, "compression_ratio",
        ratio_json(values[COUNTER_CHANGE_BYTES], values[COUNTER_TRAIL_BYTES]));
    put(group, "folding_ratio", ratio_json(values[COUNTER_ROWS], values[COUNTER_APPLIED_ROWS]));
    put(group, "busy",
        json_pack("{s:f,s:f,s:f}", "loop", bottleneck_share(view, COUNTER_LOOP_TIME), "disk",
                  bottleneck_share(view, COUNTER_SYNC_TIME), "target",
                  bottleneck_share(view, COUNTER_TARGET_TIME)));
    json_t *counters = json_object();
    for (enum counter counter = 0; counter < COUNTER_COUNT; counter++)
        put(counters, counter_name(counter), count_json(values[counter]));
    put(group, "counters", counters);
}

static json_t *trail_json(struct home *home, const char *trail) {
    AUTO_FREE char *name = *trail != '\0' ? home_trail_name(home, trail) : NULL;
    return name != NULL ? request_text(name) : json_null();
}

static json_t *group_json(struct home *home, const struct group_view *view, bool details) {
    const struct group_status *status = &view->state.status;
    json_t *group = json_pack("{s:s,s:s,s:b}", "name", view->group.name, "kind",
                              group_kind_name(view->group.kind), "task", view->group.task);
    json_object_update_new(group, process_json(&view->state));
    bool abend = progress_has_abend(&status->progress);
    put(group, "target_error", abend ? error_json(&status->progress.failure) : json_null());
    put(group, "target_retry", abend ? json_null() : error_json(&status->progress.failure));
    put(group, "activity", request_text(status->activity));
    put(group, "input", trail_json(home, view->group.input));
    put(group, "output", trail_json(home, view->group.output));
    put(group, "position", position_json(&status->done));
    put(group, "loading", json_boolean(status->progress.loading));
    add_figures(view, group);
    add_tables_and_histograms(home, view->group.name, details, group);
    return group;
}

static json_t *bottleneck_json(const struct overview *overview) {
    struct bottleneck found;
    bottleneck_find(overview, &found);
    if (found.view == NULL)
        return json_null();
    return json_pack("{s:s,s:s,s:o,s:o}", "group", found.view->group.name, "stage",
                     found.beyond ? "target" : group_kind_name(found.view->group.kind), "reason",
                     request_text(found.reason), "catch_up_seconds", seconds_json(found.catch_up));
}

/* The time to a full disk supposes that nothing is purged, as is so while a reader stands still. */
static json_t *disk_json(struct home *home, const struct overview *overview) {
    struct disk_space disk = snapshot_disk(home);
    double rate = 0;
    for (size_t i = 0; i < overview->count; i++)
        if (overview->groups[i].group.output[0] != '\0')
            rate += overview->groups[i].rates[COUNTER_TRAIL_BYTES];
    json_t *left = json_null();
    if (disk.total > 0 && disk.free == 0)
        left = json_real(0);
    else if (rate > 0)
        left = json_real((double)disk.free / rate);
    return json_pack("{s:o,s:o,s:f,s:o}", "free_bytes", count_json(disk.free), "total_bytes",
                     count_json(disk.total), "bytes_per_second", rate, "full_seconds", left);
}

json_t *snapshot_take(struct home *home, bool details, struct error *error) {
    AUTO_OVERVIEW overview = {};
    if (!overview_take(home, &overview, error))
        return NULL;
    json_t *snapshot = json_pack("{s:i,s:o,s:s}", "version", SNAPSHOT_VERSION, "home",
                                 request_text(home_folder(home)), "instance", home_instance(home));
    put(snapshot, "url", overview.url[0] != '\0' ? request_text(overview.url) : json_null());
    put(snapshot, "manager", process_json(&overview.manager));
    put(snapshot, "link", process_json(&overview.link));
    put(snapshot, "lag_seconds", seconds_json(bottleneck_total_lag(&overview)));
    put(snapshot, "bottleneck", bottleneck_json(&overview));
    put(snapshot, "disk", disk_json(home, &overview));
    json_t *groups = json_array();
    for (size_t i = 0; i < overview.count; i++)
        json_array_append_new(groups, group_json(home, &overview.groups[i], details));
    put(snapshot, "groups", groups);
    put(snapshot, "notes", notes_write(&overview, snapshot));
    return snapshot;
}
