#include "dataplane/trail/store.h"

#include "dataplane/base/clock.h"
#include "dataplane/base/crash.h"
#include "dataplane/base/probe.h"
#include "dataplane/trail/files.h"
#include "dataplane/trail/recovery.h"

#define RESERVE_STEP (4 * MIB)

/* Frames that lie next to each other in one file. */
struct run {
    const uint8_t *bytes;
    size_t size;
    uint32_t offset;
    struct mark end;
};

static bool enter_file(struct store *store, uint32_t number, struct error *error) {
    AUTO_FREE char *path = trail_file_path(store->prefix, number);
    store->reserved = 0;
    return disk_open(store->disk, path, DISK_WRITE, &store->file, error);
}

/* Gives back what was preallocated and not used. */
static bool leave_file(struct store *store, struct error *error) {
    if (store->reserved > 0 && !disk_truncate(&store->file, store->end.trail.offset, error))
        return false;
    store->reserved = 0;
    disk_close(&store->file);
    return true;
}

bool trail_store_open(struct store *store, struct disk *disk, const char *prefix,
                      struct counters *counters, struct error *error) {
    *store = (struct store){.disk = disk, .prefix = memory_text(prefix), .counters = counters};
    return head_lock(&store->head, disk, prefix, error) &&
           recovery_run(&store->head, prefix, &store->end, error) &&
           (store->end.trail.identity == 0 || enter_file(store, store->end.trail.file, error));
}

void trail_store_close(struct store *store) {
    struct error ignored;
    leave_file(store, &ignored);
    disk_close(&store->file);
    head_unlock(&store->head);
    free(store->prefix);
    *store = (struct store){};
}

/* A file's header is a run by itself, so that a new file is in its folder, and in the durable
 * head, before it holds any change. */
static bool measure_run(const struct store *store, struct scan frames, struct run *run,
                        struct error *error) {
    *run = (struct run){.bytes = frames.at, .end = store->end};
    while (run->size < scan_left(&frames)) {
        struct frame frame = {.bytes = run->bytes + run->size};
        if (!frame_decode_header(frame.bytes, &frame.header, error))
            return false;
        if (run->size == 0)
            run->offset = frame.header.offset;
        else if (frame.header.kind == FRAME_FILE || run->offset == 0)
            break;
        frame.size = FRAME_HEADER_SIZE + (size_t)frame.header.stored_size;
        if (!frame_advance(&run->end, &frame, error))
            return false;
        run->size += frame.size;
    }
    return true;
}

static bool start_file(struct store *store, const struct run *run, struct error *error) {
    if (!leave_file(store, error) || !enter_file(store, run->end.trail.file, error))
        return false;
    crash_point("trail-file-created");
    if (!disk_commit(&store->file, run->bytes, run->size, 0, error) ||
        !disk_sync_name(store->disk, store->file.path, error))
        return false;
    crash_point("trail-file-synced");
    return head_commit(&store->head, &run->end, error);
}

static bool extend_file(struct store *store, const struct run *run, struct error *error) {
    if (run->end.trail.offset > store->reserved) {
        disk_reserve(&store->file, run->offset, run->size + RESERVE_STEP);
        store->reserved = run->end.trail.offset + RESERVE_STEP;
    }
    crash_point("trail-before-write");
    if (!disk_commit(&store->file, run->bytes, run->size, run->offset, error))
        return false;
    crash_point("trail-after-sync");
    return head_write(&store->head, &run->end, error);
}

bool trail_store_commit(struct store *store, struct scan *frames, struct error *error) {
    struct run run;
    int64_t started = clock_steady();
    if (!measure_run(store, *frames, &run, error))
        return false;
    if (!(run.offset == 0 ? start_file(store, &run, error) : extend_file(store, &run, error))) {
        /* Closing must not trim the file now: the head may show more than `end`. */
        store->reserved = 0;
        return false;
    }
    crash_point("trail-after-head");
    store->end = run.end;
    scan_bytes(frames, run.size);
    counters_add(store->counters, COUNTER_SYNCS, 1);
    int64_t took = clock_steady() - started;
    counters_add(store->counters, COUNTER_SYNC_TIME, (uint64_t)took);
    counters_observe(store->counters, HISTOGRAM_SYNC, took);
    PROBE(trail_synced, run.size, took);
    return true;
}
