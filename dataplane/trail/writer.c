/* Two buffers change hands: the producer fills one while the writer's thread commits the other, so
 * a group commit is whatever arrived during the one before. `lock` guards the exchange and is
 * never held across a disk operation. */
#include "dataplane/trail/writer.h"

#include "dataplane/base/clock.h"
#include "dataplane/base/log.h"
#include "dataplane/base/stop.h"
#include "dataplane/io/placement.h"
#include "dataplane/trail/store.h"

#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

#define BUFFER_COUNT 2
/* Only the start of each buffer is registered with io_uring, which is all that most groups use:
 * an ordinary user's processes may lock 8 MiB between them. */
#define REGISTERED_SIZE MIB
#define LINGER (10 * MILLISECOND)
#define FULL_DISK_PAUSE (200 * MILLISECOND)

struct trail_writer {
    struct placement *placement;
    uint8_t *memory; /* both buffers */
    size_t room;     /* of each */
    struct disk *own_disk;
    struct stop *closing;
    int bell;
    pthread_t thread;
    bool threaded;

    struct mark end; /* the producer's */

    struct store store;  /* the thread's */
    struct scan writing; /* the thread's: what is left of the buffer that it took */

    pthread_mutex_t lock;
    pthread_cond_t work;
    uint8_t *filling;
    size_t filled;
    bool urgent; /* what is filled should not wait for more */
    bool room_wanted, disk_full;
    struct mark durable;
    struct error failure;
};

/* Exchanges the buffers once the taken one is written; false if there is nothing to write. */
static bool take_group(struct trail_writer *writer) {
    pthread_mutex_lock(&writer->lock);
    if (scan_left(&writer->writing) == 0 && writer->filled > 0) {
        writer->writing = scan_over(writer->filling, writer->filled);
        writer->filling = writer->memory + (writer->filling == writer->memory ? writer->room : 0);
        writer->filled = 0;
        writer->urgent = false;
        if (writer->room_wanted)
            bell_ring(writer->bell);
        writer->room_wanted = false;
    }
    bool taken = scan_left(&writer->writing) > 0 && writer->failure.code == ERROR_NONE;
    pthread_mutex_unlock(&writer->lock);
    return taken;
}

static void show_space(const struct trail_writer *writer, bool full) {
    if (writer->store.counters == NULL)
        return;
    counters_edit(writer->store.counters)->disk_full = full;
    counters_publish(writer->store.counters);
}

static void report_space(const struct trail_writer *writer, bool full, const struct error *error) {
    if (full)
        log_warning(EVENT_NO_SPACE,
                    "%s. Nothing is lost: free some space, and writing resumes by itself",
                    error->message);
    else
        log_info(EVENT_NO_SPACE, "trail %s has room again", writer->store.prefix);
    show_space(writer, full);
}

bool trail_writer_step(struct trail_writer *writer) {
    if (!take_group(writer))
        return false;
    struct error error;
    bool written = trail_store_commit(&writer->store, &writer->writing, &error);
    bool full = !written && error.code == ERROR_NO_SPACE;
    if (full ? !writer->disk_full : written && writer->disk_full)
        report_space(writer, full, &error);

    pthread_mutex_lock(&writer->lock);
    writer->durable = writer->store.end;
    writer->disk_full = full;
    if (!written && !full)
        writer->failure = error;
    pthread_mutex_unlock(&writer->lock);
    if (!full)
        bell_ring(writer->bell);
    return written;
}

/* False once the writer is closing and has nothing left to write. */
static bool await_frames(struct trail_writer *writer) {
    pthread_mutex_lock(&writer->lock);
    while (writer->filled == 0 && !stop_requested(writer->closing))
        pthread_cond_wait(&writer->work, &writer->lock);
    bool more = writer->filled > 0;
    pthread_mutex_unlock(&writer->lock);
    return more;
}

/* Full frames come from a backlog, so more will follow, and a sync for each would cost more than
 * the wait does. */
static void linger(struct trail_writer *writer) {
    int64_t end = clock_steady() + LINGER;
    struct timespec limit = {.tv_sec = end / SECOND, .tv_nsec = end % SECOND * 1000};
    pthread_mutex_lock(&writer->lock);
    while (writer->filled > 0 && !writer->urgent && !stop_requested(writer->closing) &&
           pthread_cond_clockwait(&writer->work, &writer->lock, CLOCK_MONOTONIC, &limit) == 0)
        continue;
    pthread_mutex_unlock(&writer->lock);
}

static void *write_until_closed(void *context) {
    struct trail_writer *writer = context;
    pthread_setname_np(pthread_self(), "trail-writer");
    if (placement_pin(writer->placement))
        counters_place(writer->store.counters, placement_reason(writer->placement));
    else
        log_warning(EVENT_DISK, "cannot pin the writer of trail %s: %s", writer->store.prefix,
                    strerrordesc_np(errno));
    for (;;) {
        linger(writer);
        if (trail_writer_step(writer))
            continue;
        if (writer->failure.code != ERROR_NONE ||
            !(writer->disk_full ? stop_sleep(writer->closing, FULL_DISK_PAUSE)
                                : await_frames(writer)))
            return NULL;
    }
}

static void report_refusal(int refusal) {
    /* Said once by a process, however many trails it writes. */
    static atomic_flag said = ATOMIC_FLAG_INIT;
    if (refusal != 0 && !atomic_flag_test_and_set(&said))
        log_warning(EVENT_DISK,
                    "the kernel refuses io_uring (%s), so trails use plain reads and writes",
                    strerrordesc_np(refusal));
}

