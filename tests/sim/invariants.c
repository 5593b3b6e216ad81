#include "dataplane/trail/files.h"
#include "tests/sim/world.h"

#include <stdarg.h>
#include <stdio.h>

void world_fail(struct world *world, const char *format, ...) {
    char text[sizeof world->failure.message];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    if (world->failure.code == ERROR_NONE)
        error_set(&world->failure, ERROR_FAILED, "%s", text);
}

static const char *name_of(const struct world *world, const struct host *host) {
    return host == &world->source ? "source" : "target";
}

void host_promise(struct host *host, struct trail_position position) {
    if (trail_position_compare(position, host->seen) > 0)
        host->seen = position;
}

void check_recovery(struct world *world, struct host *host, struct trail_position end) {
    if (trail_position_compare(end, host->seen) < 0)
        world_fail(world, "the %s's recovery took back %u:%u, to %u:%u", name_of(world, host),
                   host->seen.file, host->seen.offset, end.file, end.offset);
    if (host != &world->source)
        return;
    if (end.offset > world->written[end.file].size)
        world_fail(world, "the source recovered bytes that it never wrote");
    for (uint32_t file = end.file; file < FILE_LIMIT; file++)
        world->written[file].size = file == end.file ? end.offset : 0;
}

void check_frame(struct world *world, const struct frame *frame) {
    const struct frame_header *header = &frame->header;
    struct trail_position at = world->applied;
    bool rolls = at.identity != 0 && at.offset == world->written[at.file].size;
    if (header->file != at.file + rolls || header->offset != (rolls ? 0 : at.offset)) {
        world_fail(world, "the reader got %u:%u after %u:%u", header->file, header->offset, at.file,
                   at.offset);
        return;
    }
    const struct buffer *file = &world->written[header->file];
    if (header->offset + frame->size > file->size ||
        memcmp(file->data + header->offset, frame->bytes, frame->size) != 0)
        world_fail(world, "the frame at %u:%u is not the source's", header->file, header->offset);
}

static void check_platter(struct world *world, struct host *host) {
    struct trail_position from = host->checked, to = host->seen;
    if (trail_position_compare(from, to) == 0)
        return;
    for (uint32_t file = MAX(from.file, host->purged); file <= to.file; file++) {
        AUTO_FREE char *path = trail_file_path(TRAIL, file);
        const struct buffer *platter = memory_disk_platter(&host->disk, path);
        const struct buffer *written = &world->written[file];
        size_t start = file == from.file ? from.offset : 0;
        size_t end = file == to.file ? to.offset : written->size;
        if (platter == NULL || platter->size < end || written->size < end ||
            memcmp(platter->data + start, written->data + start, end - start) != 0)
            world_fail(world, "%u:%u was promised, and is not safe on the %s's disk", file,
                       (unsigned)end, name_of(world, host));
    }
    host->checked = to;
}

void check_promises(struct world *world) {
    check_platter(world, &world->source);
    check_platter(world, &world->target);
}
