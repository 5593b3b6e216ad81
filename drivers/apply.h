/* The data path of a target: records in, committed batches out. One thread makes the calls. */
#pragma once

#include "dataplane/base/request.h"
#include "dataplane/base/stop.h"
#include "dataplane/trail/catalog.h"
#include "drivers/driver.h"

/* Everything in it is borrowed until the apply is closed. */
struct apply_job {
    const struct endpoint *target;
    struct catalog *catalog; /* holds the tables of the records */
    size_t batch_bytes;
    bool row_by_row;
    int load_parallelism;
    struct counters *counters;
    const struct stop *stop;

    void *context;
    /* The counters of a record's table. */
    struct table_counters *(*counters_of)(void *context, const struct table *table);
    /* Called on any thread, one call at a time, once all before `mark` is committed and flushed.
     * With `stored`, the target's own checkpoint is at `mark`. */
    void (*applied)(void *context, const struct mark *mark, bool stored, bool loading);
};

struct apply;

struct apply_driver {
    struct apply *(*open)(const struct apply_job *job, struct error *error);
    void (*close)(struct apply *apply);
    /* The position stored in the target; zeroed if there is none. Records are given from here. */
    struct mark (*checkpoint)(const struct apply *apply);

    /* `spans`: the transaction may be large, or be abandoned. */
    bool (*begin)(struct apply *apply, const struct transaction *transaction, bool spans,
                  struct error *error);
    /* Any record but BEGIN and COMMIT. */
    bool (*add)(struct apply *apply, const struct record *record, struct error *error);
    /* All before `mark` has been given, and no transaction is open. */
    bool (*reach)(struct apply *apply, const struct mark *mark, struct error *error);
    /* Forgets the open transaction. */
    bool (*abandon)(struct apply *apply, struct error *error);
    /* The trail is dry. Call again when the descriptor is readable, or within `*patience`. */
    bool (*idle)(struct apply *apply, int64_t *patience, struct error *error);
    int (*descriptor)(const struct apply *apply);

    /* After any call has failed: true if the driver has rolled back and will take more care when
     * it is given the records from its checkpoint again. Otherwise `error` is final. */
    bool (*rewind)(struct apply *apply, struct error *error);
    /* After a final error: is shown the notes further on in the trail, and returns true if one
     * removes the cause, so that opening again will get further. */
    bool (*look_ahead)(struct apply *apply, const struct record *note);

    /* Answers "target.*" requests, on other threads, with connections of its own. */
    json_t *(*answer)(const struct endpoint *target, json_t *request, struct error *error);
};
