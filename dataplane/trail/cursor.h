/* Walks the frames of one trail file, checking each and that it follows the one before. The reader
 * and recovery share it. A zeroed struct is a closed cursor. */
#pragma once

#include "dataplane/io/disk.h"
#include "dataplane/trail/reader.h"

#define CURSOR_NO_LIMIT UINT32_MAX

struct cursor {
    struct disk_file file;
    uint32_t offset;     /* of the next frame */
    struct buffer ahead; /* bytes read ahead; the first `used` of them lie before `offset` */
    size_t used;
};

/* Leaves the file that the cursor was in, unless this fails. */
bool cursor_open(struct cursor *cursor, struct disk *disk, const char *prefix, uint32_t file,
                 struct error *error);
void cursor_close(struct cursor *cursor);
void cursor_seek(struct cursor *cursor, uint32_t offset);
/* Gives the next frame, valid until the next call, and moves `mark` past it. It reads no byte from
 * `limit` on. TRAIL_DRY there, or if the file ends between frames. */
enum trail_step cursor_next(struct cursor *cursor, uint32_t limit, struct mark *mark,
                            struct frame *frame, struct error *error);

/* Adds the remedy for a trail file that is damaged or missing, and returns false. */
bool cursor_advise(struct error *error);
/* The error for a file that ends, at the cursor, before the `size` bytes that were synced. */
bool cursor_fail_short(const struct cursor *cursor, uint32_t size, struct error *error);
