#include "tests/unit/plain_trail.h"

#include "dataplane/io/disk.h"

struct trail_writer *plain_open(struct disk *disk) {
    struct error error;
    struct trail_writer_options options = {.prefix = PLAIN_TRAIL, .node = -1, .disk = disk};
    struct trail_writer *writer = trail_writer_open(&options, &error);
    assert_ok(writer != NULL, &error);
    return writer;
}

struct error plain_refusal(void) {
    struct error error;
    struct trail_writer_options options = {.prefix = PLAIN_TRAIL, .node = -1};
    assert_null(trail_writer_open(&options, &error));
    assert_string_not_equal(error.hint, "");
    return error;
}

static void append(struct trail_writer *writer, const struct buffer *bytes) {
    struct error error;
    struct frame frame;
    struct mark durable;
    assert_ok(frame_decode(bytes->data, bytes->size, &frame, &error), &error);
    while (!trail_writer_has_room(writer, frame.size)) {
        assert_true(becomes_readable(trail_writer_descriptor(writer), 30000));
        assert_ok(trail_writer_durable(writer, &durable, &error), &error);
    }
    assert_ok(trail_writer_append(writer, &frame, &error), &error);
}

void plain_add_file(struct trail_writer *writer) {
    struct mark start = trail_writer_end(writer);
    start.trail.file += start.trail.identity != 0;
    start.trail.identity = PLAIN_IDENTITY;
    start.time++;
    AUTO_BUFFER bytes = {};
    frame_encode_file(&bytes, &start, start.trail.offset);
    append(writer, &bytes);
}

void plain_add(struct trail_writer *writer, struct frame_header header, size_t size) {
    struct mark end = trail_writer_end(writer);
    header.kind = FRAME_CHANGES;
    header.file = end.trail.file;
    header.offset = end.trail.offset;
    header.time = end.time + 1;
    AUTO_FREE char *body = memory_zeroed(1, size);
    AUTO_BUFFER bytes = {};
    frame_encode(&bytes, header, memset(body, (int)header.time, size), size);
    append(writer, &bytes);
}

struct mark plain_fill(int files, int frames) {
    struct trail_writer *writer = plain_open(disk_plain());
    for (int file = 0; file < files; file++) {
        plain_add_file(writer);
        for (int frame = 0; frame < frames; frame++)
            plain_add(writer, (struct frame_header){}, 100 - FRAME_HEADER_SIZE);
    }
    struct mark end = trail_writer_end(writer);
    trail_writer_close(writer);
    return end;
}

int64_t plain_read(struct trail_position from, enum trail_step expected, struct error *error) {
    *error = (struct error){};
    struct trail_reader *reader = trail_reader_open(PLAIN_TRAIL, from, error);
    enum trail_step step = TRAIL_FAILED;
    struct frame frame;
    int64_t time = 0;
    while (reader != NULL && (step = trail_reader_next(reader, &frame, error)) == TRAIL_READ) {
        assert_true(time == 0 || frame.header.time == time + 1);
        time = frame.header.time;
    }
    trail_reader_close(reader);
    assert_ok(step == expected, error);
    return time;
}
