/* Reads a trail's frames in order, checked, up to its head: never a byte that recovery could take
 * back. One thread uses a reader. */
#pragma once

#include "dataplane/trail/frame.h"

struct disk;
struct trail_reader;

enum trail_step {
    TRAIL_FAILED,
    TRAIL_DRY, /* nothing more yet */
    TRAIL_READ,
};

/* Starts at the frame at `from` (its index is ignored), or at the oldest file if its identity is
 * 0. The trail need not exist yet. A position of another trail, past the head or in a missing file
 * fails here or at the first read, with the file's name and the remedy. */
struct trail_reader *trail_reader_open(const char *prefix, struct trail_position from,
                                       struct error *error);
/* The same on a disk that the reader borrows. */
struct trail_reader *trail_reader_open_on(struct disk *disk, const char *prefix,
                                          struct trail_position from, struct error *error);
void trail_reader_close(struct trail_reader *reader);

/* The frame's bytes stay valid until the next call. */
enum trail_step trail_reader_next(struct trail_reader *reader, struct frame *frame,
                                  struct error *error);
/* After TRAIL_DRY: whether a position past the head is only a matter of waiting. ERROR_MISSING if
 * the trail's files do not reach it. */
bool trail_reader_expect(const struct trail_reader *reader, struct trail_position at,
                         struct error *error);
/* The mark after the last frame read. */
struct mark trail_reader_mark(const struct trail_reader *reader);
/* After TRAIL_DRY, becomes readable when the head moves. */
int trail_reader_descriptor(const struct trail_reader *reader);
