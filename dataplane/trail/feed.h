/* Reads a trail as records, from any transaction's position. One thread uses a feed. */
#pragma once

#include "dataplane/base/counters.h"
#include "dataplane/trail/decoder.h"

enum feed_step {
    FEED_FAILED,
    FEED_DRY,    /* wait for the descriptor */
    FEED_RECORD, /* of any kind; a COMMIT moves the mark */
    FEED_MARK,   /* the mark moved to the end of a frame, between transactions */
    /* The writer died inside the open transaction, which will come again from its start. */
    FEED_ABANDONED,
};

struct trail_feed;

/* Borrows the catalog and the counters, which may be NULL. */
struct trail_feed *trail_feed_open(const char *prefix, const struct mark *from,
                                   struct catalog *catalog, struct counters *counters,
                                   struct error *error);
void trail_feed_close(struct trail_feed *feed);

/* The record is valid until the next call. */
enum feed_step trail_feed_next(struct trail_feed *feed, struct record *record, struct error *error);
/* After the last whole transaction; inside one, that is where it starts. */
const struct mark *trail_feed_mark(const struct trail_feed *feed);
const struct transaction *trail_feed_transaction(const struct trail_feed *feed);
/* Whether the open transaction spans frames, and so may be large or be abandoned. */
bool trail_feed_spans(const struct trail_feed *feed);
int trail_feed_descriptor(const struct trail_feed *feed);
