#include "control/workers/link/collector_task.h"

#include "control/home/registry.h"
#include "control/workers/link/repair.h"
#include "dataplane/base/log.h"
#include "dataplane/link/collector.h"
#include "dataplane/trail/files.h"

#define ALONE_TIME (5 * MINUTE)
/* The readers' counters are looked at often just after a change, and seldom when nothing moves. */
#define SHORTEST_LOOK MILLISECOND
#define LONGEST_LOOK (100 * MILLISECOND)

struct collector_task {
    struct task task;
    char *trail; /* its one spelling */
    struct collector collector;
    struct downstream *downstream;
    struct channel newcomer; /* a pump that waits for the trail to be opened */
    struct hello hello;      /* the newcomer's */
    struct mark published;
    int64_t changed, look_time; /* when the trail or its readers last moved; when to look again */
    struct error refusal;       /* the last one logged */

    struct hello opener;  /* of the pump for which an errand is opening the trail */
    uint32_t first_file;  /* where a repair has cut the trail */
    struct mark old_head; /* and how far it had come */

    /* Shared with the threads that answer readers. Each stands alone, and orders nothing else. */
    _Atomic uint32_t damaged; /* the file to cut the trail at once a pump is here, or REPAIR_NONE */
    _Atomic uint32_t oldest;  /* the first file that the pump last said it had */
    atomic_bool refilling;    /* the trail has been cut, and its readers have not moved since */
};

static json_t *ask_to_wait(struct error *error) {
    error_set(error, ERROR_TRANSIENT, "the remote trail is being fetched again from its source");
    return NULL;
}

/* A reader has met damage in or after a file. ERROR_TRANSIENT tells it to try again. A trail
 * that is whole has two excuses: the reader has run out of it, and the pump is sending the rest; or
 * the damage was in a file that has been cut off since. Otherwise waiting would not help. */
static json_t *answer_damage(struct collector_task *self, uint32_t from, bool ran_out,
                             struct error *error) {
    if (self->damaged != REPAIR_NONE)
        return ask_to_wait(error);
    uint32_t file = repair_find(self->task.worker->group.output, from);
    if (file == REPAIR_NONE)
        return self->refilling || ran_out ? ask_to_wait(error) : json_object();
    if (file < self->oldest) {
        error_set(error, ERROR_FAILED, "the source no longer has file %u", file);
        return NULL;
    }
    self->damaged = file;
    bell_ring(self->task.link->errands.bell);
    return ask_to_wait(error);
}

static json_t *answer(void *context, json_t *request, struct error *error) {
    struct collector_task *self = context;
    if (strcmp(request_name(request), "trail.damaged") != 0)
        return relay_ask(self->task.relay, request, error);
    return answer_damage(self, (uint32_t)json_integer_value(json_object_get(request, "file")),
                         json_is_true(json_object_get(request, "ran_out")), error);
}

static bool cut_back(struct collector_task *self, uint32_t file, struct error *error) {
    const char *prefix = self->task.worker->group.output;
    if (!repair_is_possible(prefix, file, &self->opener))
        return true;
    self->refilling = true;
    self->first_file = file;
    return trail_head(prefix, &self->old_head, error) && repair_cut(prefix, file, error);
}

static bool open_writer(struct collector_task *self, struct error *error) {
    struct trail_writer_options options = {.prefix = self->task.worker->group.output,
                                           .counters = self->task.worker->counters,
                                           .node = self->task.link->network.node,
                                           .room = LINK_WINDOW};
    struct trail_writer *writer = trail_writer_open(&options, error);
    struct mark head;
    struct error ignored;
    if (writer == NULL && trail_head(options.prefix, &head, &ignored) &&
        cut_back(self, repair_find(options.prefix, head.trail.file), error))
        writer = trail_writer_open(&options, error);
    self->collector = (struct collector){.writer = writer, .counters = options.counters};
    return writer != NULL;
}

static void reopen_trail(void *context) {
    struct collector_task *self = context;
    struct error error;
    trail_writer_close(self->collector.writer);
    self->collector.writer = NULL;
    if (!cut_back(self, self->damaged, &error) || !open_writer(self, &error))
        self->task.failure = error;
    self->damaged = REPAIR_NONE;
}

