#include "control/monitor/metrics.h"

#include "control/monitor/snapshot.h"
#include "dataplane/base/clock.h"

#define TIME_SUFFIX "_microseconds"

/* A number in a snapshot or in each of its groups. Where it is null, there is no sample. */
struct figure {
    const char *name, *path, *help;
};

static const struct figure home_figures[] = {
    {"end_to_end_lag_seconds", "lag_seconds", "From the source's commit to the slowest target"},
    {"catch_up_seconds", "bottleneck.catch_up_seconds", "Until the bottleneck has caught up"},
    {"disk_free_bytes", "disk.free_bytes", "Free space on the trails' disk"},
    {"disk_size_bytes", "disk.total_bytes", "The size of the trails' disk"},
    {"disk_full_seconds", "disk.full_seconds", "Until that disk is full, if nothing is purged"},
};

static const struct figure group_figures[] = {
    {"lag_seconds", "lag_seconds", "How far the group is behind the source; grows while it stalls"},
    {"own_lag_seconds", "own_lag_seconds", "The part of the lag that arises in this group"},
    {"backlog_bytes", "backlog_bytes", "Trail that the group has yet to finish"},
    {"compression_ratio", "compression_ratio", "Bytes of changes for each byte of trail"},
    {"folding_ratio", "folding_ratio", "Row changes for each row written to the target"},
};

static const struct {
    const char *name, *help;
    bool is_total;
} counter_facts[] = {
#define X(identifier, name, total, meaning) {name, meaning, total},
    COUNTER_LIST(X)
#undef X
};

static void put_heading(struct buffer *out, const char *name, const char *type, const char *help) {
    buffer_printf(out, "# HELP strait_%s %s.\n# TYPE strait_%s %s\n", name, help, name, type);
}

static void put_label(struct buffer *out, const char *name, const char *text) {
    buffer_printf(out, ",%s=\"", name);
    for (; *text != '\0'; text++) {
        if (strchr("\\\"\n", *text) != NULL)
            buffer_put_byte(out, '\\');
        buffer_put_byte(out, *text == '\n' ? 'n' : (uint8_t)*text);
    }
    buffer_put_byte(out, '"');
}

/* Leaves the labels open for more. A group's name needs no escapes. */
static void begin_sample(struct buffer *out, const char *name, const char *suffix,
                         const json_t *group) {
    buffer_printf(out, "strait_%s%s{group=\"%s\"", name, suffix, snapshot_text(group, "name"));
    put_label(out, "kind", snapshot_text(group, "kind"));
}

static void end_sample(struct buffer *out, double value) {
    buffer_printf(out, "} %.16g\n", value);
}

static void put_figure(struct buffer *out, const json_t *groups, const struct figure *figure,
                       const char *type, double unit) {
    put_heading(out, figure->name, type, figure->help);
    size_t i;
    const json_t *group;
    json_array_foreach(groups, i, group) {
        if (!json_is_number(snapshot_at(group, figure->path)))
            continue;
        begin_sample(out, figure->name, "", group);
        end_sample(out, snapshot_number(group, figure->path) / unit);
    }
}

static void put_counter(struct buffer *out, const json_t *groups, enum counter counter) {
    const char *own_name = counter_facts[counter].name, *suffix = strstr(own_name, TIME_SUFFIX);
    bool is_total = counter_facts[counter].is_total;
    AUTO_FREE char *path = memory_printf("counters.%s", own_name);
    AUTO_FREE char *name = memory_printf(
        "%.*s%s%s", (int)(suffix != NULL ? (size_t)(suffix - own_name) : strlen(own_name)),
        own_name, suffix != NULL ? "_seconds" : "", is_total ? "_total" : "");
    put_figure(out, groups, &(struct figure){name, path, counter_facts[counter].help},
               is_total ? "counter" : "gauge", suffix != NULL ? SECOND : 1);
}

