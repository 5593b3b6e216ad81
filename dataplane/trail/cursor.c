#include "dataplane/trail/cursor.h"

#include "dataplane/trail/files.h"

#include <inttypes.h>

#define READ_AHEAD (256 * KIB)
#define LARGE_FRAME (64 * KIB)

bool cursor_open(struct cursor *cursor, struct disk *disk, const char *prefix, uint32_t file,
                 struct error *error) {
    AUTO_FREE char *path = trail_file_path(prefix, file);
    if (!disk_open(disk, path, DISK_READ, &cursor->file, error))
        return error->code == ERROR_MISSING && cursor_advise(error);
    cursor_seek(cursor, 0);
    return true;
}

void cursor_close(struct cursor *cursor) {
    disk_close(&cursor->file);
    buffer_free(&cursor->ahead);
}

void cursor_seek(struct cursor *cursor, uint32_t offset) {
    cursor->offset = offset;
    cursor->ahead.size = 0;
    cursor->used = 0;
}

static size_t held(const struct cursor *cursor) {
    return cursor->ahead.size - cursor->used;
}

/* Holds `size` bytes from the offset on, or as many as lie before the limit and the file's end. */
static bool fill(struct cursor *cursor, size_t size, uint32_t limit, struct error *error) {
    uint64_t from = cursor->offset + held(cursor);
    if (held(cursor) >= size || from >= limit)
        return true;
    buffer_consume(&cursor->ahead, cursor->used);
    cursor->used = 0;
    /* What is read of the next frame has to be moved later, so after a large one that is little. */
    size_t missing = size - held(cursor);
    size_t wanted = MIN(size > LARGE_FRAME ? missing + FRAME_HEADER_SIZE : MAX(missing, READ_AHEAD),
                        limit - from);
    size_t got = 0;
    bool done =
        disk_read(&cursor->file, buffer_reserve(&cursor->ahead, wanted), wanted, from, &got, error);
    cursor->ahead.size += got;
    return done;
}

static bool take(struct cursor *cursor, uint32_t limit, struct frame *frame, struct error *error) {
    if (held(cursor) >= FRAME_HEADER_SIZE &&
        !(frame_decode_header(cursor->ahead.data + cursor->used, &frame->header, error) &&
          fill(cursor, FRAME_HEADER_SIZE + (size_t)frame->header.stored_size, limit, error)))
        return false;
    if (!frame_decode(cursor->ahead.data + cursor->used, held(cursor), frame, error))
        return false;
    return frame->header.offset == cursor->offset ||
           error_set(error, ERROR_DAMAGED, "the frame here belongs at offset %" PRIu32,
                     frame->header.offset);
}

enum trail_step cursor_next(struct cursor *cursor, uint32_t limit, struct mark *mark,
                            struct frame *frame, struct error *error) {
    if (!fill(cursor, FRAME_HEADER_SIZE, limit, error))
        return TRAIL_FAILED;
    if (held(cursor) == 0)
        return TRAIL_DRY;
    if (!take(cursor, limit, frame, error) || !frame_advance(mark, frame, error)) {
        error_wrap(error, "%s, RBA %" PRIu32, cursor->file.path, cursor->offset);
        if (error->code == ERROR_DAMAGED)
            cursor_advise(error);
        return TRAIL_FAILED;
    }
    cursor->used += frame->size;
    cursor->offset += (uint32_t)frame->size;
    return TRAIL_READ;
}

bool cursor_advise(struct error *error) {
    return error_hint(
        error,
        "restore the trail file from a backup or, unless it is the newest, from the "
        "other end of the link; without a copy, run 'strait remove' and load the target again");
}

bool cursor_fail_short(const struct cursor *cursor, uint32_t size, struct error *error) {
    error_set(error, ERROR_DAMAGED, "%s ends at RBA %" PRIu32 ", before RBA %" PRIu32,
              cursor->file.path, cursor->offset, size);
    return cursor_advise(error);
}