static void open_trail(void *context) {
    struct collector_task *self = context;
    struct task *task = &self->task;
    struct group group;
    struct error error;
    if (!registry_add_collector(task->link->home, self->trail, &group, &error) ||
        !task_open(task, group.name, &error)) {
        task->failure = error;
        return;
    }
    self->downstream = downstream_open(task->link->home, task->worker->group.output);
    reopen_trail(self);
    worker_serve(task->worker, answer, self);
}

/* A pump that is turned away for now comes back twice a second. */
static void refuse_newcomer(struct collector_task *self, const struct error *cause) {
    if (self->newcomer.stream != NULL && strcmp(cause->message, self->refusal.message) != 0)
        log_warning(EVENT_LINK, "refused the pump at %s: %s",
                    address_host(&self->newcomer.stream->peer).text, cause->message);
    self->refusal = *cause;
    channel_close(&self->newcomer, cause);
}

static void welcome_newcomer(struct collector_task *self, int64_t now) {
    struct task *task = &self->task;
    struct error error;
    if (!collector_accepts(&self->collector, &self->hello, &error)) {
        refuse_newcomer(self, &error);
        return;
    }
    struct progress progress;
    downstream_read(self->downstream, &progress);
    struct trail_position applied = progress.applied.trail;
    worker_log(task->worker, LOG_LEVEL_INFO, EVENT_LINK, "pump %s is connected from %s, for %s",
               self->hello.sender, address_host(&self->newcomer.stream->peer).text, self->trail);
    relay_disconnect(task->relay);
    collector_attach(&self->collector, task_channel(task, self->newcomer), &self->hello,
                     applied.identity == self->hello.identity ? applied.file : self->first_file);
    self->newcomer.stream = NULL;
    self->oldest = self->hello.oldest_file;
    self->refusal = (struct error){};
    self->changed = self->look_time = now;
    worker_running(task->worker);
}

static void report_progress(struct collector_task *self, int64_t now) {
    struct progress progress;
    downstream_read(self->downstream, &progress);
    if (self->collector.has_reported &&
        trail_position_compare(self->published.trail, self->old_head.trail) >= 0 &&
        trail_position_compare(progress.applied.trail, self->collector.reported.applied.trail) > 0)
        self->refilling = false;
    if (collector_report(&self->collector, &progress))
        self->changed = now;
    bool behind = progress.loading ||
                  trail_position_compare(progress.applied.trail, self->published.trail) < 0;
    int64_t pause = behind ? (now - self->changed) / 16 : LONGEST_LOOK;
    self->look_time = now + MIN(MAX(pause, SHORTEST_LOOK), LONGEST_LOOK);
}

/* Keys are taken away, or given fewer trails, while their pumps are connected. */
static void check_key(struct collector_task *self) {
    struct stream *stream = self->collector.channel.stream;
    const struct key *key = keys_find(self->task.link->keys, stream->key_name);
    if (key == NULL || !key_allows(key, basename(self->trail)))
        stream_lose(stream, "its key no longer allows it");
}

static bool serve(struct collector_task *self, int64_t now) {
    struct task *task = &self->task;
    struct collector *collector = &self->collector;
    struct error error;
    if (collector->channel.stream != NULL && now >= self->look_time) {
        check_key(self);
        report_progress(self, now);
    }
    if (!collector_step(collector, &error)) {
        relay_disconnect(task->relay);
        if (collector->broken) {
            task->failure = error;
            return false;
        }
        error_wrap(&error, "waiting for the pump");
        worker_retrying(task->worker, &error);
        self->changed = now;
    }
    if (trail_position_compare(collector->durable.trail, self->published.trail) != 0) {
        self->published = collector->durable;
        self->changed = now;
        self->look_time = MIN(self->look_time, now + SHORTEST_LOOK);
        task_publish(task, &collector->durable, NULL);
    }
    if (collector->channel.stream != NULL)
        relay_step(task->relay, &collector->channel);
    return collector->channel.stream != NULL || now < self->changed + ALONE_TIME;
}

/* A full disk may have room by the time that the pump dials again. */
static bool outlasts_failure(struct collector_task *self) {
    struct task *task = &self->task;
    refuse_newcomer(self, &task->failure);
    if (task->worker == NULL || !error_is_retryable(&task->failure))
        return false;
    worker_retrying(task->worker, &task->failure);
    task->failure = (struct error){};
    return true;
}

