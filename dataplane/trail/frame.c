#include "dataplane/trail/frame.h"

#include <inttypes.h>
#include <isa-l/crc.h>

#define FRAME_MAGIC 0x46525453u /* "STRF" */
#define FILE_HEADER_SIZE 16
#define CHECKED_SIZE (FRAME_HEADER_SIZE - 4)

uint32_t frame_checksum(const void *data, size_t size) {
    return size == 0 ? 0 : ~crc32_iscsi((unsigned char *)data, (int)size, UINT32_MAX);
}

void frame_encode(struct buffer *out, struct frame_header header, const void *body, size_t size) {
    size_t start = out->size;
    buffer_put_number(out, FRAME_MAGIC, 4);
    buffer_put_number(out, TRAIL_FORMAT_VERSION, 2);
    buffer_put_byte(out, (uint8_t)header.kind);
    buffer_put_byte(out, (uint8_t)header.flags);
    buffer_put_number(out, header.file, 4);
    buffer_put_number(out, header.offset, 4);
    buffer_put_number(out, size, 4);
    buffer_put_number(out, header.raw_size, 4);
    buffer_put_number(out, header.transactions, 4);
    buffer_put_number(out, header.rows, 4);
    buffer_put_number(out, (uint64_t)header.time, 8);
    buffer_append(out, header.source.bytes, sizeof header.source.bytes);
    buffer_put_number(out, frame_checksum(body, size), 4);
    buffer_put_number(out, frame_checksum(out->data + start, CHECKED_SIZE), 4);
    buffer_append(out, body, size);
}

void frame_encode_file(struct buffer *out, const struct mark *start, uint32_t previous_size) {
    AUTO_BUFFER body = {};
    buffer_put_number(&body, start->trail.identity, 8);
    buffer_put_number(&body, start->trail.epoch, 4);
    buffer_put_number(&body, previous_size, 4);
    struct frame_header header = {.kind = FRAME_FILE,
                                  .file = start->trail.file,
                                  .raw_size = FILE_HEADER_SIZE,
                                  .time = start->time,
                                  .source = start->source};
    frame_encode(out, header, body.data, body.size);
}

static bool is_possible(const struct frame_header *header) {
    if (header->kind == FRAME_FILE)
        return header->offset == 0 && header->stored_size == FILE_HEADER_SIZE;
    return (header->kind == FRAME_TABLES || header->kind == FRAME_CHANGES) && header->offset > 0 &&
           header->offset <= UINT32_MAX - FRAME_SIZE_LIMIT && header->raw_size <= FRAME_RAW_LIMIT &&
           header->stored_size <= FRAME_SIZE_LIMIT - FRAME_HEADER_SIZE;
}

bool frame_decode_header(const uint8_t *bytes, struct frame_header *header, struct error *error) {
    struct scan scan = scan_over(bytes, FRAME_HEADER_SIZE);
    uint64_t magic = scan_number(&scan, 4);
    unsigned version = (unsigned)scan_number(&scan, 2);
    header->kind = scan_byte(&scan);
    header->flags = scan_byte(&scan);
    header->file = (uint32_t)scan_number(&scan, 4);
    header->offset = (uint32_t)scan_number(&scan, 4);
    header->stored_size = (uint32_t)scan_number(&scan, 4);
    header->raw_size = (uint32_t)scan_number(&scan, 4);
    header->transactions = (uint32_t)scan_number(&scan, 4);
    header->rows = (uint32_t)scan_number(&scan, 4);
    header->time = (int64_t)scan_number(&scan, 8);
    memcpy(header->source.bytes, scan.at, sizeof header->source.bytes);
    scan_bytes(&scan, sizeof header->source.bytes);
    header->body_checksum = (uint32_t)scan_number(&scan, 4);
    if (magic != FRAME_MAGIC || scan_number(&scan, 4) != frame_checksum(bytes, CHECKED_SIZE))
        return error_set(error, ERROR_DAMAGED, "a frame header fails its checksum");
    if (version != TRAIL_FORMAT_VERSION)
        return error_refuse(error, "upgrade Strait on this host",
                            "a frame has trail format %u, and this Strait reads format %d", version,
                            TRAIL_FORMAT_VERSION);
    return is_possible(header) ||
           error_set(error, ERROR_DAMAGED, "a frame header has an impossible kind or size");
}

bool frame_starts_at(const uint8_t *bytes, uint32_t offset) {
    struct scan scan = scan_over(bytes, FRAME_HEADER_SIZE);
    struct frame_header header;
    struct error ignored;
    return scan_number(&scan, 4) == FRAME_MAGIC && frame_decode_header(bytes, &header, &ignored) &&
           header.offset == offset;
}

bool frame_decode(const uint8_t *bytes, size_t size, struct frame *frame, struct error *error) {
    if (size < FRAME_HEADER_SIZE)
        return error_set(error, ERROR_DAMAGED, "a frame header is cut short");
    if (!frame_decode_header(bytes, &frame->header, error))
        return false;
    frame->bytes = bytes;
    frame->size = FRAME_HEADER_SIZE + (size_t)frame->header.stored_size;
    if (size < frame->size)
        return error_set(error, ERROR_DAMAGED, "a frame is cut short");
    if (frame_checksum(bytes + FRAME_HEADER_SIZE, frame->header.stored_size) !=
        frame->header.body_checksum)
        return error_set(error, ERROR_DAMAGED, "a frame fails its checksum");
    return true;
}

struct file_header frame_file_header(const struct frame *frame) {
    struct scan scan = scan_over(frame->bytes + FRAME_HEADER_SIZE, frame->header.stored_size);
    struct file_header file;
    file.identity = scan_number(&scan, 8);
    file.epoch = (uint32_t)scan_number(&scan, 4);
    file.previous_size = (uint32_t)scan_number(&scan, 4);
    return file;
}

bool frame_advance(struct mark *mark, const struct frame *frame, struct error *error) {
    const struct frame_header *header = &frame->header;
    struct trail_position at = mark->trail;
    bool belongs = at.identity != 0 && header->file == at.file && header->offset == at.offset;
    if (header->kind == FRAME_FILE) {
        struct file_header file = frame_file_header(frame);
        if (at.identity != 0 && file.identity != at.identity)
            return error_set(error, ERROR_DAMAGED, "file %" PRIu32 " belongs to another trail",
                             header->file);
        belongs |=
            at.identity == 0 || (header->file == at.file + 1 && file.previous_size == at.offset);
        at.identity = file.identity;
        at.epoch = file.epoch;
    }
    if (!belongs)
        return error_set(error, ERROR_DAMAGED,
                         "the frame of file %" PRIu32 ", offset %" PRIu32
                         " does not follow file %" PRIu32 ", offset %" PRIu32,
                         header->file, header->offset, at.file, at.offset);
    at.file = header->file;
    at.offset = header->offset + (uint32_t)frame->size;
    at.index = 0;
    *mark = (struct mark){.trail = at, .source = header->source, .time = header->time};
    return true;
}
