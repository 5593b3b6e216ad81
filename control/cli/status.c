#include "control/cli/verb.h"
#include "control/http/access.h"
#include "control/manager/meter.h"
#include "control/monitor/health.h"
#include "control/monitor/snapshot.h"

#include <math.h>
#include <stdio.h>

static void print_json(const json_t *report) {
    json_dumpf(report, stdout, JSON_INDENT(2) | JSON_REAL_PRECISION(9));
    putchar('\n');
}

static void print_text(const json_t *snapshot) {
    printf("Home     %s\nManager  %s", snapshot_text(snapshot, "home"),
           snapshot_text(snapshot, "manager.state"));
    if (json_is_integer(snapshot_at(snapshot, "manager.pid")))
        printf(", process %.0f", snapshot_number(snapshot, "manager.pid"));
    if (*snapshot_text(snapshot, "url") != '\0')
        printf(", serving %s", snapshot_text(snapshot, "url"));
    printf("\nLag      %.3f s from end to end\nDisk     %s free\n",
           snapshot_number(snapshot, "lag_seconds"),
           amount_bytes(snapshot_number(snapshot, "disk.free_bytes")).text);
    printf("\n%-12s %-10s %-9s %10s %10s %9s %9s %12s\n", "Group", "Kind", "State", "Lag",
           "Backlog", "Trans/s", "Rows/s", "Rows");
    size_t i;
    const json_t *each;
    json_array_foreach(snapshot_at(snapshot, "groups"), i, each) {
        printf("%-12s %-10s %-9s %8.3f s %10s %9.0f %9.0f %12.0f\n", snapshot_text(each, "name"),
               snapshot_text(each, "kind"), snapshot_text(each, "state"),
               snapshot_number(each, "lag_seconds"),
               amount_bytes(snapshot_number(each, "backlog_bytes")).text,
               snapshot_number(each, "transactions_per_second"),
               snapshot_number(each, "rows_per_second"), snapshot_number(each, "counters.rows"));
    }
    putchar('\n');
    json_array_foreach(snapshot_at(snapshot, "notes"), i, each) {
        printf("%s: %s\n", snapshot_text(each, "subject"), snapshot_text(each, "text"));
    }
}

static json_t *take(const struct arguments *arguments, struct error *error) {
    AUTO_HOME *home = home_open(arguments->home, false, error);
    return home != NULL ? snapshot_take(home, arguments_has(arguments, "details"), error) : NULL;
}

static bool read_limit(const struct arguments *arguments, const char *option, double *limit,
                       struct error *error) {
    const char *text = arguments_value(arguments, option);
    if (text == NULL)
        return true;
    if (!arguments_has(arguments, "check"))
        return error_set(error, ERROR_USAGE, "--%s goes with --check", option);
    char *end = NULL;
    *limit = strtod(text, &end);
    return (end != text && *end == '\0' && isfinite(*limit) && *limit >= 0) ||
           error_set(error, ERROR_USAGE, "--%s takes a number that is not negative, not \"%s\"",
                     option, text);
}

static bool read_thresholds(const struct arguments *arguments, struct thresholds *limits,
                            struct error *error) {
    *limits = usual_thresholds;
    return read_limit(arguments, "warning", &limits->lag.warning, error) &&
           read_limit(arguments, "critical", &limits->lag.critical, error) &&
           read_limit(arguments, "wal-warning", &limits->held.warning, error) &&
           read_limit(arguments, "wal-critical", &limits->held.critical, error) &&
           read_limit(arguments, "disk-warning", &limits->disk.warning, error) &&
           read_limit(arguments, "disk-critical", &limits->disk.critical, error);
}

/* A monitor reads one line on standard output, whatever has gone wrong. */
static enum health check(const struct arguments *arguments) {
    struct thresholds thresholds;
    struct error error;
    json_auto_t *snapshot =
        read_thresholds(arguments, &thresholds, &error) ? take(arguments, &error) : NULL;
    AUTO_BUFFER summary = {};
    enum health health = HEALTH_UNKNOWN;
    if (snapshot != NULL)
        health = health_judge(snapshot, &thresholds, &summary);
    else
        buffer_put_escaped(&summary, error.message, strlen(error.message));
    if (arguments_has(arguments, "json")) {
        json_auto_t *report = json_pack("{s:s,s:o}", "health", health_name(health), "summary",
                                        request_text(buffer_text(&summary)));
        json_object_update(report, snapshot);
        print_json(report);
        return health;
    }
    if (snapshot != NULL) {
        buffer_put_text(&summary, " | ");
        health_put_figures(snapshot, &thresholds, &summary);
    }
    printf("STRAIT %s - %s\n", health_name(health), buffer_text(&summary));
    return health;
}

static bool print_url(const struct arguments *arguments, struct error *error) {
    AUTO_HOME *home = home_open(arguments->home, false, error);
    AUTO_OVERVIEW overview = {};
    struct access access;
    if (home == NULL || !overview_take(home, &overview, error))
        return false;
    if (overview.url[0] == '\0')
        return error_refuse(error, "Start the Manager, without HTTP OFF in dirprm/mgr.prm.",
                            "no page is being served");
    if (!access_open(&access, home, false, error))
        return false;
    printf("%s?token=%s\n", overview.url, access.token);
    return true;
}

static bool run_status(const struct arguments *arguments, struct error *error) {
    if (arguments_has(arguments, "check")) {
        *arguments->exit_status = (int)check(arguments);
        return true;
    }
    if (arguments_has(arguments, "url"))
        return print_url(arguments, error);
    struct thresholds none;
    json_auto_t *snapshot =
        read_thresholds(arguments, &none, error) ? take(arguments, error) : NULL;
    if (snapshot == NULL)
        return false;
    (arguments_has(arguments, "json") || arguments_has(arguments, "details")
         ? print_json
         : print_text)(snapshot);
    return true;
}

const struct verb verb_status = {
    .name = "status",
    .summary = "Show each group's state, lag and rates",
    .description =
        "When it is behind, it names the bottleneck and why, the time to catch up, and the time\n"
        "until the disk is full. Rates are over the last three seconds, and need a running\n"
        "Manager. With --check, the exit status is 0 for OK, 1 for WARNING, 2 for CRITICAL and 3\n"
        "for UNKNOWN; a stopped or abended group is critical, and a retrying one a warning.",
    .options =
        (const struct verb_option[]){
            OPTION_JSON,
            {"details", .help = "Print JSON, with each group's tables and histograms"},
            {"url", .help = "Print the address of the page, with the token in it"},
            {"check", .help = "Print one line and exit as a Nagios plug-in does"},
            {"warning", "SECONDS", .help = "The lag that is a warning (60)"},
            {"critical", "SECONDS", .help = "The lag that is critical (300)"},
            {"wal-warning", "MB", .help = "The WAL held on the source that is a warning (10240)"},
            {"wal-critical", "MB", .help = "The WAL held that is critical (51200)"},
            {"disk-warning", "MB", .help = "The free disk that is a warning (1024)"},
            {"disk-critical", "MB", .help = "The free disk that is critical (256)"},
            {},
        },
    .run = run_status,
};
