/* `strait add` and `strait drop` edit the Extract's parameter file and start the Extract again,
 * which loads what is new to it and unpublishes what it no longer takes. */
#include "control/cli/cutover.h"
#include "control/cli/roll.h"
#include "control/cli/verb.h"
#include "control/home/presence.h"
#include "control/manager/process.h"
#include "control/workers/setup.h"
#include "dataplane/base/file.h"

#include <strings.h>

struct change {
    struct home *home;
    struct course course;
    bool adding;
    struct table_pattern pattern;
    struct arena arena;
    struct roll asked, before;
};

static bool has_load(struct change *change, struct error *error) {
    struct config *config = setup_config(change->home, &change->course.writer, error);
    if (config == NULL)
        return false;
    bool loads = config->extract.load.enabled;
    config_free(config);
    return loads || error_refuse(error, "Add INITIALLOAD to its parameters.",
                                 "%s does not load tables", change->course.writer.name);
}

/* A table that the target would refuse must not get as far as stopping the Replicat. */
static bool check_target(struct change *change, struct error *error) {
    const struct passage *passage = &change->course.passage;
    json_t *offer =
        passage_source(passage, STEP_TABLES_OFFER,
                       json_pack("{s:o,s:o}", "schema", request_text(change->pattern.schema),
                                 "table", request_text(change->pattern.name)),
                       error);
    json_auto_t *reply =
        offer != NULL ? passage_target(passage, STEP_TABLES_ACCEPT, offer, error) : NULL;
    const json_t *warnings = json_object_get(reply, "warnings");
    for (size_t i = 0; i < json_array_size(warnings); i++)
        say(stderr, "strait: warning: %s", request_member(json_array_get(warnings, i), "message"));
    return reply != NULL;
}

/* Takes out an exclusion that covers only tables which are asked for. */
static bool drop_exclusion(struct change *change, struct parameter_line *line,
                           struct error *error) {
    struct table_pattern pattern;
    AUTO_ROLL covered = {};
    if (strcasecmp(line->keyword, "TABLEEXCLUDE") != 0 ||
        !pattern_parse(&change->arena, line->operand, &pattern, error))
        return true;
    if (!roll_read(change->home, &change->course.writer, &pattern, &covered, error))
        return false;
    size_t asked = roll_overlap(&covered, &change->asked);
    if (asked > 0 && asked == covered.count)
        line->text = NULL;
    return asked == 0 || asked == covered.count ||
           error_refuse(error,
                        "Add all that it covers, then drop the others; or narrow that line in the "
                        "Extract's parameter file.",
                        "TABLEEXCLUDE %s also covers other tables", line->operand);
}

/* Whether the parameter file, as it now is, has the effect that is wanted. */
static bool is_achieved(struct change *change, bool *achieved, struct error *error) {
    AUTO_ROLL taken = {};
    if (!roll_read(change->home, &change->course.writer, NULL, &taken, error))
        return false;
    *achieved = roll_overlap(&change->asked, &taken) == (change->adding ? change->asked.count : 0);
    return true;
}

static bool edit(struct change *change, struct parameter_line *lines, size_t count,
                 struct error *error) {
    const char *name = change->course.writer.name;
    AUTO_BUFFER line = {};
    buffer_put_text(&line, change->adding ? "TABLE " : "TABLEEXCLUDE ");
    quote_pattern(&line, &change->pattern);
    buffer_put_text(&line, change->adding ? ";\n" : "\n");
    for (size_t i = 0; change->adding && i < count; i++)
        if (!drop_exclusion(change, &lines[i], error))
            return false;
    bool achieved = false;
    if (!lines_write(change->home, name, lines, count, change->adding ? "" : buffer_text(&line), "",
                     error) ||
        !is_achieved(change, &achieved, error))
        return false;
    if (!achieved && change->adding &&
        !(lines_write(change->home, name, lines, count, "", buffer_text(&line), error) &&
          is_achieved(change, &achieved, error)))
        return false;
    return achieved || error_refuse(error, "Edit them, and restart the Extract.",
                                    "other parameters of %s overrule this change", name);
}

static bool edit_or_restore(struct change *change, struct error *error) {
    const char *name = change->course.writer.name;
    struct parameter_line *lines;
    size_t count;
    if (!lines_read(change->home, name, &change->arena, &lines, &count, error))
        return false;
    if (edit(change, (void *)arena_copy(&change->arena, lines, count * sizeof *lines), count,
             error))
        return true;
    struct error ignored;
    lines_write(change->home, name, lines, count, "", "", &ignored);
    return false;
}

