/* The source's side of loads: copiers, a thread that surveys the catalog, and the requests that
 * an Extract answers. The capturing thread makes all calls but loader_answer. */
#pragma once

#include "drivers/capture.h"
#include "drivers/postgres/capture/state.h"

struct loader;

/* Takes over `state`, and writes the plans that are due before any change is captured. */
struct loader *loader_open(const struct capture_job *job, struct connection *connection,
                           struct source_state *state, struct error *error);
/* Fails the requests in progress. */
void loader_halt(struct loader *loader);
void loader_close(struct loader *loader);

/* Between transactions: writes what the other threads have made, or gives their failure. */
bool loader_deliver(struct loader *loader, struct error *error);
/* Between transactions: records the tables that have been read, so that no restart repeats them. */
bool loader_settle(struct loader *loader, struct error *error);
/* Readable when there is something to deliver. */
int loader_descriptor(const struct loader *loader);
/* Whether loader_deliver should be called again soon in any case. */
bool loader_is_busy(const struct loader *loader);
/* The furthest position that a load or a request waits for the trail to reach. */
uint64_t loader_awaited(const struct loader *loader);

/* Inside a transaction, around DDL that changes a table: voids its load if one is under way, and
 * afterwards plans it anew. With `reload`, that is done in any case. */
bool loader_interrupt(struct loader *loader, Oid oid, struct error *error);
bool loader_resume(struct loader *loader, Oid oid, const struct table *names, bool reload,
                   struct error *error);

json_t *loader_answer(struct loader *loader, json_t *request, struct error *error);
