#include "dataplane/trail/files.h"

#include "dataplane/base/crash.h"
#include "dataplane/trail/head.h"
#include "dataplane/trail/reader.h"

#include <inttypes.h>

#define NUMBER_DIGITS 9

char *trail_file_path(const char *prefix, uint32_t number) {
    return memory_printf("%s%0*" PRIu32, prefix, NUMBER_DIGITS, number);
}

struct listing {
    const char *stem; /* the prefix without its folder */
    uint32_t *numbers;
    size_t count;
};

static void note_name(void *context, const char *name) {
    struct listing *listing = context;
    size_t length = strlen(listing->stem);
    if (strncmp(name, listing->stem, length) != 0)
        return;
    const char *digits = name + length;
    if (strspn(digits, "0123456789") == NUMBER_DIGITS && digits[NUMBER_DIGITS] == '\0')
        ARRAY_PUSH(listing->numbers, listing->count) = (uint32_t)strtoul(digits, NULL, 10);
}

static int compare_numbers(const void *left, const void *right) {
    uint32_t a = *(const uint32_t *)left;
    uint32_t b = *(const uint32_t *)right;
    return (a > b) - (a < b);
}

bool trail_numbers(struct disk *disk, const char *prefix, uint32_t **numbers, size_t *count,
                   struct error *error) {
    struct listing listing = {.stem = basename(prefix)};
    bool listed =
        disk_list_beside(disk, prefix, note_name, &listing, error) || error->code == ERROR_MISSING;
    if (listing.count > 0)
        qsort(listing.numbers, listing.count, sizeof *listing.numbers, compare_numbers);
    *numbers = listing.numbers;
    *count = listing.count;
    return listed;
}

/* The files numbered `first` or more. */
static bool list_from(const char *prefix, uint32_t first, struct trail_file **files, size_t *count,
                      struct error *error) {
    AUTO_FREE uint32_t *numbers = NULL;
    size_t total = 0;
    *files = NULL;
    *count = 0;
    if (!trail_numbers(disk_plain(), prefix, &numbers, &total, error))
        return false;
    for (size_t i = 0; i < total; i++) {
        if (numbers[i] < first)
            continue;
        AUTO_FREE char *path = trail_file_path(prefix, numbers[i]);
        struct disk_facts facts;
        if (disk_examine(disk_plain(), path, &facts, error)) {
            ARRAY_PUSH(*files, *count) =
                (struct trail_file){numbers[i], facts.size, facts.modified};
        } else if (error->code != ERROR_MISSING) { /* else it was purged just now */
            free(*files);
            *files = NULL;
            *count = 0;
            return false;
        }
    }
    return true;
}

bool trail_list(const char *prefix, struct trail_file **files, size_t *count, struct error *error) {
    return list_from(prefix, 0, files, count, error);
}

bool trail_head_on(struct disk *disk, const char *prefix, struct mark *head, struct error *error) {
    AUTO_FREE char *path = head_path(prefix);
    *head = (struct mark){};
    return head_read(disk, path, head, error) || error->code == ERROR_MISSING;
}

bool trail_head(const char *prefix, struct mark *head, struct error *error) {
    return trail_head_on(disk_plain(), prefix, head, error);
}

bool trail_backlog(const char *prefix, struct trail_position from, uint64_t *bytes,
                   struct error *error) {
    if (from.identity == 0)
        from = (struct trail_position){};
    struct mark head;
    AUTO_FREE struct trail_file *files = NULL;
    size_t count = 0;
    *bytes = 0;
    if (!trail_head(prefix, &head, error) || !list_from(prefix, from.file, &files, &count, error))
        return false;
    for (size_t i = 0; i < count && files[i].number <= head.trail.file; i++) {
        uint64_t end = files[i].number == head.trail.file ? head.trail.offset : files[i].size;
        uint64_t start = files[i].number == from.file ? from.offset : 0;
        *bytes += end - MIN(start, end);
    }
    return true;
}

/* Whether a transaction starts in the frame after `index` commits. Its very start counts as such
 * a place unless it is inside a transaction. */
static bool starts_transaction(const struct frame_header *header, uint32_t index) {
    if (index == 0)
        return (header->flags & FRAME_CONTINUES) == 0;
    return index < header->transactions + ((header->flags & FRAME_OPEN) != 0 ? 1U : 0U);
}

static bool find_rba(struct trail_reader *reader, uint32_t file, uint32_t rba,
                     struct trail_position *position, bool *found, struct error *error) {
    struct frame frame;
    enum trail_step step = TRAIL_READ;
    while ((step = trail_reader_next(reader, &frame, error)) == TRAIL_READ &&
           frame.header.file == file) {
        *position = trail_reader_mark(reader).trail;
        if (rba < position->offset) {
            position->offset = frame.header.offset;
            position->index = rba - frame.header.offset;
            *found = starts_transaction(&frame.header, position->index);
            return true;
        }
        *found = rba == position->offset && (frame.header.flags & FRAME_OPEN) == 0;
    }
    return step != TRAIL_FAILED;
}

bool trail_locate(const char *prefix, uint32_t file, uint32_t rba, struct trail_position *position,
                  struct error *error) {
    struct mark head;
    if (!trail_head(prefix, &head, error))
        return false;
    *position = (struct trail_position){.identity = head.trail.identity, .file = file};
    bool found = head.trail.identity == 0 && file == 0 && rba == 0;
    if (head.trail.identity != 0 && file <= head.trail.file) {
        struct trail_reader *reader = trail_reader_open_on(disk_plain(), prefix, *position, error);
        bool searched = reader != NULL && find_rba(reader, file, rba, position, &found, error);
        trail_reader_close(reader);
        if (!searched)
            return false;
    }
    return found ||
           error_refuse(error, "take the position of a transaction from logdump or INFO",
                        "no transaction of trail %s starts at EXTSEQNO %" PRIu32 ", RBA %" PRIu32,
                        prefix, file, rba);
}

static bool remove_below(struct disk *disk, const char *prefix, uint32_t file,
                         struct error *error) {
    AUTO_FREE uint32_t *numbers = NULL;
    size_t count = 0;
    if (!trail_numbers(disk, prefix, &numbers, &count, error))
        return false;
    for (size_t i = 0; i < count && numbers[i] < file; i++) {
        AUTO_FREE char *path = trail_file_path(prefix, numbers[i]);
        if (!disk_remove(disk, path, error))
            return false;
        crash_point("trail-file-purged");
    }
    return true;
}

bool trail_purge_on(struct disk *disk, const char *prefix, uint32_t file, struct error *error) {
    struct mark head;
    return trail_head_on(disk, prefix, &head, error) &&
           remove_below(disk, prefix, MIN(file, head.trail.file), error);
}

bool trail_purge(const char *prefix, uint32_t file, struct error *error) {
    return trail_purge_on(disk_plain(), prefix, file, error);
}

bool trail_delete(const char *prefix, struct error *error) {
    struct disk *disk = disk_plain();
    CLEANUP(head_unlock) struct head head = {};
    if (!head_lock(&head, disk, prefix, error))
        return error->code == ERROR_MISSING;
    return remove_below(disk, prefix, UINT32_MAX, error) &&
           disk_remove(disk, head.file.path, error) && disk_sync_name(disk, prefix, error);
}
