#include "dataplane/trail/head.h"

#define HEAD_MAGIC 0x48525453u /* "STRH" */
#define SLOT_SIZE 64
#define SLOT_COUNT 2
#define CHECKED_SIZE (SLOT_SIZE - 4)
/* A read that two writes overtake sees both slots torn; damage looks the same every time. */
#define READ_TRIES 4

char *head_path(const char *prefix) {
    return memory_printf("%s.head", prefix);
}

static void encode_slot(struct buffer *out, const struct mark *mark) {
    size_t start = out->size;
    buffer_put_number(out, HEAD_MAGIC, 4);
    buffer_put_number(out, TRAIL_FORMAT_VERSION, 8);
    mark_encode(out, mark);
    buffer_put_number(out, frame_checksum(out->data + start, CHECKED_SIZE), 4);
}

static bool decode_slot(const uint8_t *bytes, struct mark *mark, uint64_t *version) {
    struct scan scan = scan_over(bytes, SLOT_SIZE);
    uint64_t magic = scan_number(&scan, 4);
    *version = scan_number(&scan, 8);
    *mark = mark_decode(&scan);
    return magic == HEAD_MAGIC && scan_number(&scan, 4) == frame_checksum(bytes, CHECKED_SIZE);
}

static bool read_slots(const struct disk_file *file, struct mark *newest, struct error *error) {
    uint8_t slots[SLOT_COUNT][SLOT_SIZE] = {};
    size_t size = 0;
    if (!disk_read(file, slots, sizeof slots, 0, &size, error))
        return false;
    /* A power cut during the first write can keep the file's size and lose its bytes. */
    if (memcmp(slots, (uint8_t[sizeof slots]){}, sizeof slots) == 0)
        return error_set(error, ERROR_MISSING, "%s is empty", file->path);
    bool found = false;
    for (size_t i = 0; i < SLOT_COUNT; i++) {
        struct mark mark;
        uint64_t version = 0;
        if (!decode_slot(slots[i], &mark, &version))
            continue;
        if (version != TRAIL_FORMAT_VERSION)
            return error_refuse(error, "upgrade Strait on this host",
                                "%s has a format that this Strait does not read", file->path);
        if (!found || trail_position_compare(mark.trail, newest->trail) > 0)
            *newest = mark;
        found = true;
    }
    if (found)
        return true;
    error_set(error, ERROR_DAMAGED, "%s fails its checksum", file->path);
    return error_hint(error, "restart the group that writes the trail, which rebuilds this file");
}

bool head_read(struct disk *disk, const char *path, struct mark *mark, struct error *error) {
    AUTO_DISK_FILE file = {};
    if (!disk_open(disk, path, DISK_READ, &file, error))
        return false;
    for (int tries = 1; !read_slots(&file, mark, error); tries++)
        if (error->code != ERROR_DAMAGED || tries == READ_TRIES)
            return false;
    return true;
}

bool head_lock(struct head *head, struct disk *disk, const char *prefix, struct error *error) {
    AUTO_FREE char *path = head_path(prefix);
    if (!disk_open(disk, path, DISK_WRITE, &head->file, error))
        return false;
    if (disk_lock(&head->file, error))
        return true;
    if (error->code == ERROR_TRANSIENT) {
        error_set(error, ERROR_TRANSIENT, "trail %s already has a writer", prefix);
        error_hint(error, "stop the group that writes it, or give this one a trail of its own");
    }
    head_unlock(head);
    return false;
}

void head_unlock(struct head *head) {
    disk_close(&head->file);
}

bool head_write(struct head *head, const struct mark *mark, struct error *error) {
    AUTO_BUFFER slot = {};
    encode_slot(&slot, mark);
    if (!disk_write(&head->file, slot.data, slot.size, (uint64_t)head->slot * SLOT_SIZE, error))
        return false;
    head->slot = (head->slot + 1) % SLOT_COUNT;
    return true;
}

bool head_commit(struct head *head, const struct mark *mark, struct error *error) {
    AUTO_BUFFER slots = {};
    for (size_t i = 0; i < SLOT_COUNT; i++)
        encode_slot(&slots, mark);
    return disk_commit(&head->file, slots.data, slots.size, 0, error);
}
