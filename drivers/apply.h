/* The data path of a target: records in, committed batches out. One thread makes the calls. */
#pragma once

#include "dataplane/base/request.h"
#include "dataplane/base/stop.h"
#include "dataplane/flow/mapper.h"
#include "drivers/driver.h"

#define APPLY_PARALLELISM_USUAL 2
#define APPLY_PARALLELISM_LIMIT 64

/* Everything in it is borrowed until the apply is closed. */
struct apply_job {
    const struct endpoint *target;
    struct catalog *catalog; /* holds the tables of the records */
    size_t batch_bytes;
    uint64_t batch_changes; /* a batch of whole transactions commits at this many; 0 for no limit */
    bool row_by_row;
    bool commit_wait;        /* every commit waits for its flush, not just a few each second */
    bool expects_collisions; /* an inserted row may be there already, so a later delete must run */
    int parallelism;         /* how many batches may be applied at once; 0 for the usual */
    int load_parallelism;
    struct counters *counters;
    const struct stop *stop;

    void *context;
    /* Where the trail ends at present; zeroed if that cannot be told. */
    struct trail_position (*trail_end)(void *context);
    /* The counters of a record's table. */
    struct table_counters *(*counters_of)(void *context, const struct table *table);
    /* Those of the MAP that made the record being added, or NULL. NULL if no MAP has any. */
    const struct conflict_rules *(*conflict_rules)(void *context, const struct table *table);
    /* Called on any thread, one call at a time, once all before `mark` is committed and flushed.
     * With `stored`, the target's own checkpoint is at `mark`. */
    void (*applied)(void *context, const struct mark *mark, bool stored, bool loading);
};

/* `batch_bytes`, or what has been tuned in its place. */
static inline size_t apply_batch_limit(const struct apply_job *job) {
    return (size_t)counters_setting(job->counters, SETTING_BATCH, (int64_t)job->batch_bytes);
}

static inline size_t apply_parallelism(const struct apply_job *job) {
    return (size_t)counters_setting(job->counters, SETTING_APPLIERS,
                                    job->parallelism > 0 ? job->parallelism
                                                         : APPLY_PARALLELISM_USUAL);
}

/* Otherwise further connections are a bonus, and their lack is no news. */
static inline bool apply_parallelism_is_set(const struct apply_job *job) {
    return counters_setting(job->counters, SETTING_APPLIERS, job->parallelism) > 0;
}

/* Each of these decides by what it finds on the target, and so needs all earlier changes there. */
static inline bool apply_may_overlap(const struct apply_job *job) {
    return !job->expects_collisions && !job->target->peering.latest_wins;
}

/* The first changes of the last source transaction that was committed in parts. It is known by its
 * place in the source, since it may stand in the trail twice. */
struct portion {
    uint64_t xid;
    struct source_position position;
    uint64_t changes, digest;
};

struct apply;

struct apply_driver {
    struct apply *(*open)(const struct apply_job *job, struct error *error);
    void (*close)(struct apply *apply);
    /* The position stored in the target; zeroed if there is none. Records are given from here. */
    struct mark (*checkpoint)(const struct apply *apply);

    /* Comes before a transaction whose origin or source is not its predecessor's. An `echo` is not
     * to be applied: the target has it by another path. NULL where there are no other paths. */
    bool (*admit)(struct apply *apply, const struct transaction *transaction, bool *echo,
                  struct error *error);
    /* These take a NOTE_AFTER in place of `add`, and are NULL where there are no other paths.
     * `is_early` says whether the target still lacks what it names. `await`, between transactions,
     * commits all that has been given, and waits until the target has that. */
    bool (*is_early)(struct apply *apply, const struct record *note, bool *early,
                     struct error *error);
    bool (*await)(struct apply *apply, const struct record *note, struct error *error);
    /* `spans`: the transaction may be large, or be abandoned. */
    bool (*begin)(struct apply *apply, const struct transaction *transaction, bool spans,
                  struct error *error);
    /* Any record but BEGIN and COMMIT. */
    bool (*add)(struct apply *apply, const struct record *record, struct error *error);
    /* All before `mark` has been given, and no transaction is open. */
    bool (*reach)(struct apply *apply, const struct mark *mark, struct error *error);
    /* For MAXTRANSOPS; NULL where transactions stay whole. `split` commits all that has been given,
     * with the checkpoint at `start`, that of the open transaction, and stores the portion of it.
     */
    bool (*split)(struct apply *apply, const struct mark *start, const struct portion *portion,
                  struct error *error);
    const struct portion *(*portion)(const struct apply *apply);
    /* Forgets the open transaction, as far as it is uncommitted. */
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

    /* Between transactions: commits all that has been given, and waits. */
    bool (*flush)(struct apply *apply, struct error *error);

    /* For mapping. They are NULL where the target is not a database. */
    bool (*describe)(struct apply *apply, const struct table *named, const struct table **found,
                     struct error *error);
    /* Creates or widens a table of changes, in the open transaction. */
    bool (*provide)(struct apply *apply, const struct table *table, enum history_kind kind,
                    struct error *error);
    /* Runs a query after all that has been given, in the same transaction. With NULL for
     * `parameters`, it only finds the query's columns. */
    bool (*look_up)(struct apply *apply, const char *query, const struct value *parameters,
                    size_t count, struct arena *arena, struct lookup_row *row, struct error *error);
    const struct share_driver *shares; /* its handle is the apply */

    /* For handling errors; NULL where no change can be refused. Inside a transaction, the changes
     * added between these two calls are applied or, unless `keep` and all succeed, undone. Either
     * way the transaction goes on, unless the error is without a SQLSTATE or is retryable. */
    bool (*start_attempt)(struct apply *apply, struct error *error);
    bool (*end_attempt)(struct apply *apply, bool keep, struct error *error);
    /* Whether the table's changes are set aside for a load, and so are no matter for an attempt.
     * For NULL, whether any table's are. */
    bool (*is_loading)(struct apply *apply, const struct table *table);
    /* Drops all since the last commit; records are then given from the checkpoint again. */
    bool (*restart)(struct apply *apply, struct error *error);

    /* Answers "target.*" requests, on other threads, with connections of its own. */
    json_t *(*answer)(const struct endpoint *target, json_t *request, struct error *error);
};
