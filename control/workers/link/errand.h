/* Work that may block, done on a thread of its own so that the poll loop never waits for a disk,
 * a name server or another process. The loop leaves an errand's context alone until it is over. */
#pragma once

#include <sched.h>
#include <stdatomic.h>

/* What a process's errands share. */
struct errands {
    int bell; /* rung as each one ends */
    atomic_int running;
    cpu_set_t cpus; /* where they may run: they do not share a pinned loop's core */
};

struct errand;

typedef void errand_work(void *context);

struct errand *errand_start(struct errands *errands, errand_work *work, void *context);
/* True if `*errand` is NULL or has ended; it is then freed and set to NULL. */
bool errand_is_over(struct errand **errand);
/* Gives the threads a moment to end. False if one is still blocked, and so still uses `errands`. */
bool errands_await(struct errands *errands);
/* Stops waiting for it. `discard` gets the context, now or on the errand's thread. */
void errand_abandon(struct errand *errand, errand_work *discard);
