#include "dataplane/port/waiter.h"

#include "dataplane/base/memory.h"

void waiter_watch(struct waiter *waiter, int descriptor, short events, bool *ready) {
    if (waiter->count == waiter->capacity) {
        waiter->capacity = 2 * waiter->capacity + 16;
        waiter->descriptors =
            memory_resize(waiter->descriptors, waiter->capacity, sizeof(struct pollfd));
        waiter->flags = memory_resize(waiter->flags, waiter->capacity, sizeof(bool *));
    }
    waiter->descriptors[waiter->count] = (struct pollfd){.fd = descriptor, .events = events};
    waiter->flags[waiter->count++] = ready;
}

void waiter_until(struct waiter *waiter, int64_t deadline) {
    waiter->deadline = waiter->timed ? MIN(waiter->deadline, deadline) : deadline;
    waiter->timed = true;
}

void waiter_sleep(struct waiter *waiter) {
    int64_t now = clock_steady(), left = MAX(waiter->deadline - now, 0);
    struct timespec timeout = {.tv_sec = left / SECOND, .tv_nsec = left % SECOND * 1000};
    if (ppoll(waiter->descriptors, waiter->count, waiter->timed ? &timeout : NULL, NULL) > 0)
        for (size_t i = 0; i < waiter->count; i++)
            if (waiter->descriptors[i].revents != 0 && waiter->flags[i] != NULL)
                *waiter->flags[i] = true;
    waiter->count = 0;
    waiter->timed = false;
}

void waiter_free(struct waiter *waiter) {
    free(waiter->descriptors);
    free(waiter->flags);
}
