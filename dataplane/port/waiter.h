/* What a poll loop sleeps on. At the end of each turn every part names the descriptors and the
 * time that it waits for, and the loop sleeps until the first of them. A zeroed struct is empty. */
#pragma once

#include "dataplane/base/clock.h"

#include <poll.h>
#include <stddef.h>

#define USUAL_NAP (25 * MILLISECOND)

struct waiter {
    struct pollfd *descriptors;
    bool **flags;
    size_t count, capacity;
    bool timed;
    int64_t deadline;
    int64_t longest_nap; /* of a part that has no descriptor and must poll; 0 for USUAL_NAP */
};

/* The next sleep sets `*ready`, unless that is NULL, if one of the poll events occurs. */
void waiter_watch(struct waiter *waiter, int descriptor, short events, bool *ready);
/* On the steady clock; 0 is "at once". */
void waiter_until(struct waiter *waiter, int64_t deadline);
/* Sleeps, and forgets what it waited for. */
void waiter_sleep(struct waiter *waiter);
void waiter_free(struct waiter *waiter);
