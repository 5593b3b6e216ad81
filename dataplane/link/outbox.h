/* Bytes on their way out, in blocks that never move: QUIC points into them until the peer has
 * acknowledged them. Offsets count from the start of the stream. A zeroed struct is empty. */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <sys/uio.h>

struct outbox {
    uint64_t released, sent, queued;
    struct outbox_block *first, *sending, *last, *spare;
};

void outbox_append(struct outbox *outbox, const void *data, size_t size);
/* Points at the next unsent bytes, and returns how many of the two pieces it has used. */
size_t outbox_peek(struct outbox *outbox, struct iovec pieces[2]);
/* The next `size` bytes have been sent. */
void outbox_advance(struct outbox *outbox, size_t size);
/* The oldest `size` sent bytes are needed no more. */
void outbox_release(struct outbox *outbox, size_t size);
void outbox_free(struct outbox *outbox);

static inline size_t outbox_unsent(const struct outbox *outbox) {
    return outbox->queued - outbox->sent;
}

static inline size_t outbox_held(const struct outbox *outbox) {
    return outbox->queued - outbox->released;
}
