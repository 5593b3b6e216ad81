#include "dataplane/base/mark.h"

#include <stdio.h>

int source_position_compare(struct source_position a, struct source_position b) {
    return memcmp(a.bytes, b.bytes, sizeof a.bytes);
}

uint64_t source_position_offset(struct source_position position) {
    struct scan scan = scan_over(position.bytes + sizeof(uint64_t), sizeof(uint64_t));
    return scan_big(&scan, sizeof(uint64_t));
}

int trail_position_compare(struct trail_position a, struct trail_position b) {
    if (a.file != b.file)
        return a.file < b.file ? -1 : 1;
    if (a.offset != b.offset)
        return a.offset < b.offset ? -1 : 1;
    return (a.index > b.index) - (a.index < b.index);
}

struct position_text source_position_format(struct source_position position) {
    struct position_text result;
    for (size_t i = 0; i < sizeof position.bytes; i++)
        snprintf(result.text + 2 * i, 3, "%02x", position.bytes[i]);
    return result;
}

bool source_position_parse(const char *text, struct source_position *position) {
    size_t digits = 2 * sizeof position->bytes;
    if (strspn(text, "0123456789abcdefABCDEF") != digits || text[digits] != '\0')
        return false;
    for (size_t i = 0; i < sizeof position->bytes; i++) {
        char pair[] = {text[2 * i], text[2 * i + 1], '\0'};
        position->bytes[i] = (uint8_t)strtoul(pair, NULL, 16);
    }
    return true;
}

void mark_encode(struct buffer *out, const struct mark *mark) {
    buffer_put_number(out, mark->trail.identity, 8);
    buffer_put_number(out, mark->trail.epoch, 4);
    buffer_put_number(out, mark->trail.file, 4);
    buffer_put_number(out, mark->trail.offset, 4);
    buffer_put_number(out, mark->trail.index, 4);
    buffer_append(out, mark->source.bytes, sizeof mark->source.bytes);
    buffer_put_number(out, (uint64_t)mark->time, 8);
}

struct mark mark_decode(struct scan *scan) {
    struct mark mark = {};
    mark.trail.identity = scan_number(scan, 8);
    mark.trail.epoch = (uint32_t)scan_number(scan, 4);
    mark.trail.file = (uint32_t)scan_number(scan, 4);
    mark.trail.offset = (uint32_t)scan_number(scan, 4);
    mark.trail.index = (uint32_t)scan_number(scan, 4);
    const uint8_t *source = scan_bytes(scan, sizeof mark.source.bytes);
    if (source != NULL)
        memcpy(mark.source.bytes, source, sizeof mark.source.bytes);
    mark.time = (int64_t)scan_number(scan, 8);
    return mark;
}
