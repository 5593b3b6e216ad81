/* SEND, LAG and STATS: questions for running groups. */
#include "control/home/presence.h"
#include "control/shell/command.h"
#include "control/workers/statistics.h"
#include "dataplane/base/clock.h"
#include "dataplane/trail/files.h"

#include <stdio.h>

#define ANSWER_PATIENCE (30 * SECOND)

/* Says what is being sent, if the group runs. */
static bool announce(struct line *line, const struct group *group, const char *what,
                     struct group_status *status, struct error *error) {
    struct presence_state state;
    presence_read(line->home, group->name, &state);
    *status = state.status;
    if (!state.alive)
        return error_set(error, ERROR_FAILED, "%s %s not currently running",
                         group_program(group->kind), group->name);
    printf("\nSending %s request to %s %s ...\n", what, group_program(group->kind), group->name);
    return true;
}

static bool is_at_end(const struct group *group, const struct group_status *status, int64_t lag) {
    if (group->input[0] == '\0')
        return status->phase == GROUP_RUNNING && !status->progress.loading && lag < SECOND;
    struct mark head;
    struct error ignored;
    return trail_head(group->input, &head, &ignored) &&
           source_position_compare(status->done.source, head.source) >= 0;
}

static uint64_t read_counter(struct line *line, const struct group *group, enum counter counter) {
    struct counters *counters = presence_counters(line->home, group->name);
    uint64_t value = counters != NULL ? counters_get(counters, counter) : 0;
    counters_close(counters);
    return value;
}

static bool send_lag(struct line *line, const struct group *group, UNUSED void *context,
                     struct error *error) {
    struct group_status status;
    if (!announce(line, group, "GETLAG", &status, error))
        return false;
    int64_t lag = (int64_t)read_counter(line, group, COUNTER_LAG);
    if (read_counter(line, group, COUNTER_TRANSACTIONS) == 0)
        puts("No records yet processed.");
    else
        printf("Last record lag %ld seconds.\n", lag / SECOND);
    if (is_at_end(group, &status, lag))
        puts("At EOF, no more records to process.");
    return true;
}

static bool send_status(struct line *line, const struct group *group, UNUSED void *context,
                        struct error *error) {
    struct group_status status;
    if (!announce(line, group, "STATUS", &status, error))
        return false;
    const char *doing = "Processing data";
    if (status.phase == GROUP_RETRYING)
        doing = arena_printf(&line->arena, "Retrying: %s", status.error.message);
    else if (status.activity[0] != '\0')
        doing = status.activity;
    else if (status.phase == GROUP_STARTING)
        doing = "Starting";
    else if (is_at_end(group, &status, (int64_t)read_counter(line, group, COUNTER_LAG)))
        doing = "At EOF";
    printf("  Current status: %s\n", doing);
    info_print_position(line, group);
    return true;
}

static json_t *send_request(struct line *line, const struct group *group, const char *what,
                            const char *name, bool extract_only, struct error *error) {
    struct group_status status;
    if (extract_only && group->kind != GROUP_EXTRACT) {
        error_set(error, ERROR_FAILED, "%s is for an Extract that reads a database, and %s is a %s",
                  what, group->name, group_kind_name(group->kind));
        return NULL;
    }
    return announce(line, group, what, &status, error)
               ? home_tell(line->home, group->name, name, ANSWER_PATIENCE, error)
               : NULL;
}

static bool processed(json_t *reply) {
    if (reply != NULL)
        puts("Request processed.");
    json_decref(reply);
    return reply != NULL;
}

static bool send_report(struct line *line, const struct group *group, UNUSED void *context,
                        struct error *error) {
    return processed(send_request(line, group, "REPORT", "report", false, error));
}

static bool send_rollover(struct line *line, const struct group *group, UNUSED void *context,
                          struct error *error) {
    return processed(send_request(line, group, "ROLLOVER", "rollover", true, error));
}

