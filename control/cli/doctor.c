#include "control/cli/appliance.h"
#include "control/cli/preflight.h"
#include "control/home/home.h"

#include <stdio.h>

#define DOCTOR_FORMAT_VERSION 1

static const char *const level_names[] = {
    [FINDING_OK] = "ok", [FINDING_WARNING] = "warning", [FINDING_PROBLEM] = "problem"};

struct examination {
    struct arena arena;
    struct endpoint source, target;
    struct findings findings;
    struct buffer source_script, target_script;
};

static void examination_free(struct examination *examination) {
    arena_free(&examination->arena);
    findings_free(&examination->findings);
    buffer_free(&examination->source_script);
    buffer_free(&examination->target_script);
}

static size_t count_level(const struct findings *findings, enum finding_level level) {
    size_t count = 0;
    for (size_t i = 0; i < findings->count; i++)
        count += findings->items[i].level == level;
    return count;
}

static void print_json(struct examination *examination) {
    const struct findings *findings = &examination->findings;
    json_t *checks = json_array();
    for (const struct finding *at = findings->items; at < findings->items + findings->count; at++)
        json_array_append_new(checks, json_pack("{s:s,s:s,s:o,s:o}", "level",
                                                level_names[at->level], "subject", at->subject,
                                                "message", request_text(at->message), "remedy",
                                                request_text(at->remedy)));
    json_auto_t *report =
        json_pack("{s:i,s:b,s:o,s:{s:o,s:o}}", "version", DOCTOR_FORMAT_VERSION, "ready",
                  findings_problem(findings) == NULL, "checks", checks, "scripts", "source",
                  request_text(buffer_text(&examination->source_script)), "target",
                  request_text(buffer_text(&examination->target_script)));
    json_dumpf(report, stdout, JSON_INDENT(2));
    putchar('\n');
}

static void print_finding(const struct finding *finding) {
    AUTO_BUFFER text = {};
    buffer_printf(&text, "%-8s %s%s", level_names[finding->level], finding->subject,
                  finding->message[0] != '\0' ? ": " : "");
    buffer_put_escaped(&text, finding->message, strlen(finding->message));
    if (finding->remedy[0] != '\0')
        buffer_put_text(&text, "\n         remedy: ");
    buffer_put_escaped(&text, finding->remedy, strlen(finding->remedy));
    puts(buffer_text(&text));
}

static void print_text(struct examination *examination) {
    const struct findings *findings = &examination->findings;
    for (enum finding_level level = FINDING_OK; level <= FINDING_PROBLEM; level++)
        for (size_t i = 0; i < findings->count; i++)
            if (findings->items[i].level == level)
                print_finding(&findings->items[i]);
    if (examination->source_script.size > 0)
        printf("\n%s", buffer_text(&examination->source_script));
    if (examination->target_script.size > 0)
        printf("\n%s", buffer_text(&examination->target_script));
    size_t problems = count_level(findings, FINDING_PROBLEM);
    size_t warnings = count_level(findings, FINDING_WARNING);
    printf("\n%s: %zu problem%s, %zu warning%s.\n", problems > 0 ? "Not ready" : "Ready", problems,
           problems == 1 ? "" : "s", warnings, warnings == 1 ? "" : "s");
}

static bool write_scripts(struct examination *examination, struct error *error) {
    return driver_for(examination->source.connection)
        ->write_grants(&examination->source, &examination->target, &examination->source_script,
                       &examination->target_script, error);
}

static bool print_script(struct examination *examination, const char *side, struct error *error) {
    bool source = strcasecmp(side, "source") == 0;
    if (!source && strcasecmp(side, "target") != 0)
        return error_set(error, ERROR_USAGE, "--script takes source or target, not \"%s\"", side);
    if (!write_scripts(examination, error))
        return false;
    fputs(buffer_text(source ? &examination->source_script : &examination->target_script), stdout);
    return true;
}

static bool run_doctor(const struct arguments *arguments, struct error *error) {
    CLEANUP(examination_free)
    struct examination examination = {
        .source = {.instance = "", .group = ""},
        .target = {.instance = "", .group = ""},
    };
    struct endpoint *source = &examination.source, *target = &examination.target;
    struct arena *arena = &examination.arena;
    char **operands = arguments->operands;
    if (!preflight_selection(arguments, arena, &source->selection, error) ||
        !preflight_connection(arena, operands[0], "source", &source->connection, error) ||
        !preflight_connection(arena, operands[1], "target", &target->connection, error))
        return false;
    target->selection = source->selection;
    if (arguments_has(arguments, "script"))
        return print_script(&examination, arguments_value(arguments, "script"), error);

    driver_for(source->connection)->check(source, target, &examination.findings);
    AUTO_FREE char *folder = home_locate(arguments->home);
    preflight_disk(folder, &examination.findings);
    if (arguments_has(arguments, "dpdk"))
        appliance_check("", arguments_value(arguments, "dpdk"), &examination.findings);
    struct error ignored; /* a database that cannot be reached is among the findings */
    write_scripts(&examination, &ignored);
    (arguments_has(arguments, "json") ? print_json : print_text)(&examination);
    return findings_problem(&examination.findings) == NULL ||
           error_set(error, ERROR_FAILED, "%s", "");
}

const struct verb verb_doctor = {
    .name = "doctor",
    .operands = "SOURCE TARGET",
    .least_operands = 2,
    .most_operands = 2,
    .summary = "Check that two databases are ready for replication",
    .description =
        "Runs the checks that precede a first start, gives the remedy for each fault, and changes\n"
        "nothing. For a user who is not a superuser it also prints the script that an\n"
        "administrator runs once. Exits 1 if replication would not start.",
    .options =
        (const struct verb_option[]){
            TABLE_OPTIONS,
            {"dpdk", "DEVICE", .help = "Also check this host for a DPDK port"},
            {"script", "source|target", .help = "Print only that side's administrator script"},
            OPTION_JSON,
            {},
        },
    .run = run_doctor,
};
