#include "control/workers/statistics.h"

#include "control/home/report.h"
#include "dataplane/base/clock.h"

#include <fnmatch.h>
#include <pthread.h>
#include <time.h>

/* How often REPORTCOUNT EVERY n RECORDS looks at the count, and how many lines one look may add. */
#define RECORD_CHECK_INTERVAL (250 * MILLISECOND)
#define RECORD_LINE_LIMIT 1000

typedef uint64_t tally[TABLE_COUNTER_COUNT];

struct baseline {
    int64_t since;
    tally *tables;
    size_t count;
};

struct statistics {
    struct worker *worker;
    struct stop *stop;
    pthread_t thread;
    pthread_mutex_t lock; /* over the baselines */
    struct baseline baselines[PERIOD_COUNT];
    uint64_t first_rows;
    uint64_t reported_rows; /* of this run, as of the last REPORTCOUNT line */
    int64_t reported_at;
};

static void take_baseline(struct statistics *statistics, enum statistics_period period) {
    struct baseline *baseline = &statistics->baselines[period];
    free(baseline->tables);
    *baseline = (struct baseline){.since = clock_wall()};
    const struct table_counters *table;
    while ((table = counters_table_at(statistics->worker->counters, baseline->count)) != NULL) {
        uint64_t *values = ARRAY_PUSH(baseline->tables, baseline->count);
        for (size_t i = 0; i < TABLE_COUNTER_COUNT; i++)
            values[i] = table->values[i];
    }
}

static struct tm local_time(int64_t wall) {
    time_t seconds = wall / SECOND;
    struct tm parts = {};
    localtime_r(&seconds, &parts);
    return parts;
}

/* Returns the time until the next hour. */
static int64_t roll_periods(struct statistics *statistics) {
    pthread_mutex_lock(&statistics->lock);
    struct tm now = local_time(clock_wall());
    struct tm then = local_time(statistics->baselines[PERIOD_HOURLY].since);
    if (now.tm_yday != then.tm_yday)
        take_baseline(statistics, PERIOD_DAILY);
    if (now.tm_yday != then.tm_yday || now.tm_hour != then.tm_hour)
        take_baseline(statistics, PERIOD_HOURLY);
    pthread_mutex_unlock(&statistics->lock);
    return MAX(HOUR - now.tm_min * MINUTE - now.tm_sec * SECOND, SECOND);
}

static uint64_t per_second(uint64_t rows, int64_t duration) {
    return (uint64_t)((double)rows * SECOND / (double)MAX(duration, 1));
}

/* Writes the REPORTCOUNT lines that are due, and returns the time until the next look. */
static int64_t count_records(struct statistics *statistics, const struct report_config *rule) {
    struct worker *worker = statistics->worker;
    uint64_t rows = counters_get(worker->counters, COUNTER_ROWS) - statistics->first_rows;
    int64_t now = clock_wall(), waited = now - statistics->reported_at;
    uint64_t step = (uint64_t)rule->records, lines = waited >= rule->interval;
    if (step > 0)
        lines = MIN(rows / step - statistics->reported_rows / step, RECORD_LINE_LIMIT);
    if (lines == 0)
        return step > 0 ? RECORD_CHECK_INTERVAL : rule->interval - waited;

    AUTO_BUFFER text = {};
    while (lines-- > 0) {
        buffer_printf(&text, "%20lu records processed as of %.19s",
                      step > 0 ? (rows / step - lines) * step : rows, clock_format(now).text);
        if (rule->rate)
            buffer_printf(&text, " (rate %lu,delta %lu)",
                          per_second(rows, now - statistics->baselines[PERIOD_TOTAL].since),
                          per_second(rows - statistics->reported_rows, waited));
        buffer_put_byte(&text, '\n');
    }
    report_append(worker->home, worker->group.name, &text);
    statistics->reported_rows = rows;
    statistics->reported_at = now;
    return step > 0 ? RECORD_CHECK_INTERVAL : rule->interval;
}

static void *keep_time(void *argument) {
    struct statistics *statistics = argument;
    pthread_setname_np(pthread_self(), "statistics");
    const struct config *config = statistics->worker->config;
    bool counting = config != NULL && (config->report.records > 0 || config->report.interval > 0);
    for (bool going = true;;) {
        int64_t rest = roll_periods(statistics);
        int64_t next_count = counting ? count_records(statistics, &config->report) : rest;
        if (!going)
            return NULL;
        going = stop_sleep(statistics->stop, MIN(rest, next_count));
    }
}

static void statistics_free(struct statistics *statistics) {
    for (size_t i = 0; i < PERIOD_COUNT; i++)
        free(statistics->baselines[i].tables);
    stop_free(statistics->stop);
    pthread_mutex_destroy(&statistics->lock);
    free(statistics);
}

struct statistics *statistics_start(struct worker *worker) {
    struct statistics *statistics = memory_zeroed(1, sizeof *statistics);
    *statistics = (struct statistics){
        .worker = worker,
        .stop = stop_new(),
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .first_rows = counters_get(worker->counters, COUNTER_ROWS),
        .reported_at = clock_wall(),
    };
    for (enum statistics_period period = 0; period < PERIOD_COUNT; period++)
        take_baseline(statistics, period);
    statistics->thread = thread_start(keep_time, statistics);
    return statistics;
}

void statistics_finish(struct statistics *statistics) {
    if (statistics == NULL)
        return;
    stop_request(statistics->stop);
    pthread_join(statistics->thread, NULL);
    statistics_report(statistics);
    statistics_free(statistics);
}

