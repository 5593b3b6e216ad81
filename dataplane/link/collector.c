#include "dataplane/link/collector.h"

#include "dataplane/base/probe.h"

/* Receipts and progress replace their forerunners, so a slow reader gets only the latest. */
#define UNSENT_LIMIT (64 * KIB)

bool collector_accepts(const struct collector *collector, const struct hello *hello,
                       struct error *error) {
    uint64_t identity = trail_writer_end(collector->writer).trail.identity;
    if (identity != 0 && identity != hello->identity)
        return error_refuse(error,
                            "send to another home or remote trail; or, to start afresh, run "
                            "`strait remove` on both hosts",
                            "the remote trail %s is a copy of another trail than this pump's",
                            hello->trail);
    if (collector->channel.stream != NULL && strcmp(collector->hello.sender, hello->sender) != 0)
        return error_set(error, ERROR_TRANSIENT, "another pump, %s, is writing the remote trail %s",
                         collector->hello.sender, hello->trail),
               error_hint(error, "give each pump a remote trail of its own");
    return true;
}

void collector_detach(struct collector *collector, const struct error *refusal) {
    channel_close(&collector->channel, refusal);
    buffer_free(&collector->backlog);
    buffer_free(&collector->draining);
    collector->drained = 0;
}

static bool follow_writer(struct collector *collector, struct error *error) {
    collector->writer_moved = false;
    collector->broken = !trail_writer_durable(collector->writer, &collector->durable, error);
    return !collector->broken;
}

void collector_attach(struct collector *collector, struct channel channel,
                      const struct hello *hello, uint32_t first_file) {
    struct error ignored; /* the next step meets it again */
    collector_detach(collector, NULL);
    collector->writer_moved = !follow_writer(collector, &ignored);
    collector->channel = channel;
    collector->hello = *hello;
    collector->taken = 0;
    collector->told = (struct receipt){.durable = collector->durable};
    collector->has_reported = false;
    struct welcome welcome = {trail_writer_end(collector->writer), collector->durable, first_file};
    channel_send_welcome(&collector->channel, &welcome);
}

static size_t backlog_size(const struct collector *collector) {
    return collector->draining.size - collector->drained + collector->backlog.size;
}

static bool take(struct collector *collector, const struct frame *frame, struct error *error) {
    if (!trail_writer_append(collector->writer, frame, error))
        return false;
    collector->taken += frame->size;
    PROBE(frame_received, frame->size, frame->header.time);
    stream_count(collector->channel.stream, collector->counters);
    channel_count_frame(collector->counters, frame);
    return true;
}

static bool drain_backlog(struct collector *collector, struct error *error) {
    while (backlog_size(collector) > 0) {
        if (collector->drained == collector->draining.size) {
            struct buffer empty = collector->draining;
            collector->draining = collector->backlog;
            collector->backlog = empty;
            collector->backlog.size = collector->drained = 0;
        }
        struct frame frame = {.bytes = collector->draining.data + collector->drained};
        if (!frame_decode_header(frame.bytes, &frame.header, error))
            return false;
        frame.size = FRAME_HEADER_SIZE + (size_t)frame.header.stored_size;
        if (!trail_writer_has_room(collector->writer, frame.size))
            break;
        if (!take(collector, &frame, error))
            return false;
        collector->drained += frame.size;
    }
    return true;
}

static bool on_frame(struct collector *collector, struct scan body, struct error *error) {
    struct frame frame;
    if (!frame_decode(body.at, scan_left(&body), &frame, error))
        return error_wrap(error, "the pump has sent a bad frame");
    if (frame.size != scan_left(&body))
        return channel_violation(error, "a frame has bytes after its end");
    if (backlog_size(collector) == 0 && trail_writer_has_room(collector->writer, frame.size))
        return take(collector, &frame, error);
    if (backlog_size(collector) >= LINK_WINDOW)
        return channel_violation(error, "it sends frames without credit");
    buffer_append(&collector->backlog, frame.bytes, frame.size);
    return true;
}

static bool read_messages(struct collector *collector, struct error *error) {
    for (;;) {
        struct message message;
        enum channel_step step = channel_next(
            &collector->channel, MESSAGE_BIT(MESSAGE_FRAME) | MESSAGE_CALLS, &message, error);
        if (step != CHANNEL_READ)
            return step == CHANNEL_DRY;
        if (!on_frame(collector, message.body, error))
            return false;
    }
}

static bool can_tell(const struct collector *collector) {
    return collector->channel.stream != NULL &&
           outbox_unsent(&collector->channel.stream->output) < UNSENT_LIMIT;
}

/* Credit alone is worth a message only in bulk: a sync follows every frame soon enough. */
static bool owes_receipt(const struct collector *collector) {
    return can_tell(collector) &&
           (trail_position_compare(collector->durable.trail, collector->told.durable.trail) != 0 ||
            collector->taken - collector->told.taken >= LINK_WINDOW / 8);
}

static void acknowledge(struct collector *collector) {
    if (!owes_receipt(collector))
        return;
    collector->told = (struct receipt){.durable = collector->durable, .taken = collector->taken};
    channel_send_receipt(&collector->channel, &collector->told);
}

/* The pump may well get through once the writer has been opened again and has recovered. */
static void turn_away(struct collector *collector, struct error *error) {
    struct error refusal = *error, writer_error;
    if (!follow_writer(collector, &writer_error)) {
        *error = refusal = writer_error;
        refusal.code = ERROR_TRANSIENT;
    }
    collector_detach(collector, &refusal);
}

bool collector_step(struct collector *collector, struct error *error) {
    bool working = !collector->writer_moved ||
                   (follow_writer(collector, error) && drain_backlog(collector, error));
    if (working && collector->channel.stream != NULL)
        working = read_messages(collector, error);
    if (working)
        acknowledge(collector);
    else
        turn_away(collector, error);
    return working;
}

static bool is_same(const struct progress *a, const struct progress *b) {
    return memcmp(&a->applied, &b->applied, sizeof a->applied) == 0 && a->loading == b->loading &&
           a->failure.code == b->failure.code &&
           (a->failure.code == ERROR_NONE || strcmp(a->failure.message, b->failure.message) == 0);
}

static void note_full_disk(const struct collector *collector, struct progress *progress) {
    struct group_status status;
    if (collector->counters == NULL || progress_has_abend(progress))
        return;
    counters_status(collector->counters, &status);
    if (!group_status_show_full_disk(&status))
        return;
    progress->failure = status.error;
    progress->failure.code = ERROR_TRANSIENT;
    error_wrap(&progress->failure, "the receiving host's collector is retrying");
}

bool collector_report(struct collector *collector, const struct progress *progress) {
    struct progress news = *progress;
    note_full_disk(collector, &news);
    if (!can_tell(collector) || (collector->has_reported && is_same(&collector->reported, &news)))
        return false;
    collector->reported = news;
    collector->has_reported = true;
    channel_send_progress(&collector->channel, &news);
    return true;
}

void collector_wait(struct collector *collector, struct waiter *waiter) {
    if (owes_receipt(collector))
        waiter_until(waiter, 0);
    waiter_watch(waiter, trail_writer_descriptor(collector->writer), POLLIN,
                 &collector->writer_moved);
}
