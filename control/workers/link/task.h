/* The link process runs each pump and collector as a task on its one poll loop. A task is a group
 * like any other, with its own lock, counters and socket. */
#pragma once

#include "control/home/default_key.h"
#include "control/workers/link/network.h"
#include "control/workers/link/relay.h"
#include "control/workers/worker.h"
#include "dataplane/link/pump.h"

#include <sys/queue.h>

/* The part of the process that its tasks share. */
struct link {
    struct home *home;
    struct keys *keys;
    struct default_key default_key; /* zeroed if LINK names a KEYFILE */
    struct network network;
    struct errands errands;
    struct throttle throttle;
    struct stop *stop;
    LIST_HEAD(, task) tasks;
};

struct task;

struct task_operations {
    /* Does what can be done now. False ends the task, which abends if `failure` is set. */
    bool (*step)(struct task *task, int64_t now);
    void (*wait)(struct task *task, struct waiter *waiter, int64_t now);
    /* Gives up the task's streams; it is not stepped again. */
    void (*disconnect)(struct task *task);
    /* Then, off the loop: saves and frees what the task has of its own. */
    void (*finish)(struct task *task);
};

/* The first member of a pump's or collector's own struct. */
struct task {
    const struct task_operations *operations;
    struct link *link;
    LIST_ENTRY(task) siblings;
    struct worker *worker; /* NULL until task_open */
    struct relay *relay;
    struct errand *errand; /* at most one runs for a task */
    struct error failure;
    int64_t stop_deadline; /* set once it has been asked to stop */
    bool disconnected, finishing;
};

/* Opens the group and its relay. Not for the loop's thread. */
bool task_open(struct task *task, const char *group, struct error *error);
/* False once the task has ended and been freed. */
bool task_step(struct task *task, int64_t now);
void task_wait(struct task *task, struct waiter *waiter, int64_t now);
/* For a task that will never be stepped: finishes it here and now. */
void task_discard(struct task *task);

/* A channel over the stream whose calls go to the task's relay. */
struct channel task_channel(struct task *task, struct channel channel);
/* Publishes what is durable at the far end of the link, and with a pump what it has heard. */
void task_publish(struct task *task, const struct mark *durable, const struct progress *heard);
