/* From a group's entry in the registry to its parameters and its database login. */
#pragma once

#include "control/home/home.h"
#include "control/params/config.h"
#include "drivers/driver.h"

/* Loads the group's parameter file, and refuses one that is written for another group. */
struct config *setup_config(struct home *home, const struct group *group, struct error *error);
/* A login as a connection string, with USERIDALIAS looked up. `config` may be NULL. The result
 * holds secrets, and the caller frees it. */
char *setup_connection(struct home *home, const struct login *login, const struct config *config,
                       struct error *error);
/* For an Extract or Replicat. Applies SETENV to this process, so no other thread may be reading
 * the environment. The endpoint borrows from the group and the config. */
bool setup_endpoint(struct home *home, const struct group *group, struct config *config,
                    struct endpoint *endpoint, struct error *error);
