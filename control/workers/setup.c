#include "control/workers/setup.h"

#include "control/home/credentials.h"
#include "control/home/registry.h"
#include "control/params/login.h"
#include "control/params/words.h"

#include <ctype.h>
#include <unistd.h>

#define CHECKPOINT_TABLE_SETTING "%s.checkpoint table"

static struct config *name_task_trail(struct config *config) {
    struct output_config *output = (struct output_config *)config->extract.outputs;
    if (config->extract.output_count > 0 && output->task_group != NULL) {
        char trail[PATH_MAX];
        setup_task_trail(output->task_group, trail);
        output->trail = arena_text(&config->arena, trail);
    }
    return config;
}

static struct config *load(struct home *home, const struct group *group, bool logging,
                           struct error *error) {
    char name[GROUP_NAME_SIZE];
    if (!group_pump_owner(group, name))
        memcpy(name, group->name, sizeof name);
    AUTO_FREE char *path = home_parameter_path(home, name);
    if (access(path, F_OK) != 0) {
        error_set(error, ERROR_MISSING, "the parameter file %s does not exist", path);
        error_hint(error, "Write it with EDIT PARAMS %s in ggsci.", name);
        return NULL;
    }
    struct config *config =
        (logging ? config_load : config_inspect)(home_folder(home), path, error);
    if (config == NULL)
        return NULL;
    enum config_kind kind = group->kind == GROUP_REPLICAT ? CONFIG_REPLICAT : CONFIG_EXTRACT;
    if (config->kind == kind && (*config->group == '\0' || strcmp(config->group, name) == 0))
        return name_task_trail(config);
    error_set(error, ERROR_FAILED, "%s is written for another process, %s", path, config->group);
    error_hint(error, "Begin it with the line %s %s.", group_program(group->kind), name);
    config_free(config);
    return NULL;
}

struct config *setup_config(struct home *home, const struct group *group, struct error *error) {
    return load(home, group, false, error);
}

struct config *setup_config_to_run(struct home *home, const struct group *group,
                                   struct error *error) {
    return load(home, group, true, error);
}

static const char *either(const char *first, const char *second) {
    return first != NULL ? first : second;
}

char *setup_connection(struct home *home, const struct login *login, const struct config *config,
                       struct error *error) {
    CLEANUP(arena_free) struct arena arena = {};
    struct credential stored = {};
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

static bool is_excluded_everywhere(const struct extract_config *extract, size_t place) {
    const struct table_pattern *first = &extract->outputs[0].selection.excluded[place];
    for (size_t i = 1; i < extract->output_count; i++) {
        const struct selection *other = &extract->outputs[i].selection;
        if (place >= other->excluded_count || other->excluded[place].name != first->name)
            return false;
    }
    return true;
}

/* A source has one selection, however many trails share its tables: all of their rules, and the
 * exclusions that were written before the first trail, with which each trail's own list begins. */
struct selection setup_selection(struct config *config) {
    const struct extract_config *extract = &config->extract;
    if (config->kind == CONFIG_REPLICAT || extract->output_count == 0)
        return config->replicat.selection;
    struct selection all = extract->outputs[0].selection;
    size_t shared = 0;
    while (shared < all.excluded_count && is_excluded_everywhere(extract, shared))
        shared++;
    all.excluded_count = shared;
    all.rules = NULL;
    all.rule_count = 0;
    for (size_t i = 0; i < extract->output_count; i++) {
        for (size_t j = 0; j < extract->outputs[i].selection.rule_count; j++) {
            struct table_rule *rule = ARENA_PUSH(&config->arena, all.rules, all.rule_count);
            *rule = extract->outputs[i].selection.rules[j];
        }
    }
    return all;
}

bool setup_keep_checkpoint_table(struct home *home, const char *group,
                                 const struct table_pattern *table, struct error *error) {
    AUTO_FREE char *setting = memory_printf(CHECKPOINT_TABLE_SETTING, group);
    if (table->name == NULL)
        return registry_set(home, setting, NULL, error);
    AUTO_BUFFER name = {};
    quote_pattern(&name, table);
    return registry_set(home, setting, buffer_text(&name), error);
}

static bool find_checkpoint_table(struct home *home, struct arena *arena, struct endpoint *endpoint,
                                  struct error *error) {
    AUTO_FREE char *setting = memory_printf(CHECKPOINT_TABLE_SETTING, endpoint->group);
    AUTO_FREE char *name = NULL;
    return registry_setting(home, setting, &name, error) &&
           (name == NULL ||
            pattern_parse(arena, arena_text(arena, name), &endpoint->checkpoint_table, error));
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
        .selection = setup_selection(config),
        .ddl = config->ddl,
        .peering = config->peering,
    };
    return find_checkpoint_table(home, &config->arena, endpoint, error);
}

char *setup_state_path(const struct home *home, const char *group) {
    return home_path(home, "dirchk/%s.source", group);
}

bool setup_forget_registration(struct home *home, const char *group, struct error *error) {
    AUTO_FREE char *setting = memory_printf(REGISTERED_SETTING, group);
    AUTO_FREE char *registered = NULL;
    return registry_setting(home, setting, &registered, error) &&
           (registered == NULL || (credentials_delete(home, REGISTERED_DOMAIN, group, error) &&
                                   registry_set(home, setting, NULL, error)));
}

static void name_trail(const char *purpose, const char *group, char trail[PATH_MAX]) {
    text_format(trail, PATH_MAX, "./dirdat/%s_%s_", purpose, group);
    for (char *at = strrchr(trail, '/') + 1; *at != '\0'; at++)
        *at = (char)(isalnum((unsigned char)*at) ? tolower((unsigned char)*at) : '_');
}

void setup_own_trail(const char *extract, char trail[PATH_MAX]) {
    name_trail("from", extract, trail);
}

void setup_task_trail(const char *replicat, char trail[PATH_MAX]) {
    name_trail("for", replicat, trail);
}

bool setup_visit(struct home *home, const struct group *group, endpoint_action *action,
                 void *context, struct error *error) {
    struct config *config = setup_config(home, group, error);
    if (config == NULL)
        return false;
    size_t count = config->environment_count;
    const char **former = arena_zeroed(&config->arena, count, sizeof *former);
    for (size_t i = 0; i < count; i++) {
        const char *value = getenv(config->environment[i].name);
        former[i] = value != NULL ? arena_text(&config->arena, value) : NULL;
    }
    struct endpoint endpoint;
    bool done = setup_endpoint(home, group, config, &endpoint, error) &&
                action(context, &endpoint, config, error);
    for (size_t i = 0; i < count; i++) {
        if (former[i] != NULL)
            setenv(config->environment[i].name, former[i], 1);
        else
            unsetenv(config->environment[i].name);
    }
    config_free(config);
    return done;
}
