/* ADD, ALTER and DELETE, of groups and of trails. */
#include "control/home/presence.h"
#include "control/manager/removal.h"
#include "control/shell/command.h"
#include "control/shell/position.h"
#include "control/workers/setup.h"
#include "dataplane/base/file.h"

#include <stdio.h>
#include <unistd.h>

#define LARGEST_FILE_MEGABYTES 2000

/* What the options of ADD and ALTER ask for. */
struct change {
    struct group group;
    bool has_source; /* TRANLOG, a trail, or a task */
    struct position_request position;
    bool chooses_table; /* by name, or by NODBCHECKPOINT */
    struct table_pattern checkpoint_table;
};

static bool read_trail(struct line *line, char trail[PATH_MAX], struct error *error) {
    const char *word;
    if (!line_word(line, "a trail, such as ./dirdat/lt", &word, error))
        return false;
    AUTO_FREE char *name = home_trail_name(line->home, word);
    AUTO_FREE char *path = home_path(line->home, "%s", name);
    if (*word == '\0' || word[strlen(word) - 1] == '/' || strlen(path) >= PATH_MAX / 2 ||
        strpbrk(word, "*?") != NULL) {
        line->at--;
        return line_expected(line, "one trail's prefix, such as ./dirdat/lt", error);
    }
    text_format(trail, PATH_MAX, "%s", path);
    return true;
}

static bool read_extract_source(struct line *line, struct change *change, bool *read,
                                struct error *error) {
    if (line_accept(line, "EXTTRAILSOURCE|EXTFILESOURCE")) {
        change->group.kind = GROUP_PUMP;
        *read = read_trail(line, change->group.input, error);
    } else if (line_accept(line, "SOURCEISTABLE|SOURCEISFILE")) {
        change->group.task = true;
    } else if (!line_accept(line, "TRANLOG|VAM")) {
        return false;
    }
    return true;
}

static bool read_replicat_source(struct line *line, struct change *change, bool *read,
                                 struct error *error) {
    if (line_accept(line, "EXTTRAIL|EXTFILE")) {
        *read = read_trail(line, change->group.input, error);
        return true;
    }
    if (!line_accept(line, "SPECIALRUN"))
        return false;
    change->group.task = true;
    return true;
}

static bool read_table_choice(struct line *line, struct change *change, bool *read,
                              struct error *error) {
    if (!line_accept(line, "CHECKPOINTTABLE"))
        return line_accept(line, "NODBCHECKPOINT");
    *read = checkpoint_table_read(line, &change->checkpoint_table, error);
    return true;
}

static bool read_options(struct line *line, struct change *change, struct error *error) {
    bool is_replicat = change->group.kind == GROUP_REPLICAT;
    for (bool read = true; !line_at_end(line);) {
        const char *ignored;
        if ((is_replicat ? read_replicat_source : read_extract_source)(line, change, &read, error))
            change->has_source = true;
        else if (is_replicat && read_table_choice(line, change, &read, error))
            change->chooses_table = true;
        else if (line_accept(line, "DESC"))
            read = line_word(line, "a value", &ignored, error);
        else if (!line_accept(line, "INTEGRATED|PARALLEL|COORDINATED"))
            read = position_read_option(line, &change->position, error);
        if (!read)
            return false;
    }
    return true;
}

static bool add_group(struct line *line, enum group_kind kind, const char *sources,
                      struct error *error) {
    struct change change = {.group.kind = kind};
    struct group *group = &change.group;
    const char *name;
    char owner[GROUP_NAME_SIZE];
    if (!line_word(line, "a name for the group", &name, error) ||
        !group_name_parse(name, group->name, error) || !read_options(line, &change, error))
        return false;
    if (!change.has_source)
        return line_expected(line, sources, error);
    if (group_pump_owner(group, owner))
        return error_refuse(error, "Choose another name.",
                            "names that end in " OWN_PUMP_SUFFIX " are Strait's own");
    if (group->task && kind == GROUP_REPLICAT && group->input[0] == '\0')
        setup_task_trail(group->name, group->input);
    /* A new Extract begins where its slot does, and a new pump sends the whole trail. */
    change.position.now &= kind == GROUP_REPLICAT;
    struct order order = {};
    if ((kind == GROUP_REPLICAT && !group->task && !change.chooses_table &&
         !checkpoint_table_default(line, &change.checkpoint_table, error)) ||
        !position_resolve(line, group, &change.position, &order, error) ||
        !registry_add(line->home, group, error) || !position_store(line, group, &order, error) ||
        !setup_keep_checkpoint_table(line->home, group->name, &change.checkpoint_table, error))
        return false;
    printf("%s added.\n", group_program(group->kind));
    return group->kind != GROUP_EXTRACT || group->task ||
           database_register_early(line, group, error);
}

