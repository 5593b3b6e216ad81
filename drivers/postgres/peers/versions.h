/* What two-way replication adds to a database (versions.sql): the record of conflicts, the stamp of
 * each key's latest change with the triggers that keep it, and shared-out sequences. */
#pragma once

#include "drivers/postgres/capture/tables.h"

#define VERSIONS_TABLE "versions"
#define STAMP_TRIGGER "strait_stamp"

/* Enters the group among those that use them. No transaction is open. */
bool versions_join(struct connection *connection, const struct endpoint *endpoint,
                   struct error *error);
/* The same for an Extract with LATESTWINS, whose publication exists. */
bool versions_publish(struct connection *connection, const struct endpoint *source,
                      struct error *error);
/* Gives a table of such an Extract its triggers, and shares out its sequences. */
bool versions_watch(struct connection *connection, const struct source_table *table,
                    struct error *error);
/* The last group to leave takes it all away. */
bool versions_leave(struct connection *connection, const struct endpoint *endpoint,
                    struct error *error);

/* The note for a row of strait.versions. Its tokens are in the arena. */
struct record versions_note(const struct record *change, struct arena *arena);
