/* An Extract's trails as one destination: each record is mapped by each trail's rules,
 * and each trail skips the transactions that it already holds. One thread uses it. */
#pragma once

#include "dataplane/base/stop.h"
#include "dataplane/flow/selection.h"
#include "dataplane/trail/catalog.h"
#include "dataplane/trail/writer.h"

struct outlet_trail {
    struct trail_writer *writer; /* borrowed */
    struct selection selection;
    size_t file_size;
    const char *encrypted; /* its prefix with ENCRYPTTRAIL, or else NULL */
};

struct outlet_options {
    const struct outlet_trail *trails;
    size_t trail_count;
    int compression;
    struct counters *counters;
    struct stop
        *stop; /* ends a wait for the disk, as ERROR_TRANSIENT; EVENTACTIONS may request it */
    const char *group;
    struct position_text (*format_position)(struct source_position position);
};

struct outlet;

struct outlet *outlet_new(const struct outlet_options *options);
void outlet_free(struct outlet *outlet);
/* Holds the tables of the records given to this outlet. */
struct catalog *outlet_catalog(struct outlet *outlet);
/* `pulse` is called several times a second while the outlet waits for the disk. */
void outlet_on_wait(struct outlet *outlet, void (*pulse)(void *context), void *context);

/* Leaves out the source's transactions up to the first that committed at `time` or later. */
void outlet_skip_until(struct outlet *outlet, int64_t time);
/* Whether that one has yet to come. */
bool outlet_skips(const struct outlet *outlet);

/* Where capture goes on: every trail has been given all commits before it. */
struct source_position outlet_position(const struct outlet *outlet);

/* Every transaction from now on names this as its source. It is borrowed. */
void outlet_name_source(struct outlet *outlet, const char *source);
void outlet_begin(struct outlet *outlet, const struct transaction *transaction);

/* Starts a transaction of Strait's own, at the current position. */
void outlet_begin_own(struct outlet *outlet);
bool outlet_add(struct outlet *outlet, const struct record *record, struct error *error);
bool outlet_commit(struct outlet *outlet, struct source_position resume, struct error *error);
/* Between transactions: the source had no more commits before `resume` at `time`. */
void outlet_advance(struct outlet *outlet, struct source_position resume, int64_t time);

/* Whether whole transactions wait to be sealed. */
bool outlet_pending(const struct outlet *outlet);
/* Hands them to the writers. With `heartbeat`, a trail that has none records its position. */
bool outlet_seal(struct outlet *outlet, bool heartbeat, struct error *error);
/* The next frames start new files. */
void outlet_roll(struct outlet *outlet, bool new_epoch);

/* Looks at the writers, and publishes how far they are. */
bool outlet_poll(struct outlet *outlet, struct error *error);
/* As of the last poll: what every trail has synced, and whether that is all that was sealed. */
struct source_position outlet_durable(const struct outlet *outlet);
bool outlet_settled(const struct outlet *outlet);
/* Readable when a poll would find news. */
int outlet_descriptor(const struct outlet *outlet);
/* Seals with a heartbeat, and waits until all is synced. */
bool outlet_sync(struct outlet *outlet, struct error *error);
