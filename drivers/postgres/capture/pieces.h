/* Reads a backlog in bounded pieces through the SQL interface, which costs the source half of what
 * the walsender does. It borrows the stream's connection and parser before the stream starts. */
#pragma once

#include "drivers/postgres/capture/stream.h"

/* Set the first member and zero the rest. */
struct pieces {
    struct stream *stream;

    char copy[64];       /* the name of a temporary copy of the slot, or "" */
    uint64_t copy_reach; /* the next piece may come from the copy if it ends by here */
    uint64_t size;       /* of the last piece, in WAL */
    size_t messages, bytes;
    bool widens; /* the next piece is wide */
    bool ended;  /* no further piece would pay */
};

/* Syncs the trail, and reads one more piece. Clears `*more` when the walsender should take over. */
bool pieces_read(struct pieces *pieces, bool *more, struct error *error);
