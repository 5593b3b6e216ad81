/* The routes for groups. Each change is a command of the shell, run in a process of its own: it
 * has the same checks and log lines, and a group's SETENV never reaches the Manager. */
#include "control/http/route.h"
#include "control/monitor/child.h"
#include "control/monitor/snapshot.h"
#include "control/params/words.h"
#include "dataplane/base/clock.h"
#include "dataplane/base/file.h"

#define COMMAND_PATIENCE (100 * SECOND)
#define REPORT_LIMIT (16 * MIB)

static void copy_labelled(const char *output, const char *label, char *text, size_t size) {
    const char *line = strstr(output, label);
    if (line != NULL)
        text_format(text, size, "%.*s", (int)strcspn(line + strlen(label), "\n"),
                    line + strlen(label));
}

/* The command is `form`, with each ? replaced by the next of the words, quoted. */
static bool run_command(struct exchange *exchange, const char *form, const char *const *words,
                        struct error *error) {
    AUTO_BUFFER command = {};
    for (; *form != '\0'; form++) {
        if (*form != '?')
            buffer_put_byte(&command, (uint8_t)*form);
        else if (quote_is_possible(*words))
            quote_text(&command, *words++);
        else
            return error_set(error, ERROR_USAGE, "a name cannot hold a line break");
    }
    char *folder = (char *)home_folder(exchange->site->home);
    struct child shell = {.words = (char *[]){"/proc/self/exe", "shell", "--home", folder, NULL},
                          .folder = folder,
                          .input = buffer_text(&command),
                          .patience = COMMAND_PATIENCE,
                          .stop = exchange->site->closing};
    AUTO_BUFFER output = {};
    if (child_run(&shell, &output, error))
        return true;
    copy_labelled(buffer_text(&output), "ERROR: ", error->message, sizeof error->message);
    copy_labelled(buffer_text(&output), "Hint: ", error->hint, sizeof error->hint);
    return false;
}

static bool parse_name(const char *text, char name[GROUP_NAME_SIZE], struct error *error) {
    if (group_name_parse(text, name, error))
        return true;
    error->code = ERROR_USAGE;
    return false;
}

static bool find(struct exchange *exchange, struct group *group, struct error *error) {
    char name[GROUP_NAME_SIZE];
    return parse_name(exchange->name, name, error) &&
           registry_find(exchange->site->home, name, group, error);
}

static json_t *describe(struct exchange *exchange, const char *name, struct error *error) {
    json_auto_t *snapshot = snapshot_take(exchange->site->home, true, error);
    json_t *group = snapshot_group(snapshot, name);
    if (snapshot != NULL && group == NULL)
        error_set(error, ERROR_MISSING, "%s has been deleted", name);
    return json_incref(group);
}

json_t *group_list_all(struct exchange *exchange, struct error *error) {
    json_auto_t *snapshot = snapshot_take(exchange->site->home, false, error);
    return json_incref(snapshot_at(snapshot, "groups"));
}

json_t *group_inspect(struct exchange *exchange, struct error *error) {
    struct group group;
    return find(exchange, &group, error) ? describe(exchange, group.name, error) : NULL;
}

json_t *group_report(struct exchange *exchange, struct error *error) {
    struct group group;
    if (!find(exchange, &group, error))
        return NULL;
    AUTO_FREE char *path = home_report_path(exchange->site->home, group.name);
    AUTO_BUFFER text = {};
    if (!file_read(path, REPORT_LIMIT, &text, error))
        return NULL;
    return json_pack("{s:s,s:o}", "name", group.name, "text", request_text(buffer_text(&text)));
}

/* The last part of the path is the shell's own word. */
json_t *group_command(struct exchange *exchange, struct error *error) {
    struct group group;
    AUTO_FREE char *form = memory_printf("%s ER ?", strrchr(exchange->path, '/') + 1);
    if (!find(exchange, &group, error) ||
        !run_command(exchange, form, (const char *[]){group.name}, error))
        return NULL;
    return describe(exchange, group.name, error);
}

json_t *group_delete(struct exchange *exchange, struct error *error) {
    struct group group;
    if (!find(exchange, &group, error) ||
        !run_command(exchange, "DELETE ER ?", (const char *[]){group.name}, error))
        return NULL;
    return json_pack("{s:s}", "deleted", group.name);
}

static const char *adding_form(const json_t *input, struct error *error) {
    const char *kind = request_member(input, "kind");
    bool reads = *request_member(input, "input") != '\0';
    bool writes = *request_member(input, "output") != '\0',
         sends = *request_member(input, "remote") != '\0';
    if (strcasecmp(kind, "extract") == 0 && !reads && (writes || sends))
        return "ADD EXTRACT ?, TRANLOG, BEGIN NOW";
    if (strcasecmp(kind, "pump") == 0 && reads && !writes && sends)
        return "ADD EXTRACT ?, EXTTRAILSOURCE ?";
    if (strcasecmp(kind, "replicat") == 0 && reads && !writes && !sends)
        return "ADD REPLICAT ?, EXTTRAIL ?";
    error_set(
        error, ERROR_USAGE,
        "the kind must be extract (with output or remote), pump (with input and remote) or replicat (with input)");
    return NULL;
}

static bool add_trail(struct exchange *exchange, const char *name, const char *member,
                      const char *form, struct error *error) {
    const char *trail = request_member(exchange->input, member);
    return *trail == '\0' || run_command(exchange, form, (const char *[]){trail, name}, error);
}

json_t *group_create(struct exchange *exchange, struct error *error) {
    const json_t *input = exchange->input;
    const char *form = adding_form(input, error), *parameters = request_member(input, "parameters");
    char name[GROUP_NAME_SIZE];
    struct group existing;
    if (form == NULL || !parse_name(request_member(input, "name"), name, error))
        return NULL;
    if (registry_find(exchange->site->home, name, &existing, error)) {
        error_set(error, ERROR_FAILED, "there is a group called %s already", name);
        return NULL;
    }
    if ((*parameters != '\0' && !parameters_store(exchange, name, parameters, error)) ||
        !run_command(exchange, form, (const char *[]){name, request_member(input, "input")}, error))
        return NULL;
    if (add_trail(exchange, name, "output", "ADD EXTTRAIL ?, EXTRACT ?", error) &&
        add_trail(exchange, name, "remote", "ADD RMTTRAIL ?, EXTRACT ?", error))
        return describe(exchange, name, error);
    struct error ignored;
    run_command(exchange, "DELETE ER ?", (const char *[]){name}, &ignored);
    return NULL;
}
