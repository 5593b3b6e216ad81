#include "dataplane/link/pump.h"

#include "dataplane/base/log.h"
#include "dataplane/base/probe.h"
#include "dataplane/io/disk.h"
#include "dataplane/trail/files.h"

#include <inttypes.h>

/* Keeps the transport fed, and is all that a request may have to wait behind. */
#define UNSENT_TARGET (512 * KIB)
#define BURST_TIME (10 * MILLISECOND)

void pump_begin(struct pump *pump, const struct pump_options *options, struct channel channel) {
    *pump = (struct pump){.options = *options, .channel = channel};
}

void pump_close(struct pump *pump) {
    channel_close(&pump->channel, NULL);
    trail_reader_close(pump->reader);
    pump->reader = NULL;
}

static bool describe_trail(const struct pump *pump, struct hello *hello, struct error *error) {
    struct disk *disk = pump->options.disk != NULL ? pump->options.disk : disk_plain();
    AUTO_FREE uint32_t *numbers = NULL;
    size_t count = 0;
    struct mark head;
    if (!trail_head_on(disk, pump->options.trail, &head, error) ||
        !trail_numbers(disk, pump->options.trail, &numbers, &count, error))
        return false;
    hello->identity = head.trail.identity;
    hello->oldest_file = count > 0 ? numbers[0] : 0;
    return true;
}

static bool greet(struct pump *pump, struct error *error) {
    struct hello hello;
    if (!describe_trail(pump, &hello, error))
        return false;
    text_format(hello.sender, sizeof hello.sender, "%s", pump->options.sender);
    text_format(hello.trail, sizeof hello.trail, "%s", pump->options.remote_trail);
    channel_send_hello(&pump->channel, &hello);
    pump->greeted = true;
    return true;
}

/* Starting at whichever file is left would hand the target a stream with a hole in it. */
static bool start_again(const struct pump *pump, uint32_t file, struct trail_position *from,
                        struct error *error) {
    struct hello own;
    if (!describe_trail(pump, &own, error))
        return false;
    if (own.oldest_file > file)
        return error_refuse(error,
                            "restore the remote trail's files, or run `strait remove` on both "
                            "hosts and load the target again",
                            "the remote trail %s has been lost and cannot be continued: its "
                            "readers need file %" PRIu32 ", and %s now starts at file %" PRIu32,
                            pump->options.remote_trail, file, pump->options.trail, own.oldest_file);
    log_warning(EVENT_LINK, "the remote trail %s is empty; sending it again from file %" PRIu32,
                pump->options.remote_trail, file);
    *from = (struct trail_position){.identity = own.identity, .file = file};
    return true;
}

static bool note_durable(struct pump *pump, const struct mark *durable, struct error *error) {
    if (trail_position_compare(durable->trail, pump->sent.trail) > 0 ||
        trail_position_compare(durable->trail, pump->durable.trail) < 0)
        return channel_violation(error, "it acknowledges a position that it cannot have");
    pump->durable = *durable;
    pump->news = true;
    return true;
}

static bool on_welcome(struct pump *pump, struct scan body, struct error *error) {
    struct welcome welcome;
    if (!message_read_welcome(body, &welcome, error))
        return false;
    struct trail_position from = welcome.end.trail;
    if (from.identity == 0 && pump->options.has_delivered &&
        !start_again(pump, welcome.first_file, &from, error))
        return false;
    pump->reader = trail_reader_open_on(pump->options.disk, pump->options.trail, from, error);
    if (pump->reader == NULL)
        return error_wrap(error, "the remote trail %s cannot be continued",
                          pump->options.remote_trail);
    pump->sent = welcome.end;
    pump->trail_moved = true;
    return note_durable(pump, &welcome.durable, error);
}

