#include "dataplane/io/disk.h"

#include <errno.h>
#include <libgen.h>

static bool check(ssize_t result, const char *action, const char *path, struct error *error) {
    if (result >= 0)
        return true;
    errno = (int)-result;
    return error_system(error, "cannot %s %s", action, path);
}

static bool check_sync(int result, const char *path, struct error *error) {
    if (check(result, "sync", path, error))
        return true;
    error->code = ERROR_FAILED;
    return error_hint(error, "check the disk and its free space, then start the group again");
}

static void adopt(struct disk_file *file, struct disk *disk, const char *path, int handle) {
    disk_close(file);
    *file = (struct disk_file){.disk = disk, .path = memory_text(path), .handle = handle};
}

bool disk_open(struct disk *disk, const char *path, enum disk_mode mode, struct disk_file *file,
               struct error *error) {
    int handle = disk->operations->open(disk, path, mode);
    if (handle >= 0)
        adopt(file, disk, path, handle);
    return check(handle, "open", path, error);
}

void disk_close(struct disk_file *file) {
    if (file->disk != NULL)
        file->disk->operations->close(file->disk, file->handle);
    free(file->path);
    *file = (struct disk_file){};
}

bool disk_lock(const struct disk_file *file, struct error *error) {
    int result = file->disk->operations->lock(file->disk, file->handle);
    if (result == -EWOULDBLOCK)
        return error_set(error, ERROR_TRANSIENT, "%s is locked", file->path);
    return check(result, "lock", file->path, error);
}

bool disk_read(const struct disk_file *file, void *data, size_t size, uint64_t offset, size_t *got,
               struct error *error) {
    for (*got = 0; *got < size;) {
        ssize_t count = file->disk->operations->read(file->disk, file->handle, (char *)data + *got,
                                                     size - *got, offset + *got);
        if (count <= 0)
            return check(count, "read", file->path, error);
        *got += (size_t)count;
    }
    return true;
}

/* Without `synced`, it only writes. */
static bool write_all(const struct disk_file *file, const char *data, size_t size, uint64_t offset,
                      int *synced, struct error *error) {
    const struct disk_operations *operations = file->disk->operations;
    for (size_t done = 0; done < size;) {
        ssize_t count = synced != NULL
                            ? operations->write_sync(file->disk, file->handle, data + done,
                                                     size - done, offset + done, synced)
                            : operations->write(file->disk, file->handle, data + done, size - done,
                                                offset + done);
        if (count <= 0)
            return check(count == 0 ? -EIO : count, "write", file->path, error);
        done += (size_t)count;
    }
    return true;
}

bool disk_write(const struct disk_file *file, const void *data, size_t size, uint64_t offset,
                struct error *error) {
    return write_all(file, data, size, offset, NULL, error);
}

bool disk_commit(const struct disk_file *file, const void *data, size_t size, uint64_t offset,
                 struct error *error) {
    int synced = 0;
    return write_all(file, data, size, offset, &synced, error) &&
           check_sync(synced, file->path, error);
}

void disk_reserve(const struct disk_file *file, uint64_t offset, uint64_t size) {
    file->disk->operations->reserve(file->disk, file->handle, offset, size);
}

bool disk_truncate(const struct disk_file *file, uint64_t size, struct error *error) {
    int result = file->disk->operations->truncate(file->disk, file->handle, size);
    return check(result, "truncate", file->path, error);
}

bool disk_examine(struct disk *disk, const char *path, struct disk_facts *facts,
                  struct error *error) {
    return check(disk->operations->examine(disk, path, facts), "examine", path, error);
}

bool disk_remove(struct disk *disk, const char *path, struct error *error) {
    int result = disk->operations->remove(disk, path);
    return result == -ENOENT || check(result, "remove", path, error);
}

bool disk_list_beside(struct disk *disk, const char *path, disk_visitor *visit, void *context,
                      struct error *error) {
    AUTO_FREE char *copy = memory_text(path);
    const char *folder = dirname(copy);
    return check(disk->operations->list(disk, folder, visit, context), "list", folder, error);
}

bool disk_sync_name(struct disk *disk, const char *path, struct error *error) {
    AUTO_FREE char *copy = memory_text(path);
    const char *folder = dirname(copy);
    return check_sync(disk->operations->sync_folder(disk, folder), folder, error);
}

static bool check_watch(int result, const char *path, struct error *error) {
    if (check(result, "watch", path, error))
        return true;
    if (result == -EMFILE || result == -ENOSPC)
        error_hint(error, "raise the sysctl fs.inotify.max_user_%s",
                   result == -EMFILE ? "instances" : "watches");
    return false;
}

bool disk_watch(struct disk *disk, const char *path, struct disk_file *watch, struct error *error) {
    int handle = disk->operations->watch_open(disk);
    if (handle >= 0)
        adopt(watch, disk, path, handle);
    return check_watch(handle, path, error);
}

bool disk_watch_arm(const struct disk_file *watch, struct error *error) {
    int result = watch->disk->operations->watch_arm(watch->disk, watch->handle, watch->path);
    return check_watch(result, watch->path, error);
}
