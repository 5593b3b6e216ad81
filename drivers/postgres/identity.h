/* Full replica identity that Strait has given to tables. strait.identities records it, on the
 * source and on a target whose schema follows the source's, so that it can be taken back. */
#pragma once

#include "drivers/postgres/connection.h"

extern const char identity_definition[];

/* Inside schema_begin. */
bool identity_install(struct connection *connection, struct error *error);
/* Neither holds up the application for more than a moment. */
bool identity_give(struct connection *connection, Oid oid, const char *schema, const char *name,
                   struct error *error);
/* Of one table, or if `oid` is 0 of all that no Extract publishes. */
bool identity_restore(struct connection *connection, Oid oid, struct error *error);
