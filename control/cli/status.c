#include "control/cli/verb.h"
#include "control/home/registry.h"
#include "control/manager/meter.h"
#include "control/manager/overview.h"
#include "dataplane/base/clock.h"
#include "drivers/driver.h"

#include <stdio.h>

#define STATUS_FORMAT_VERSION 1
/* How many of the tables being loaded the text names. */
#define NAMED_TABLE_LIMIT 5

static json_t *loading_tables(struct home *home, const struct group_view *view) {
    json_t *names = json_array();
    struct counters *counters = presence_counters(home, view->group.name);
    const struct table_counters *table;
    for (size_t i = 0; counters != NULL && (table = counters_table_at(counters, i)) != NULL; i++)
        if (table->values[TABLE_LOADING] != 0)
            json_array_append_new(names, request_text(table->source));
    counters_close(counters);
    return names;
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

static json_t *group_json(struct home *home, const struct group_view *view) {
    const struct group_status *status = &view->state.status;
    json_t *counters = json_object();
    for (enum counter counter = 0; counter < COUNTER_COUNT; counter++)
        json_object_set_new(counters, counter_name(counter),
                            json_integer((json_int_t)view->values[counter]));
    json_t *group =
        json_pack("{s:s,s:s}", "name", view->group.name, "kind", group_kind_name(view->group.kind));
    json_object_update_new(group, process_json(&view->state));
    json_object_update_new(
        group,
        json_pack("{s:o,s:o,s:f,s:I,s:f,s:f,s:f,s:b,s:o,s:o,s:o}", "target_error",
                  error_json(&status->progress.failure), "activity", request_text(status->activity),
                  "lag_seconds", (double)view->lag / SECOND, "backlog_bytes",
                  (json_int_t)view->backlog, "transactions_per_second",
                  view->rates[COUNTER_TRANSACTIONS], "rows_per_second", view->rates[COUNTER_ROWS],
                  "bytes_per_second", view->rates[COUNTER_TRAIL_BYTES], "loading",
                  status->progress.loading, "loading_tables", loading_tables(home, view),
                  "position", position_json(&status->done), "counters", counters));
    return group;
}

static void print_json(struct home *home, const struct overview *overview) {
    json_t *groups = json_array();
    for (size_t i = 0; i < overview->count; i++)
        json_array_append_new(groups, group_json(home, &overview->groups[i]));
    json_auto_t *report = json_pack(
        "{s:i,s:o,s:s,s:o,s:o,s:o}", "version", STATUS_FORMAT_VERSION, "home",
        request_text(home_folder(home)), "instance", home_instance(home), "manager",
        process_json(&overview->manager), "link", process_json(&overview->link), "groups", groups);
    json_dumpf(report, stdout, JSON_INDENT(2) | JSON_REAL_PRECISION(9));
    putchar('\n');
}

static void print_note(const char *name, const char *label, const char *text) {
    AUTO_FREE char *copy = memory_text(text);
    if (*text != '\0')
        printf("%s: %s%s\n", name, label, text_flatten(copy));
}

static void print_error(const char *name, const char *label, const struct error *error) {
    print_note(name, label, error->message);
    print_note(name, "hint: ", error->hint);
}

static void print_load(struct home *home, const struct group_view *view) {
    AUTO_BUFFER text = {0};
    meter_describe_load(view->values, view->rates[COUNTER_LOAD_BYTES_DONE], &text);
    json_auto_t *tables = loading_tables(home, view);
    for (size_t i = 0; i < MIN(json_array_size(tables), NAMED_TABLE_LIMIT); i++)
        buffer_printf(&text, "%s %s", i == 0 ? "; now" : ",",
                      json_string_value(json_array_get(tables, i)));
    if (json_array_size(tables) > NAMED_TABLE_LIMIT)
        buffer_printf(&text, " and %zu more", json_array_size(tables) - NAMED_TABLE_LIMIT);
    print_note(view->group.name, "loading: ", buffer_text(&text));
}

static void print_notes(struct home *home, const struct group_view *view) {
    const struct group_status *status = &view->state.status;
    const char *name = view->group.name;
    enum group_kind kind = view->group.kind;
    if (status->progress.loading && (kind == GROUP_EXTRACT || kind == GROUP_REPLICAT))
        print_load(home, view);
    print_note(name, "", status->activity);
    print_error(name, status->phase == GROUP_ABENDED ? "error: " : "retrying: ", &status->error);
    if (status->phase == GROUP_RUNNING)
        print_error(name, "error on the target's side: ", &status->progress.failure);
    if (view->values[COUNTER_SOURCE_HELD] > 0)
        print_note(name,
                   view->state.alive ? "WAL held on the source: "
                                     : "WAL held on the source, and growing: ",
                   amount_bytes((double)view->values[COUNTER_SOURCE_HELD]).text);
}

static void print_text(struct home *home, const struct overview *overview) {
    printf("Home     %s\nManager  %s", home_folder(home),
           presence_phase_name(overview->manager.status.phase));
    if (overview->manager.alive)
        printf(", process %d", overview->manager.status.pid);
    printf("\n\n%-12s %-10s %-9s %10s %10s %9s %9s %12s\n", "Group", "Kind", "State", "Lag",
           "Backlog", "Trans/s", "Rows/s", "Rows");
    for (const struct group_view *view = overview->groups;
         view < overview->groups + overview->count; view++)
        printf("%-12s %-10s %-9s %8.3f s %10s %9.0f %9.0f %12lu\n", view->group.name,
               group_kind_name(view->group.kind), presence_phase_name(view->state.status.phase),
               (double)view->lag / SECOND, amount_bytes((double)view->backlog).text,
               view->rates[COUNTER_TRANSACTIONS], view->rates[COUNTER_ROWS],
               view->values[COUNTER_ROWS]);
    putchar('\n');
    print_error("Manager", "error: ", &overview->manager.status.error);
    print_error("Link", "error: ", &overview->link.status.error);
    for (size_t i = 0; i < overview->count; i++)
        print_notes(home, &overview->groups[i]);
}

static bool run_status(const struct arguments *arguments, struct error *error) {
    AUTO_HOME *home = home_open(arguments->home, false, error);
    AUTO_OVERVIEW overview = {0};
    if (home == NULL || !overview_take(home, &overview, error))
        return false;
    (arguments_has(arguments, "json") ? print_json : print_text)(home, &overview);
    return true;
}

const struct verb verb_status = {
    .name = "status",
    .summary = "Show each group's state, lag and rates",
    .description = "Rates are over the last three seconds, and need a running Manager.",
    .options = (const struct verb_option[]){OPTION_JSON, {0}},
    .run = run_status,
};
