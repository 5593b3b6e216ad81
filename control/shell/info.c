/* INFO and STATUS. Monitoring scripts read these layouts by word position, so no column is added,
 * and no line but a group's first starts with a process type. */
#include "control/manager/meter.h"
#include "control/manager/overview.h"
#include "control/shell/position.h"
#include "control/workers/setup.h"
#include "dataplane/base/clock.h"
#include "dataplane/trail/files.h"

#include <stdio.h>
#include <unistd.h>

#define LABEL "%-21s"

struct info {
    struct overview overview;
    bool detail, checkpoints;
    bool tasks, groups; /* which of the two a wildcard shows */
};

const char *info_state(const struct group_status *status) {
    return presence_phase_name(status->phase == GROUP_RETRYING ? GROUP_RUNNING : status->phase);
}

static struct amount_text age_of(const struct group_status *status) {
    return amount_time(status->updated != 0 ? clock_wall() - status->updated : 0);
}

static bool read_options(struct line *line, struct info *info, struct error *error) {
    info->groups = true;
    while (!line_at_end(line)) {
        if (line_accept(line, "DETAIL")) {
            info->detail = true;
        } else if (line_accept(line, "SHOWCH")) {
            info->checkpoints = true;
        } else if (line_accept(line, "TASKS")) {
            info->tasks = true;
            info->groups = false;
        } else if (line_accept(line, "ALLPROCESSES")) {
            info->tasks = info->groups = true;
        } else {
            return line_expected(line, "DETAIL, SHOWCH, TASKS or ALLPROCESSES", error);
        }
    }
    return overview_take(line->home, &info->overview, error);
}

static bool is_chosen(const struct info *info, const struct group *group) {
    return group->task ? info->tasks : info->groups;
}

/* What comes and goes by itself is listed only while it matters. */
static bool is_listed(const struct info *info, const struct group_view *view) {
    char owner[GROUP_NAME_SIZE];
    bool abended = view->state.status.phase == GROUP_ABENDED;
    if (group_pump_owner(&view->group, owner))
        return abended;
    /* Scripts expect the lines that GoldenGate has, and it lists no collectors. */
    if (view->group.kind == GROUP_COLLECTOR)
        return abended || (info->tasks && info->groups && view->state.alive);
    return is_chosen(info, &view->group);
}

bool command_info_all(struct line *line, struct error *error) {
    struct info info = {};
    if (!read_options(line, &info, error))
        return false;
    const struct overview *overview = &info.overview;
    printf(
        "\nProgram     Status      Group       Lag at Chkpt  Time Since Chkpt\n\n"
        "MANAGER     %s\n",
        overview->manager.alive ? "RUNNING" : "STOPPED");
    for (const struct group_view *view = overview->groups;
         view < overview->groups + overview->count; view++)
        if (is_listed(&info, view))
            printf("%-11s %-11s %-11s %-13s %s\n", group_program(view->group.kind),
                   info_state(&view->state.status), view->group.name,
                   amount_time(overview_checkpoint_lag(view)).text,
                   age_of(&view->state.status).text);
    printf("\n\n");
    overview_free(&info.overview);
    return true;
}

bool command_info_manager(struct line *line, struct error *error) {
    struct info info = {};
    if (!read_options(line, &info, error))
        return false;
    char host[HOST_NAME_MAX + 1] = "";
    gethostname(host, sizeof host - 1);
    if (info.overview.manager.alive)
        printf("Manager is running (IP port TCP:%s.%d, Process ID %d).\n", host, info.overview.port,
               info.overview.manager.status.pid);
    else
        puts("Manager is DOWN!");
    overview_free(&info.overview);
    return true;
}

static uint64_t rba_of(const struct mark *mark) {
    return (uint64_t)mark->trail.offset + mark->trail.index;
}

static struct time_text time_of(const struct mark *mark) {
    return mark->time != 0 ? clock_format(mark->time) : (struct time_text){"First Record"};
}

static struct mark head_of(const char *trail) {
    struct mark head = {};
    struct error ignored;
    if (*trail != '\0')
        trail_head(trail, &head, &ignored);
    return head;
}

static void print_source_position(const char *label, struct source_position position) {
    printf(LABEL "%s\n", label, driver_for("")->format_position(position).text);
}

