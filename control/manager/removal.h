/* Undoing a set-up. The caller holds the Manager's lock, and has stopped the groups. */
#pragma once

#include "control/home/home.h"

/* The setting that names the shorthand verb which set a home up. */
#define ROLE_SETTING "role"

/* Takes away what an Extract or Replicat added to its database. */
bool removal_from_database(struct home *home, const struct group *group, struct error *error);
/* Forgets a group and the state that it keeps in dirchk. Trails and parameter files stay. */
bool removal_forget_group(struct home *home, const char *name, struct error *error);
/* Clears every database, sources first. A home that a shorthand verb set up also loses its groups,
 * trails and logins. With `force`, a database that cannot be cleared is only warned of. */
bool removal_of_all(struct home *home, bool force, struct error *error);
