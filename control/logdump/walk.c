#include "control/logdump/walk.h"

#include "dataplane/base/file.h"
#include "dataplane/flow/rows.h"
#include "dataplane/trail/files.h"

#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#define NUMBER_DIGITS 9
#define SEARCH_WINDOW (256 * KIB)

struct walk *walk_new(void) {
    struct walk *walk = memory_zeroed(1, sizeof *walk);
    walk->file = -1;
    walk->catalog = catalog_new();
    walk->decoder = trail_decoder_new(walk->catalog);
    return walk;
}

void walk_free(struct walk *walk) {
    file_close(&walk->file);
    trail_decoder_free(walk->decoder);
    catalog_free(walk->catalog);
    buffer_free(&walk->bytes);
    buffer_free(&walk->values);
    arena_free(&walk->arena);
    free(walk->path);
    free(walk->prefix);
    free(walk);
}

uint32_t walk_file_size(const struct walk *walk) {
    struct stat status;
    return fstat(walk->file, &status) == 0 ? (uint32_t)MIN(status.st_size, UINT32_MAX) : 0;
}

/* Returns how many bytes there were. What cannot be read counts as missing. */
static size_t read_at(struct walk *walk, uint32_t offset, size_t size) {
    ssize_t got = pread(walk->file, buffer_reserve(&walk->bytes, size), size, offset);
    return (size_t)MAX(got, 0);
}

static bool read_frame(struct walk *walk, uint32_t offset, struct frame *frame,
                       struct error *error) {
    struct frame_header header;
    *frame = (struct frame){};
    if (read_at(walk, offset, FRAME_HEADER_SIZE) < FRAME_HEADER_SIZE)
        return error_set(error, ERROR_DAMAGED, "the file ends inside a frame");
    if (!frame_decode_header(walk->bytes.data, &header, error))
        return false;
    if (header.offset != offset)
        return error_set(error, ERROR_DAMAGED, "the frame belongs at offset %" PRIu32,
                         header.offset);
    size_t size = read_at(walk, offset, FRAME_HEADER_SIZE + (size_t)header.stored_size);
    return frame_decode(walk->bytes.data, size, frame, error);
}

static void find_synced_size(struct walk *walk) {
    struct mark head;
    struct error ignored;
    walk->synced = UINT32_MAX;
    if (walk->prefix != NULL && trail_head(walk->prefix, &head, &ignored) &&
        head.trail.identity != 0 && head.trail.file <= walk->number &&
        (walk->header.identity == 0 || head.trail.identity == walk->header.identity))
        walk->synced = head.trail.file == walk->number ? head.trail.offset : 0;
}

static void rewind_file(struct walk *walk) {
    walk->offset = walk->start = 0;
    walk->decoding = false;
    walk->transaction = NULL;
    walk->rows = scan_over(NULL, 0);
}

void walk_seek(struct walk *walk, uint32_t rba) {
    rewind_file(walk);
    walk->start = rba;
    walk->mark = (struct mark){};
}

static void take_name(struct walk *walk, const char *path) {
    trail_decoder_find_key(walk->decoder, path);
    size_t size = strlen(path), stem = size - MIN(size, NUMBER_DIGITS);
    bool numbered = stem > 0 && strspn(path + stem, "0123456789") == NUMBER_DIGITS;
    free(walk->path);
    free(walk->prefix);
    walk->path = memory_text(path);
    walk->prefix = numbered ? memory_printf("%.*s", (int)stem, path) : NULL;
    walk->number = numbered ? (uint32_t)strtoul(path + stem, NULL, 10) : 0;
}

static bool open_file(struct walk *walk, const char *path, struct error *error) {
    int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    struct stat status;
    if (file < 0)
        return error_system(error, "cannot open %s", path);
    if (fstat(file, &status) != 0 || !S_ISREG(status.st_mode)) {
        close(file);
        return error_refuse(error, "Name a trail, such as dirdat/lt, or one of its files.",
                            "%s is not a file", path);
    }
    file_close(&walk->file);
    walk->file = file;
    take_name(walk, path);
    struct frame frame;
    struct error ignored;
    walk->header = (struct file_header){};
    if (read_frame(walk, 0, &frame, &ignored) && frame.header.kind == FRAME_FILE) {
        walk->header = frame_file_header(&frame);
        walk->first_frame = frame.header;
        walk->number = frame.header.file;
    }
    find_synced_size(walk);
    return true;
}

