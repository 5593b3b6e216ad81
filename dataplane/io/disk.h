/* The only way by which trail code reaches files, so that a test can put a disk of its own in the
 * kernel's place. One thread at a time uses a disk, except for disk_plain. */
#pragma once

#include "dataplane/base/memory.h"

#include <stdint.h>
#include <sys/uio.h>

/* A larger commit is part of a backlog that comes faster than any database applies it. It leaves
 * the page cache once it is synced, so that it does not push the database's pages out. */
#define DISK_CACHED_LIMIT (4 * MIB)

enum disk_mode {
    DISK_READ,
    DISK_WRITE, /* and read; creates the file, with mode 0600, if it is missing */
};

struct disk_facts {
    uint64_t size;
    int64_t modified; /* wall clock */
};

typedef void disk_visitor(void *context, const char *name);

struct disk;

/* What an implementation provides. Failure is a negative errno. */
struct disk_operations {
    int (*open)(struct disk *disk, const char *path, enum disk_mode mode);
    void (*close)(struct disk *disk, int handle);
    /* Exclusive until the handle is closed; -EWOULDBLOCK if another handle has it. */
    int (*lock)(struct disk *disk, int handle);
    /* These three return a count, which may be short. */
    ssize_t (*read)(struct disk *disk, int handle, void *data, size_t size, uint64_t offset);
    ssize_t (*write)(struct disk *disk, int handle, const void *data, size_t size, uint64_t offset);
    /* Only if all was written does it sync, and put the result of that in `*synced`. */
    ssize_t (*write_sync)(struct disk *disk, int handle, const void *data, size_t size,
                          uint64_t offset, int *synced);
    int (*reserve)(struct disk *disk, int handle, uint64_t offset, uint64_t size);
    int (*truncate)(struct disk *disk, int handle, uint64_t size);
    int (*examine)(struct disk *disk, const char *path, struct disk_facts *facts);
    int (*remove)(struct disk *disk, const char *path);
    int (*list)(struct disk *disk, const char *folder, disk_visitor *visit, void *context);
    int (*sync_folder)(struct disk *disk, const char *folder);
    /* A watch is a handle that poll accepts. */
    int (*watch_open)(struct disk *disk);
    int (*watch_arm)(struct disk *disk, int watch, const char *path);
};

struct disk {
    const struct disk_operations *operations;
};

/* The kernel's disk through io_uring, or through plain calls where the kernel refuses that. */
struct disk *disk_new(void);
void disk_free(struct disk *disk);
/* For a disk from disk_new: 0 on io_uring, or the errno with which the kernel refused it. */
int disk_refusal(const struct disk *disk);
/* For a disk from disk_new: has the kernel map these buffers once, not for each write from them.
 * False if it will not, as past the locked-memory limit; writes work all the same. */
bool disk_register(struct disk *disk, const struct iovec *buffers, size_t count);
/* The kernel's disk through plain calls, for work too brief to repay a ring. Any thread may use
 * it, and nobody frees it. */
struct disk *disk_plain(void);

/* A zeroed struct is a closed file. */
struct disk_file {
    struct disk *disk;
    char *path;
    int handle;
};

#define AUTO_DISK_FILE CLEANUP(disk_close) struct disk_file

/* Closes what `file` held before. */
bool disk_open(struct disk *disk, const char *path, enum disk_mode mode, struct disk_file *file,
               struct error *error);
void disk_close(struct disk_file *file);
/* ERROR_TRANSIENT if someone else has the lock. */
bool disk_lock(const struct disk_file *file, struct error *error);
/* `*got` is less than `size` only at the end of the file. */
bool disk_read(const struct disk_file *file, void *data, size_t size, uint64_t offset, size_t *got,
               struct error *error);
bool disk_write(const struct disk_file *file, const void *data, size_t size, uint64_t offset,
                struct error *error);
/* Writes and syncs. ERROR_NO_SPACE comes from the write alone, and allows another try. A failed
 * sync is always ERROR_FAILED: the kernel may have dropped the data, and would not say so twice. */
bool disk_commit(const struct disk_file *file, const void *data, size_t size, uint64_t offset,
                 struct error *error);
/* Allocates blocks ahead of the writes where it can, and leaves the size as it is. */
void disk_reserve(const struct disk_file *file, uint64_t offset, uint64_t size);
/* Also gives back the blocks reserved past `size`. */
bool disk_truncate(const struct disk_file *file, uint64_t size, struct error *error);

bool disk_examine(struct disk *disk, const char *path, struct disk_facts *facts,
                  struct error *error);
/* A file that is already gone counts as removed. */
bool disk_remove(struct disk *disk, const char *path, struct error *error);
/* Visits the names in the folder that holds `path`. */
bool disk_list_beside(struct disk *disk, const char *path, disk_visitor *visit, void *context,
                      struct error *error);
/* Makes the creation or removal of `path` durable. It fails as a sync in disk_commit does. */
bool disk_sync_name(struct disk *disk, const char *path, struct error *error);

/* Opens a watch on a file that need not exist yet. Its handle is for poll. */
bool disk_watch(struct disk *disk, const char *path, struct disk_file *watch, struct error *error);
/* Clears the watch, which is readable again once the file is made, written or removed. */
bool disk_watch_arm(const struct disk_file *watch, struct error *error);
