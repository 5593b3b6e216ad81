/* Messages from a peer that holds the key, into a collector and into a pump. */
#include "dataplane/link/collector.h"
#include "dataplane/link/pump.h"
#include "tests/fuzz/fuzz.h"
#include "tests/sim/memory_disk.h"

/* Kinds past the real ones stand for a frame with good checksums, and for bare bytes. */
static void put_message(struct buffer *out, struct scan *input, struct trail_position end) {
    unsigned kind = scan_byte(input) % (MESSAGE_REPLY + 3);
    struct scan piece = fuzz_piece(input);
    AUTO_BUFFER body = {};
    if (kind == MESSAGE_REPLY + 1)
        fuzz_frame(&body, end, piece);
    else
        buffer_append(&body, piece.at, scan_left(&piece));
    if (kind != MESSAGE_REPLY + 2) {
        buffer_put_byte(out, kind > MESSAGE_REPLY ? MESSAGE_FRAME : (uint8_t)kind);
        buffer_put_number(out, body.size, 4);
    }
    buffer_append(out, body.data, body.size);
}

static void send_back(void *context, const struct call *call) {
    channel_send_call(context, call);
}

static void feed_collector(struct scan input, struct stream *stream, struct disk *disk) {
    struct error error;
    struct hello hello = {};
    struct collector collector = {
        .writer = trail_writer_open(&(struct trail_writer_options){.prefix = "./rt", .disk = disk},
                                    &error)};
    message_read_hello(fuzz_piece(&input), &hello, &error);
    struct channel channel = {
        .stream = stream, .on_call = send_back, .context = &collector.channel};
    collector_attach(&collector, channel, &hello, 0);
    while (scan_left(&input) > 0 && collector.channel.stream != NULL) {
        put_message(&stream->input, &input, trail_writer_end(collector.writer).trail);
        collector.writer_moved = trail_writer_step(collector.writer);
        collector_step(&collector, &error);
    }
    collector_detach(&collector, NULL);
    trail_writer_close(collector.writer);
}

static void feed_pump(struct scan input, struct stream *stream, struct disk *disk) {
    struct pump pump;
    struct error error;
    struct pump_options options = {.trail = "./rt", .remote_trail = "", .sender = "", .disk = disk};
    pump_begin(&pump, &options,
               (struct channel){.stream = stream, .on_call = send_back, .context = &pump.channel});
    while (pump_step(&pump, 0, &error) && scan_left(&input) > 0)
        put_message(&stream->input, &input, pump.sent.trail);
    pump_close(&pump);
}

/* The pump reads the trail that the collector has written. */
int fuzz_one(const uint8_t *data, size_t size) {
    struct stream near = {.state = STREAM_OPEN}, far = {.state = STREAM_OPEN};
    struct memory_disk disk;
    uint64_t random = 0;
    memory_disk_begin(&disk, &random);
    feed_collector(scan_over(data, size), &far, &disk.disk);
    feed_pump(scan_over(data, size), &near, &disk.disk);
    stream_free_queues(&near);
    stream_free_queues(&far);
    memory_disk_free(&disk);
    return 0;
}
