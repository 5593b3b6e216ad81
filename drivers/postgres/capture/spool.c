#include "drivers/postgres/capture/spool.h"

#include "dataplane/trail/scratch.h"

/* Subtransactions get rising xids, and any that gets one while another is open is inside it. So
 * rolling one back cuts the file at the first message with its xid or a later one, and only
 * messages with a new highest xid need to be remembered. */
struct savepoint {
    uint32_t xid;
    uint64_t offset;
};

struct spool {
    uint32_t xid;
    struct scratch *file;
    struct savepoint *savepoints;
    size_t savepoint_count;
};

static bool follows(uint32_t xid, uint32_t other) {
    return (int32_t)(xid - other) > 0;
}

static bool fail(const struct spool *spool, struct error *error) {
    return error_wrap(error, "cannot spool transaction %u", spool->xid);
}

struct spool *spool_open(const char *folder, uint32_t xid, struct error *error) {
    struct scratch *file = scratch_open(folder, error);
    if (file == NULL)
        return NULL;
    struct spool *spool = memory_zeroed(1, sizeof *spool);
    spool->xid = xid;
    spool->file = file;
    return spool;
}

void spool_close(struct spool *spool) {
    scratch_close(spool->file);
    free(spool->savepoints);
    free(spool);
}

uint32_t spool_xid(const struct spool *spool) {
    return spool->xid;
}

bool spool_add(struct spool *spool, uint32_t xid, const void *message, size_t size,
               struct error *error) {
    size_t count = spool->savepoint_count;
    if (follows(xid, count > 0 ? spool->savepoints[count - 1].xid : spool->xid))
        ARRAY_PUSH(spool->savepoints, spool->savepoint_count) =
            (struct savepoint){.xid = xid, .offset = scratch_size(spool->file)};
    uint32_t length = (uint32_t)size;
    return (scratch_append(spool->file, &length, sizeof length, error) &&
            scratch_append(spool->file, message, size, error)) ||
           fail(spool, error);
}

bool spool_roll_back(struct spool *spool, uint32_t xid, struct error *error) {
    uint64_t size = scratch_size(spool->file);
    while (spool->savepoint_count > 0 &&
           !follows(xid, spool->savepoints[spool->savepoint_count - 1].xid))
        size = spool->savepoints[--spool->savepoint_count].offset;
    return scratch_cut(spool->file, size, error) || fail(spool, error);
}

bool spool_replay(struct spool *spool, spool_taker *take, void *context, struct error *error) {
    AUTO_BUFFER message = {};
    uint32_t length = 0;
    for (uint64_t at = 0; at < scratch_size(spool->file); at += sizeof length + length) {
        if (!scratch_read(spool->file, at, &length, sizeof length, error) ||
            !scratch_read(spool->file, at + sizeof length, buffer_reserve(&message, length), length,
                          error))
            return fail(spool, error);
        if (!take(context, scan_over(message.data, length), error))
            return false;
    }
    return true;
}