/* NULL for a table that this run has not touched. */
static json_t *describe_table(const struct statistics *statistics,
                              const struct table_counters *table, size_t place) {
    json_auto_t *periods = json_array();
    bool touched = false;
    for (size_t period = 0; period < PERIOD_COUNT; period++) {
        const struct baseline *baseline = &statistics->baselines[period];
        json_t *values = json_array();
        for (size_t i = 0; i < TABLE_COUNTER_COUNT; i++) {
            uint64_t before = place < baseline->count ? baseline->tables[place][i] : 0;
            uint64_t gained = i == TABLE_LOADING ? 0 : table->values[i] - before;
            touched |= gained > 0;
            json_array_append_new(values, json_integer((json_int_t)gained));
        }
        json_array_append_new(periods, values);
    }
    return touched ? json_pack("{s:o,s:o,s:O}", "source", request_text(table->source), "target",
                               request_text(table->target), "periods", periods)
                   : NULL;
}

json_t *statistics_answer(struct statistics *statistics, const json_t *request) {
    json_t *since = json_array(), *tables = json_array();
    pthread_mutex_lock(&statistics->lock);
    if (json_is_true(json_object_get(request, "reset")))
        take_baseline(statistics, PERIOD_LATEST);
    for (size_t period = 0; period < PERIOD_COUNT; period++)
        json_array_append_new(since, json_integer(statistics->baselines[period].since));
    const struct table_counters *table;
    for (size_t i = 0; (table = counters_table_at(statistics->worker->counters, i)) != NULL; i++)
        json_array_append_new(tables, describe_table(statistics, table, i));
    pthread_mutex_unlock(&statistics->lock);
    return json_pack("{s:o,s:o}", "since", since, "tables", tables);
}

void statistics_report(struct statistics *statistics) {
    const struct worker *worker = statistics->worker;
    json_auto_t *answer = statistics_answer(statistics, NULL);
    struct statistics_view view = {.kind = worker->group.kind, .periods = 1U << PERIOD_TOTAL};
    AUTO_BUFFER text = {};
    buffer_put_byte(&text, '\n');
    statistics_print(answer, &view, &text);
    report_append(worker->home, worker->group.name, &text);
}

static void print_period(const tally values, enum statistics_period period, int64_t since,
                         const struct statistics_view *view, struct buffer *out) {
    static const char *const names[] = {"Total", "Daily", "Hourly", "Latest"};
    uint64_t inserts = values[TABLE_INSERTS] + values[TABLE_LOADED_ROWS];
    const struct {
        const char *name;
        uint64_t count;
    } lines[] = {
        {"inserts", inserts},
        {"updates", values[TABLE_UPDATES]},
        {"deletes", values[TABLE_DELETES]},
        {"upserts", 0}, /* PostgreSQL logs one as the insert or update that it became */
        {"truncates", values[TABLE_TRUNCATES]},
        {"discards", values[TABLE_DISCARDS]},
        {"operations",
         inserts + values[TABLE_UPDATES] + values[TABLE_DELETES] + values[TABLE_TRUNCATES]},
    };
    double scale = 1;
    const char *unit = "";
    if (view->rate_period > 0) {
        scale = (double)view->rate_period / (double)MAX(clock_wall() - since, 1);
        unit = view->rate_period == HOUR     ? "/hour"
               : view->rate_period == MINUTE ? "/minute"
                                             : "/second";
    }
    buffer_printf(out, "*** %s statistics since %.19s ***\n", names[period],
                  clock_format(since).text);
    for (size_t i = 0; i < COUNT_OF(lines); i++) {
        char label[48];
        text_format(label, sizeof label, "Total %s%s", lines[i].name, unit);
        if (lines[i].count > 0 || strcmp(lines[i].name, "truncates") != 0)
            buffer_printf(out, "        %-32s%16.2f\n", label, (double)lines[i].count * scale);
    }
    buffer_put_byte(out, '\n');
}

static void print_periods(const json_t *answer, tally values[PERIOD_COUNT],
                          const struct statistics_view *view, struct buffer *out) {
    const json_t *since = json_object_get(answer, "since");
    for (enum statistics_period period = 0; period < PERIOD_COUNT; period++)
        if ((view->periods & 1U << period) != 0)
            print_period(values[period], period, json_integer_value(json_array_get(since, period)),
                         view, out);
}

static void add_table(const json_t *table, tally sums[PERIOD_COUNT]) {
    for (size_t period = 0; period < PERIOD_COUNT; period++) {
        const json_t *values = json_array_get(json_object_get(table, "periods"), period);
        for (size_t i = 0; i < TABLE_COUNTER_COUNT; i++)
            sums[period][i] += (uint64_t)json_integer_value(json_array_get(values, i));
    }
}

void statistics_print(const json_t *answer, const struct statistics_view *view,
                      struct buffer *out) {
    tally sums[PERIOD_COUNT] = {};
    size_t place, shown = 0;
    const json_t *table;
    json_array_foreach(json_object_get(answer, "tables"), place, table) {
        const char *source = request_member(table, "source");
        const char *target = request_member(table, "target");
        if (*target == '\0')
            target = source;
        if (view->tables != NULL && fnmatch(view->tables, source, FNM_CASEFOLD) != 0 &&
            fnmatch(view->tables, target, FNM_CASEFOLD) != 0)
            continue;
        shown++;
        add_table(table, sums);
        if (view->totals_only)
            continue;
        buffer_printf(out, "%s from %s to %s:\n\n",
                      view->kind == GROUP_REPLICAT ? "Replicating" : "Extracting", source, target);
        print_periods(answer, sums, view, out);
        memset(sums, 0, sizeof sums);
    }
    if (shown == 0) {
        buffer_put_text(out, "No table statistics yet.\n\n");
    } else if (view->totals_only) {
        buffer_put_text(out, "Cumulative totals for specified table(s):\n\n");
        print_periods(answer, sums, view, out);
    }
}
