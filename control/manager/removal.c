#include "control/manager/removal.h"

#include "control/home/credentials.h"
#include "control/home/registry.h"
#include "control/workers/setup.h"
#include "dataplane/base/log.h"
#include "dataplane/trail/files.h"
#include "drivers/cutover.h"

#include <dirent.h>
#include <ftw.h>
#include <stdio.h>
#include <unistd.h>

#define OPEN_FOLDER_LIMIT 8

static bool clear_database(UNUSED void *context, const struct endpoint *endpoint,
                           const struct config *config, struct error *error) {
    const struct driver *driver = driver_for(endpoint->connection);
    return config->kind == CONFIG_EXTRACT ? driver->remove_source(endpoint, error)
                                          : driver->remove_target(endpoint, error);
}

/* An Extract writes its state before it touches its source, and a Replicat cannot have run
 * without parameters. */
static bool visit_database(struct home *home, const struct group *group, endpoint_action *clear,
                           struct error *error) {
    AUTO_FREE char *state = setup_state_path(home, group->name);
    AUTO_FREE char *parameters = home_parameter_path(home, group->name);
    if ((group->kind != GROUP_EXTRACT && group->kind != GROUP_REPLICAT) ||
        access(group->kind == GROUP_EXTRACT ? state : parameters, F_OK) != 0)
        return true;
    if (!setup_visit(home, group, clear, NULL, error))
        return false;
    unlink(state);
    return setup_forget_registration(home, group->name, error);
}

static bool clear_registration(struct home *home, const struct credential *login,
                               struct error *error) {
    struct endpoint source = {
        .connection = login->database, .instance = home_instance(home), .group = login->alias};
    AUTO_FREE char *state = setup_state_path(home, source.group);
    if (!driver_for(source.connection)->remove_source(&source, error))
        return false;
    unlink(state);
    return setup_forget_registration(home, source.group, error);
}

bool removal_from_database(struct home *home, const struct group *group, struct error *error) {
    return visit_database(home, group, clear_database, error);
}

static int remove_entry(const char *path, UNUSED const struct stat *facts, UNUSED int kind,
                        UNUSED struct FTW *place) {
    return remove(path);
}

/* A group's own files and folders are called GROUP.something. */
static bool remove_own_files(struct home *home, const char *folder, const char *name,
                             struct error *error) {
    AUTO_FREE char *path = home_path(home, "%s", folder);
    DIR *listing = opendir(path);
    if (listing == NULL)
        return error_system(error, "cannot read %s", path);
    bool removed = true;
    for (const struct dirent *entry; removed && (entry = readdir(listing)) != NULL;) {
        if (strncmp(entry->d_name, name, strlen(name)) != 0 || entry->d_name[strlen(name)] != '.')
            continue;
        AUTO_FREE char *own = memory_printf("%s/%s", path, entry->d_name);
        removed = nftw(own, remove_entry, OPEN_FOLDER_LIMIT, FTW_DEPTH | FTW_PHYS) == 0 ||
                  error_system(error, "cannot remove %s", own);
    }
    closedir(listing);
    return removed;
}

bool removal_forget_group(struct home *home, const char *name, struct error *error) {
    return setup_forget_registration(home, name, error) &&
           remove_own_files(home, "dirchk", name, error) && registry_delete(home, name, error);
}

/* Whether to go on after a failure. */
static bool pass_over(const char *group, const char *side, bool force, struct error *error) {
    error_wrap(error, "cannot take away what %s added to the %s", group, side);
    if (!force)
        return error_hint(error,
                          "Run \"strait remove\" again when the database can be "
                          "reached. If it is gone for good, add --force.");
    log_failure(LOG_LEVEL_WARNING, EVENT_COMMAND, error);
    return true;
}

/* Extracts that were registered and have never started. */
static bool clear_registrations(struct home *home, bool force, struct error *error) {
    CLEANUP(arena_free) struct arena arena = {};
    AUTO_FREE struct credential *logins = NULL;
    size_t count = 0;
    if (!credentials_list(home, &arena, &logins, &count, error))
        return false;
    for (size_t i = 0; i < count; i++)
        if (strcmp(logins[i].domain, REGISTERED_DOMAIN) == 0 && logins[i].database != NULL &&
            !clear_registration(home, &logins[i], error) &&
            !pass_over(logins[i].alias, "source", force, error))
            return false;
    return true;
}

/* With what a cutover has added, which outlasts the group that it was added through. */
static bool clear_all(void *context, const struct endpoint *endpoint, const struct config *config,
                      struct error *error) {
    json_auto_t *request =
        step_request(config->kind == CONFIG_EXTRACT ? REQUEST_SOURCE_STEP : REQUEST_TARGET_STEP,
                     STEP_FORGET, NULL);
    return (driver_for(endpoint->connection)->cutover == NULL ||
            reply_discard(step_answer(endpoint, request, NULL, error))) &&
           clear_database(context, endpoint, config, error);
}

static bool clear_databases(struct home *home, const struct group_list *groups, bool force,
                            struct error *error) {
    for (const struct group *group = groups->items; group < groups->items + groups->count; group++)
        if (!visit_database(home, group, clear_all, error) &&
            !pass_over(group->name, group->kind == GROUP_EXTRACT ? "source" : "target", force,
                       error))
            return false;
    return true;
}

bool removal_of_all(struct home *home, bool force, struct error *error) {
    AUTO_GROUPS groups = {};
    AUTO_FREE char *role = NULL;
    if (!registry_list(home, &groups, error) ||
        !registry_setting(home, ROLE_SETTING, &role, error) ||
        !clear_registrations(home, force, error) || !clear_databases(home, &groups, force, error))
        return false;
    if (role == NULL)
        return true;
    for (const struct group *group = groups.items; group < groups.items + groups.count; group++)
        if ((group->output[0] != '\0' && !trail_delete(group->output, error)) ||
            !removal_forget_group(home, group->name, error))
            return false;
    return credentials_delete_all(home, error) && registry_set(home, ROLE_SETTING, NULL, error);
}
