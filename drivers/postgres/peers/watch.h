/* Keeps a peer's tables held or watched (watch.sql), so that every write to them is either refused
 * or captured with a stamp. */
#pragma once

#include "drivers/postgres/capture/tables.h"

#define STAMP_TRIGGER "strait_stamp"
/* A condition on pg_trigger. Strait's own triggers do nothing to what a Replicat applies. */
#define NOT_STAMP_TRIGGER "NOT starts_with(tgname, '" STAMP_TRIGGER "')"

/* Makes a session of a Replicat with LATESTWINS known to the triggers. No transaction is open. */
bool watch_exempt(struct connection *connection, const struct endpoint *target,
                  struct error *error);
/* A statement that makes a function call in such a session, and does nothing in any other. It takes
 * over the call, and the caller frees it. */
char *watch_call_sql(char *call);
/* Likewise, one that holds a table, or failing that its root. */
char *watch_hold_sql(const struct table *table);
/* Likewise, one by which the Replicat learns how the source's sequences were before they were
 * shared out. */
char *watch_strides_sql(struct connection *connection, struct error *error);

/* The rest is for an Extract with LATESTWINS. */

/* Gives a table its triggers, shares out its sequences, and warns of the conflicts in it that
 * cannot be resolved. */
bool watch_table(struct connection *connection, const struct source_table *table,
                 struct error *error);
/* Whether a held table's load is over, with its constraints. */
bool watch_may_open(struct connection *connection, const struct source_table *table, bool *may,
                    struct error *error);
/* Lets a held table take writes. If it is wanted, it has been published. */
bool watch_open(struct connection *connection, const struct source_table *table,
                struct error *error);
/* Mends what has changed behind the event triggers' back, or in their absence: sequences, and with
 * `tables` their triggers too. */
bool watch_tend(struct connection *connection, const struct endpoint *source, bool tables,
                struct error *error);
