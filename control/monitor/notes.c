#include "control/manager/meter.h"
#include "control/monitor/snapshot.h"
#include "dataplane/base/clock.h"

/* How many of the tables being loaded a note names. */
#define NAMED_TABLE_LIMIT 5
#define DAY_SECONDS 86400

static void add_note(json_t *notes, const char *subject, const char *level, const char *label,
                     const char *text) {
    if (*text == '\0')
        return;
    AUTO_FREE char *line = memory_printf("%s%s", label, text);
    json_array_append_new(notes, json_pack("{s:s,s:s,s:o}", "subject", subject, "level", level,
                                           "text", request_text(text_flatten(line))));
}

static void add_error(json_t *notes, const char *subject, const char *level, const char *label,
                      const struct error *error) {
    add_note(notes, subject, level, label, error->message);
    add_note(notes, subject, level, "hint: ", error->hint);
}

static struct amount_text estimate_text(double seconds) {
    struct amount_text days;
    text_format(days.text, sizeof days.text, "%.0f days", seconds / DAY_SECONDS);
    return seconds >= 2 * DAY_SECONDS ? days : amount_time((int64_t)(seconds + 1) * SECOND);
}

static void add_bottleneck(json_t *notes, const json_t *snapshot) {
    if (!json_is_object(snapshot_at(snapshot, "bottleneck")))
        return;
    AUTO_FREE char *stage = memory_printf(
        "%s%s: ",
        strcmp(snapshot_text(snapshot, "bottleneck.stage"), "target") == 0 ? "the target behind "
                                                                           : "",
        snapshot_text(snapshot, "bottleneck.group"));
    add_note(notes, "Bottleneck", "warning", stage, snapshot_text(snapshot, "bottleneck.reason"));
    const json_t *catch_up = snapshot_at(snapshot, "bottleneck.catch_up_seconds");
    add_note(notes, "Time to catch up", "warning", "",
             json_is_number(catch_up) ? estimate_text(json_number_value(catch_up)).text
                                      : "unknown, since it is not seen to gain");
    const json_t *full = snapshot_at(snapshot, "disk.full_seconds");
    AUTO_FREE char *disk =
        memory_printf(", with %s free and %s/s written",
                      amount_bytes(snapshot_number(snapshot, "disk.free_bytes")).text,
                      amount_bytes(snapshot_number(snapshot, "disk.bytes_per_second")).text);
    struct amount_text left = {"never"};
    if (json_is_number(full))
        left = json_number_value(full) > 0 ? estimate_text(json_number_value(full))
                                           : (struct amount_text){"it is full"};
    add_note(notes, "Time until the disk is full", "warning", left.text, disk);
}

static void add_load(json_t *notes, const struct group_view *view, const json_t *tables) {
    AUTO_BUFFER text = {};
    meter_describe_load(view->values, view->rates[COUNTER_LOAD_BYTES_DONE], &text);
    for (size_t i = 0; i < MIN(json_array_size(tables), NAMED_TABLE_LIMIT); i++)
        buffer_printf(&text, "%s %s", i == 0 ? "; now" : ",",
                      json_string_value(json_array_get(tables, i)));
    if (json_array_size(tables) > NAMED_TABLE_LIMIT)
        buffer_printf(&text, " and %zu more", json_array_size(tables) - NAMED_TABLE_LIMIT);
    add_note(notes, view->group.name, "info", "loading: ", buffer_text(&text));
}

static void add_group(json_t *notes, const struct group_view *view, const json_t *group) {
    const struct group_status *status = &view->state.status;
    const char *name = view->group.name;
    enum group_kind kind = view->group.kind;
    const json_t *tables = snapshot_at(group, "loading_tables");
    if ((status->progress.loading || json_array_size(tables) > 0) &&
        (kind == GROUP_EXTRACT || kind == GROUP_REPLICAT))
        add_load(notes, view, tables);
    add_note(notes, name, "info", "", status->activity);
    if (status->phase == GROUP_ABENDED)
        add_error(notes, name, "error", "error: ", &status->error);
    else
        add_error(notes, name, "warning", "retrying: ", &status->error);
    if (status->phase == GROUP_RUNNING && progress_has_abend(&status->progress))
        add_error(notes, name, "error", "error on the target's side: ", &status->progress.failure);
    else if (status->phase == GROUP_RUNNING)
        add_error(notes, name, "warning", "on the target's side: ", &status->progress.failure);
    if (view->values[COUNTER_SOURCE_HELD] > 0)
        add_note(notes, name, view->state.alive ? "info" : "warning",
                 view->state.alive ? "WAL held on the source: "
                                   : "WAL held on the source, and growing: ",
                 amount_bytes((double)view->values[COUNTER_SOURCE_HELD]).text);
}

json_t *notes_write(const struct overview *overview, const json_t *snapshot) {
    json_t *notes = json_array();
    add_bottleneck(notes, snapshot);
    add_error(notes, "Manager", "error", "error: ", &overview->manager.status.error);
    add_error(notes, "Link", "error", "error: ", &overview->link.status.error);
    for (size_t i = 0; i < overview->count; i++)
        add_group(notes, &overview->groups[i], json_array_get(snapshot_at(snapshot, "groups"), i));
    return notes;
}
