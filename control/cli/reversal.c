#include "control/cli/reversal.h"

#include "control/cli/blueprint.h"
#include "control/cli/roll.h"
#include "control/manager/process.h"
#include "control/manager/removal.h"
#include "control/workers/setup.h"
#include "dataplane/trail/files.h"
#include "drivers/admin.h"

#include <strings.h>

/* Holds the name of the new Extract. */
#define PENDING_SETTING "reversal"
#define BY_HAND                                                                                    \
    "Run \"strait cutover\". Before the application writes, ADD and REGISTER an Extract without "  \
    "INITIALLOAD on the target, in a new home; then give it a pump and a Replicat on the old "     \
    "source. docs/failover.md has the commands."

struct direction {
    const char *extract, *replicat;
    const char *from, *to; /* aliases */
};

static const struct direction forward = {EXTRACT_NAME, REPLICAT_NAME, "source", "target"};
static const struct direction backward = {"EBACK", "RBACK", "target", "source"};

static const struct direction *opposite_of(const char *extract) {
    return strcmp(extract, forward.extract) == 0 ? &backward : &forward;
}

static struct group group_of(const struct direction *direction, enum group_kind kind) {
    struct group group = {.kind = kind};
    bool extracts = kind == GROUP_EXTRACT;
    text_format(group.name, sizeof group.name, "%s",
                extracts ? direction->extract : direction->replicat);
    text_format(extracts ? group.output : group.input, PATH_MAX, LOCAL_TRAIL);
    return group;
}

static bool is_registered(struct home *home, const char *name) {
    struct group group;
    struct error missing;
    return registry_find(home, name, &group, &missing);
}

static bool keeps_name(const char *target) {
    return target == NULL || strcmp(target, "*") == 0;
}

static bool check_plain(UNUSED void *context, const struct endpoint *endpoint,
                        UNUSED const struct config *config, struct error *error) {
    for (size_t i = 0; i < endpoint->selection.rule_count; i++) {
        const struct table_rule *rule = &endpoint->selection.rules[i];
        if (rule->clauses != NULL || !keeps_name(rule->target.schema) ||
            !keeps_name(rule->target.name))
            return error_refuse(error, BY_HAND, "--reverse cannot invert the mapping at %s",
                                rule->place);
    }
    return true;
}

/* No schema is copied on the way back, so pg_dump's version is no obstacle. */
static bool check_new_source(UNUSED void *context, const struct endpoint *endpoint,
                             UNUSED const struct config *config, struct error *error) {
    CLEANUP(findings_free) struct findings findings = {};
    driver_for(endpoint->connection)->check(endpoint, NULL, &findings);
    for (size_t i = 0; i < findings.count; i++)
        if (strcmp(findings.items[i].subject, "pg_dump") == 0)
            findings.items[i].level = FINDING_WARNING;
    return findings_pass(&findings, error) ||
           error_wrap(error, "the target cannot be the source of --reverse");
}

static bool copy_parameters(struct home *home, const struct group *old, const char *name,
                            const char *alias, const char *exclusions, struct error *error) {
    CLEANUP(arena_free) struct arena arena = {};
    struct parameter_line *lines;
    size_t count, replaced = 0;
    if (!lines_read(home, old->name, &arena, &lines, &count, error))
        return false;
    for (struct parameter_line *line = lines; line < lines + count; line++) {
        bool logs_in = strcasecmp(line->keyword, "USERIDALIAS") == 0;
        if (!logs_in && strcasecmp(line->keyword, group_program(old->kind)) != 0)
            continue;
        line->text = arena_printf(&arena, "%s %s\n", line->keyword, logs_in ? alias : name);
        replaced++;
    }
    return replaced == 2 ? lines_write(home, name, lines, count, exclusions, "", error)
                         : error_refuse(error, BY_HAND, "--reverse cannot replace the login of %s",
                                        old->name);
}

