/* The head file, PREFIX.head: the mark after a trail's last synced frame, and the writer's lock.
 *
 * It has two checksummed slots, written in turn, so that one is whole while the other is being
 * written. It is synced only with each new trail file. After a power cut it may therefore be behind
 * what was acknowledged, which is why recovery keeps the whole frames that it finds past it. */
#pragma once

#include "dataplane/io/disk.h"
#include "dataplane/trail/frame.h"

/* The writer's hold on a head file. A zeroed struct holds nothing. */
struct head {
    struct disk_file file;
    unsigned slot; /* the one to write next */
};

/* The caller frees the result. */
char *head_path(const char *prefix);
/* ERROR_MISSING if the file is absent, empty or all zeros, ERROR_DAMAGED if neither slot is whole.
 */
bool head_read(struct disk *disk, const char *path, struct mark *mark, struct error *error);

/* Creates the file if it is missing. ERROR_TRANSIENT while the trail has another writer. */
bool head_lock(struct head *head, struct disk *disk, const char *prefix, struct error *error);
void head_unlock(struct head *head);
/* Shows the mark to readers. */
bool head_write(struct head *head, const struct mark *mark, struct error *error);
/* As head_write, but to both slots and durably. */
bool head_commit(struct head *head, const struct mark *mark, struct error *error);
