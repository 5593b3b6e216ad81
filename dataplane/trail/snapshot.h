/* The `snapshot` token of a NOTE_LOAD_END: which transactions the loaded rows already reflect. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct load_snapshot {
    uint32_t end;
    uint32_t *running;
    size_t running_count;
};

/* Reads oldest:end:running,... The caller frees `running`. */
struct load_snapshot load_snapshot_parse(const char *text);
bool load_snapshot_holds(const struct load_snapshot *snapshot, uint32_t xid);
