/* The disk that the kernel provides. Reads and durable writes go through the ring if there is
 * one. The rest are plain calls: io_uring would only hand each to a thread of its own. */
#include "dataplane/base/clock.h"
#include "dataplane/base/file.h"
#include "dataplane/io/disk.h"
#include "dataplane/io/ring.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <sys/file.h>
#include <sys/inotify.h>
#include <sys/stat.h>
#include <unistd.h>

#define PIECE_SIZE (2 * MIB)

struct kernel_disk {
    struct disk disk;
    struct ring *ring; /* NULL for plain calls */
    int refusal;
};

static struct ring *ring_of(const struct disk *disk) {
    return ((const struct kernel_disk *)disk)->ring;
}

static int status_of(int result) {
    return result < 0 ? -errno : result;
}

static ssize_t count_of(ssize_t result) {
    return result < 0 ? -errno : result;
}

static int kernel_open(struct disk *disk UNUSED, const char *path, enum disk_mode mode) {
    int flags = mode == DISK_WRITE ? O_RDWR | O_CREAT : O_RDONLY;
    return status_of(open(path, flags | O_CLOEXEC, 0600));
}

static void kernel_close(struct disk *disk UNUSED, int handle) {
    close(handle);
}

static int kernel_lock(struct disk *disk UNUSED, int handle) {
    return status_of(flock(handle, LOCK_EX | LOCK_NB));
}

static ssize_t kernel_read(struct disk *disk, int handle, void *data, size_t size,
                           uint64_t offset) {
    if (ring_of(disk) != NULL)
        return ring_read(ring_of(disk), handle, data, size, offset);
    return count_of(pread(handle, data, size, (off_t)offset));
}

static ssize_t kernel_write(struct disk *disk UNUSED, int handle, const void *data, size_t size,
                            uint64_t offset) {
    return count_of(pwrite(handle, data, size, (off_t)offset));
}

static ssize_t write_then_sync(struct disk *disk, int handle, const void *data, size_t size,
                               uint64_t offset, int *synced) {
    if (ring_of(disk) != NULL)
        return ring_write_sync(ring_of(disk), handle, data, size, offset, synced);
    ssize_t count = kernel_write(disk, handle, data, size, offset);
    if (count == (ssize_t)size)
        *synced = status_of(fdatasync(handle));
    return count;
}

/* The device starts on each piece of a large write while the next is copied. Starting it does not
 * wait, and so leaves any failure for the sync to report. */
static ssize_t kernel_write_sync(struct disk *disk, int handle, const void *data, size_t size,
                                 uint64_t offset, int *synced) {
    size_t done = 0;
    for (; size - done > PIECE_SIZE; done += PIECE_SIZE) {
        ssize_t count =
            kernel_write(disk, handle, (const char *)data + done, PIECE_SIZE, offset + done);
        if (count != PIECE_SIZE)
            return count < 0 ? count : (ssize_t)done + count;
        sync_file_range(handle, (off_t)(offset + done), PIECE_SIZE, SYNC_FILE_RANGE_WRITE);
    }
    ssize_t count = write_then_sync(disk, handle, (const char *)data + done, size - done,
                                    offset + done, synced);
    if (size > DISK_CACHED_LIMIT)
        posix_fadvise(handle, (off_t)offset, (off_t)size, POSIX_FADV_DONTNEED);
    return count < 0 ? count : (ssize_t)done + count;
}

static int kernel_reserve(struct disk *disk UNUSED, int handle, uint64_t offset, uint64_t size) {
    return status_of(fallocate(handle, FALLOC_FL_KEEP_SIZE, (off_t)offset, (off_t)size));
}

static int kernel_truncate(struct disk *disk UNUSED, int handle, uint64_t size) {
    return status_of(ftruncate(handle, (off_t)size));
}

static int kernel_examine(struct disk *disk UNUSED, const char *path, struct disk_facts *facts) {
    struct stat status;
    if (stat(path, &status) != 0)
        return -errno;
    facts->size = (uint64_t)status.st_size;
    facts->modified = status.st_mtim.tv_sec * SECOND + status.st_mtim.tv_nsec / 1000;
    return 0;
}

static int kernel_remove(struct disk *disk UNUSED, const char *path) {
    return status_of(unlink(path));
}

static int kernel_list(struct disk *disk UNUSED, const char *folder, disk_visitor *visit,
                       void *context) {
    struct dirent **entries = NULL;
    int count = status_of(scandir(folder, &entries, NULL, NULL));
    for (int i = 0; i < count; i++) {
        visit(context, entries[i]->d_name);
        free(entries[i]);
    }
    free(entries);
    return count;
}

static int kernel_sync_folder(struct disk *disk UNUSED, const char *folder) {
    AUTO_CLOSE int handle = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return status_of(handle < 0 ? handle : fsync(handle));
}

static int kernel_watch_open(struct disk *disk UNUSED) {
    return status_of(inotify_init1(IN_NONBLOCK | IN_CLOEXEC));
}

static int watch_file(int watch, const char *path) {
    return status_of(inotify_add_watch(watch, path, IN_MODIFY | IN_DELETE_SELF));
}

static int kernel_watch_arm(struct disk *disk UNUSED, int watch, const char *path) {
    /* The kernel merges equal events, so one read takes all but a rare rest, which only wakes the
     * caller once more. */
    char events[4096];
    if (read(watch, events, sizeof events) < 0 && errno != EAGAIN)
        return -errno;
    int result = watch_file(watch, path);
    if (result != -ENOENT)
        return result;
    AUTO_FREE char *copy = memory_text(path);
    if (inotify_add_watch(watch, dirname(copy), IN_CREATE | IN_MOVED_TO | IN_ONESHOT) < 0)
        return -errno;
    /* The file may have been made just before its folder was watched. */
    result = watch_file(watch, path);
    return result == -ENOENT ? 0 : result;
}

static const struct disk_operations kernel_operations = {
    .open = kernel_open,
    .close = kernel_close,
    .lock = kernel_lock,
    .read = kernel_read,
    .write = kernel_write,
    .write_sync = kernel_write_sync,
    .reserve = kernel_reserve,
    .truncate = kernel_truncate,
    .examine = kernel_examine,
    .remove = kernel_remove,
    .list = kernel_list,
    .sync_folder = kernel_sync_folder,
    .watch_open = kernel_watch_open,
    .watch_arm = kernel_watch_arm,
};

struct disk *disk_new(void) {
    struct kernel_disk *kernel = memory_zeroed(1, sizeof *kernel);
    kernel->disk.operations = &kernel_operations;
    kernel->ring = ring_new(&kernel->refusal);
    return &kernel->disk;
}

void disk_free(struct disk *disk) {
    if (disk != NULL)
        ring_free(ring_of(disk));
    free(disk);
}

int disk_refusal(const struct disk *disk) {
    return ((const struct kernel_disk *)disk)->refusal;
}

bool disk_register(struct disk *disk, const struct iovec *buffers, size_t count) {
    return ring_of(disk) != NULL && ring_register(ring_of(disk), buffers, count);
}

struct disk *disk_plain(void) {
    static const struct kernel_disk plain = {.disk.operations = &kernel_operations};
    return (struct disk *)&plain.disk;
}
