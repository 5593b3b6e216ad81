#include "dataplane/trail/snapshot.h"

#include "dataplane/base/memory.h"

#include <string.h>

struct load_snapshot load_snapshot_parse(const char *text) {
    struct load_snapshot snapshot = {};
    char *at = strchr(text, ':');
    if (at != NULL)
        snapshot.end = (uint32_t)strtoull(at + 1, &at, 10);
    while (at != NULL && at[0] != '\0' && at[1] != '\0')
        ARRAY_PUSH(snapshot.running, snapshot.running_count) = (uint32_t)strtoull(at + 1, &at, 10);
    return snapshot;
}

bool load_snapshot_holds(const struct load_snapshot *snapshot, uint32_t xid) {
    for (size_t i = 0; i < snapshot->running_count; i++)
        if (snapshot->running[i] == xid)
            return false;
    return (int32_t)(xid - snapshot->end) < 0;
}
