#include "tests/sim/memory_disk.h"

#include "tests/unit/support.h"

#include <errno.h>

#define SECTOR 512

struct memory_file {
    char *path;
    bool named, name_synced; /* whether it is in the folder, in the cache and on the platter */
    struct buffer cache, platter;
    struct buffer dirty; /* a byte for each sector */
};

static struct memory_disk *own(struct disk *disk) {
    return (struct memory_disk *)disk;
}

static bool chance(struct memory_disk *disk, uint64_t one_in) {
    return random_below(disk->random, one_in) == 0;
}

/* Counts a change against the fuse; false if the disk is gone. */
static bool may_change(struct memory_disk *disk) {
    if (disk->fuse > 0 && --disk->fuse == 0)
        disk->cut_off = true;
    return !disk->cut_off;
}

static void resize(struct buffer *bytes, size_t size) {
    if (size > bytes->size)
        memset(buffer_reserve(bytes, size - bytes->size), 0, size - bytes->size);
    bytes->size = size;
}

static struct memory_file *find(const struct memory_disk *disk, const char *path) {
    for (size_t i = 0; i < disk->file_count; i++)
        if (disk->files[i]->named && strcmp(disk->files[i]->path, path) == 0)
            return disk->files[i];
    return NULL;
}

static int open_file(struct disk *base, const char *path, enum disk_mode mode) {
    struct memory_disk *disk = own(base);
    struct memory_file *file = find(disk, path);
    if (disk->cut_off)
        return -EIO;
    if (file == NULL && (mode == DISK_READ || disk->full))
        return mode == DISK_READ ? -ENOENT : -ENOSPC;
    if (file == NULL) {
        file = memory_zeroed(1, sizeof *file);
        *file = (struct memory_file){.path = memory_text(path), .named = true};
        ARRAY_PUSH(disk->files, disk->file_count) = file;
    }
    for (int handle = 1; handle < HANDLE_LIMIT; handle++) {
        if (disk->handles[handle] == NULL) {
            disk->handles[handle] = file;
            return handle;
        }
    }
    return -EMFILE;
}

static void close_file(struct disk *base, int handle) {
    own(base)->handles[handle] = NULL;
}

static int lock_file(UNUSED struct disk *base, UNUSED int handle) {
    return 0;
}

static ssize_t read_file(struct disk *base, int handle, void *data, size_t size, uint64_t offset) {
    const struct buffer *cache = &own(base)->handles[handle]->cache;
    if (own(base)->cut_off)
        return -EIO;
    size = offset < cache->size ? MIN(size, cache->size - offset) : 0;
    if (size > 0)
        memcpy(data, cache->data + offset, size);
    return (ssize_t)size;
}

static void touch(struct memory_file *file, size_t from, size_t to) {
    resize(&file->dirty, MAX(file->dirty.size, to / SECTOR + 1));
    memset(file->dirty.data + from / SECTOR, 1, (to + SECTOR - 1) / SECTOR - from / SECTOR);
}

static ssize_t write_file(struct disk *base, int handle, const void *data, size_t size,
                          uint64_t offset) {
    struct memory_disk *disk = own(base);
    struct memory_file *file = disk->handles[handle];
    bool no_room = disk->full && offset + size > file->cache.size;
    if (!may_change(disk))
        return -EIO;
    if (no_room && (size == 1 || chance(disk, 2)))
        return -ENOSPC;
    /* The head's slots are written whole: the kernel never splits a write within one page. */
    if (size > SECTOR && (no_room || (disk->short_writes && chance(disk, 4))))
        size = 1 + random_below(disk->random, size - 1);
    else if (no_room)
        return -ENOSPC;
    if (size == 0)
        return 0;
    resize(&file->cache, MAX(file->cache.size, offset + size));
    memcpy(file->cache.data + offset, data, size);
    touch(file, offset, offset + size);
    return (ssize_t)size;
}

/* Writes back each dirty sector, or with `torn` only some; all of them count as clean afterwards.
 */
static void write_back(struct memory_disk *disk, struct memory_file *file, bool torn) {
    if (!torn || chance(disk, 2))
        resize(&file->platter, file->cache.size);
    size_t size = MIN(file->cache.size, file->platter.size);
    for (size_t at = 0; at < size && at / SECTOR < file->dirty.size; at += SECTOR)
        if (file->dirty.data[at / SECTOR] && (!torn || chance(disk, 2)))
            memcpy(file->platter.data + at, file->cache.data + at, MIN(SECTOR, size - at));
    file->dirty.size = 0;
}

