/* A trail of frames with filler for bodies, for tests that never open a frame. */
#pragma once

#include "dataplane/trail/files.h"
#include "dataplane/trail/reader.h"
#include "dataplane/trail/writer.h"
#include "tests/unit/support.h"

#define PLAIN_TRAIL "./lt"
#define PLAIN_IDENTITY 77

/* With a disk, the writer has no thread. */
struct trail_writer *plain_open(struct disk *disk);
/* Why the trail cannot be opened. */
struct error plain_refusal(void);
/* These two wait for room. Each frame's time is one more than the last's. */
void plain_add_file(struct trail_writer *writer);
void plain_add(struct trail_writer *writer, struct frame_header header, size_t size);
/* Adds that many files, each with that many frames of 100 bytes, and returns the end. */
struct mark plain_fill(int files, int frames);
/* Reads from `from` until the trail is dry or fails, and returns the time of the last frame. */
int64_t plain_read(struct trail_position from, enum trail_step expected, struct error *error);