static bool on_receipt(struct pump *pump, struct scan body, struct error *error) {
    struct receipt receipt;
    if (!message_read_receipt(body, &receipt, error))
        return false;
    if (receipt.taken > pump->sent_bytes)
        return channel_violation(error, "it gives credit for more than was sent");
    pump->taken_bytes = receipt.taken;
    stream_count(pump->channel.stream, pump->options.counters);
    return note_durable(pump, &receipt.durable, error);
}

static bool on_message(struct pump *pump, const struct message *message, struct error *error) {
    switch (message->kind) {
    case MESSAGE_WELCOME:
        return on_welcome(pump, message->body, error);
    case MESSAGE_RECEIPT:
        return on_receipt(pump, message->body, error);
    case MESSAGE_PROGRESS:
        pump->news = pump->has_heard = true;
        return message_read_progress(message->body, &pump->heard, error);
    default:
        return message_read_refusal(message->body, error);
    }
}

static bool read_messages(struct pump *pump, struct error *error) {
    const unsigned later = MESSAGE_BIT(MESSAGE_RECEIPT) | MESSAGE_BIT(MESSAGE_PROGRESS);
    for (;;) {
        unsigned expected = pump->reader ? later | MESSAGE_CALLS : MESSAGE_BIT(MESSAGE_WELCOME);
        struct message message;
        enum channel_step step =
            channel_next(&pump->channel, expected | MESSAGE_BIT(MESSAGE_REFUSAL), &message, error);
        if (step != CHANNEL_READ)
            return step == CHANNEL_DRY;
        if (!on_message(pump, &message, error))
            return false;
    }
}

static bool has_room(const struct pump *pump) {
    return pump->reader != NULL && pump->sent_bytes - pump->taken_bytes < LINK_WINDOW &&
           outbox_unsent(&pump->channel.stream->output) < UNSENT_TARGET;
}

static void book_time(struct pump *pump, size_t size, int64_t now) {
    struct throttle *throttle = pump->options.throttle;
    if (throttle == NULL || throttle->bytes_per_second == 0)
        return;
    throttle->booked_until = MAX(throttle->booked_until, now - BURST_TIME) +
                             (int64_t)(size * SECOND / throttle->bytes_per_second);
    /* One frame a turn, or the first pump would take all the time that has gone unused. */
    pump->resume_time = MAX(throttle->booked_until, now + 1);
}

static bool send_frames(struct pump *pump, int64_t now, struct error *error) {
    while (pump->trail_moved && has_room(pump) && now >= pump->resume_time) {
        struct frame frame;
        enum trail_step step = trail_reader_next(pump->reader, &frame, error);
        pump->trail_moved = step == TRAIL_READ;
        if (step != TRAIL_READ)
            return step == TRAIL_DRY;
        if (pump->options.only_encrypted && frame.header.kind != FRAME_FILE &&
            frame.header.stored_size > 0 && (frame.header.flags & FRAME_ENCRYPTED) == 0)
            return error_refuse(error, "move ENCRYPTTRAIL to the Extract that writes the trail",
                                "the pump has ENCRYPTTRAIL, and its trail %s is not encrypted",
                                pump->options.trail);
        channel_send_frame(&pump->channel, &frame);
        pump->sent = trail_reader_mark(pump->reader);
        pump->sent_bytes += frame.size;
        book_time(pump, frame.size, now);
        PROBE(frame_sent, frame.size, frame.header.time);
        channel_count_frame(pump->options.counters, &frame);
    }
    return true;
}

bool pump_step(struct pump *pump, int64_t now, struct error *error) {
    if (!pump->greeted && pump->channel.stream->state == STREAM_OPEN && !greet(pump, error))
        return false;
    return read_messages(pump, error) && send_frames(pump, now, error);
}

void pump_wait(struct pump *pump, struct waiter *waiter) {
    if (!has_room(pump))
        return;
    if (pump->trail_moved)
        waiter_until(waiter, pump->resume_time);
    else
        waiter_watch(waiter, trail_reader_descriptor(pump->reader), POLLIN, &pump->trail_moved);
}
