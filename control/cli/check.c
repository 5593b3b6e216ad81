/* strait check: reads parameter files without a database or a running home. */
#include "control/cli/verb.h"
#include "control/params/config.h"
#include "control/params/grammar.h"
#include "dataplane/base/file.h"
#include "dataplane/base/request.h"

#include <libgen.h>
#include <stdio.h>

static const char *const severity_names[] = {"notice", "warning", "error"};

/* Included paths start at the home: the one given, or the one whose dirprm holds the file. */
static char *home_of(const struct arguments *arguments, const char *path) {
    if (arguments->home != NULL)
        return memory_text(arguments->home);
    AUTO_FREE char *copy = memory_text(path);
    char *folder = dirname(copy);
    AUTO_FREE char *real = realpath(folder, NULL);
    if (real != NULL && strcmp(basename(real), "dirprm") == 0)
        return strcmp(folder, ".") == 0 ? memory_text("..") : memory_text(dirname(folder));
    const char *variable = getenv("STRAIT_HOME");
    return memory_text(variable != NULL && variable[0] != '\0' ? variable : ".");
}

static void check_file(const struct arguments *arguments, const char *path,
                       struct problems *problems) {
    AUTO_BUFFER text = {};
    AUTO_FREE char *home = home_of(arguments, path);
    struct error error;
    if (file_read(path, PARAMS_FILE_LIMIT, &text, &error))
        config_free(config_parse(home, path, buffer_text(&text), text.size, problems));
    else
        problems_add(problems, SEVERITY_ERROR, (struct place){path, 1, 1}, "%s", error.message);
}

static void print_problems(const char *path, const struct problems *problems) {
    for (size_t i = 0; i < problems->count; i++) {
        const struct problem *problem = &problems->items[i];
        printf("%s:%d:%d: %s: %s\n", problem->place.file, problem->place.line,
               problem->place.column, severity_names[problem->severity], problem->message);
    }
    size_t errors = problems->totals[SEVERITY_ERROR];
    if (errors > 0)
        printf("%s: %zu error%s%s\n", path, errors, errors == 1 ? "" : "s",
               errors > PROBLEM_LIMIT ? ", not all shown" : "");
    else if (problems->totals[SEVERITY_WARNING] > 0)
        printf("%s: well written, but a group will not start on it\n", path);
    else
        printf("%s: ok\n", path);
}

static json_t *describe_problems(const char *path, const struct problems *problems) {
    json_t *list = json_array();
    for (size_t i = 0; i < problems->count; i++) {
        const struct problem *problem = &problems->items[i];
        json_array_append_new(list, json_pack("{so si si ss so}", "file",
                                              request_text(problem->place.file), "line",
                                              problem->place.line, "column", problem->place.column,
                                              "severity", severity_names[problem->severity],
                                              "message", request_text(problem->message)));
    }
    return json_pack("{so sI so}", "file", request_text(path), "errors",
                     (json_int_t)problems->totals[SEVERITY_ERROR], "problems", list);
}

static bool run_check(const struct arguments *arguments, struct error *error) {
    if (arguments_has(arguments, "reference")) {
        AUTO_BUFFER reference = {};
        grammar_describe(&reference);
        fputs(buffer_text(&reference), stdout);
        return true;
    }
    if (arguments->operand_count == 0)
        return error_set(error, ERROR_USAGE, "check needs FILE...");
    json_t *files = arguments_has(arguments, "json") ? json_array() : NULL;
    bool passed = true;
    for (size_t i = 0; i < arguments->operand_count; i++) {
        const char *path = arguments->operands[i];
        CLEANUP(problems_free) struct problems problems = {};
        check_file(arguments, path, &problems);
        if (files != NULL)
            json_array_append_new(files, describe_problems(path, &problems));
        else
            print_problems(path, &problems);
        passed &= problems.totals[SEVERITY_ERROR] == 0 &&
                  (problems.totals[SEVERITY_WARNING] == 0 || !arguments_has(arguments, "strict"));
    }
    if (files != NULL) {
        json_dumpf(files, stdout, JSON_INDENT(2));
        putchar('\n');
        json_decref(files);
    }
    *error = (struct error){.code = ERROR_FAILED};
    return passed;
}

const struct verb verb_check = {
    .name = "check",
    .operands = "FILE...",
    .most_operands = SIZE_MAX,
    .summary = "Check parameter files",
    .description =
        "Reports each problem as file:line:column. An error is a mistake in the file. A\n"
        "warning names something on which a group refuses to start, and a notice\n"
        "something that has no effect. The exit status is 1 if there is an error.",
    .options =
        (const struct verb_option[]){
            {.name = "strict", .help = "Fail on a warning too"},
            {.name = "reference", .help = "List the parameters, and check nothing"},
            OPTION_JSON,
            {},
        },
    .run = run_check,
};
