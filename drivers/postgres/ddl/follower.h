/* Installs the event triggers of triggers.sql on a source, and lists a group among their
 * followers. */
#pragma once

#include "drivers/postgres/schema.h"

/* At each start, once the group's publications exist: brings its entry in line with its parameters.
 * Warns if the user may neither make the triggers nor use those that an administrator has made. */
bool follower_update(struct connection *connection, const struct endpoint *source,
                     struct error *error);
/* Whether that has left the group with triggers. */
bool follower_is_served(struct connection *connection, const struct endpoint *source, bool *served,
                        struct error *error);
/* Takes the triggers away with their last follower, if the user may. */
bool follower_withdraw(struct connection *connection, const struct endpoint *source,
                       struct error *error);
/* For an administrator to run once, so that the connection's user can follow DDL without being a
 * superuser. It also installs what the triggers call on a two-way peer. */
bool follower_script(struct connection *connection, struct buffer *script, struct error *error);