/* It is also run when the file is right already, which finishes a command that was cut short. */
static bool put_into_effect(struct change *change, struct error *error) {
    struct course *course = &change->course;
    process_stop(change->home, course->writer.name);
    return course_start_group(change->home, course->writer.name, error) &&
           stretch_catch_up(&course->stretch, false, error) &&
           (change->adding ||
            reply_discard(passage_source(&course->passage, STEP_TABLES_TIDY, NULL, error)));
}

static bool make_change(struct change *change, struct error *error) {
    struct course *course = &change->course;
    if (!course_open(change->home, course, error))
        return false;
    if (course->writer.kind != GROUP_EXTRACT)
        return error_refuse(error, "Run this in the home of \"strait send\".",
                            "the source's home chooses the tables");
    if (!roll_read(change->home, &course->writer, &change->pattern, &change->asked, error) ||
        !roll_read(change->home, &course->writer, NULL, &change->before, error))
        return false;
    if (change->asked.count == 0)
        return error_refuse(error, "Check the name; one with capital letters needs double quotes.",
                            "no table on the source matches %s.%s", change->pattern.schema,
                            change->pattern.name);
    bool needed =
        roll_overlap(&change->asked, &change->before) != (change->adding ? change->asked.count : 0);
    /* A restart would repeat a load that is under way. */
    return stretch_catch_up(&course->stretch, false, error) &&
           (!needed || !change->adding ||
            (has_load(change, error) && check_target(change, error))) &&
           (!needed || edit_or_restore(change, error)) && put_into_effect(change, error);
}

static void report(const struct change *change, bool json) {
    json_auto_t *names = json_array();
    for (size_t i = 0; i < change->asked.count; i++) {
        const char *name = change->asked.names[i];
        bool changed = roll_has(&change->before, name) != change->adding;
        if (changed)
            json_array_append_new(names, request_text(name));
        if (!json && change->adding)
            say(stdout, changed ? "Added and loaded %s." : "%s is replicated already.", name);
        else if (!json)
            say(stdout,
                changed ? "Stopped replicating %s. The target keeps its rows."
                        : "%s is not replicated.",
                name);
    }
    json_auto_t *whole = json_pack("{s:O}", change->adding ? "added" : "dropped", names);
    if (json)
        say_json(whole);
}

static bool run(const struct arguments *arguments, bool adding, struct error *error) {
    const char *text = arguments->operands[0];
    if (!quote_is_possible(text))
        return error_set(error, ERROR_USAGE, "TABLE cannot hold a line break; use ?");
    struct change change = {.adding = adding};
    AUTO_HOME *home = change.home = pattern_parse(&change.arena, text, &change.pattern, error)
                                        ? home_open(arguments->home, false, error)
                                        : NULL;
    AUTO_CLOSE int lock = home != NULL ? course_lock(home, error) : -1;
    bool done = lock >= 0 && make_change(&change, error);
    if (done)
        report(&change, arguments_has(arguments, "json"));
    roll_free(&change.asked);
    roll_free(&change.before);
    arena_free(&change.arena);
    return done;
}

static bool run_add(const struct arguments *arguments, struct error *error) {
    return run(arguments, true, error);
}

static bool run_drop(const struct arguments *arguments, struct error *error) {
    return run(arguments, false, error);
}

const struct verb verb_add = {
    .name = "add",
    .operands = "TABLE",
    .least_operands = 1,
    .most_operands = 1,
    .summary = "Start replicating a table, with its load",
    .description =
        "TABLE is the source's name, or a pattern such as public.order*. It is created on the target\n"
        "if need be and loaded while the others keep streaming, and then this returns. A target\n"
        "table that holds rows is refused. It runs in the source's home, and the choice lasts.",
    .options = (const struct verb_option[]){OPTION_JSON, {}},
    .run = run_add,
};

const struct verb verb_drop = {
    .name = "drop",
    .operands = "TABLE",
    .least_operands = 1,
    .most_operands = 1,
    .summary = "Stop replicating a table, which stays on both sides",
    .description =
        "TABLE is the source's name, or a pattern such as public.order*. The target keeps the rows\n"
        "that it has, and the others keep streaming. It runs in the source's home, and the choice\n"
        "lasts.",
    .options = (const struct verb_option[]){OPTION_JSON, {}},
    .run = run_drop,
};