static bool send_showtrans(struct line *line, const struct group *group, UNUSED void *context,
                           struct error *error) {
    json_auto_t *reply = send_request(line, group, "SHOWTRANS", "transactions", true, error);
    size_t place;
    const json_t *item;
    json_array_foreach(reply, place, item) {
        int64_t age = json_integer_value(json_object_get(item, "age"));
        printf("\nXID:         %s\nStart Time:  %.19s\nSession:     %s\nStatus:      Running\n",
               request_member(item, "id"), clock_format(clock_wall() - age).text,
               request_member(item, "owner"));
    }
    if (reply != NULL && json_array_size(reply) == 0)
        puts("No transactions found.");
    return reply != NULL;
}

bool command_send(struct line *line, struct error *error) {
    static const struct {
        const char *spellings;
        group_action *action;
    } requests[] = {
        {"STATUS", send_status},       {"GETLAG", send_lag},
        {"REPORT", send_report},       {"ROLLOVER", send_rollover},
        {"SHOWTRANS", send_showtrans}, {"STOP|FORCESTOP", lifecycle_stop},
    };
    AUTO_GROUPS groups = {};
    if (!line_groups(line, false, &groups, error))
        return false;
    for (size_t i = 0; i < COUNT_OF(requests); i++)
        if (line_accept(line, requests[i].spellings))
            return line_end(line, error) &&
                   line_for_each(line, &groups, requests[i].action, NULL, error);
    return line_expected(line, "a request", error);
}

bool command_lag(struct line *line, struct error *error) {
    AUTO_GROUPS groups = {};
    return line_groups(line, false, &groups, error) && line_end(line, error) &&
           line_for_each(line, &groups, send_lag, NULL, error);
}

struct stats {
    struct statistics_view view;
    bool reset;
};

static bool read_period(struct line *line, unsigned *periods) {
    static const char *const names[] = {"TOTAL", "DAILY", "HOURLY", "LATEST"};
    for (size_t period = 0; period < PERIOD_COUNT; period++) {
        if (line_accept(line, names[period])) {
            *periods |= 1U << period;
            return true;
        }
    }
    return false;
}

static bool read_stats_option(struct line *line, struct stats *stats, struct error *error) {
    struct statistics_view *view = &stats->view;
    bool totals = line_accept(line, "TOTALSONLY");
    if (totals || line_accept(line, "TABLE")) {
        struct table_pattern tables;
        if (!line_tables(line, &tables, error))
            return false;
        view->totals_only |= totals;
        view->tables = arena_printf(&line->arena, "%s.%s", tables.schema, tables.name);
    } else if (line_accept(line, "REPORTRATE")) {
        view->rate_period = line_accept(line, "HR")    ? HOUR
                            : line_accept(line, "MIN") ? MINUTE
                                                       : SECOND;
        return view->rate_period != SECOND || line_expect(line, "SEC", error);
    } else if (line_accept(line, "RESET")) {
        stats->reset = true;
    } else if (!read_period(line, &view->periods) &&
               !line_accept(line, "REPORTDETAIL|NOREPORTDETAIL|REPORTFETCH|NOREPORTFETCH")) {
        return line_expected(line, "an option", error);
    }
    return true;
}

static bool send_stats(struct line *line, const struct group *group, void *context,
                       struct error *error) {
    struct stats *stats = context;
    struct group_status status;
    if (!announce(line, group, "STATS", &status, error))
        return false;
    json_auto_t *request = json_pack("{s:s,s:b}", "request", "stats", "reset", stats->reset);
    json_auto_t *reply = home_ask(line->home, group->name, request, ANSWER_PATIENCE, error);
    if (reply == NULL)
        return false;
    AUTO_BUFFER text = {};
    stats->view.kind = group->kind;
    statistics_print(reply, &stats->view, &text);
    printf("\nStart of Statistics at %.19s.\n\n%sEnd of Statistics.\n",
           clock_format(clock_wall()).text, buffer_text(&text));
    return true;
}

bool command_stats(struct line *line, struct error *error) {
    AUTO_GROUPS groups = {};
    struct stats stats = {};
    if (!line_groups(line, false, &groups, error))
        return false;
    while (!line_at_end(line))
        if (!read_stats_option(line, &stats, error))
            return false;
    if (stats.view.periods == 0)
        stats.view.periods = (1U << PERIOD_COUNT) - 1;
    return line_for_each(line, &groups, send_stats, &stats, error);
}
