#include "dataplane/link/channel.h"

#include <ctype.h>

#define HEADER_SIZE 5
#define SMALL_LIMIT (4 * KIB)
/* A peer that asks for more than this without reading it is cut off. */
#define OUTPUT_LIMIT (LINK_WINDOW + 4 * LINK_CALL_LIMIT)

bool channel_violation(struct error *error, const char *what) {
    return error_refuse(error, "run the same version of Strait at both ends",
                        "the other end breaks the link protocol: %s", what);
}

static size_t size_limit(enum message_kind kind) {
    if (kind == MESSAGE_FRAME)
        return FRAME_SIZE_LIMIT;
    return (MESSAGE_BIT(kind) & MESSAGE_CALLS) != 0 ? sizeof(uint64_t) + LINK_CALL_LIMIT
                                                    : SMALL_LIMIT;
}

static bool check_header(unsigned kind, size_t size, unsigned expected, struct error *error) {
    if (kind > MESSAGE_REPLY || (MESSAGE_BIT(kind) & expected) == 0)
        return channel_violation(error, "a message is of an unexpected kind");
    return size <= size_limit(kind) || channel_violation(error, "a message is too large");
}

static enum channel_step run_dry(struct channel *channel, struct error *error) {
    struct stream *stream = channel->stream;
    if (channel->taken > 0)
        buffer_consume(&stream->input, channel->taken);
    channel->taken = 0;
    if (stream->input.size == 0)
        buffer_reset(&stream->input, 2 * FRAME_SIZE_LIMIT);
    if (stream->state == STREAM_CLOSED)
        *error = stream->error;
    else if (outbox_held(&stream->output) > OUTPUT_LIMIT)
        error_set(error, ERROR_TRANSIENT, "the other end does not read what it is sent");
    else
        return CHANNEL_DRY;
    return CHANNEL_FAILED;
}

static void pass_call(struct channel *channel, struct message *message) {
    struct call call = {.kind = message->kind, .number = scan_number(&message->body, 8)};
    call.text = (const char *)message->body.at;
    call.size = scan_left(&message->body);
    if (channel->on_call != NULL)
        channel->on_call(channel->context, &call);
}

enum channel_step channel_next(struct channel *channel, unsigned expected, struct message *message,
                               struct error *error) {
    for (const struct buffer *input = &channel->stream->input;;) {
        struct scan scan = scan_over(input->data, input->size);
        scan_bytes(&scan, channel->taken);
        unsigned kind = scan_byte(&scan);
        size_t size = scan_number(&scan, 4);
        if (!scan.failed && !check_header(kind, size, expected, error))
            return CHANNEL_FAILED;
        if (scan.failed || size > scan_left(&scan))
            return run_dry(channel, error);
        channel->taken += HEADER_SIZE + size;
        *message = (struct message){.kind = kind, .body = scan_over(scan.at, size)};
        if ((MESSAGE_BIT(kind) & MESSAGE_CALLS) == 0)
            return CHANNEL_READ;
        pass_call(channel, message);
    }
}

static void send_header(struct channel *channel, enum message_kind kind, size_t size) {
    uint64_t header = htole64(kind | (uint64_t)size << 8);
    outbox_append(&channel->stream->output, &header, HEADER_SIZE);
}

static void send_message(struct channel *channel, enum message_kind kind, const void *body,
                         size_t size) {
    send_header(channel, kind, size);
    outbox_append(&channel->stream->output, body, size);
}

static bool is_whole(const struct scan *body, struct error *error) {
    return (!body->failed && scan_left(body) == 0) ||
           channel_violation(error, "a message is malformed");
}

/* The peer's words go into logs and onto terminals, so they lose their control characters. */
static void read_text(struct scan *body, char *text, size_t capacity) {
    const char *given = scan_string(body);
    body->failed |= strlen(given) >= capacity;
    text_format(text, capacity, "%s", given);
    for (; *text != '\0'; text++)
        if (iscntrl((unsigned char)*text))
            *text = ' ';
}

static void put_error(struct buffer *body, const struct error *error) {
    bool set = error->code != ERROR_NONE;
    buffer_put_byte(body, (uint8_t)error->code);
    buffer_put_string(body, set ? error->state : "");
    buffer_put_string(body, set ? error->message : "");
    buffer_put_string(body, set ? error->hint : "");
}

static void read_error(struct scan *body, struct error *error) {
    uint8_t code = scan_byte(body);
    error->code = code > ERROR_MISSING || code == ERROR_USAGE ? ERROR_FAILED : code;
    read_text(body, error->state, sizeof error->state);
    read_text(body, error->message, sizeof error->message);
    read_text(body, error->hint, sizeof error->hint);
}

