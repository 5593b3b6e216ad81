/* From a group's entry in the registry to its parameters and its database login. */
#pragma once

#include "control/home/home.h"
#include "control/params/config.h"
#include "drivers/driver.h"

/* Loads the group's parameter file, and refuses one that is written for another group. */
struct config *setup_config(struct home *home, const struct group *group, struct error *error);
/* The same for the group itself, which logs the file's notices. */
struct config *setup_config_to_run(struct home *home, const struct group *group,
                                   struct error *error);
/* A login as a connection string, with USERIDALIAS looked up. `config` may be NULL. The result
 * holds secrets, and the caller frees it. */
char *setup_connection(struct home *home, const struct login *login, const struct config *config,
                       struct error *error);
/* The tables that a group takes from its database or its trail. */
struct selection setup_selection(struct config *config);
/* For an Extract or Replicat. Applies SETENV to this process, so no other thread may be reading
 * the environment. The endpoint borrows from the group and the config. */
bool setup_endpoint(struct home *home, const struct group *group, struct config *config,
                    struct endpoint *endpoint, struct error *error);

/* Stores the table for a Replicat's endpoint; NULLs for none. */
bool setup_keep_checkpoint_table(struct home *home, const char *group,
                                 const struct table_pattern *table, struct error *error);

/* The file in which an Extract's driver keeps its state. The caller frees it. */
char *setup_state_path(const struct home *home, const char *group);
/* The setting that says which database an Extract was registered on before its first start. */
#define REGISTERED_SETTING "%s.registered"
/* The credential store's domain for the logins of such Extracts, which may have no parameters. */
#define REGISTERED_DOMAIN "registered"
/* For an Extract that has started, or has lost its slot. */
bool setup_forget_registration(struct home *home, const char *group, struct error *error);
/* The setting that keeps a Replicat from running once its target has been promoted. */
#define PROMOTED_SETTING "%s.promoted"
/* The local trail of an Extract that names RMTHOST. */
void setup_own_trail(const char *extract, char trail[PATH_MAX]);
/* The trail by which an RMTTASK reaches a Replicat. */
void setup_task_trail(const char *replicat, char trail[PATH_MAX]);

typedef bool endpoint_action(void *context, const struct endpoint *endpoint,
                             const struct config *config, struct error *error);
/* For a process that is not the group's own: runs `action` on the group's endpoint, with its
 * SETENV lines in force for that long. */
bool setup_visit(struct home *home, const struct group *group, endpoint_action *action,
                 void *context, struct error *error);