static void print_capture_position(struct line *line, const struct group *group) {
    struct mark head = head_of(group->output);
    printf(LABEL "%s\n", "VAM Read Checkpoint", time_of(&head).text);
    struct source_standing standing = {};
    struct error error;
    if (!position_standing(line->home, group, &standing, &error)) {
        printf(LABEL "unknown: %s\n", "Replication Slot", error.message);
    } else if (standing.name[0] == '\0') {
        printf(LABEL "none\n", "Replication Slot");
    } else {
        printf(LABEL "%s\n", "Replication Slot", standing.name);
        print_source_position("Slot Restart LSN", standing.oldest);
        print_source_position("Slot Flush LSN", standing.confirmed);
    }
    /* As in GoldenGate, this is the Extract's own place, which ALTER accepts. */
    bool ahead = source_position_compare(head.source, standing.confirmed) > 0;
    print_source_position("Current Log Position", ahead ? head.source : standing.confirmed);
}

void info_print_position(struct line *line, const struct group *group) {
    if (group->kind == GROUP_EXTRACT) {
        print_capture_position(line, group);
        return;
    }
    bool writes = group->kind == GROUP_COLLECTOR;
    struct mark mark = writes ? head_of(group->output) : position_current(line->home, group);
    printf(LABEL "File %s%09u\n" LABEL "%s  RBA %lu\n",
           writes ? "Write Checkpoint" : "Log Read Checkpoint",
           session_trail(line, writes ? group->output : group->input), mark.trail.file, "",
           time_of(&mark).text, rba_of(&mark));
}

/* A trail that a group writes or sends. */
struct trail_view {
    const char *name;
    struct mark end;
    size_t file_size;
    bool remote;
};

/* Ends with a nameless one. An Extract that sends by itself shows the remote trail, and not the
 * one that it keeps for that. */
static const struct trail_view *list_trails(struct line *line, const struct group *group) {
    AUTO_GROUPS outputs = {};
    AUTO_GROUPS feeders = {};
    struct error ignored;
    registry_outputs(line->home, group->name, &outputs, &ignored);
    registry_writers(line->home, group->input, &feeders, &ignored);
    struct trail_view *trails = arena_zeroed(&line->arena, outputs.count + 2, sizeof *trails);
    struct trail_view *next = trails;
    if (group->remote[0] != '\0')
        *next++ = (struct trail_view){
            session_trail(line, group->remote),
            group->kind == GROUP_PUMP ? position_current(line->home, group)
                                      : head_of(group->output),
            feeders.count > 0 ? feeders.items[0].file_size : group->file_size, true};
    char own[PATH_MAX];
    setup_own_trail(group->name, own);
    for (const struct group *output = outputs.items; output < outputs.items + outputs.count;
         output++)
        if (strcmp(session_trail(line, output->output), own) != 0)
            *next++ = (struct trail_view){session_trail(line, output->output),
                                          head_of(output->output), output->file_size, false};
    return trails;
}

bool command_info_trail(struct line *line, struct error *error) {
    const char *word = "*";
    AUTO_GROUPS groups = {};
    if ((!line_at_end(line) && !line_word(line, "a trail", &word, error)) ||
        !line_end(line, error) || !registry_list(line->home, &groups, error))
        return false;
    const char *pattern = strcmp(word, "*") == 0 ? word : session_trail(line, word);
    bool found = false, remote = line->command->variant == VARIANT_REMOTE;
    for (const struct group *group = groups.items; group < groups.items + groups.count; group++) {
        for (const struct trail_view *trail = list_trails(line, group); trail->name; trail++) {
            if (trail->remote != remote || !wildcard_matches(pattern, trail->name))
                continue;
            printf(
                "\n       Extract Trail: %s\n             Extract: %s\n"
                "               Seqno: %u\n                 RBA: %lu\n           File Size: %zuM\n",
                trail->name, group->name, trail->end.trail.file, rba_of(&trail->end),
                trail->file_size / MIB);
            found = true;
        }
    }
    return found || error_set(error, ERROR_MISSING, "no trail matches %s", word);
}

static void print_detail(struct line *line, const struct group *group) {
    if (group->kind != GROUP_REPLICAT) {
        printf("\n  Target Extract Trails:\n\n  %-42s %10s %10s %10s %s\n\n", "Trail Name", "Seqno",
               "RBA", "Max MB", "Trail Type");
        for (const struct trail_view *trail = list_trails(line, group); trail->name; trail++)
            printf("  %-42s %10u %10lu %10zu %s\n", trail->name, trail->end.trail.file,
                   rba_of(&trail->end), trail->file_size / MIB,
                   trail->remote ? "RMTTRAIL" : "EXTTRAIL");
    }
    AUTO_FREE char *report = home_report_path(line->home, group->name);
    AUTO_FREE char *parameters = home_parameter_path(line->home, group->name);
    printf("\n" LABEL "%s\n" LABEL "%s\n" LABEL "%s\n" LABEL "%s/ggserr.log\n", "Current directory",
           home_folder(line->home), "Report file", report, "Parameter file", parameters,
           "Error log", home_folder(line->home));
}

