#include "control/workers/link/repair.h"

#include "dataplane/base/crash.h"
#include "dataplane/base/log.h"
#include "dataplane/trail/cursor.h"
#include "dataplane/trail/files.h"
#include "dataplane/trail/head.h"

#include <inttypes.h>

/* Reads a file to its end, or to the head. `*mark` is where the file before it ended. */
static bool is_whole(const char *prefix, uint32_t file, const struct mark *head, struct mark *mark,
                     struct error *error) {
    CLEANUP(cursor_close) struct cursor cursor = {};
    uint32_t limit = file == head->trail.file ? head->trail.offset : CURSOR_NO_LIMIT;
    enum trail_step step = TRAIL_READ;
    struct frame frame;
    if (!cursor_open(&cursor, disk_plain(), prefix, file, error))
        return false;
    while (step == TRAIL_READ)
        step = cursor_next(&cursor, limit, mark, &frame, error);
    return step == TRAIL_DRY &&
           ((cursor.offset > 0 && (limit == CURSOR_NO_LIMIT || cursor.offset == limit)) ||
            error_set(error, ERROR_DAMAGED, "it is cut short"));
}

/* Recovery reads the file that a cut leaves last, so that one has to be sound too. */
static uint32_t widen(const char *prefix, uint32_t file, const struct mark *head) {
    struct error error;
    while (file > 0 && !is_whole(prefix, file - 1, head, &(struct mark){}, &error) &&
           error.code == ERROR_DAMAGED)
        file--;
    return file;
}

uint32_t repair_find(const char *prefix, uint32_t from) {
    struct mark head, mark = {};
    struct error error;
    if (!trail_head(prefix, &head, &error))
        return REPAIR_NONE;
    if (head.trail.identity == 0)
        return from;
    for (uint32_t file = from; file <= head.trail.file; file++) {
        if (is_whole(prefix, file, &head, &mark, &error))
            continue;
        if (error.code != ERROR_DAMAGED && error.code != ERROR_MISSING)
            return REPAIR_NONE;
        /* A file that is whole by itself shows that the one before has lost its end. */
        bool sound = file > from && is_whole(prefix, file, &head, &(struct mark){}, &error);
        return widen(prefix, sound ? file - 1 : file, &head);
    }
    return REPAIR_NONE;
}

bool repair_is_possible(const char *prefix, uint32_t file, const struct hello *hello) {
    struct mark head;
    struct error error;
    return file != REPAIR_NONE && hello->oldest_file <= file && trail_head(prefix, &head, &error) &&
           head.trail.identity == hello->identity;
}

/* The head goes first and the files newest first, so each step leaves what recovery accepts. */
bool repair_cut(const char *prefix, uint32_t file, struct error *error) {
    struct disk *disk = disk_plain();
    AUTO_FREE char *head = head_path(prefix);
    AUTO_FREE uint32_t *numbers = NULL;
    size_t count = 0;
    log_warning(EVENT_DISK,
                "file %" PRIu32
                " of the remote trail %s is damaged or missing; "
                "fetching the trail again from there",
                file, prefix);
    if (!trail_numbers(disk, prefix, &numbers, &count, error) || !disk_remove(disk, head, error) ||
        !disk_sync_name(disk, head, error))
        return false;
    for (; count > 0 && numbers[count - 1] >= file; count--) {
        AUTO_FREE char *path = trail_file_path(prefix, numbers[count - 1]);
        if (!disk_remove(disk, path, error))
            return false;
    }
    crash_point("trail-cut-back");
    return disk_sync_name(disk, head, error);
}
