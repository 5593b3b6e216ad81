/* The routes for parameter files. A name is a group's or MGR, and so never a path. */
#include "control/home/report.h"
#include "control/http/route.h"
#include "control/params/config.h"
#include "control/params/lexer.h"
#include "dataplane/base/file.h"
#include "dataplane/base/log.h"

#include <dirent.h>
#include <strings.h>
#include <unistd.h>

#define SUFFIX ".prm"

static bool parse_name(const char *text, char name[GROUP_NAME_SIZE], struct error *error) {
    text_format(name, GROUP_NAME_SIZE, MANAGER_NAME);
    if (strcasecmp(text, MANAGER_NAME) == 0 || group_name_parse(text, name, error))
        return true;
    error->code = ERROR_USAGE;
    return false;
}

json_t *parameters_list(struct exchange *exchange, struct error *error) {
    AUTO_FREE char *folder = home_path(exchange->site->home, "dirprm");
    struct dirent **entries;
    int count = scandir(folder, &entries, NULL, alphasort);
    if (count < 0) {
        error_system(error, "cannot list %s", folder);
        return NULL;
    }
    json_t *names = json_array();
    for (int i = 0; i < count; i++) {
        char *dot = strrchr(entries[i]->d_name, '.'), name[GROUP_NAME_SIZE];
        if (dot != NULL && strcmp(dot, SUFFIX) == 0) {
            *dot = '\0';
            if (parse_name(entries[i]->d_name, name, error))
                json_array_append_new(names, json_string(name));
        }
        free(entries[i]);
    }
    free(entries);
    return names;
}

json_t *parameters_get(struct exchange *exchange, struct error *error) {
    char name[GROUP_NAME_SIZE];
    if (!parse_name(exchange->name, name, error))
        return NULL;
    AUTO_FREE char *path = home_parameter_path(exchange->site->home, name);
    AUTO_BUFFER text = {};
    AUTO_BUFFER masked = {};
    if (!file_read(path, PARAMS_FILE_LIMIT, &text, error))
        return NULL;
    report_mask(buffer_text(&text), &masked);
    return json_pack("{s:s,s:o}", "name", name, "text", request_text(buffer_text(&masked)));
}

static bool check(struct home *home, const char *name, const char *path, const char *text,
                  struct error *error) {
    if (strstr(text, REPORT_MASK) != NULL)
        return error_refuse(error, "Write the password again, or use USERIDALIAS.",
                            "the text holds a masked password");
    CLEANUP(problems_free) struct problems problems = {};
    struct config *config = config_parse(home_folder(home), path, text, strlen(text), &problems);
    bool is_own =
        *config->group == '\0' ? strcmp(name, MANAGER_NAME) != 0 : strcmp(config->group, name) == 0;
    config_free(config);
    for (const struct problem *problem = problems.items; problem < problems.items + problems.count;
         problem++)
        if (problem->severity != SEVERITY_NOTICE)
            return error_set(error, ERROR_FAILED, "%s: %s",
                             place_format(&problems.arena, problem->place), problem->message);
    return is_own ||
           error_set(error, ERROR_FAILED, "the text is written for another process than %s", name);
}

bool parameters_store(struct exchange *exchange, const char *name, const char *text,
                      struct error *error) {
    AUTO_FREE char *path = home_parameter_path(exchange->site->home, name);
    if (!check(exchange->site->home, name, path, text, error)) {
        exchange->status = STATUS_UNPROCESSABLE;
        return false;
    }
    log_info(EVENT_COMMAND, "Command over HTTP: write the parameters of %s", name);
    return file_replace(path, text, strlen(text), error);
}

json_t *parameters_put(struct exchange *exchange, struct error *error) {
    char name[GROUP_NAME_SIZE];
    if (!parse_name(exchange->name, name, error) ||
        !parameters_store(exchange, name, request_member(exchange->input, "text"), error))
        return NULL;
    return parameters_get(exchange, error);
}

json_t *parameters_delete(struct exchange *exchange, struct error *error) {
    char name[GROUP_NAME_SIZE];
    struct group group;
    if (!parse_name(exchange->name, name, error))
        return NULL;
    if (strcmp(name, MANAGER_NAME) == 0 ||
        registry_find(exchange->site->home, name, &group, error)) {
        error_refuse(error, "A group's file can be deleted after the group.",
                     "%s needs its parameters", name);
        return NULL;
    }
    AUTO_FREE char *path = home_parameter_path(exchange->site->home, name);
    if (unlink(path) != 0) {
        error_system(error, "cannot delete %s", path);
        return NULL;
    }
    log_info(EVENT_COMMAND, "Command over HTTP: delete the parameters of %s", name);
    return json_pack("{s:s}", "deleted", name);
}
