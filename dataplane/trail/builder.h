/* Turns records into frames and appends them to a trail: compresses, repeats definitions in each
 * file, splits what is large and rolls files over. One thread, the writer's producer, uses it. */
#pragma once

#include "dataplane/trail/record.h"
#include "dataplane/trail/writer.h"

struct trail_builder;

struct trail_builder_options {
    struct trail_writer *writer; /* borrowed */
    struct counters *counters;   /* may be NULL */
    size_t file_size;            /* a file is closed once it is this large */
    int compression;             /* zstd level */
    const char *encrypted_trail; /* for ENCRYPTTRAIL, the prefix, which finds the key; or NULL */
    /* Called while the writer has no room, to wait for its descriptor; false gives up. */
    bool (*wait)(void *context, struct error *error);
    void *context;
};

struct trail_builder *trail_builder_new(const struct trail_builder_options *options);
/* Drops what has not been sealed. */
void trail_builder_free(struct trail_builder *builder);

void trail_builder_begin(struct trail_builder *builder, const struct transaction *transaction);
/* Any record but BEGIN and COMMIT. Its table is from a catalog, the same one for all records. */
bool trail_builder_add(struct trail_builder *builder, const struct record *record,
                       struct error *error);
/* `resume` is where capture would start again. A transaction without records leaves no trace. */
bool trail_builder_commit(struct trail_builder *builder, struct source_position resume,
                          struct error *error);
/* Between transactions: the source had no more commits before `resume` at `time`. */
void trail_builder_advance(struct trail_builder *builder, struct source_position resume,
                           int64_t time);
/* Whether whole transactions wait to be sealed. */
bool trail_builder_pending(const struct trail_builder *builder);
/* Seals the whole transactions into a frame, or a heartbeat if there are none. */
bool trail_builder_seal(struct trail_builder *builder, struct error *error);
/* The next frame starts a new file, and with `new_epoch` a new epoch. */
void trail_builder_roll(struct trail_builder *builder, bool new_epoch);
