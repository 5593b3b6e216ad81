/* What session.c shares with rewind.c, which has the driver's calls that go back. */
#pragma once

#include "drivers/postgres/load/intake.h"
#include "drivers/postgres/verify/point.h"

struct apply {
    struct apply_job job;
    int bell;
    struct connection *connection;
    struct connection *courier; /* see shares.c; NULL until it is needed */
    struct ledger ledger;
    struct origin origin;
    struct crew *crew;
    struct batch *batch;
    struct intake *intake;

    struct mark mark;   /* after the last whole transaction given */
    struct mark stored; /* of the last commit started */
    struct mark shown;  /* in the last call of `applied` from this thread */
    int64_t stored_at;
    uint64_t xid;
    bool inside, spans, ends_batch, loaded_rows;
    bool ends_load; /* the open transaction ends one, which other peers may wait for */
    bool redefines; /* the open transaction holds DDL that other peers must hear of */

    struct trail_position commit_before;
    const struct table *at_fault;
    size_t batch_limit; /* which job.batch_bytes returns to after a Replicat has given way */
    bool joined;        /* it is among the target's peers */
    char point[POINT_NAME_SIZE]; /* to pause at once the open transaction has ended, or empty */
};

static inline bool same_place(struct trail_position a, struct trail_position b) {
    return a.identity == b.identity && trail_position_compare(a, b) == 0;
}

/* Takes up the loads that the target has committed. */
bool apply_open_intake(struct apply *apply, struct error *error);

bool apply_abandon(struct apply *apply, struct error *error);
bool apply_restart(struct apply *apply, struct error *error);
bool apply_rewind(struct apply *apply, struct error *error);
bool apply_look_ahead(struct apply *apply, const struct record *note);