static bool open_first_from(struct walk *walk, const char *prefix, uint32_t least,
                            struct error *error) {
    /* Listing the folder for each file of a long trail would take quadratic time. */
    AUTO_FREE char *expected = trail_file_path(prefix, least);
    if (access(expected, F_OK) == 0)
        return open_file(walk, expected, error);
    AUTO_FREE struct trail_file *files = NULL;
    size_t count = 0;
    if (!trail_list(prefix, &files, &count, error))
        return false;
    for (size_t i = 0; i < count; i++) {
        if (files[i].number >= least) {
            AUTO_FREE char *path = trail_file_path(prefix, files[i].number);
            return open_file(walk, path, error);
        }
    }
    if (least > 0)
        return error_set(error, ERROR_MISSING, "the trail %s has no later file", prefix);
    return error_set(error, ERROR_MISSING, "there is no trail or trail file %s", prefix);
}

bool walk_open(struct walk *walk, const char *path, bool *whole_trail, struct error *error) {
    *whole_trail = access(path, F_OK) != 0;
    if (*whole_trail ? !open_first_from(walk, path, 0, error) : !open_file(walk, path, error))
        return false;
    walk_seek(walk, 0);
    return true;
}

bool walk_next_file(struct walk *walk, struct error *error) {
    if (walk->prefix == NULL)
        return error_set(error, ERROR_MISSING, "%s is not named like a trail's file", walk->path);
    find_synced_size(walk);
    if (walk->synced != UINT32_MAX)
        return error_set(error, ERROR_MISSING, "the trail %s has no later file", walk->prefix);
    bool finished = walk->offset >= walk_file_size(walk);
    AUTO_FREE char *prefix = memory_text(walk->prefix);
    if (!open_first_from(walk, prefix, walk->number + 1, error))
        return false;
    const struct transaction *transaction = walk->transaction;
    rewind_file(walk);
    if (finished)
        walk->transaction = transaction;
    else
        walk->mark = (struct mark){};
    return true;
}

static bool at_end(const struct walk *walk) {
    return walk->offset >=
           (walk->synced != UINT32_MAX ? walk->synced : MAX(walk_file_size(walk), 1));
}

bool walk_advance(struct walk *walk, struct error *error) {
    find_synced_size(walk);
    if (!at_end(walk))
        return true;
    if (walk->synced != UINT32_MAX)
        return error_set(error, ERROR_MISSING, "%s is the trail's last file", walk->path);
    if (walk_next_file(walk, error))
        return true;
    struct mark head;
    struct error ignored;
    if (error->code == ERROR_MISSING && walk->prefix != NULL &&
        trail_head(walk->prefix, &head, &ignored) && head.trail.identity == walk->header.identity &&
        head.trail.file > walk->number)
        return error_set(error, ERROR_DAMAGED,
                         "the files after %s, up to number %" PRIu32 ", are missing", walk->path,
                         head.trail.file);
    return false;
}

/* The offset of the next frame header that is in its place, or `end`. */
static uint32_t find_frame(struct walk *walk, uint32_t from, uint32_t end) {
    while (from < end) {
        size_t size = read_at(walk, from, MIN(SEARCH_WINDOW, end - from));
        if (size < FRAME_HEADER_SIZE)
            break;
        for (size_t i = 0; i + FRAME_HEADER_SIZE <= size; i++, from++)
            if (frame_starts_at(walk->bytes.data + i, from))
                return from;
    }
    return end;
}

static enum walk_step report(struct walk *walk, uint32_t from, uint32_t to) {
    walk->transaction = NULL;
    walk->decoding = false;
    walk->rows = scan_over(NULL, 0);
    walk->damage.hint[0] = '\0';
    if (to > from)
        error_wrap(&walk->damage, "%s: skipped %" PRIu32 " bytes from RBA %" PRIu32 " to %" PRIu32,
                   walk->path, to - from, from, to);
    else
        error_wrap(&walk->damage, "%s", walk->path);
    return WALK_DAMAGED;
}

static enum walk_step skip_damage(struct walk *walk) {
    uint32_t from = walk->offset, size = walk_file_size(walk);
    walk->mark = (struct mark){};
    walk->offset = find_frame(walk, from + 1, MIN(size, walk->synced));
    if (walk->offset == size && walk->synced != UINT32_MAX)
        walk->offset = walk->synced;
    return report(walk, from, walk->offset);
}

