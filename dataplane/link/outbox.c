#include "dataplane/link/outbox.h"

#include "dataplane/base/memory.h"

#include <string.h>

#define BLOCK_SIZE (64 * KIB)

/* The last block always has room, so each offset up to `queued` lies in some block. */
struct outbox_block {
    struct outbox_block *next;
    uint8_t bytes[BLOCK_SIZE];
};

static void add_block(struct outbox *outbox) {
    struct outbox_block *block = outbox->spare;
    if (block != NULL)
        outbox->spare = block->next;
    else
        block = memory_resize(NULL, 1, sizeof *block);
    block->next = NULL;
    if (outbox->last != NULL)
        outbox->last->next = block;
    else
        outbox->first = outbox->sending = block;
    outbox->last = block;
}

void outbox_append(struct outbox *outbox, const void *data, size_t size) {
    if (outbox->last == NULL)
        add_block(outbox);
    for (size_t done = 0; done < size;) {
        size_t at = outbox->queued % BLOCK_SIZE, part = MIN(size - done, BLOCK_SIZE - at);
        memcpy(outbox->last->bytes + at, (const uint8_t *)data + done, part);
        done += part;
        outbox->queued += part;
        if (at + part == BLOCK_SIZE)
            add_block(outbox);
    }
}

size_t outbox_peek(struct outbox *outbox, struct iovec pieces[2]) {
    size_t left = outbox_unsent(outbox), at = outbox->sent % BLOCK_SIZE;
    if (left == 0)
        return 0;
    pieces[0] = (struct iovec){outbox->sending->bytes + at, MIN(left, BLOCK_SIZE - at)};
    left -= pieces[0].iov_len;
    if (left == 0)
        return 1;
    pieces[1] = (struct iovec){outbox->sending->next->bytes, MIN(left, BLOCK_SIZE)};
    return 2;
}

/* Moves an offset on, and returns how many block boundaries it has passed. */
static uint64_t move(uint64_t *offset, size_t size) {
    uint64_t before = *offset / BLOCK_SIZE;
    *offset += size;
    return *offset / BLOCK_SIZE - before;
}

void outbox_advance(struct outbox *outbox, size_t size) {
    for (uint64_t passed = move(&outbox->sent, size); passed > 0; passed--)
        outbox->sending = outbox->sending->next;
}

void outbox_release(struct outbox *outbox, size_t size) {
    for (uint64_t passed = move(&outbox->released, size); passed > 0; passed--) {
        struct outbox_block *block = outbox->first;
        outbox->first = block->next;
        block->next = outbox->spare;
        outbox->spare = block;
    }
}

static void free_chain(struct outbox_block *block) {
    for (struct outbox_block *next; block != NULL; block = next) {
        next = block->next;
        free(block);
    }
}

void outbox_free(struct outbox *outbox) {
    free_chain(outbox->first);
    free_chain(outbox->spare);
    *outbox = (struct outbox){};
}