static struct disk *open_own_disk(struct trail_writer *writer) {
    writer->own_disk = disk_new();
    report_refusal(disk_refusal(writer->own_disk));
    struct iovec buffers[BUFFER_COUNT] = {{writer->memory, REGISTERED_SIZE},
                                          {writer->memory + writer->room, REGISTERED_SIZE}};
    disk_register(writer->own_disk, buffers, BUFFER_COUNT);
    return writer->own_disk;
}

static bool place(struct trail_writer *writer, const struct trail_writer_options *options,
                  struct error *error) {
    AUTO_FREE char *folder =
        memory_printf("%.*s.", (int)(basename(options->prefix) - options->prefix), options->prefix);
    /* The turn comes from the trail's name, so writers spread and each keeps its core. */
    struct placement_request request = {
        .node = options->node,
        .path = folder,
        .turn = frame_checksum(options->prefix, strlen(options->prefix))};
    writer->placement = placement_choose(&request, error);
    if (writer->placement == NULL)
        return false;
    writer->memory = placement_allocate(writer->placement, BUFFER_COUNT * writer->room, error);
    writer->filling = writer->memory;
    return writer->memory != NULL;
}

static bool start_thread(struct trail_writer *writer, struct error *error) {
    errno = pthread_create(&writer->thread, NULL, write_until_closed, writer);
    if (errno != 0)
        return error_system(error, "cannot start the writer of trail %s", writer->store.prefix);
    writer->threaded = true;
    log_info(EVENT_DISK, "the writer of trail %s runs on %s", writer->store.prefix,
             placement_reason(writer->placement));
    return true;
}

static bool start(struct trail_writer *writer, const struct trail_writer_options *options,
                  struct error *error) {
    if (options->disk != NULL) /* with no thread, there is nothing to place */
        writer->filling = writer->memory = memory_resize(NULL, BUFFER_COUNT, writer->room);
    else if (!place(writer, options, error))
        return false;
    struct disk *disk = options->disk != NULL ? options->disk : open_own_disk(writer);
    if (!trail_store_open(&writer->store, disk, options->prefix, options->counters, error))
        return false;
    writer->end = writer->store.end;
    writer->durable = writer->store.end;
    return options->disk != NULL || start_thread(writer, error);
}

struct trail_writer *trail_writer_open(const struct trail_writer_options *options,
                                       struct error *error) {
    struct trail_writer *writer = memory_zeroed(1, sizeof *writer);
    pthread_mutex_init(&writer->lock, NULL);
    pthread_cond_init(&writer->work, NULL);
    writer->room = MAX(options->room, TRAIL_WRITER_ROOM);
    writer->closing = stop_new();
    writer->bell = bell_new();
    if (start(writer, options, error))
        return writer;
    trail_writer_close(writer);
    return NULL;
}

void trail_writer_close(struct trail_writer *writer) {
    if (writer == NULL)
        return;
    pthread_mutex_lock(&writer->lock);
    stop_request(writer->closing);
    pthread_cond_signal(&writer->work);
    pthread_mutex_unlock(&writer->lock);
    if (writer->threaded)
        pthread_join(writer->thread, NULL);
    while (trail_writer_step(writer))
        continue;
    if (writer->disk_full)
        show_space(writer, false);

    trail_store_close(&writer->store);
    disk_free(writer->own_disk);
    if (writer->placement != NULL)
        placement_release(writer->placement, writer->memory, BUFFER_COUNT * writer->room);
    else
        free(writer->memory);
    placement_free(writer->placement);
    close(writer->bell);
    stop_free(writer->closing);
    pthread_cond_destroy(&writer->work);
    pthread_mutex_destroy(&writer->lock);
    free(writer);
}

struct mark trail_writer_end(const struct trail_writer *writer) {
    return writer->end;
}

bool trail_writer_has_room(struct trail_writer *writer, size_t size) {
    pthread_mutex_lock(&writer->lock);
    bool room = !writer->disk_full && size <= writer->room - writer->filled;
    writer->room_wanted |= !room;
    pthread_mutex_unlock(&writer->lock);
    return room;
}

static bool check_alive(const struct trail_writer *writer, struct error *error) {
    if (writer->failure.code == ERROR_NONE)
        return true;
    *error = writer->failure;
    return false;
}

bool trail_writer_append(struct trail_writer *writer, const struct frame *frame,
                         struct error *error) {
    struct mark end = writer->end;
    if (!frame_advance(&end, frame, error))
        return error_wrap(error, "cannot append to trail %s", writer->store.prefix);
    pthread_mutex_lock(&writer->lock);
    bool taken = check_alive(writer, error) &&
                 (frame->size <= writer->room - writer->filled ||
                  error_set(error, ERROR_FAILED, "the writer of trail %s has no room for a frame",
                            writer->store.prefix));
    if (taken) {
        memcpy(writer->filling + writer->filled, frame->bytes, frame->size);
        writer->filled += frame->size;
        writer->end = end;
        writer->urgent |=
            frame->header.raw_size < FRAME_FULL_SIZE || writer->filled >= REGISTERED_SIZE / 2;
    }
    bool wakes = writer->urgent || writer->filled == frame->size;
    pthread_mutex_unlock(&writer->lock);
    if (wakes)
        pthread_cond_signal(&writer->work);
    return taken;
}

bool trail_writer_durable(struct trail_writer *writer, struct mark *durable, struct error *error) {
    bell_clear(writer->bell);
    pthread_mutex_lock(&writer->lock);
    *durable = writer->durable;
    bool alive = check_alive(writer, error);
    pthread_mutex_unlock(&writer->lock);
    return alive;
}

int trail_writer_descriptor(const struct trail_writer *writer) {
    return writer->bell;
}

const char *trail_writer_placement(const struct trail_writer *writer) {
    return placement_reason(writer->placement);
}