bool command_add_extract(struct line *line, struct error *error) {
    return add_group(line, GROUP_EXTRACT, "TRANLOG, EXTTRAILSOURCE or SOURCEISTABLE", error);
}

bool command_add_replicat(struct line *line, struct error *error) {
    return add_group(line, GROUP_REPLICAT, "EXTTRAIL or SPECIALRUN", error);
}

int groups_hold(struct line *line, const struct group *group, struct error *error) {
    int lock = presence_hold(line->home, group->name, error);
    if (lock < 0 && error->code == ERROR_TRANSIENT)
        error_refuse(error, "Stop it first.", "%s %s is running", group_program(group->kind),
                     group->name);
    return lock;
}

bool command_alter(struct line *line, struct error *error) {
    struct group before;
    if (!line_group(line, (enum group_types)line->command->variant, &before, error))
        return false;
    if (line_at_end(line))
        return line_expected(line, "something to change", error);
    struct change change = {.group = before};
    AUTO_CLOSE int lock = groups_hold(line, &before, error);
    struct order order;
    if (lock < 0 || !read_options(line, &change, error) ||
        !order_read(line->home, before.name, &order, error))
        return false;
    bool other_trail = strcmp(change.group.input, before.input) != 0;
    if (change.group.kind != before.kind || change.group.task != before.task ||
        (other_trail && before.kind == GROUP_PUMP))
        return error_refuse(error, "Delete the group and add it again.",
                            "ALTER cannot change what %s reads", before.name);
    if (other_trail)
        order = (struct order){.moves = true};
    if (!position_resolve(line, &change.group, &change.position, &order, error) ||
        !position_store(line, &change.group, &order, error) ||
        !registry_update(line->home, &change.group, error) ||
        (change.chooses_table &&
         !setup_keep_checkpoint_table(line->home, before.name, &change.checkpoint_table, error)))
        return false;
    printf("%s altered.\n", group_program(before.kind));
    return true;
}

static bool has_left_traces(struct home *home, const struct group *group) {
    AUTO_FREE char *state = setup_state_path(home, group->name);
    struct presence_state presence;
    presence_read(home, group->name, &presence);
    if (group->kind != GROUP_REPLICAT)
        return access(state, F_OK) == 0;
    return presence.status.has_run || position_current(home, group).trail.identity != 0;
}

/* With the group's own login, or DBLOGIN's if it has no parameters. */
static bool clear_database(struct line *line, const struct group *group, struct error *error) {
    AUTO_FREE char *parameters = home_parameter_path(line->home, group->name);
    if (access(parameters, F_OK) == 0 ? removal_from_database(line->home, group, error)
                                      : database_clear(line, group->name, group->kind, error))
        return true;
    error_wrap(error, "cannot remove the %s of %s",
               group->kind == GROUP_EXTRACT ? "replication slot" : "checkpoint", group->name);
    return error_hint(error, "End the command with ! to delete the group all the same.");
}

static bool delete_group(struct line *line, const struct group *group, UNUSED void *context,
                         struct error *error) {
    bool has_traces = has_left_traces(line->home, group);
    AUTO_CLOSE int lock = groups_hold(line, group, error);
    if (lock < 0)
        return false;
    if (has_traces && !clear_database(line, group, error)) {
        if (!line->forced)
            return false;
        printf("WARNING: %s.\n", error->message);
    }
    struct group pump;
    if (lifecycle_stop_own_pump(line, group, &pump) &&
        !removal_forget_group(line->home, pump.name, error))
        return false;
    if (!removal_forget_group(line->home, group->name, error))
        return false;
    printf("Deleted %s %s.\n", group_program(group->kind), group->name);
    return true;
}

