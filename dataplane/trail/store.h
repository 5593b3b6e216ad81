/* The writing side of a trail's files: puts runs of frames on the disk, in the order that makes
 * them safe (write, sync, then the head). It blocks; one thread at a time uses it. */
#pragma once

#include "dataplane/base/counters.h"
#include "dataplane/trail/head.h"

/* A zeroed struct is a closed store. */
struct store {
    struct disk *disk;
    char *prefix;
    struct counters *counters;
    struct head head;
    struct disk_file file; /* the one being written */
    uint64_t reserved;     /* how far it has been preallocated */
    struct mark end;       /* after the last frame that is synced and shown by the head */
};

/* Locks and recovers the trail. Close the store even if this fails. */
bool trail_store_open(struct store *store, struct disk *disk, const char *prefix,
                      struct counters *counters, struct error *error);
void trail_store_close(struct store *store);
/* Commits the frames at the start of `frames` that belong in one file, and takes them from the
 * scan. They must follow the end. After ERROR_NO_SPACE the call may be repeated. */
bool trail_store_commit(struct store *store, struct scan *frames, struct error *error);
