#include "control/cli/preflight.h"

#include "control/home/report.h"
#include "control/manager/meter.h"
#include "control/params/words.h"

#include <libgen.h>
#include <sys/statvfs.h>

/* A load's default trail budget, and as much again for changes. */
#define AMPLE_SPACE (2048 * MIB)

bool preflight_connection(struct arena *arena, char *operand, const char *side,
                          const char **connection, struct error *error) {
    bool is_name = strpbrk(operand, "=:") == NULL;
    if (is_name && (*operand == '\0' || strpbrk(operand, " \t\n'\\/@") != NULL))
        return error_refuse(error, "Write it as postgresql://user@host:port/database.",
                            "the %s is neither a URI nor a connection string", side);
    *connection = arena_printf(arena, "%s%s", is_name ? "dbname=" : "", operand);
    AUTO_BUFFER masked = {};
    report_mask(operand, &masked);
    strncpy(operand, buffer_text(&masked), strlen(operand));
    return true;
}

bool preflight_selection(const struct arguments *arguments, struct arena *arena,
                         struct selection *selection, struct error *error) {
    struct table_rule *rules = NULL;
    struct table_pattern *excluded = NULL;
    size_t rule_count = 0, excluded_count = 0;
    for (const char *text; (text = arguments_value_at(arguments, "table", rule_count)) != NULL;) {
        struct table_rule *rule = ARENA_PUSH(arena, rules, rule_count);
        if (!pattern_parse(arena, text, &rule->source, error))
            return error_wrap(error, "--table");
    }
    if (rule_count == 0)
        *(struct table_rule *)ARENA_PUSH(arena, rules, rule_count) =
            (struct table_rule){.source = {"*", "*"}};
    for (const char *text; (text = arguments_value_at(arguments, "exclude", excluded_count));)
        if (!pattern_parse(arena, text, ARENA_PUSH(arena, excluded, excluded_count), error))
            return error_wrap(error, "--exclude");
    *selection = (struct selection){.rules = rules,
                                    .rule_count = rule_count,
                                    .excluded = excluded,
                                    .excluded_count = excluded_count};
    return true;
}

void preflight_disk(const char *folder, struct findings *findings) {
    AUTO_FREE char *copy = memory_printf("%s/dirdat", folder);
    char *nearest = copy;
    struct statvfs disk = {};
    while (statvfs(nearest, &disk) != 0 && strlen(nearest) > 1)
        nearest = dirname(nearest);
    uint64_t space = (uint64_t)disk.f_bavail * disk.f_frsize;
    if (space >= AMPLE_SPACE)
        findings_add(findings, FINDING_OK, "disk space", "", "%s is free for trails in %s",
                     amount_bytes((double)space).text, folder);
    else
        findings_add(findings, FINDING_WARNING, "disk space",
                     "free some space, or give --home a folder on a larger disk",
                     "only %s of disk space is free for trails in %s; when that is used up, "
                     "capture waits and the source holds WAL",
                     amount_bytes((double)space).text, folder);
}