bool command_delete(struct line *line, struct error *error) {
    AUTO_GROUPS groups = {};
    if (!line_groups(line, true, &groups, error) || !line_end(line, error))
        return false;
    if (groups.count > 1 && !session_confirm(line, "Delete all of these groups"))
        return true;
    return line_for_each(line, &groups, delete_group, NULL, error);
}

static bool read_trail_options(struct line *line, struct group *writer, int64_t *megabytes,
                               struct error *error) {
    for (bool read = true; !line_at_end(line);) {
        if (line_accept(line, "EXTRACT|EXT"))
            read = line_group(line, TYPE_EXTRACT, writer, error);
        else if (line_accept(line, "MEGABYTES"))
            read = line_number(line, 1, LARGEST_FILE_MEGABYTES, megabytes, error);
        else
            read = line_expected(line, "EXTRACT or MEGABYTES", error);
        if (!read)
            return false;
    }
    return writer->name[0] != '\0' || line_expected(line, "EXTRACT and a group", error);
}

bool command_add_trail(struct line *line, struct error *error) {
    bool remote = line->command->variant == VARIANT_REMOTE;
    char trail[PATH_MAX];
    struct group writer = {};
    int64_t megabytes = 0;
    if (!read_trail(line, trail, error))
        return false;
    const char *written = line->words[line->at - 1].text;
    if (!read_trail_options(line, &writer, &megabytes, error))
        return false;
    if (!remote && writer.kind == GROUP_PUMP)
        return error_refuse(error, "Let the Replicat read the pump's source trail instead.",
                            "%s is a pump, and a pump writes only a remote trail", writer.name);
    if (remote)
        text_format(writer.remote, sizeof writer.remote, "%s", written);
    else
        memcpy(writer.output, trail, sizeof writer.output);
    if (remote && writer.kind == GROUP_EXTRACT)
        setup_own_trail(writer.name, writer.output);
    if (megabytes > 0)
        writer.file_size = (size_t)megabytes * MIB;
    if (!registry_update(line->home, &writer, error))
        return false;
    printf("%s %s.\n", remote ? "RMTTRAIL" : "EXTTRAIL",
           strncmp(line->command->name, "ADD", 3) == 0 ? "added" : "altered");
    return true;
}

static bool find_remote_writers(struct line *line, const char *trail, struct group_list *writers,
                                struct error *error) {
    AUTO_GROUPS all = {};
    if (!registry_list(line->home, &all, error))
        return false;
    for (size_t i = 0; i < all.count; i++)
        if (all.items[i].remote[0] != '\0' &&
            strcmp(session_trail(line, all.items[i].remote), session_trail(line, trail)) == 0)
            ARRAY_PUSH(writers->items, writers->count) = all.items[i];
    return true;
}

bool command_delete_trail(struct line *line, struct error *error) {
    bool remote = line->command->variant == VARIANT_REMOTE;
    char trail[PATH_MAX];
    AUTO_GROUPS writers = {};
    if (!read_trail(line, trail, error) || !line_end(line, error) ||
        !(remote ? find_remote_writers(line, trail, &writers, error)
                 : registry_writers(line->home, trail, &writers, error)))
        return false;
    if (writers.count == 0)
        return error_set(error, ERROR_MISSING, "no group writes trail %s",
                         session_trail(line, trail));
    for (struct group *writer = writers.items; writer < writers.items + writers.count; writer++) {
        AUTO_CLOSE int lock = groups_hold(line, writer, error);
        writer->remote[0] = '\0';
        if (lock < 0 || !(remote ? registry_update(line->home, writer, error)
                                 : registry_drop_output(line->home, trail, error)))
            return false;
        printf("Deleted trail %s from %s %s.\n", session_trail(line, trail),
               group_program(writer->kind), writer->name);
    }
    return true;
}
