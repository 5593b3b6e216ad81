/* What two-way replication adds to a database: the record of conflicts and the stamp of each key's
 * latest change (versions.sql), triggers (watch.sql), shared-out sequences (strides.sql), and what
 * DDL has done (lineage.sql). */
#pragma once

#include "drivers/postgres/schema.h"

#define VERSIONS_TABLE "versions"
#define CORRECTIONS_TABLE "corrections"

extern const char versions_definition[];

/* Enters the group among those that use them. No transaction is open. */
bool versions_join(struct connection *connection, const struct endpoint *endpoint,
                   struct error *error);
/* The same for an Extract with LATESTWINS, whose publication exists. */
bool versions_publish(struct connection *connection, const struct endpoint *source,
                      struct error *error);
/* The last group to leave takes it all away. */
bool versions_leave(struct connection *connection, const struct endpoint *endpoint,
                    struct error *error);

/* The note for a row of either table. Its tokens are in the arena. */
struct record versions_note(const struct record *change, struct arena *arena);
