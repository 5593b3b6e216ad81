#include "control/workers/link/pump_task.h"

#include "control/home/registry.h"
#include "control/workers/link/sifter.h"
#include "dataplane/base/crash.h"
#include "dataplane/base/log.h"

#include <poll.h>

/* The collector holds the position to resume from. The checkpoint only frees files for purging,
 * so it is written at once for a new file, and otherwise this often. */
#define CHECKPOINT_INTERVAL (2 * SECOND)
/* A dial costs the other end little, and a restarted collector should not have to wait. */
#define LONGEST_RETRY (500 * MILLISECOND)

enum stage {
    STAGE_WAITING,
    STAGE_RESOLVING,
    STAGE_CONNECTING,
    STAGE_SENDING,
};

struct pump_task {
    struct task task;
    const struct output_config *output;
    struct sifter *sifter; /* NULL if it sends its input as it is; else that keeps the checkpoint */
    bool sifter_failed;
    char sender[LINK_NAME_SIZE];
    enum stage stage;
    int64_t dial_time;
    struct pump pump;
    struct mark durable; /* the last that any connection has heard */
    bool has_delivered, only_encrypted;
    int64_t checkpoint_time;

    /* An errand's, while one runs. */
    struct address address;
    bool resolved;
    struct error unresolved;
    struct mark checkpoint;
    bool checkpoint_failed;
};

static void resolve(void *context) {
    struct pump_task *self = context;
    self->resolved = address_resolve(self->output->remote_host, self->output->remote_port,
                                     &self->address, &self->unresolved);
}

/* A checkpoint that cannot be written only delays purging. */
static void write_checkpoint(void *context) {
    struct pump_task *self = context;
    struct error error;
    crash_point("pump-acknowledged");
    bool written = home_write_checkpoint(self->task.link->home, self->task.worker->group.name,
                                         &self->checkpoint, &error);
    if (!written && !self->checkpoint_failed)
        log_failure(LOG_LEVEL_WARNING, EVENT_DISK, &error);
    self->checkpoint_failed = !written;
}

static bool checkpoint_is_stale(const struct pump_task *self) {
    return self->sifter == NULL && self->durable.trail.identity != 0 &&
           (self->checkpoint_failed ||
            memcmp(&self->durable, &self->checkpoint, sizeof self->checkpoint) != 0);
}

static void keep_checkpoint(struct pump_task *self, int64_t now) {
    if (self->task.errand != NULL || !checkpoint_is_stale(self) ||
        (now < self->checkpoint_time && self->durable.trail.file == self->checkpoint.trail.file))
        return;
    self->checkpoint = self->durable;
    self->checkpoint_time = now + CHECKPOINT_INTERVAL;
    self->task.errand = errand_start(&self->task.link->errands, write_checkpoint, self);
}

static void disconnect(struct task *task) {
    struct pump_task *self = (struct pump_task *)task;
    pump_close(&self->pump);
    relay_disconnect(task->relay);
    self->stage = STAGE_WAITING;
}

/* False if the cause is one that dialling again cannot mend. */
static bool retry(struct pump_task *self, struct error *cause, int64_t now) {
    bool refused = strcmp(cause->message, STREAM_WRONG_KEY) == 0;
    bool never_met = self->stage == STAGE_CONNECTING;
    disconnect(&self->task);
    const char *host = self->output->remote_host;
    error_wrap(cause, strchr(host, ':') ? "link to [%s]:%d" : "link to %s:%d", host,
               self->output->remote_port);
    const char *key = self->task.link->default_key.path;
    if (!error_is_retryable(cause)) {
        if (*key != '\0' && refused)
            error_hint(cause, "Copy %s to " HOME_KEY_FILE " in the other home.", key);
        self->task.failure = *cause;
        return false;
    }
    if (*key != '\0' && never_met)
        error_hint(cause,
                   "Start the Manager there. On another host it also needs this one's key: copy "
                   "%s to " HOME_KEY_FILE " in its home.",
                   key);
    int64_t pause = worker_retrying(self->task.worker, cause);
    self->dial_time = now + MIN(pause, LONGEST_RETRY);
    return true;
}

static bool dial(struct pump_task *self, int64_t now, struct error *error) {
    struct task *task = &self->task;
    if (!self->resolved) {
        *error = self->unresolved;
        return false;
    }
    struct stream *stream = network_dial(&task->link->network, &self->address, now, error);
    if (stream == NULL)
        return false;
    struct pump_options options = {.trail = self->sifter != NULL ? sifter_trail(self->sifter)
                                                                 : task->worker->group.input,
                                   .remote_trail = self->output->trail,
                                   .sender = self->sender,
                                   .has_delivered = self->has_delivered,
                                   .only_encrypted = self->only_encrypted,
                                   .throttle = &task->link->throttle,
                                   .counters = task->worker->counters};
    pump_begin(&self->pump, &options, task_channel(task, (struct channel){.stream = stream}));
    self->stage = STAGE_CONNECTING;
    return true;
}

