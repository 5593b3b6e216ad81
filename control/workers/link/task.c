#include "control/workers/link/task.h"

/* How long a stopping task waits for the replies that it owes the other end. */
#define STOP_TIME (1500 * MILLISECOND)

bool task_open(struct task *task, const char *group, struct error *error) {
    task->worker = worker_open(task->link->home, group, error);
    if (task->worker == NULL)
        return false;
    task->relay = relay_new(task->link->home, &task->worker->group, &task->link->errands);
    return true;
}

static void finish(void *context) {
    struct task *task = context;
    if (task->worker != NULL)
        worker_serve(task->worker, NULL, NULL);
    task->operations->finish(task);
    worker_close(task->worker, task->failure.code != ERROR_NONE ? &task->failure : NULL);
    relay_free(task->relay);
}

void task_discard(struct task *task) {
    finish(task);
    free(task);
}

/* An errand may be opening the worker, so the loop looks at that only once it has been stepped. */
static bool may_go_on(struct task *task, int64_t now) {
    if (task->errand != NULL)
        return true;
    bool asked = stop_requested(task->link->stop) ||
                 (task->worker != NULL && stop_requested(task->worker->stop));
    if (asked && task->stop_deadline == 0)
        task->stop_deadline = now + STOP_TIME;
    return !asked || (task->relay && relay_is_answering(task->relay) && now < task->stop_deadline);
}

bool task_step(struct task *task, int64_t now) {
    if (!task->disconnected && task->operations->step(task, now) && may_go_on(task, now))
        return true;
    if (!task->disconnected)
        task->operations->disconnect(task);
    task->disconnected = true;
    if (!errand_is_over(&task->errand))
        return true;
    if (!task->finishing) {
        task->finishing = true;
        task->errand = errand_start(&task->link->errands, finish, task);
        return true;
    }
    LIST_REMOVE(task, siblings);
    free(task);
    return false;
}

void task_wait(struct task *task, struct waiter *waiter, int64_t now) {
    if (task->disconnected)
        return;
    task->operations->wait(task, waiter, now);
    if (task->errand != NULL)
        return;
    if (task->stop_deadline != 0)
        waiter_until(waiter, task->stop_deadline);
    else if (task->worker != NULL)
        waiter_watch(waiter, stop_descriptor(task->worker->stop), POLLIN, NULL);
}

struct channel task_channel(struct task *task, struct channel channel) {
    channel.on_call = relay_on_call;
    channel.context = task->relay;
    return channel;
}

void task_publish(struct task *task, const struct mark *durable, const struct progress *heard) {
    struct counters *counters = task->worker->counters;
    struct group_status *status = counters_edit(counters);
    counters_note_lag(counters, durable->time);
    status->done = *durable;
    if (heard != NULL)
        status->progress = *heard;
    counters_publish(counters);
}
