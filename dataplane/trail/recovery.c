#include "dataplane/trail/recovery.h"

#include "dataplane/base/crash.h"
#include "dataplane/base/log.h"
#include "dataplane/trail/cursor.h"
#include "dataplane/trail/files.h"

#include <inttypes.h>

#define REWRITE_SIZE MIB

struct recovery {
    struct disk *disk;
    const char *prefix;
    struct trail_position synced; /* what the head file vouches for */
    bool head_lost;               /* then nothing tells a torn tail from damage */
    struct mark end;              /* after the last whole frame so far */
    struct cursor cursor;
};

/* A failed sync can leave pages in the cache that are marked clean and are not on the disk, and
 * a second sync would pass over them. So what was never known to be synced is written again. */
static bool rewrite(const struct disk_file *file, uint32_t from, uint32_t to, struct error *error) {
    AUTO_BUFFER bytes = {};
    for (uint64_t at = from; at < to; at += REWRITE_SIZE) {
        size_t got = 0;
        if (!disk_read(file, buffer_reserve(&bytes, REWRITE_SIZE), MIN(REWRITE_SIZE, to - at), at,
                       &got, error) ||
            !disk_commit(file, bytes.data, got, at, error))
            return false;
    }
    return true;
}

/* Leaves the cursor's file with the whole frames that were found in it, all durable. */
static bool settle(struct recovery *recovery, uint32_t synced, struct error *error) {
    const struct cursor *cursor = &recovery->cursor;
    if (cursor->offset == 0)
        return disk_remove(recovery->disk, cursor->file.path, error);
    AUTO_DISK_FILE file = {};
    return disk_open(recovery->disk, cursor->file.path, DISK_WRITE, &file, error) &&
           disk_truncate(&file, cursor->offset, error) &&
           rewrite(&file, synced, cursor->offset, error);
}

static bool recover_file(struct recovery *recovery, uint32_t number, bool last,
                         struct error *error) {
    struct cursor *cursor = &recovery->cursor;
    if (!cursor_open(cursor, recovery->disk, recovery->prefix, number, error))
        return false;
    struct frame frame;
    enum trail_step step = TRAIL_READ;
    while (step == TRAIL_READ)
        step = cursor_next(cursor, CURSOR_NO_LIMIT, &recovery->end, &frame, error);

    /* A file is synced to its end before the next is made, so only the last can be torn. */
    uint32_t synced = number == recovery->synced.file ? recovery->synced.offset : 0;
    bool may_be_torn = last && !recovery->head_lost && cursor->offset >= synced;
    if (step == TRAIL_FAILED && !(may_be_torn && error->code == ERROR_DAMAGED))
        return false;
    if (!may_be_torn && cursor->offset < MAX(synced, FRAME_HEADER_SIZE))
        return cursor_fail_short(cursor, MAX(synced, FRAME_HEADER_SIZE), error);
    if (step == TRAIL_FAILED)
        log_info(EVENT_DISK, "cut an unfinished write from %s at RBA %" PRIu32, cursor->file.path,
                 cursor->offset);
    return !last || settle(recovery, synced, error);
}

static bool recover_files(struct recovery *recovery, struct error *error) {
    AUTO_FREE uint32_t *numbers = NULL;
    size_t count = 0;
    if (!trail_numbers(recovery->disk, recovery->prefix, &numbers, &count, error))
        return false;
    if (count == 0 && recovery->synced.identity == 0)
        return true;
    uint32_t last = MAX(count > 0 ? numbers[count - 1] : 0, recovery->synced.file);
    uint32_t first = recovery->synced.identity != 0 ? recovery->synced.file : last;
    /* The walk starts at the first file's header, and accepts only the head's own trail. */
    recovery->end.trail = (struct trail_position){.identity = recovery->synced.identity,
                                                  .file = recovery->synced.file};
    for (uint32_t number = first; number <= last; number++)
        if (!recover_file(recovery, number, number == last, error))
            return false;
    return true;
}

bool recovery_run(struct head *head, const char *prefix, struct mark *end, struct error *error) {
    struct recovery recovery = {.disk = head->file.disk, .prefix = prefix};
    struct mark stored = {};
    if (!head_read(recovery.disk, head->file.path, &stored, error)) {
        if (error->code != ERROR_MISSING && error->code != ERROR_DAMAGED)
            return false;
        recovery.head_lost = true;
    }
    recovery.synced = stored.trail;
    bool recovered = recover_files(&recovery, error);
    cursor_close(&recovery.cursor);
    if (!recovered || !disk_sync_name(recovery.disk, prefix, error))
        return false;
    crash_point("trail-recovered");
    *end = recovery.end;
    return head_commit(head, end, error);
}
