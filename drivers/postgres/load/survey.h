/* Keeps an Extract's tables in step with the source's catalog, and plans their loads. Only one
 * thread at a time may survey or plan. */
#pragma once

#include "drivers/postgres/capture/tables.h"
#include "drivers/postgres/load/board.h"

/* Checks what can go wrong while capture runs. If the catalog has changed since `*fingerprint`,
 * which is 0 at the start, puts new tables on the board and drops those no longer selected. */
bool survey_source(struct board *board, struct connection *connection, int64_t *fingerprint,
                   struct error *error);
/* Puts the tables that match on the board, to be loaded again, and appends their names. */
bool survey_reload(struct board *board, struct connection *connection,
                   const struct table_pattern *pattern, json_t *names, struct error *error);
/* Gives the plan for the board's unplanned loads, or NULL in `*plan` if there are none. It ends the
 * connection's transaction, whose snapshot it uses if there is one. */
bool survey_plan(struct board *board, struct connection *connection, struct parcel **plan,
                 struct error *error);
void survey_add_plan(struct parcel *plan, const struct pending_load *load,
                     const struct table *names);
/* Publishes a table unless it is published. Any thread may call it. */
bool survey_publish(struct board *board, struct connection *connection, Oid oid,
                    struct error *error);
