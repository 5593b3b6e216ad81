#include "control/cli/verb.h"
#include "control/monitor/dials.h"

#include <stdio.h>

static void print_settings(const json_t *settings) {
    printf("%-12s %-18s %8s %8s  %-8s %s\n", "Owner", "Setting", "Value", "Default", "From",
           "Meaning");
    size_t i;
    const json_t *each;
    json_array_foreach(settings, i, each) {
        printf("%-12s %-18s %8lld %8lld  %-8s %s\n", request_member(each, "owner"),
               request_member(each, "name"), json_integer_value(json_object_get(each, "value")),
               json_integer_value(json_object_get(each, "default")), request_member(each, "from"),
               request_member(each, "meaning"));
    }
}

static void print_threads(const json_t *threads) {
    if (json_array_size(threads) > 0)
        printf("\n%-12s %-15s %8s %-8s %s\n", "Owner", "Thread", "Id", "CPUs", "Reason");
    size_t i;
    const json_t *each;
    json_array_foreach(threads, i, each) {
        printf("%-12s %-15s %8lld %-8s %s\n", request_member(each, "owner"),
               request_member(each, "name"), json_integer_value(json_object_get(each, "id")),
               request_member(each, "cpus"), request_member(each, "reason"));
    }
}

static bool run_tune(const struct arguments *arguments, struct error *error) {
    AUTO_HOME *home = home_open(arguments->home, false, error);
    if (home == NULL)
        return false;
    const char *name = arguments->operand_count > 0 ? arguments->operands[0] : NULL;
    const char *value = arguments->operand_count > 1 ? arguments->operands[1] : NULL;
    if (value != NULL)
        home_open_log(home, "TUNE");
    json_auto_t *settings = dials_turn(home, name, value, error);
    json_auto_t *threads = settings == NULL ? NULL
                           : name != NULL   ? json_array()
                                            : threads_list(home, error);
    if (threads == NULL)
        return false;
    if (arguments_has(arguments, "json")) {
        json_auto_t *report =
            json_pack("{s:i,s:O,s:O}", "version", 1, "settings", settings, "threads", threads);
        json_dumpf(report, stdout, JSON_INDENT(2));
        putchar('\n');
    } else {
        print_settings(settings);
        print_threads(threads);
    }
    return true;
}

const struct verb verb_tune = {
    .name = "tune",
    .operands = "[NAME [VALUE]]",
    .most_operands = 2,
    .summary = "Show or change settings, while groups run",
    .description =
        "Alone, it lists every setting with its value, default and meaning, and where each thread\n"
        "runs and why. NAME is a setting of all groups that have it, or GROUP.SETTING. A change\n"
        "takes effect at once, outlasts restarts, and overrules the parameter file; the VALUE\n"
        "\"default\" takes it back.",
    .options = (const struct verb_option[]){OPTION_JSON, {}},
    .run = run_tune,
};