static void print_checkpoint(const char *title, const char *trail, const struct mark *mark) {
    printf(
        "\n  %s:\n    Sequence #: %u\n    RBA: %lu\n    Timestamp: %s\n    Source Position: %s\n",
        title, mark->trail.file, rba_of(mark),
        mark->time != 0 ? clock_format(mark->time).text : "Not Available",
        driver_for("")->format_position(mark->source).text);
    if (*trail != '\0')
        printf("    Extract Trail: %s\n", trail);
}

static void print_checkpoints(struct line *line, const struct group_view *view) {
    const struct group *group = &view->group;
    bool reads = group->input[0] != '\0';
    const char *trail = reads ? session_trail(line, group->input) : "";
    struct mark current = reads ? position_current(line->home, group) : head_of(group->output);
    printf("\nCurrent Checkpoint Detail:\n\nRead Checkpoint #1\n");
    print_checkpoint("Startup Checkpoint (starting position in the data source)", trail,
                     &view->state.status.first);
    print_checkpoint("Current Checkpoint (position of last record read in the data source)", trail,
                     &current);
    const struct trail_view *written = list_trails(line, group);
    for (size_t i = 0; written[i].name != NULL; i++) {
        printf("\nWrite Checkpoint #%zu\n", i + 1);
        print_checkpoint("Current Checkpoint (current write position)", written[i].name,
                         &written[i].end);
    }
}

static void print_note(const char *label, const char *text) {
    AUTO_FREE char *copy = memory_text(text);
    if (*text != '\0')
        printf(LABEL "%s\n", label, text_flatten(copy));
}

static void print_troubles(const struct group_status *status) {
    print_note("Activity", status->activity);
    print_note(status->phase == GROUP_ABENDED ? "Last Error" : "Retrying After",
               status->error.message);
    print_note("Hint", status->error.hint);
}

static void print_info(struct line *line, const struct info *info, const struct group_view *view) {
    const struct group_status *status = &view->state.status;
    printf("\n%-10s %-9s %-12s %.16s   Status %s\n", group_program(view->group.kind),
           view->group.name, status->started != 0 ? "Last Started" : "Initialized",
           clock_format(status->started != 0 ? status->started : view->group.added).text,
           info_state(status));
    printf(LABEL "%s (updated %s ago)\n", "Checkpoint Lag",
           amount_time(overview_checkpoint_lag(view)).text, age_of(status).text);
    if (view->state.alive)
        printf(LABEL "%d\n", "Process ID", status->pid);
    info_print_position(line, &view->group);
    if (view->group.task)
        printf(LABEL "%s\n", "Task",
               view->group.kind == GROUP_EXTRACT ? "SOURCEISTABLE" : "SPECIALRUN");
    print_troubles(status);
    if (info->detail)
        print_detail(line, &view->group);
    if (info->checkpoints)
        print_checkpoints(line, view);
    putchar('\n');
}

static void print_status(UNUSED struct line *line, UNUSED const struct info *info,
                         const struct group_view *view) {
    printf("%s %s: %s\n", group_program(view->group.kind), view->group.name,
           info_state(&view->state.status));
}

static bool show_groups(struct line *line,
                        void (*print)(struct line *, const struct info *,
                                      const struct group_view *),
                        struct error *error) {
    AUTO_GROUPS groups = {};
    struct info info = {};
    if (!line_groups(line, true, &groups, error))
        return false;
    bool wild = strpbrk(line->words[line->at - 1].text, "*?") != NULL;
    if (!read_options(line, &info, error))
        return false;
    for (const struct group *group = groups.items; group < groups.items + groups.count; group++)
        for (size_t i = 0; i < info.overview.count; i++)
            if (strcmp(info.overview.groups[i].group.name, group->name) == 0 &&
                (!wild || is_chosen(&info, group)))
                print(line, &info, &info.overview.groups[i]);
    overview_free(&info.overview);
    return true;
}

bool command_info(struct line *line, struct error *error) {
    return show_groups(line, print_info, error);
}

bool command_status(struct line *line, struct error *error) {
    return show_groups(line, print_status, error);
}
