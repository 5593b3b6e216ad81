/* Replication origins, by which an Extract knows what a Replicat has applied and where it has been.
 *
 * A hop is one Extract: eight digits for its database and eight for its slot. A path is the hops
 * that a transaction has passed, first to last, with commas between. A Replicat's origin is named
 * owner:lane:tag:path, where the lane tells apart its sessions, since no two can share one. */
#pragma once

#include "drivers/postgres/apply/script.h"
#include "drivers/postgres/capture/state.h"
#include "drivers/postgres/schema.h"

#define ORIGIN_NAME_SIZE 512

struct hop {
    char text[17];
};

/* The hop of this Extract. */
bool origin_hop(struct connection *connection, const struct endpoint *source,
                const struct source_state *state, struct hop *hop, struct error *error);
/* Gives the path of a transaction that has the origin `name`. False if the Extract leaves it out.
 * It then has no path, as its corrections start here. Another program's origin is a path of its
 * own. */
bool origin_read(const struct endpoint *source, const char *name, char path[ORIGIN_NAME_SIZE]);

/* The origin of a Replicat's main session. The calls need the connection outside a transaction,
 * unless they say otherwise. */
struct origin {
    const struct endpoint *target;
    struct connection *connection;
    char path[ORIGIN_NAME_SIZE]; /* of what the session applies now */
    bool held;

    struct arena arena;
    struct map echoes; /* by path */
};

/* Takes up the origin that the Replicat had for its own source, if any. */
bool origin_open(struct origin *origin, struct connection *connection,
                 const struct endpoint *target, struct error *error);
void origin_close(struct origin *origin);
void origin_path(const struct transaction *transaction, char path[ORIGIN_NAME_SIZE]);
/* Whether origin_is_echo can answer without the connection. */
bool origin_knows(const struct origin *origin, const char *path);
/* Whether a forwarded transaction has been at the target, or reaches it by a shorter path.
 * A transaction may be open. */
bool origin_is_echo(struct origin *origin, const char *path, bool *echo, struct error *error);
bool origin_switch(struct origin *origin, const char *path, struct error *error);
/* Adds the statement that gives the open transaction its original commit time. */
void origin_date(struct origin *origin, struct script *script, int64_t time);

/* Fails unless most of the server's origins are free for other Replicats, or `origin_share` would
 * need none. Asks on `connection`. */
bool origin_has_plenty(const struct origin *origin, struct connection *connection,
                       struct error *error);
/* Gives a session that applies beside the main one an origin for the same path, if that has one. */
bool origin_share(const struct origin *origin, struct connection *connection, struct error *error);
/* For one of a Replicat's other sessions. Origins are scarce, so it gets one only where an Extract
 * reads the target. */
bool origin_lend(struct connection *connection, const struct endpoint *target, struct error *error);
/* Drops the origins of those sessions that have ended. */
bool origin_sweep(struct connection *connection, const struct endpoint *target,
                  struct error *error);
/* Drops all of a stopped Replicat's. */
bool origin_remove(struct connection *connection, const struct endpoint *target,
                   struct error *error);
