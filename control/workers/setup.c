#include "control/workers/setup.h"

#include "control/home/credentials.h"
#include "control/home/registry.h"
#include "control/params/login.h"

#include <unistd.h>

struct config *setup_config(struct home *home, const struct group *group, struct error *error) {
    AUTO_FREE char *path = home_parameter_path(home, group->name);
    if (access(path, F_OK) != 0) {
        error_set(error, ERROR_MISSING, "the parameter file %s does not exist", path);
        error_hint(error, "Write it with EDIT PARAMS %s in ggsci.", group->name);
        return NULL;
    }
    struct config *config = config_load(home_folder(home), path, error);
    if (config == NULL)
        return NULL;
    enum config_kind kind = group->kind == GROUP_REPLICAT ? CONFIG_REPLICAT : CONFIG_EXTRACT;
    if (config->kind == kind && (*config->group == '\0' || strcmp(config->group, group->name) == 0))
        return config;
    error_set(error, ERROR_FAILED, "%s is written for another process, %s", path, config->group);
    error_hint(error, "Begin it with the line %s %s.", group_program(group->kind), group->name);
    config_free(config);
    return NULL;
}

static const char *either(const char *first, const char *second) {
    return first != NULL ? first : second;
}

char *setup_connection(struct home *home, const struct login *login, const struct config *config,
                       struct error *error) {
    CLEANUP(arena_free) struct arena arena = {0};
    struct credential stored = {0};
    if (login->alias != NULL &&
        !credentials_find(home, login->domain, login->alias, &arena, &stored, error))
        return NULL;
    struct login whole = {
        .database = either(login->database, stored.database),
        .user = either(login->user, stored.user),
        .password = either(login->password, stored.password),
    };
    return login_resolve(&whole, config, home_folder(home), error);
}

bool setup_endpoint(struct home *home, const struct group *group, struct config *config,
                    struct endpoint *endpoint, struct error *error) {
    for (size_t i = 0; i < config->environment_count; i++)
        if (setenv(config->environment[i].name, config->environment[i].value, 1) != 0)
            return error_system(error, "SETENV cannot set %s", config->environment[i].name);
    AUTO_FREE char *connection = setup_connection(home, &config->login, config, error);
    if (connection == NULL)
        return false;
    *endpoint = (struct endpoint){
        .connection = arena_text(&config->arena, connection),
        .instance = home_instance(home),
        .group = group->name,
    };
    if (config->kind == CONFIG_REPLICAT)
        endpoint->selection = config->replicat.selection;
    else if (config->extract.output_count > 0)
        endpoint->selection = config->extract.outputs[0].selection;
    return true;
}
