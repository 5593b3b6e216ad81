#include "control/cli/verb.h"
#include "control/home/stretch.h"
#include "control/params/words.h"

#include <stdio.h>

/* Where a home has several targets, a table that any of their sources has is enough. */
static bool reload_everywhere(struct home *home, const struct table_pattern *pattern, json_t *names,
                              struct error *error) {
    AUTO_GROUPS readers = {};
    if (!stretch_list(home, &readers, error))
        return false;
    for (size_t i = 0; i < readers.count; i++) {
        struct stretch stretch = {.home = home, .reader = &readers.items[i]};
        bool served = false;
        for (size_t earlier = 0; earlier < i; earlier++)
            served |= strcmp(readers.items[earlier].input, stretch.reader->input) == 0;
        if (served ? !stretch_catch_up(&stretch, true, error)
                   : !stretch_reload(&stretch, pattern->schema, pattern->name, names, error) &&
                         error->code != ERROR_MISSING)
            return false;
    }
    return json_array_size(names) > 0;
}

static bool run_reload(const struct arguments *arguments, struct error *error) {
    CLEANUP(arena_free) struct arena arena = {};
    struct table_pattern pattern;
    if (!pattern_parse(&arena, arguments->operands[0], &pattern, error))
        return false;
    AUTO_HOME *home = home_open(arguments->home, false, error);
    json_auto_t *names = json_array();
    if (home == NULL || !reload_everywhere(home, &pattern, names, error))
        return false;
    if (arguments_has(arguments, "json")) {
        json_auto_t *report = json_pack("{s:O}", "reloaded", names);
        json_dumpf(report, stdout, 0);
        putchar('\n');
        return true;
    }
    for (size_t i = 0; i < json_array_size(names); i++) {
        const char *name = json_string_value(json_array_get(names, i));
        AUTO_BUFFER line = {};
        buffer_put_escaped(&line, name, strlen(name));
        printf("Reloaded %s.\n", buffer_text(&line));
    }
    return true;
}

const struct verb verb_reload = {
    .name = "reload",
    .operands = "TABLE",
    .least_operands = 1,
    .most_operands = 1,
    .summary = "Copy a table again while the others keep streaming",
    .description =
        "TABLE is the source's name, or a pattern such as public.order*. The target keeps its old\n"
        "rows until the new ones replace them at once, and then this returns. A Replicat that has\n"
        "stopped on that table is started again. It runs in either host's home, and the copy goes\n"
        "on if it is interrupted.",
    .options = (const struct verb_option[]){OPTION_JSON, {}},
    .run = run_reload,
};
