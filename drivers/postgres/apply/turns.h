/* What the executors of one Replicat share: the order of their commits, and the account of the time
 * that they spend on the target. Any thread may call.
 *
 * Scripts that run side by side have turns, numbered from 1. A script with turn 0 runs alone. */
#pragma once

#include "dataplane/base/counters.h"

#include <pthread.h>

/* Belongs to the executor whose turn it is to commit, or to their owner while all are idle. */
struct last_commit {
    struct mark mark;
    bool unflushed;
    int64_t flushed_at;
};

struct turns {
    struct last_commit last;

    /* The rest is private. */
    struct counters *counters;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    uint64_t issued, seated, committed;
    uint64_t failed; /* the first turn that has, or 0 */
    int running;
    int64_t counted_to;
};

void turns_init(struct turns *turns, struct counters *counters);
uint64_t turns_issue(struct turns *turns);
uint64_t turns_issued(struct turns *turns);
/* How many have been issued and have not committed. */
uint64_t turns_open(struct turns *turns);
uint64_t turns_first_failed(struct turns *turns);
/* With no script running: gives up the turns that have not committed. */
void turns_recover(struct turns *turns);

/* An executor makes these calls for a script, in this order. Those that wait fail as soon as an
 * earlier turn has. */
void turns_start(struct turns *turns);
/* Says that the turn holds its lock on the target, and waits until all earlier ones do. */
bool turns_take_seat(struct turns *turns, uint64_t turn, struct error *error);
/* Waits until all earlier turns have committed. */
bool turns_await(struct turns *turns, uint64_t turn, struct error *error);
void turns_end(struct turns *turns, uint64_t turn, bool succeeded);
