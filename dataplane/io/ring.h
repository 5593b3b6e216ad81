/* Reads and durable writes through io_uring, for kernel_disk.c. One thread at a time uses a ring.
 * Each call waits for its completions; results are as in struct disk_operations. */
#pragma once

#include <stdint.h>
#include <sys/uio.h>

struct ring;

/* NULL, with the errno in `*refusal`, if the kernel does not let this process use io_uring. */
struct ring *ring_new(int *refusal);
void ring_free(struct ring *ring);
/* Once for a ring. The buffers must outlive it. */
bool ring_register(struct ring *ring, const struct iovec *buffers, size_t count);

ssize_t ring_read(struct ring *ring, int file, void *data, size_t size, uint64_t offset);
/* Submits the write and its fdatasync together, linked, in one system call. */
ssize_t ring_write_sync(struct ring *ring, int file, const void *data, size_t size, uint64_t offset,
                        int *synced);
