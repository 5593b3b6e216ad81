/* DBLOGIN, and the commands that use it. */
#include "control/home/credentials.h"
#include "control/home/presence.h"
#include "control/shell/command.h"
#include "control/workers/setup.h"
#include "dataplane/base/file.h"
#include "drivers/admin.h"

#include <errno.h>
#include <stdio.h>
#include <unistd.h>

static bool read_login(struct line *line, struct login *login, struct error *error) {
    const struct {
        const char *spellings, **value;
    } options[] = {
        {"SOURCEDB|TARGETDB", &login->database},
        {"USERID", &login->user},
        {"PASSWORD", &login->password},
        {"USERIDALIAS", &login->alias},
        {"DOMAIN", &login->domain},
    };
    do {
        size_t i = 0;
        while (i < COUNT_OF(options) && !line_accept(line, options[i].spellings))
            i++;
        if (i == COUNT_OF(options))
            return line_expected(line, "SOURCEDB, USERID, PASSWORD or USERIDALIAS", error);
        if (!line_word(line, "a value", options[i].value, error))
            return false;
    } while (!line_at_end(line));
    return true;
}

/* NULL if the database cannot be reached. */
static const char *describe(struct line *line, const char *connection, struct error *error) {
    AUTO_BUFFER description = {};
    return driver_for(connection)->probe(connection, &description, error)
               ? arena_text(&line->arena, buffer_text(&description))
               : NULL;
}

bool command_dblogin(struct line *line, struct error *error) {
    /* After a login that fails, a script must not go on in the database before it. */
    free(line->session->connection);
    line->session->connection = NULL;
    struct login login = {};
    if (!read_login(line, &login, error))
        return false;
    AUTO_FREE char *connection = setup_connection(line->home, &login, NULL, error);
    const char *description = connection != NULL ? describe(line, connection, error) : NULL;
    if (description == NULL)
        return false;
    line->session->connection = memory_text(connection);
    printf("Successfully logged into database %s.\n", description);
    return true;
}

/* DBLOGIN's database, as the group sees it. */
static bool logged_in(struct line *line, const char *group, struct endpoint *endpoint,
                      struct error *error) {
    *endpoint = (struct endpoint){.connection = session_connection(line->session, error),
                                  .instance = home_instance(line->home),
                                  .group = group};
    return endpoint->connection != NULL;
}

static const char *registered_setting(struct line *line, const char *group) {
    return arena_printf(&line->arena, REGISTERED_SETTING, group);
}

/* `config` is NULL while the Extract has no usable parameters. */
static bool enrol(void *context, const struct endpoint *source, const struct config *config,
                  struct error *error) {
    struct line *line = context;
    if (config != NULL && (config->extract.load.enabled || config->extract.source_is_table)) {
        printf("%s copies its tables, and makes its replication slot when it starts.\n",
               source->group);
        return true;
    }
    AUTO_FREE char *state = setup_state_path(line->home, source->group);
    const char *database = describe(line, source->connection, error);
    return database != NULL &&
           registry_set(line->home, registered_setting(line, source->group), database, error) &&
           driver_for(source->connection)->admin->enrol(source, state, error);
}

static bool enrol_in_login(struct line *line, const struct group *group, struct error *error) {
    struct endpoint source;
    struct error ignored;
    if (!logged_in(line, group->name, &source, error))
        return false;
    struct config *config = setup_config(line->home, group, &ignored);
    if (config != NULL)
        source.selection = setup_selection(config);
    bool enrolled = enrol(line, &source, config, error);
    config_free(config);
    return enrolled;
}

/* Whether the Extract has a slot in DBLOGIN's database and has not yet started. */
static bool awaits_start_here(struct line *line, const char *group) {
    AUTO_FREE char *registered = NULL;
    struct error ignored;
    registry_setting(line->home, registered_setting(line, group), &registered, &ignored);
    const char *here = registered != NULL && line->session->connection != NULL
                           ? describe(line, line->session->connection, &ignored)
                           : NULL;
    return here != NULL && strcmp(here, registered) == 0;
}

bool database_register_early(struct line *line, const struct group *group, struct error *error) {
    if (awaits_start_here(line, group->name))
        return enrol_in_login(line, group, error);
    AUTO_FREE char *state = setup_state_path(line->home, group->name);
    if (access(state, F_OK) != 0 && !setup_visit(line->home, group, enrol, line, error))
        printf(
            "WARNING: capture begins at REGISTER EXTRACT %s or at the first start, and not now: "
            "%s.\n",
            group->name, error->message);
    return true;
}

/* The Extract need not have been added. */
static bool read_extract(struct line *line, struct group *group, struct error *error) {
    const char *name;
    char upper[GROUP_NAME_SIZE];
    if (!line_word(line, "an Extract's name", &name, error) ||
        !group_name_parse(name, upper, error))
        return false;
    /* DBLOGIN has named the database already. */
    bool with = line_accept(line, "WITH");
    line_accept(line, "DATABASE");
    if ((with && !line_word(line, "a database", &name, error)) || !line_end(line, error))
        return false;
    if (!registry_find(line->home, upper, group, error)) {
        *group = (struct group){.kind = GROUP_EXTRACT};
        memcpy(group->name, upper, sizeof upper);
        return error->code == ERROR_MISSING;
    }
    return group->kind == GROUP_EXTRACT ||
           error_set(error, ERROR_FAILED, "%s is a %s, and only an Extract is registered",
                     group->name, group_kind_name(group->kind));
}

