#include "dataplane/trail/reader.h"

#include "dataplane/trail/cursor.h"
#include "dataplane/trail/files.h"
#include "dataplane/trail/head.h"

#include <inttypes.h>

struct trail_reader {
    struct disk *disk, *own_disk;
    char *prefix;
    struct disk_file watch; /* on the head file */
    struct cursor cursor;   /* closed until the head has passed the starting position */
    uint32_t file;          /* the cursor's */
    struct mark mark, head;
};

static bool is_behind(const struct trail_reader *reader) {
    return reader->head.trail.identity != 0 &&
           trail_position_compare(reader->mark.trail, reader->head.trail) < 0;
}

/* After a power cut the head file can lag until the writer recovers, so a position past it is
 * wrong only if the trail's files do not reach it either. */
bool trail_reader_expect(const struct trail_reader *reader, struct trail_position at,
                         struct error *error) {
    AUTO_FREE char *path = trail_file_path(reader->prefix, at.file);
    struct disk_facts facts = {};
    if (!disk_examine(reader->disk, path, &facts, error) && error->code != ERROR_MISSING)
        return false;
    if (facts.size == 0 || facts.size < at.offset) {
        error_set(error, ERROR_MISSING, "%s, RBA %" PRIu32 " is past the end of the trail", path,
                  at.offset);
        return cursor_advise(error);
    }
    if (reader->head.trail.identity != 0)
        return true;
    error_set(error, ERROR_TRANSIENT, "trail %s has lost its head file", reader->prefix);
    return error_hint(error, "start or restart the group that writes the trail, which rebuilds it");
}

static bool refresh_head(struct trail_reader *reader, struct error *error) {
    /* Armed first, so that no move of the head falls between the read and the caller's poll. */
    if (!disk_watch_arm(&reader->watch, error) ||
        !trail_head_on(reader->disk, reader->prefix, &reader->head, error))
        return false;
    struct trail_position at = reader->mark.trail;
    struct trail_position head = reader->head.trail;
    if (at.identity == 0)
        return true;
    if (head.identity != 0 && head.identity != at.identity) {
        error_set(error, ERROR_DAMAGED,
                  "the position belongs to another trail than %s, which has been made anew",
                  reader->prefix);
        return error_hint(error,
                          "restore the trail's files, or run 'strait remove' and load the "
                          "target again");
    }
    return (head.identity != 0 && trail_position_compare(at, head) <= 0) ||
           trail_reader_expect(reader, at, error);
}

static bool enter_file(struct trail_reader *reader, uint32_t file, struct error *error) {
    if (!cursor_open(&reader->cursor, reader->disk, reader->prefix, file, error))
        return false;
    reader->file = file;
    return true;
}

static bool start_at_oldest(struct trail_reader *reader, struct error *error) {
    AUTO_FREE uint32_t *numbers = NULL;
    size_t count = 0;
    return trail_numbers(reader->disk, reader->prefix, &numbers, &count, error) &&
           enter_file(reader, count > 0 ? numbers[0] : reader->head.trail.file, error);
}

/* Whether the position is the very end of its file, going by the file after it. */
static bool starts_next_file(struct trail_reader *reader) {
    struct mark mark = reader->mark;
    struct frame frame;
    struct error ignored;
    if (mark.trail.file >= reader->head.trail.file ||
        !enter_file(reader, mark.trail.file + 1, &ignored))
        return false;
    bool follows =
        cursor_next(&reader->cursor, CURSOR_NO_LIMIT, &mark, &frame, &ignored) == TRAIL_READ;
    cursor_seek(&reader->cursor, 0);
    if (!follows)
        cursor_close(&reader->cursor);
    return follows;
}

static bool start(struct trail_reader *reader, struct error *error) {
    struct trail_position at = reader->mark.trail;
    if (at.identity == 0)
        return start_at_oldest(reader, error);
    /* A file that has been read to its end may have been purged since. */
    if (!enter_file(reader, at.file, error))
        return error->code == ERROR_MISSING && starts_next_file(reader);
    cursor_seek(&reader->cursor, at.offset);
    return true;
}

struct trail_reader *trail_reader_open_on(struct disk *disk, const char *prefix,
                                          struct trail_position from, struct error *error) {
    struct trail_reader *reader = memory_zeroed(1, sizeof *reader);
    reader->own_disk = disk == NULL ? disk_new() : NULL;
    reader->disk = disk == NULL ? reader->own_disk : disk;
    reader->prefix = memory_text(prefix);
    if (from.identity != 0)
        reader->mark.trail = from;
    reader->mark.trail.index = 0;
    AUTO_FREE char *path = head_path(prefix);
    if (disk_watch(reader->disk, path, &reader->watch, error) && refresh_head(reader, error))
        return reader;
    trail_reader_close(reader);
    return NULL;
}

struct trail_reader *trail_reader_open(const char *prefix, struct trail_position from,
                                       struct error *error) {
    return trail_reader_open_on(NULL, prefix, from, error);
}

void trail_reader_close(struct trail_reader *reader) {
    if (reader == NULL)
        return;
    cursor_close(&reader->cursor);
    disk_close(&reader->watch);
    disk_free(reader->own_disk);
    free(reader->prefix);
    free(reader);
}

/* Reads a frame that the head says is there. */
static enum trail_step read_frame(struct trail_reader *reader, struct frame *frame,
                                  struct error *error) {
    for (;;) {
        bool last = reader->file >= reader->head.trail.file;
        uint32_t limit = last ? reader->head.trail.offset : CURSOR_NO_LIMIT;
        enum trail_step step = cursor_next(&reader->cursor, limit, &reader->mark, frame, error);
        if (step != TRAIL_DRY)
            return step;
        if (last || reader->cursor.offset == 0) {
            cursor_fail_short(&reader->cursor, last ? limit : FRAME_HEADER_SIZE, error);
            return TRAIL_FAILED;
        }
        if (!enter_file(reader, reader->file + 1, error))
            return TRAIL_FAILED;
    }
}

enum trail_step trail_reader_next(struct trail_reader *reader, struct frame *frame,
                                  struct error *error) {
    if (!is_behind(reader) && !refresh_head(reader, error))
        return TRAIL_FAILED;
    if (!is_behind(reader))
        return TRAIL_DRY;
    if (reader->cursor.file.path == NULL && !start(reader, error))
        return TRAIL_FAILED;
    return read_frame(reader, frame, error);
}

struct mark trail_reader_mark(const struct trail_reader *reader) {
    return reader->mark;
}

int trail_reader_descriptor(const struct trail_reader *reader) {
    return reader->watch.handle;
}