/* WALK_RECORD here means that the frame is ready to be decoded. */
static enum walk_step take_frame(struct walk *walk) {
    struct frame frame;
    if (walk->offset >= walk->synced)
        find_synced_size(walk);
    if (at_end(walk))
        return WALK_END;
    if (!read_frame(walk, walk->offset, &frame, &walk->damage)) {
        enum walk_step step = skip_damage(walk);
        walk->offset = MAX(walk->offset, 1);
        return step;
    }
    if ((walk->mark.trail.identity != 0 || frame.header.kind == FRAME_FILE) &&
        !frame_advance(&walk->mark, &frame, &walk->damage)) {
        bool retry = walk->mark.trail.identity != 0;
        walk->mark = (struct mark){};
        walk->offset += retry ? 0 : (uint32_t)frame.size;
        return report(walk, 0, 0);
    }
    walk->frame = frame.header;
    walk->offset += (uint32_t)frame.size;
    walk->index = 0;
    if (frame.header.kind == FRAME_CHANGES && walk->offset <= walk->start)
        return WALK_RECORD;
    if (!trail_decoder_feed(walk->decoder, &frame, &walk->damage))
        return report(walk, frame.header.offset, walk->offset);
    walk->decoding = frame.header.kind == FRAME_CHANGES;
    return frame.header.kind == FRAME_TABLES ? WALK_TABLES : WALK_RECORD;
}

static enum walk_step take_row(struct walk *walk) {
    size_t count = walk->record.table->column_count;
    struct value *values = (void *)buffer_reserve(&walk->values, count * sizeof *values);
    arena_reset(&walk->arena);
    walk->record.after = values;
    walk->sequence++;
    if (rows_read(&walk->rows, &walk->arena, values, count))
        return WALK_RECORD;
    error_set(&walk->damage, ERROR_DAMAGED, "a loaded row does not fit its table");
    return report(walk, walk->frame.offset, walk->offset);
}

/* WALK_END here means that there is nothing to report. */
static enum walk_step take_record(struct walk *walk) {
    enum trail_step step = trail_decoder_next(walk->decoder, &walk->record, &walk->damage);
    if (step == TRAIL_FAILED)
        return report(walk, walk->frame.offset, walk->offset);
    walk->decoding = step == TRAIL_READ;
    if (step == TRAIL_DRY)
        return WALK_END;
    enum record_kind kind = walk->record.kind;
    walk->rba = walk->frame.offset + walk->index;
    walk->index += kind == RECORD_COMMIT;
    if (kind == RECORD_BEGIN) {
        walk->transaction = trail_decoder_transaction(walk->decoder);
        walk->transactions++;
        walk->sequence = 0;
    }
    if (kind == RECORD_BEGIN || kind == RECORD_COMMIT || walk->rba < walk->start)
        return WALK_END;
    if (kind == RECORD_ROWS) {
        walk->rows = scan_over(walk->record.text, walk->record.size);
        return WALK_END;
    }
    walk->sequence++;
    return WALK_RECORD;
}

enum walk_step walk_next(struct walk *walk) {
    for (;;) {
        if (scan_left(&walk->rows) > 0)
            return take_row(walk);
        bool decoding = walk->decoding;
        enum walk_step step = decoding ? take_record(walk) : take_frame(walk);
        if (step != (decoding ? WALK_END : WALK_RECORD))
            return step;
    }
}

bool walk_wait(struct walk *walk, struct error *error) {
    if (walk->prefix == NULL || walk->header.identity == 0)
        return error_set(error, ERROR_FAILED, "%s is not part of a trail to follow", walk->path);
    struct trail_position end = {walk->header.identity, walk->header.epoch, walk->number,
                                 walk->offset, 0};
    struct trail_reader *reader = trail_reader_open(walk->prefix, end, error);
    struct frame frame;
    enum trail_step step = TRAIL_FAILED;
    while (reader != NULL && (step = trail_reader_next(reader, &frame, error)) == TRAIL_DRY)
        poll(&(struct pollfd){.fd = trail_reader_descriptor(reader), .events = POLLIN}, 1, -1);
    trail_reader_close(reader);
    return step == TRAIL_READ;
}
