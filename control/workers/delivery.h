/* Between a Replicat's feed and its driver: maps each record, and deals with those that the target
 * refuses as the parameters say. The Replicat's thread makes all calls. */
#pragma once

#include "control/workers/worker.h"
#include "dataplane/trail/feed.h"
#include "drivers/apply.h"

struct delivery;

/* Borrows the worker and the catalog. */
struct delivery *delivery_new(struct worker *worker, struct catalog *catalog, struct error *error);
void delivery_free(struct delivery *delivery);
/* Starts afresh, on a newly opened driver. */
void delivery_attach(struct delivery *delivery, struct apply *apply);

/* These stand for the driver's calls of the same names. `give` takes any record of the feed. */
bool delivery_give(struct delivery *delivery, struct trail_feed *feed, const struct record *record,
                   struct error *error);
bool delivery_reach(struct delivery *delivery, const struct mark *mark, struct error *error);
bool delivery_abandon(struct delivery *delivery, struct error *error);
bool delivery_rewind(struct delivery *delivery, struct error *error);
bool delivery_look_ahead(struct delivery *delivery, const struct record *note);
/* Hands the driver all whole transactions given so far. Call it before any other of its calls. */
bool delivery_pause(struct delivery *delivery, struct error *error);
/* For when the trail is dry, and so any DDL in the backlog is done: tries the MAP lines, once, so
 * that a slip in a quiet table's line shows at the start. Sets `*more` if it should be called again
 * at once. */
bool delivery_check_lines(struct delivery *delivery, const struct mark *read, bool *more,
                          struct error *error);

/* The counters of a table that the driver was given. */
struct table_counters *delivery_counters(struct delivery *delivery, const struct table *target);
/* The conflict rules of the MAP whose record the driver is being given, if it is for this table. */
const struct conflict_rules *delivery_conflict_rules(const struct delivery *delivery,
                                                     const struct table *target);
