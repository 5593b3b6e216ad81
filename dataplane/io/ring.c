#include "dataplane/io/ring.h"

#include "dataplane/base/memory.h"

#include <errno.h>
#include <liburing.h>
#include <string.h>

#define RING_ENTRIES 2 /* a write and its sync */

struct ring {
    struct io_uring uring;
    struct iovec *buffers;
    size_t buffer_count;
};

/* The next entry, whose result `run` puts at `place`. Each call leaves the queue empty. */
static struct io_uring_sqe *next_entry(struct ring *ring, unsigned place) {
    struct io_uring_sqe *entry = io_uring_get_sqe(&ring->uring);
    io_uring_sqe_set_data64(entry, place);
    return entry;
}

/* Submits the prepared entries and collects their results; nonzero if the ring itself fails. */
static int run(struct ring *ring, int *results, unsigned count) {
    while (count > 0) {
        int submitted = io_uring_submit_and_wait(&ring->uring, count);
        if (submitted < 0 && submitted != -EINTR)
            return submitted;
        struct io_uring_cqe *done = NULL;
        for (; count > 0 && io_uring_peek_cqe(&ring->uring, &done) == 0; count--) {
            results[io_uring_cqe_get_data64(done)] = done->res;
            io_uring_cqe_seen(&ring->uring, done);
        }
    }
    return 0;
}

struct ring *ring_new(int *refusal) {
    struct ring *ring = memory_zeroed(1, sizeof *ring);
    *refusal = -io_uring_queue_init(RING_ENTRIES, &ring->uring, 0);
    if (*refusal != 0) {
        free(ring);
        return NULL;
    }
    /* A filter may allow the setup and refuse the use. A read of no file shows that both work,
     * and that the kernel is new enough to know the operation. */
    char byte = 0;
    ssize_t probe = ring_read(ring, -1, &byte, 1, 0);
    if (probe == -EBADF)
        return ring;
    *refusal = (int)-probe;
    ring_free(ring);
    return NULL;
}

void ring_free(struct ring *ring) {
    if (ring == NULL)
        return;
    /* The kernel tears a ring down later; this gives the locked memory back now. */
    if (ring->buffer_count > 0)
        io_uring_unregister_buffers(&ring->uring);
    io_uring_queue_exit(&ring->uring);
    free(ring->buffers);
    free(ring);
}

bool ring_register(struct ring *ring, const struct iovec *buffers, size_t count) {
    if (io_uring_register_buffers(&ring->uring, buffers, (unsigned)count) != 0)
        return false;
    ring->buffers = memcpy(memory_zeroed(count, sizeof *buffers), buffers, count * sizeof *buffers);
    ring->buffer_count = count;
    return true;
}

ssize_t ring_read(struct ring *ring, int file, void *data, size_t size, uint64_t offset) {
    io_uring_prep_read(next_entry(ring, 0), file, data, (unsigned)size, offset);
    int results[RING_ENTRIES] = {};
    int failure = run(ring, results, 1);
    return failure != 0 ? failure : results[0];
}

/* The registered buffer that holds all of the bytes, or -1. */
static int find_buffer(const struct ring *ring, const void *data, size_t size) {
    for (size_t i = 0; i < ring->buffer_count; i++) {
        uintptr_t start = (uintptr_t)ring->buffers[i].iov_base;
        if ((uintptr_t)data >= start && (uintptr_t)data + size <= start + ring->buffers[i].iov_len)
            return (int)i;
    }
    return -1;
}

ssize_t ring_write_sync(struct ring *ring, int file, const void *data, size_t size, uint64_t offset,
                        int *synced) {
    struct io_uring_sqe *entry = next_entry(ring, 0);
    int buffer = find_buffer(ring, data, size);
    if (buffer >= 0)
        io_uring_prep_write_fixed(entry, file, data, (unsigned)size, offset, buffer);
    else
        io_uring_prep_write(entry, file, data, (unsigned)size, offset);
    /* A write that fails or falls short cancels the sync. */
    io_uring_sqe_set_flags(entry, IOSQE_IO_LINK);
    io_uring_prep_fsync(next_entry(ring, 1), file, IORING_FSYNC_DATASYNC);

    int results[RING_ENTRIES] = {};
    int failure = run(ring, results, 2);
    *synced = results[1];
    return failure != 0 ? failure : results[0];
}
