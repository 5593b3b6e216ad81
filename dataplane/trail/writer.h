/* Appends frames to a trail's files, durably. One thread (the producer) calls these functions; the
 * writer's own pinned thread writes and syncs whatever has gathered, as one group commit, and
 * only then moves the trail's head, which is as far as readers go.
 *
 * A trail is named by a prefix: dirdat/lt has the files lt000000000, lt000000001, ... and lt.head.
 * A FRAME_FILE starts the next file, so a copy made frame by frame keeps the same boundaries. */
#pragma once

#include "dataplane/base/counters.h"
#include "dataplane/trail/frame.h"

/* What trail_writer_has_room can grant at once, unless the options ask for more. */
#define TRAIL_WRITER_ROOM (4 * MIB)

struct disk;
struct trail_writer;

struct trail_writer_options {
    const char *prefix;
    struct counters *counters; /* may be NULL */
    int node;                  /* the NUMA node for thread and buffers, or -1 for the disk's */
    size_t room;               /* the largest group commit, if above TRAIL_WRITER_ROOM */
    /* For simulation: a borrowed disk. The writer then has no thread, and writes only in
     * trail_writer_step. */
    struct disk *disk;
};

/* Takes the trail's lock, and recovers: a torn tail past the head is cut off, whole frames past it
 * are synced and kept, and damage before the head is an error. */
struct trail_writer *trail_writer_open(const struct trail_writer_options *options,
                                       struct error *error);
/* Writes what it can of what has been appended first. */
void trail_writer_close(struct trail_writer *writer);

/* The mark after the last appended frame; its identity is 0 while the trail is empty. */
struct mark trail_writer_end(const struct trail_writer *writer);
/* Whether `size` more bytes can be appended now. A full disk keeps this false until there is
 * room: the writer logs it, keeps what it holds and tries again. */
bool trail_writer_has_room(struct trail_writer *writer, size_t size);
/* Copies a checked frame that has room. Never blocks. Refuses one that does not follow the end. */
bool trail_writer_append(struct trail_writer *writer, const struct frame *frame,
                         struct error *error);
/* Gives the mark after the last synced frame, or fails if a write or sync has failed for good.
 * Clears the descriptor. */
bool trail_writer_durable(struct trail_writer *writer, struct mark *durable, struct error *error);
/* Readable when the durable mark has moved, and so room has been made, or the writer failed. */
int trail_writer_descriptor(const struct trail_writer *writer);
/* Where a threaded writer and its buffers are, and why, in words. */
const char *trail_writer_placement(const struct trail_writer *writer);

/* For a writer without a thread: makes one group commit. False if there was nothing to write or
 * the write failed. */
bool trail_writer_step(struct trail_writer *writer);
