/* Proves that a server will go on exactly where the trail ends. PostgreSQL itself does not: it
 * skips silently to a slot's position, and version 18 only warns of a missing publication. */
#pragma once

#include "drivers/postgres/capture/state.h"
#include "drivers/postgres/schema.h"

/* Cluster, database, timeline and slot. Records the cluster and timeline in `state`. */
bool continuity_prove(struct connection *stream, const struct endpoint *source, uint64_t resume,
                      struct source_state *state, struct error *error);
/* The publications are still the ones with that OID, and still publish everything. `*revision`
 * changes whenever one of them is altered. */
bool continuity_check_publication(struct connection *connection, const struct endpoint *source,
                                  int64_t publication, int64_t *revision, struct error *error);
/* Commits an empty marker, and gives a position after all that has committed so far. */
bool continuity_mark(struct connection *connection, uint64_t *lsn, struct error *error);
