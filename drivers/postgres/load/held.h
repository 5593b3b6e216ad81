/* Changes to a table that arrive while it loads. They wait in strait.held, written with the
 * checkpoint, so the trail behind them can be purged however long the load takes. */
#pragma once

#include "drivers/postgres/apply/batch.h"

/* The changes not yet in a script. A zeroed struct is empty. */
struct held {
    struct buffer changes;
    const struct table *table; /* of the last one */
};

void held_add(struct held *held, const struct record *change, uint64_t xid);
void held_flush(struct held *held, struct script *script, int64_t load);

struct held_replay {
    struct batch *batch;
    struct connection *connection;
    const struct apply_job *job;
    int64_t load;
    const char *snapshot; /* xmin:xmax:xid,... */
    struct mark mark;
};

/* Gives the batch the changes that the snapshot did not hold, and deletes them all. */
bool held_replay(const struct held_replay *replay, struct error *error);