/* Tables that only the target has would stop the Replicat on the old source. */
static bool write_extract(struct course *course, const struct direction *next,
                          struct error *error) {
    struct home *home = course->stretch.home;
    struct group extract = group_of(next, GROUP_EXTRACT);
    AUTO_ROLL shared = {};
    AUTO_ROLL present = {};
    if (!copy_parameters(home, &course->writer, next->extract, next->from, "", error) ||
        !roll_read(home, &course->writer, NULL, &shared, error) ||
        !roll_read(home, &extract, NULL, &present, error))
        return false;
    AUTO_BUFFER exclusions = {};
    for (size_t i = 0; i < present.count; i++)
        if (!roll_has(&shared, present.names[i]))
            buffer_printf(&exclusions, "TABLEEXCLUDE %s\n", present.names[i]);
    return copy_parameters(home, &course->writer, next->extract, next->from,
                           buffer_text(&exclusions), error) &&
           setup_visit(home, &extract, check_new_source, NULL, error);
}

bool reversal_check(struct course *course, struct error *error) {
    struct home *home = course->stretch.home;
    AUTO_FREE char *role = NULL;
    if (!registry_setting(home, ROLE_SETTING, &role, error))
        return false;
    if (role == NULL || strcmp(role, "replicate") != 0)
        return error_refuse(error, BY_HAND, "--reverse is not available %s",
                            role != NULL ? "across a link" : "for groups that were made in ggsci");
    return setup_visit(home, &course->writer, check_plain, NULL, error) &&
           setup_visit(home, &course->reader, check_plain, NULL, error);
}

bool reversal_plan(struct course *course, struct error *error) {
    const struct direction *next = opposite_of(course->writer.name);
    return copy_parameters(course->stretch.home, &course->reader, next->replicat, next->to, "",
                           error) &&
           write_extract(course, next, error);
}

static bool enrol(void *state_path, const struct endpoint *endpoint,
                  UNUSED const struct config *config, struct error *error) {
    return driver_for(endpoint->connection)->admin->enrol(endpoint, state_path, error);
}

bool reversal_enrol(struct course *course, struct error *error) {
    struct group extract = group_of(opposite_of(course->writer.name), GROUP_EXTRACT);
    AUTO_FREE char *state_path = setup_state_path(course->stretch.home, extract.name);
    return (reversal_abandon(course, error) &&
            setup_visit(course->stretch.home, &extract, enrol, state_path, error)) ||
           error_wrap(error, "cannot start replication back");
}

bool reversal_abandon(struct course *course, struct error *error) {
    struct group extract = group_of(opposite_of(course->writer.name), GROUP_EXTRACT);
    return is_registered(course->stretch.home, extract.name) ||
           removal_from_database(course->stretch.home, &extract, error);
}

bool reversal_commit(struct course *course, struct error *error) {
    return registry_set(course->stretch.home, PENDING_SETTING,
                        opposite_of(course->writer.name)->extract, error);
}

bool reversal_is_pending(struct home *home) {
    AUTO_FREE char *name = NULL;
    struct error unreadable;
    return registry_setting(home, PENDING_SETTING, &name, &unreadable) && name != NULL;
}

static bool retire(struct home *home, struct group group, struct error *error) {
    if (!is_registered(home, group.name))
        return true;
    if (!process_hold(home, group.name, true, error))
        return false;
    process_stop(home, group.name);
    AUTO_FREE char *trail = home_path(home, LOCAL_TRAIL);
    return removal_from_database(home, &group, error) &&
           (group.kind != GROUP_EXTRACT || trail_delete(trail, error)) &&
           removal_forget_group(home, group.name, error);
}

static bool install(struct home *home, struct group group, struct error *error) {
    return is_registered(home, group.name) || registry_add(home, &group, error);
}

bool reversal_complete(struct home *home, struct error *error) {
    AUTO_FREE char *name = NULL;
    if (!registry_setting(home, PENDING_SETTING, &name, error))
        return false;
    if (name == NULL)
        return true;
    const struct direction *old = opposite_of(name), *next = opposite_of(old->extract);
    return retire(home, group_of(old, GROUP_REPLICAT), error) &&
           retire(home, group_of(old, GROUP_EXTRACT), error) &&
           install(home, group_of(next, GROUP_EXTRACT), error) &&
           install(home, group_of(next, GROUP_REPLICAT), error) &&
           registry_set(home, PENDING_SETTING, NULL, error);
}

bool reversal_is_in_force(struct home *home) {
    AUTO_FREE char *role = NULL;
    struct error unreadable;
    return registry_setting(home, ROLE_SETTING, &role, &unreadable) && role != NULL &&
           is_registered(home, backward.extract);
}
