/* What Strait adds to a source, and takes away again: two publications (the second for tables
 * that can report only inserts), a slot, and full replica identity where a table has no key. */
#pragma once

#include "dataplane/base/counters.h"
#include "drivers/postgres/capture/state.h"
#include "drivers/postgres/capture/tables.h"

/* Publishes the wanted tables, then makes the slot, and fills in `state`. Says in the log, and in
 * `counters` unless that is NULL, which transaction the slot waits for. It leaves the connection in
 * a transaction that sees the database as it was where the slot starts. */
bool source_create(struct connection *connection, const struct endpoint *source,
                   const struct source_tables *tables, struct counters *counters,
                   struct source_state *state, struct error *error);
/* Gives a table that needs it full replica identity, without holding up the application. */
bool source_identify(struct connection *connection, const struct source_table *table,
                     struct error *error);
/* The same whether it needs that or not, and the reverse. */
bool source_identify_fully(struct connection *connection, const struct source_table *table,
                           struct error *error);
bool source_restore_identity(struct connection *connection, const struct source_table *table,
                             struct error *error);
/* Adds tables to the group's publications. They have been through source_identify. */
bool source_publish(struct connection *connection, const struct endpoint *source,
                    const struct source_table *const *tables, size_t count, struct error *error);
bool source_unpublish(struct connection *connection, const struct endpoint *source,
                      const struct source_table *table, struct error *error);
bool source_remove(const struct endpoint *source, struct error *error);
