#include "dataplane/link/stream.h"

#include <stdarg.h>
#include <stdio.h>

void stream_lose(struct stream *stream, const char *format, ...) {
    if (stream->state == STREAM_CLOSED)
        return;
    char cause[256];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);
    error_set(&stream->error, ERROR_TRANSIENT, "%s", cause);
    if (stream->state == STREAM_CONNECTING)
        error_hint(&stream->error,
                   "check that Strait runs at both ends, with the same kind of "
                   "link, and that no firewall or ACCESSRULE is in the way");
    stream->state = STREAM_CLOSED;
}

void stream_free_queues(struct stream *stream) {
    buffer_free(&stream->input);
    outbox_free(&stream->output);
}

void stream_count(struct stream *stream, struct counters *counters) {
    if (counters == NULL || stream == NULL || stream->measure == NULL ||
        clock_steady() < stream->count_due)
        return;
    stream->count_due = clock_steady() + 250 * MILLISECOND;
    struct stream_figures now = stream->measure(stream), *before = &stream->counted;
    /* TCP's own totals wrap at 32 bits. */
    counters_add(counters, COUNTER_PACKETS_SENT, (uint32_t)(now.sent - before->sent));
    counters_add(counters, COUNTER_PACKETS_RECEIVED, (uint32_t)(now.received - before->received));
    counters_add(counters, COUNTER_LOSSES, (uint32_t)(now.losses - before->losses));
    counters_set(counters, COUNTER_ROUND_TRIP, (uint64_t)now.round_trip);
    *before = now;
}