static void put_histogram(struct buffer *out, const json_t *groups, const struct figure *figure) {
    put_heading(out, figure->name, "histogram", figure->help);
    size_t i, j;
    const json_t *group, *bucket;
    json_array_foreach(groups, i, group) {
        const json_t *histogram = snapshot_at(group, figure->path);
        json_array_foreach(snapshot_at(histogram, "buckets"), j, bucket) {
            char bound[32] = "+Inf";
            if (json_is_number(json_array_get(bucket, 0)))
                text_format(bound, sizeof bound, "%g",
                            json_number_value(json_array_get(bucket, 0)));
            begin_sample(out, figure->name, "_bucket", group);
            put_label(out, "le", bound);
            end_sample(out, json_number_value(json_array_get(bucket, 1)));
        }
        begin_sample(out, figure->name, "_sum", group);
        end_sample(out, snapshot_number(histogram, "sum_seconds"));
        begin_sample(out, figure->name, "_count", group);
        end_sample(out, snapshot_number(histogram, "count"));
    }
}

static void put_states(struct buffer *out, const json_t *groups) {
    put_heading(out, "group_state", "gauge", "1 for the state that the group is in");
    size_t i;
    const json_t *group;
    json_array_foreach(groups, i, group) {
        for (enum group_phase phase = GROUP_STOPPED; phase <= GROUP_ABENDED; phase++) {
            begin_sample(out, "group_state", "", group);
            put_label(out, "state", presence_phase_name(phase));
            end_sample(out, strcmp(presence_phase_name(phase), snapshot_text(group, "state")) == 0);
        }
    }
}

static void put_table_counter(struct buffer *out, const json_t *groups,
                              enum table_counter counter) {
    const char *own_name = table_counter_names[counter];
    bool is_total = counter != TABLE_LOADING;
    AUTO_FREE char *name = memory_printf("table_%s%s", own_name, is_total ? "_total" : "");
    AUTO_FREE char *help = memory_printf("The table's %s", own_name);
    put_heading(out, name, is_total ? "counter" : "gauge",
                is_total ? help : "1 while the table is being loaded");
    size_t i, j;
    const json_t *group, *table;
    json_array_foreach(groups, i, group) {
        json_array_foreach(snapshot_at(group, "tables"), j, table) {
            begin_sample(out, name, "", group);
            put_label(out, "source", snapshot_text(table, "source"));
            put_label(out, "target", snapshot_text(table, "target"));
            end_sample(out, snapshot_number(table, own_name));
        }
    }
}

void metrics_write(const json_t *snapshot, struct buffer *out) {
    put_heading(out, "build_info", "gauge", "Always 1, with Strait's version");
    buffer_put_text(out, "strait_build_info{version=\"" STRAIT_VERSION "\"} 1\n");
    for (const struct figure *figure = home_figures; figure < home_figures + COUNT_OF(home_figures);
         figure++) {
        put_heading(out, figure->name, "gauge", figure->help);
        if (json_is_number(snapshot_at(snapshot, figure->path)))
            buffer_printf(out, "strait_%s %.16g\n", figure->name,
                          snapshot_number(snapshot, figure->path));
    }
    const json_t *groups = snapshot_at(snapshot, "groups");
    put_states(out, groups);
    for (size_t i = 0; i < COUNT_OF(group_figures); i++)
        put_figure(out, groups, &group_figures[i], "gauge", 1);
    /* COUNTER_LAG stands still when its group does, and lag_seconds takes its place. */
    for (enum counter counter = 0; counter < COUNTER_COUNT; counter++)
        if (counter != COUNTER_LAG)
            put_counter(out, groups, counter);
    put_histogram(
        out, groups,
        &(struct figure){"commit_lag_seconds", "lag_histogram",
                         "From the source's commit until the group had finished with it"});
    put_histogram(out, groups,
                  &(struct figure){"sync_duration_seconds", "sync_histogram",
                                   "Each write and fsync of the trail"});
    for (enum table_counter counter = 0; counter < TABLE_COUNTER_COUNT; counter++)
        put_table_counter(out, groups, counter);
}