static ssize_t write_and_sync(struct disk *base, int handle, const void *data, size_t size,
                              uint64_t offset, int *synced) {
    struct memory_disk *disk = own(base);
    ssize_t written = write_file(base, handle, data, size, offset);
    if (written != (ssize_t)size)
        return written;
    *synced = may_change(disk) && !disk->fail_next_sync ? 0 : -EIO;
    if (!disk->cut_off)
        write_back(disk, disk->handles[handle], disk->fail_next_sync);
    disk->has_failed_sync |= disk->fail_next_sync;
    disk->fail_next_sync = false;
    return written;
}

static int reserve(UNUSED struct disk *base, UNUSED int handle, UNUSED uint64_t offset,
                   UNUSED uint64_t size) {
    return 0;
}

static int truncate_file(struct disk *base, int handle, uint64_t size) {
    struct memory_file *file = own(base)->handles[handle];
    if (!may_change(own(base)))
        return -EIO;
    if (size != file->cache.size)
        touch(file, MIN(size, file->cache.size), MAX(size, file->cache.size));
    resize(&file->cache, size);
    return 0;
}

static int examine(struct disk *base, const char *path, struct disk_facts *facts) {
    const struct memory_file *file = find(own(base), path);
    *facts = (struct disk_facts){.size = file != NULL ? file->cache.size : 0};
    return own(base)->cut_off ? -EIO : file == NULL ? -ENOENT : 0;
}

static int remove_file(struct disk *base, const char *path) {
    struct memory_file *file = find(own(base), path);
    if (!may_change(own(base)))
        return -EIO;
    if (file == NULL)
        return -ENOENT;
    file->named = false;
    return 0;
}

static int list(struct disk *base, UNUSED const char *folder, disk_visitor *visit, void *context) {
    for (size_t i = 0; i < own(base)->file_count; i++)
        if (own(base)->files[i]->named)
            visit(context, basename(own(base)->files[i]->path));
    return own(base)->cut_off ? -EIO : 0;
}

static int sync_folder(struct disk *base, UNUSED const char *folder) {
    if (!may_change(own(base)))
        return -EIO;
    for (size_t i = 0; i < own(base)->file_count; i++)
        own(base)->files[i]->name_synced = own(base)->files[i]->named;
    return 0;
}

/* Nobody polls in a simulation, so a watch is handle 0, which holds no file. */
static int open_watch(UNUSED struct disk *base) {
    return 0;
}

static int arm_watch(UNUSED struct disk *base, UNUSED int watch, UNUSED const char *path) {
    return 0;
}

static const struct disk_operations operations = {
    .open = open_file,
    .close = close_file,
    .lock = lock_file,
    .read = read_file,
    .write = write_file,
    .write_sync = write_and_sync,
    .reserve = reserve,
    .truncate = truncate_file,
    .examine = examine,
    .remove = remove_file,
    .list = list,
    .sync_folder = sync_folder,
    .watch_open = open_watch,
    .watch_arm = arm_watch,
};

void memory_disk_begin(struct memory_disk *disk, uint64_t *random) {
    *disk = (struct memory_disk){.disk.operations = &operations};
    disk->random = random;
}

void memory_disk_free(struct memory_disk *disk) {
    for (size_t i = 0; i < disk->file_count; i++) {
        struct memory_file *file = disk->files[i];
        buffer_free(&file->cache);
        buffer_free(&file->platter);
        buffer_free(&file->dirty);
        free(file->path);
        free(file);
    }
    free(disk->files);
}

/* Newest first, so that a file made again under an old name hides the one that it replaced. */
void memory_disk_lose_power(struct memory_disk *disk) {
    AUTO_FREE bool *kept = memory_zeroed(disk->file_count + 1, sizeof(bool));
    for (size_t i = 0; i < disk->file_count; i++) {
        kept[i] = chance(disk, 2) ? disk->files[i]->named : disk->files[i]->name_synced;
        disk->files[i]->named = false;
    }
    for (size_t i = disk->file_count; i-- > 0;) {
        struct memory_file *file = disk->files[i];
        file->named = file->name_synced = kept[i] && find(disk, file->path) == NULL;
        write_back(disk, file, true);
        file->cache.size = 0;
        buffer_append(&file->cache, file->platter.data, file->platter.size);
    }
}

const struct buffer *memory_disk_platter(const struct memory_disk *disk, const char *path) {
    const struct memory_file *file = find(disk, path);
    return file != NULL && file->name_synced ? &file->platter : NULL;
}