static bool converse(struct pump_task *self, int64_t now, struct error *error) {
    struct pump *pump = &self->pump;
    bool working = pump_step(pump, now, error);
    if (pump->news) {
        pump->news = false;
        counters_set(self->task.worker->counters, COUNTER_BANDWIDTH,
                     self->task.link->throttle.bytes_per_second);
        self->durable = pump->durable;
        self->has_delivered |= pump->durable.trail.identity != 0;
        struct mark done = pump->durable;
        struct progress heard = pump->heard;
        /* Others in this home know only the input's positions. */
        if (self->sifter != NULL)
            heard.applied.trail = done.trail = sifter_delivered(self->sifter, done.trail);
        task_publish(&self->task, &done, pump->has_heard ? &heard : NULL);
    }
    if (!working || pump->reader == NULL)
        return working;
    if (self->stage == STAGE_CONNECTING) {
        worker_log(self->task.worker, LOG_LEVEL_INFO, EVENT_LINK, "connected to %s, for %s",
                   address_format(&pump->channel.stream->peer).text, self->output->trail);
        worker_running(self->task.worker);
        self->stage = STAGE_SENDING;
    }
    relay_step(self->task.relay, &pump->channel);
    return true;
}

static bool step(struct task *task, int64_t now) {
    struct pump_task *self = (struct pump_task *)task;
    struct error error;
    bool idle = errand_is_over(&task->errand), working = true;
    if (self->sifter != NULL && !sifter_check(self->sifter, &task->failure))
        return false;
    if (self->stage == STAGE_WAITING && idle && now >= self->dial_time) {
        task->errand = errand_start(&task->link->errands, resolve, self);
        self->stage = STAGE_RESOLVING;
    } else if (self->stage == STAGE_RESOLVING && idle) {
        working = dial(self, now, &error);
    }
    if (self->stage >= STAGE_CONNECTING)
        working = converse(self, now, &error);
    keep_checkpoint(self, now);
    return working || retry(self, &error, now);
}

static void wait_for(struct task *task, struct waiter *waiter, UNUSED int64_t now) {
    struct pump_task *self = (struct pump_task *)task;
    if (self->sifter != NULL)
        waiter_watch(waiter, sifter_descriptor(self->sifter), POLLIN, &self->sifter_failed);
    if (self->stage >= STAGE_CONNECTING)
        pump_wait(&self->pump, waiter);
    if (task->errand == NULL && self->stage == STAGE_WAITING)
        waiter_until(waiter, self->dial_time);
    if (task->errand == NULL && checkpoint_is_stale(self))
        waiter_until(waiter, self->checkpoint_time);
}

static void finish(struct task *task) {
    struct pump_task *self = (struct pump_task *)task;
    bool stale = checkpoint_is_stale(self);
    sifter_close(self->sifter);
    self->checkpoint = self->durable;
    if (stale)
        write_checkpoint(self);
}

static const struct task_operations operations = {step, wait_for, disconnect, finish};

static bool configure(struct pump_task *self, struct error *error) {
    const struct worker *worker = self->task.worker;
    if (worker->group.kind != GROUP_PUMP)
        return error_set(error, ERROR_FAILED, "%s is not a pump", worker->group.name);
    const struct extract_config *config = &worker->config->extract;
    char owner[GROUP_NAME_SIZE];
    for (size_t i = 0; i < config->output_count; i++)
        if (config->outputs[i].remote_host != NULL)
            self->output = &config->outputs[i];
    if ((config->output_count != 1 && !group_pump_owner(&worker->group, owner)) ||
        self->output == NULL || strlen(self->output->trail) >= LINK_NAME_SIZE)
        return error_refuse(error,
                            "give it one RMTHOST and one RMTTRAIL, and add a pump for each "
                            "further trail",
                            "pump %s does not name exactly one remote trail", worker->group.name);
    /* An Extract's own pump shares its parameters, and may still hold frames from before. */
    self->only_encrypted = config->encrypt && !group_pump_owner(&worker->group, owner);
    text_format(self->sender, sizeof self->sender, "%s of instance %s", worker->group.name,
                home_instance(worker->home));
    if (!home_read_checkpoint(worker->home, worker->group.name, &self->checkpoint, error))
        return false;
    if (!group_pump_owner(&worker->group, owner) &&
        !sifter_open(self->task.worker, &self->sifter, error))
        return false;
    self->has_delivered = self->sifter == NULL && self->checkpoint.trail.identity != 0;
    return true;
}

struct task *pump_task_open(struct link *link, const char *group, struct error *error) {
    struct pump_task *self = memory_zeroed(1, sizeof *self);
    self->task = (struct task){.operations = &operations, .link = link};
    if (task_open(&self->task, group, error) && configure(self, error)) {
        worker_serve(self->task.worker, relay_ask, self->task.relay);
        return &self->task;
    }
    self->task.failure = *error;
    task_discard(&self->task);
    return NULL;
}
