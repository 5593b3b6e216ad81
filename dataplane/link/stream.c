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