static bool step(struct task *task, int64_t now) {
    struct collector_task *self = (struct collector_task *)task;
    if (!errand_is_over(&task->errand))
        return true;
    if (task->failure.code != ERROR_NONE)
        return outlasts_failure(self);
    bool usable = self->collector.writer != NULL && self->damaged == REPAIR_NONE;
    if (usable && self->newcomer.stream != NULL)
        welcome_newcomer(self, now);
    if (usable)
        return serve(self, now);
    /* The pump is made to dial again, because its hello says which files it has now. */
    collector_detach(&self->collector, NULL);
    relay_disconnect(task->relay);
    if (self->newcomer.stream != NULL) {
        self->opener = self->hello;
        self->oldest = self->hello.oldest_file;
        task->errand = errand_start(&task->link->errands, reopen_trail, self);
    }
    return true;
}

static void wait_for(struct task *task, struct waiter *waiter, int64_t now) {
    struct collector_task *self = (struct collector_task *)task;
    if (task->errand != NULL || self->collector.writer == NULL)
        return;
    if (self->damaged != REPAIR_NONE) {
        waiter_until(waiter, now + LONGEST_LOOK);
        return;
    }
    collector_wait(&self->collector, waiter);
    bool connected = self->collector.channel.stream != NULL;
    waiter_until(waiter, connected ? self->look_time : self->changed + ALONE_TIME);
}

/* The last report carries the failure, if that is why this home is stopping. */
static void disconnect(struct task *task) {
    struct collector_task *self = (struct collector_task *)task;
    if (self->collector.channel.stream != NULL)
        report_progress(self, clock_steady());
    collector_detach(&self->collector, NULL);
    channel_close(&self->newcomer, NULL);
    if (task->relay != NULL)
        relay_disconnect(task->relay);
}

static void finish(struct task *task) {
    struct collector_task *self = (struct collector_task *)task;
    trail_writer_close(self->collector.writer);
    downstream_close(self->downstream);
    free(self->trail);
}

static const struct task_operations operations = {step, wait_for, disconnect, finish};

static struct collector_task *find_or_start(struct link *link, const char *trail,
                                            const struct hello *hello) {
    size_t count = 0;
    for (struct task *task = LIST_FIRST(&link->tasks); task; task = LIST_NEXT(task, siblings)) {
        if (task->operations != &operations || task->disconnected)
            continue;
        if (strcmp(((struct collector_task *)task)->trail, trail) == 0)
            return (struct collector_task *)task;
        count++;
    }
    if (count >= COLLECTOR_LIMIT)
        return NULL;
    struct collector_task *self = memory_zeroed(1, sizeof *self);
    self->task = (struct task){.operations = &operations, .link = link};
    self->trail = memory_text(trail);
    self->opener = *hello;
    self->damaged = REPAIR_NONE;
    LIST_INSERT_HEAD(&link->tasks, &self->task, siblings);
    self->task.errand = errand_start(&link->errands, open_trail, self);
    return self;
}

bool collector_task_receive(struct link *link, struct channel channel, const struct hello *hello,
                            struct error *error) {
    AUTO_FREE char *trail = home_trail_name(link->home, hello->trail);
    const struct key *key = keys_find(link->keys, channel.stream->key_name);
    struct collector_task *self = NULL;
    bool allowed = key != NULL && key_allows(key, basename(trail));
    if (!allowed && !keys_are_settled(link->keys))
        error_set(error, ERROR_TRANSIENT, "the receiving host's key file is being changed");
    else if (!allowed)
        error_refuse(error, "add the trail after the key in the receiving host's key file",
                     "link key %s may not write the remote trail %s", channel.stream->key_name,
                     hello->trail);
    else if ((self = find_or_start(link, trail, hello)) == NULL)
        error_set(error, ERROR_TRANSIENT, "the receiving host serves its limit of %d trails",
                  COLLECTOR_LIMIT);
    if (self == NULL) {
        channel_close(&channel, error);
        return false;
    }
    channel_close(&self->newcomer, NULL);
    self->newcomer = channel;
    self->hello = *hello;
    return true;
}
