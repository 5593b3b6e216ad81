/* A disk in memory that keeps apart what the page cache holds and what the platter does, and
 * fails in the ways that real ones do. All of its files are in one folder. */
#pragma once

#include "dataplane/base/buffer.h"
#include "dataplane/io/disk.h"

#define HANDLE_LIMIT 16

struct memory_disk {
    struct disk disk;
    uint64_t *random;
    bool full;            /* a write that would grow a file stops short, and then fails */
    bool short_writes;    /* any write may stop short */
    bool fail_next_sync;  /* its data is then dropped, yet stays readable, as on Linux */
    unsigned fuse;        /* if set, the disk is cut off after that many more changes */
    bool cut_off;         /* every call fails; its host must be restarted */
    bool has_failed_sync; /* since the owner last cleared this */

    struct memory_file **files;
    size_t file_count;
    struct memory_file *handles[HANDLE_LIMIT];
};

void memory_disk_begin(struct memory_disk *disk, uint64_t *random);
void memory_disk_free(struct memory_disk *disk);
/* With no file open: each unsynced sector, size and name is kept or lost by chance. */
void memory_disk_lose_power(struct memory_disk *disk);
/* What a power cut is sure to leave of a file; NULL if even its name may be lost. */
const struct buffer *memory_disk_platter(const struct memory_disk *disk, const char *path);