/* So that `strait remove` finds the slot, though the Extract is never added or given parameters. */
static bool keep_login(struct line *line, const char *group, struct error *error) {
    struct credential login = {REGISTERED_DOMAIN, group, .database = line->session->connection};
    return !awaits_start_here(line, group) || credentials_put(line->home, &login, error);
}

bool command_register(struct line *line, struct error *error) {
    struct group group;
    if (!read_extract(line, &group, error))
        return false;
    AUTO_CLOSE int lock = groups_hold(line, &group, error);
    AUTO_FREE char *state = setup_state_path(line->home, group.name);
    if (lock < 0 || session_connection(line->session, error) == NULL)
        return false;
    if (access(state, F_OK) == 0 && !awaits_start_here(line, group.name))
        return error_refuse(error, "To begin again from now, UNREGISTER it first.",
                            "Extract %s is already registered", group.name);
    if (!enrol_in_login(line, &group, error) || !keep_login(line, group.name, error))
        return false;
    printf("Extract %s successfully registered with the database.\n", group.name);
    return true;
}

bool database_clear(struct line *line, const char *group, enum group_kind kind,
                    struct error *error) {
    struct endpoint endpoint;
    if (!logged_in(line, group, &endpoint, error))
        return false;
    const struct driver *driver = driver_for(endpoint.connection);
    return (kind == GROUP_EXTRACT ? driver->remove_source : driver->remove_target)(&endpoint,
                                                                                   error);
}

bool command_unregister(struct line *line, struct error *error) {
    struct group group;
    if (!read_extract(line, &group, error))
        return false;
    AUTO_CLOSE int lock = groups_hold(line, &group, error);
    AUTO_FREE char *state = setup_state_path(line->home, group.name);
    if (lock < 0 || !database_clear(line, group.name, GROUP_EXTRACT, error) ||
        !setup_forget_registration(line->home, group.name, error))
        return false;
    if (unlink(state) != 0 && errno != ENOENT)
        return error_system(error, "cannot remove %s", state);
    printf("Extract %s successfully unregistered from the database.\n", group.name);
    return true;
}

static void print_logging(void *context, const struct table_logging *table) {
    ++*(size_t *)context;
    printf("Logging of supplemental log data is %s for table %s.%s with %s.\n",
           table->sufficient ? "enabled" : "disabled", table->schema, table->name, table->setting);
}

static void print_name(void *context, const struct table_logging *table) {
    ++*(size_t *)context;
    printf("%s.%s\n", table->schema, table->name);
}

static bool visit_tables(struct line *line, const struct table_pattern *pattern,
                         enum logging_change change, table_logging_visitor *visit, size_t *count,
                         struct error *error) {
    struct endpoint source;
    if (!logged_in(line, "", &source, error))
        return false;
    struct table_rule rule = {.source = *pattern};
    source.selection = (struct selection){.rules = &rule, .rule_count = 1};
    return driver_for(source.connection)->admin->visit_tables(&source, change, visit, count, error);
}

/* A table that has just become fit to capture is of interest to an Extract that has yet to start.
 */
static bool enrol_waiting(struct line *line, struct error *error) {
    AUTO_GROUPS groups = {};
    if (!registry_list(line->home, &groups, error))
        return false;
    for (const struct group *group = groups.items; group < groups.items + groups.count; group++) {
        if (!awaits_start_here(line, group->name))
            continue;
        AUTO_CLOSE int lock = presence_hold(line->home, group->name, error);
        if (lock >= 0 && !enrol_in_login(line, group, error))
            return false;
    }
    return true;
}

bool command_trandata(struct line *line, struct error *error) {
    int action = line->command->variant & ~VARIANT_SCHEMA;
    struct table_pattern pattern;
    if (!line_tables(line, &pattern, error))
        return false;
    if ((line->command->variant & VARIANT_SCHEMA) != 0)
        pattern = (struct table_pattern){pattern.name, "*"};
    enum logging_change change = action == VARIANT_DELETE ? LOGGING_RESTORED : LOGGING_UNCHANGED;
    if (action == VARIANT_ADD) {
        change = line_accept(line, "ALLCOLS") ? LOGGING_ALL : LOGGING_KEYS;
        line_accept(line, "KEYCOLSONLY");
    }
    size_t count = 0;
    if (!line_end(line, error) ||
        !visit_tables(line, &pattern, change, print_logging, &count, error))
        return false;
    if (count == 0)
        return error_refuse(error, "LIST TABLES shows them; a name with capitals needs quotes.",
                            "no table matches %s.%s", pattern.schema, pattern.name);
    return action != VARIANT_ADD || enrol_waiting(line, error);
}

bool command_list_tables(struct line *line, struct error *error) {
    struct table_pattern pattern = {"*", "*"};
    size_t count = 0;
    if ((!line_at_end(line) && !line_tables(line, &pattern, error)) || !line_end(line, error) ||
        !visit_tables(line, &pattern, LOGGING_UNCHANGED, print_name, &count, error))
        return false;
    printf("\nFound %zu tables matching list criteria.\n", count);
    return true;
}
