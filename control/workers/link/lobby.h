/* Peers that have connected and not yet said which trail they want. They are few and stay briefly,
 * so that strangers cost the running streams nothing. The poll loop makes every call. */
#pragma once

#include "control/workers/link/task.h"

/* When it is full, a newcomer takes the place of the peer that has waited longest. */
#define LOBBY_LIMIT 128
#define LOBBY_TIME (5 * SECOND)

struct visitor {
    struct channel channel;
    int64_t deadline;
};

/* Set `link` and `manager` in a zeroed struct. */
struct lobby {
    struct link *link;
    const struct manager_config *manager;
    struct visitor visitors[LOBBY_LIMIT]; /* oldest first */
    size_t count;
    int64_t log_time; /* refusals are logged once a second at most */
    unsigned unlogged;
};

/* A stream_admit, with the lobby as its context. Applies ACCESSRULE. */
bool lobby_admit(void *context, struct stream *stream);
void lobby_step(struct lobby *lobby, int64_t now);
void lobby_wait(const struct lobby *lobby, struct waiter *waiter);
