#include "drivers/postgres/capture/spool.h"

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

/* Subtransactions get rising xids, and any that gets one while another is open is inside it. So
 * rolling one back cuts the file at the first message with its xid or a later one, and only
 * messages with a new highest xid need to be remembered. */
struct savepoint {
    uint32_t xid;
    off_t offset;
};

struct spool {
    uint32_t xid;
    FILE *file;
    off_t size;
    struct savepoint *savepoints;
    size_t savepoint_count;
    char buffer[128 * KIB];
};

static bool follows(uint32_t xid, uint32_t other) {
    return (int32_t)(xid - other) > 0;
}

static bool fail(const struct spool *spool, struct error *error) {
    return error_system(error, "cannot spool transaction %u", spool->xid);
}

struct spool *spool_open(const char *folder, uint32_t xid, struct error *error) {
    AUTO_FREE char *path = memory_printf("%s/spool.XXXXXX", folder);
    int descriptor = mkostemp(path, O_CLOEXEC);
    if (descriptor < 0) {
        error_system(error, "cannot make a spool file in %s", folder);
        return NULL;
    }
    unlink(path);
    struct spool *spool = memory_zeroed(1, sizeof *spool);
    spool->xid = xid;
    spool->file = fdopen(descriptor, "w+");
    setvbuf(spool->file, spool->buffer, _IOFBF, sizeof spool->buffer);
    return spool;
}

void spool_close(struct spool *spool) {
    fclose(spool->file);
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
            (struct savepoint){.xid = xid, .offset = spool->size};
    uint32_t length = (uint32_t)size;
    spool->size += (off_t)(sizeof length + size);
    return (fwrite_unlocked(&length, sizeof length, 1, spool->file) == 1 &&
            fwrite_unlocked(message, size, 1, spool->file) == 1) ||
           fail(spool, error);
}

bool spool_roll_back(struct spool *spool, uint32_t xid, struct error *error) {
    while (spool->savepoint_count > 0 &&
           !follows(xid, spool->savepoints[spool->savepoint_count - 1].xid))
        spool->size = spool->savepoints[--spool->savepoint_count].offset;
    return fseeko(spool->file, spool->size, SEEK_SET) == 0 || fail(spool, error);
}

bool spool_replay(struct spool *spool, spool_taker *take, void *context, struct error *error) {
    if (fseeko(spool->file, 0, SEEK_SET) != 0)
        return fail(spool, error);
    AUTO_BUFFER message = {0};
    for (off_t left = spool->size; left > 0;) {
        uint32_t length;
        if (fread_unlocked(&length, sizeof length, 1, spool->file) != 1 ||
            fread_unlocked(buffer_reserve(&message, length), length, 1, spool->file) != 1)
            return fail(spool, error);
        if (!take(context, scan_over(message.data, length), error))
            return false;
        left -= (off_t)(sizeof length + length);
    }
    return true;
}