void channel_close(struct channel *channel, const struct error *refusal) {
    if (channel->stream == NULL)
        return;
    if (refusal != NULL && channel->stream->state == STREAM_OPEN) {
        AUTO_BUFFER body = {};
        put_error(&body, refusal);
        send_message(channel, MESSAGE_REFUSAL, body.data, body.size);
    }
    channel->stream->released = true;
    channel->stream = NULL;
}

bool message_read_refusal(struct scan body, struct error *error) {
    read_error(&body, error);
    if (is_whole(&body, error) && error->code == ERROR_NONE)
        error->code = ERROR_FAILED;
    return false;
}

void channel_send_hello(struct channel *channel, const struct hello *hello) {
    AUTO_BUFFER body = {};
    buffer_put_number(&body, LINK_PROTOCOL_VERSION, 2);
    buffer_put_string(&body, hello->sender);
    buffer_put_string(&body, hello->trail);
    buffer_put_number(&body, hello->identity, 8);
    buffer_put_number(&body, hello->oldest_file, 4);
    send_message(channel, MESSAGE_HELLO, body.data, body.size);
}

bool message_read_hello(struct scan body, struct hello *hello, struct error *error) {
    unsigned version = (unsigned)scan_number(&body, 2);
    if (version != LINK_PROTOCOL_VERSION)
        return error_refuse(error, "run the same version of Strait at both ends",
                            "the pump speaks link protocol %u, and the collector speaks %d",
                            version, LINK_PROTOCOL_VERSION);
    read_text(&body, hello->sender, sizeof hello->sender);
    read_text(&body, hello->trail, sizeof hello->trail);
    hello->identity = scan_number(&body, 8);
    hello->oldest_file = (uint32_t)scan_number(&body, 4);
    return is_whole(&body, error);
}

void channel_send_welcome(struct channel *channel, const struct welcome *welcome) {
    AUTO_BUFFER body = {};
    mark_encode(&body, &welcome->end);
    mark_encode(&body, &welcome->durable);
    buffer_put_number(&body, welcome->first_file, 4);
    send_message(channel, MESSAGE_WELCOME, body.data, body.size);
}

bool message_read_welcome(struct scan body, struct welcome *welcome, struct error *error) {
    welcome->end = mark_decode(&body);
    welcome->durable = mark_decode(&body);
    welcome->first_file = (uint32_t)scan_number(&body, 4);
    return is_whole(&body, error);
}

void channel_send_frame(struct channel *channel, const struct frame *frame) {
    send_message(channel, MESSAGE_FRAME, frame->bytes, frame->size);
}

void channel_send_receipt(struct channel *channel, const struct receipt *receipt) {
    AUTO_BUFFER body = {};
    mark_encode(&body, &receipt->durable);
    buffer_put_number(&body, receipt->taken, 8);
    send_message(channel, MESSAGE_RECEIPT, body.data, body.size);
}

bool message_read_receipt(struct scan body, struct receipt *receipt, struct error *error) {
    receipt->durable = mark_decode(&body);
    receipt->taken = scan_number(&body, 8);
    return is_whole(&body, error);
}

void channel_send_progress(struct channel *channel, const struct progress *progress) {
    AUTO_BUFFER body = {};
    mark_encode(&body, &progress->applied);
    buffer_put_byte(&body, progress->loading);
    put_error(&body, &progress->failure);
    send_message(channel, MESSAGE_PROGRESS, body.data, body.size);
}

bool message_read_progress(struct scan body, struct progress *progress, struct error *error) {
    progress->applied = mark_decode(&body);
    progress->loading = scan_byte(&body) != 0;
    read_error(&body, &progress->failure);
    return is_whole(&body, error);
}

void channel_send_call(struct channel *channel, const struct call *call) {
    uint64_t number = htole64(call->number);
    send_header(channel, call->kind, sizeof number + call->size);
    outbox_append(&channel->stream->output, &number, sizeof number);
    outbox_append(&channel->stream->output, call->text, call->size);
}

void channel_count_frame(struct counters *counters, const struct frame *frame) {
    counters_add(counters, COUNTER_TRANSACTIONS, frame->header.transactions);
    counters_add(counters, COUNTER_ROWS, frame->header.rows);
    counters_add(counters, COUNTER_CHANGE_BYTES, frame->header.raw_size);
    counters_add(counters, COUNTER_TRAIL_BYTES, frame->size);
}
