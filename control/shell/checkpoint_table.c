/* ADD, INFO and DELETE CHECKPOINTTABLE, and the table that a Replicat is given. */
#include "control/shell/command.h"
#include "control/workers/setup.h"
#include "drivers/admin.h"

#include <stdio.h>
#include <unistd.h>

static bool settle(struct table_pattern *table, struct error *error) {
    if (table->schema == NULL || strcmp(table->schema, "*") == 0)
        table->schema = "public";
    return (strpbrk(table->schema, "*?\\") == NULL && strpbrk(table->name, "*?\\") == NULL) ||
           error_refuse(error, "Name one table, such as public.ckpt.",
                        "a checkpoint table's name has no wildcards");
}

bool checkpoint_table_read(struct line *line, struct table_pattern *table, struct error *error) {
    return line_tables(line, table, error) && settle(table, error);
}

bool checkpoint_table_default(struct line *line, struct table_pattern *table, struct error *error) {
    AUTO_FREE char *path = home_path(line->home, "GLOBALS");
    *table = (struct table_pattern){};
    if (access(path, F_OK) != 0)
        return true;
    struct config *config = config_inspect(home_folder(line->home), path, error);
    if (config == NULL)
        return false;
    const struct table_pattern *named = &config->checkpoint_table;
    if (named->name != NULL)
        *table = (struct table_pattern){
            named->schema != NULL ? arena_text(&line->arena, named->schema) : NULL,
            arena_text(&line->arena, named->name)};
    config_free(config);
    return table->name == NULL || settle(table, error);
}

bool command_checkpoint_table(struct line *line, struct error *error) {
    struct endpoint target = {.connection = session_connection(line->session, error)};
    struct table_pattern *table = &target.checkpoint_table;
    if (target.connection == NULL ||
        !(line_at_end(line) ? checkpoint_table_default : checkpoint_table_read)(line, table,
                                                                                error) ||
        !line_end(line, error))
        return false;
    if (table->name == NULL)
        return line_expected(line, "a table, since GLOBALS names none", error);
    const struct admin_driver *admin = driver_for(target.connection)->admin;
    if (admin->checkpoint_table == NULL)
        return error_refuse(error, "Leave the command out.", "this target has no tables");
    int variant = line->command->variant;
    enum checkpoint_table_action action = variant == VARIANT_ADD    ? CHECKPOINT_TABLE_ADD
                                          : variant == VARIANT_INFO ? CHECKPOINT_TABLE_FIND
                                                                    : CHECKPOINT_TABLE_DELETE;
    if (action == CHECKPOINT_TABLE_DELETE && !session_confirm(line, "Delete this table"))
        return true;
    char created[CREATION_TIME_SIZE];
    if (!admin->checkpoint_table(&target, action, created, error))
        return false;
    if (action == CHECKPOINT_TABLE_FIND)
        printf("Checkpoint table %s.%s created %s.\n", table->schema, table->name, created);
    else
        printf("Successfully %s checkpoint table %s.%s.\n",
               action == CHECKPOINT_TABLE_ADD ? "created" : "deleted", table->schema, table->name);
    return true;
}
