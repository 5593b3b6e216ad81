/* The lock is an open-file-description lock, which tasks of one process can hold apart and which
 * a reader can test without taking it. Its length tells more: one byte keeps others out, and a
 * second byte, added after the first status is published, says that the status is the holder's. */
#include "control/home/presence.h"

#include "dataplane/base/clock.h"
#include "dataplane/base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

enum lock_length {
    LOCK_FREE,
    LOCK_HELD,
    LOCK_PUBLISHED,
};

static bool set_lock(int lock, short type, enum lock_length length) {
    return fcntl(lock, F_OFD_SETLK, &(struct flock){.l_type = type, .l_len = length}) == 0;
}

static enum lock_length test_lock(const char *path) {
    AUTO_CLOSE int lock = open(path, O_RDONLY | O_CLOEXEC);
    struct flock found = {.l_type = F_WRLCK, .l_len = LOCK_PUBLISHED};
    if (lock < 0 || fcntl(lock, F_OFD_GETLK, &found) != 0 || found.l_type == F_UNLCK)
        return LOCK_FREE;
    return found.l_len == LOCK_HELD ? LOCK_HELD : LOCK_PUBLISHED;
}

int presence_hold(struct home *home, const char *name, struct error *error) {
    AUTO_FREE char *path = home_path(home, "dirpcs/%s.lock", name);
    int lock = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (lock >= 0 && set_lock(lock, F_WRLCK, LOCK_HELD))
        return lock;
    if (lock >= 0 && errno == EAGAIN) {
        error_set(error, ERROR_TRANSIENT, "%s is running", name);
        error_hint(error, "Stop it first.");
    } else {
        error_system(error, "cannot lock %s", path);
    }
    file_close(&lock);
    return -1;
}

static bool take(struct home *home, const char *name, struct presence *presence,
                 struct error *error) {
    *presence = (struct presence){.lock = presence_hold(home, name, error)};
    if (presence->lock < 0)
        return false;
    AUTO_FREE char *path = home_path(home, "dirpcs/%s.counters", name);
    presence->counters = counters_create(path, error);
    if (presence->counters == NULL)
        close(presence->lock);
    return presence->counters != NULL;
}

bool presence_begin(struct home *home, const char *name, struct presence *presence,
                    struct error *error) {
    if (!take(home, name, presence, error))
        return false;
    struct group_status *status = counters_edit(presence->counters);
    *status = (struct group_status){.phase = GROUP_STARTING,
                                    .pid = getpid(),
                                    .started = clock_wall(),
                                    .done = status->done,
                                    .first = status->done};
    counters_publish(presence->counters);
    set_lock(presence->lock, F_WRLCK, LOCK_PUBLISHED);
    return true;
}

void presence_publish(struct presence *presence, enum group_phase phase,
                      const struct error *cause) {
    struct group_status *status = counters_edit(presence->counters);
    status->phase = phase;
    status->has_run |= phase == GROUP_RUNNING;
    status->error = cause != NULL ? *cause : (struct error){};
    counters_publish(presence->counters);
}

void presence_end(struct presence *presence, const struct error *failure) {
    struct group_status *status = counters_edit(presence->counters);
    status->activity[0] = '\0';
    status->progress.failure = (struct error){};
    counters_publish(presence->counters);
    presence_publish(presence, failure != NULL ? GROUP_ABENDED : GROUP_STOPPED, failure);
    counters_close(presence->counters);
    /* The Manager wakes when the file is closed, and by then must find it unlocked. */
    set_lock(presence->lock, F_UNLCK, LOCK_PUBLISHED);
    close(presence->lock);
    *presence = (struct presence){.lock = -1};
}

bool presence_record(struct home *home, const char *name, const struct error *failure,
                     struct error *error) {
    struct presence presence;
    if (!take(home, name, &presence, error))
        return false;
    presence_end(&presence, failure);
    return true;
}

struct counters *presence_counters(struct home *home, const char *name) {
    AUTO_FREE char *path = home_path(home, "dirpcs/%s.counters", name);
    struct error ignored;
    return counters_attach(path, &ignored);
}

static void read_status(struct home *home, const char *name, struct group_status *status) {
    struct counters *counters = presence_counters(home, name);
    *status = (struct group_status){};
    if (counters != NULL)
        counters_status(counters, status);
    counters_close(counters);
}

void presence_read(struct home *home, const char *name, struct presence_state *state) {
    AUTO_FREE char *path = home_path(home, "dirpcs/%s.lock", name);
    struct group_status *status = &state->status;
    enum lock_length lock = test_lock(path), before;
    do {
        before = lock;
        read_status(home, name, status);
        lock = test_lock(path);
    } while (lock != before);

    bool ended = status->phase == GROUP_STOPPED || status->phase == GROUP_ABENDED;
    state->alive = lock != LOCK_FREE;
    state->killed = !state->alive && !ended;
    if (lock == LOCK_HELD)
        *status = (struct group_status){.phase = GROUP_STARTING, .done = status->done};
    if (state->killed) {
        status->phase = GROUP_ABENDED;
        status->activity[0] = '\0';
        error_refuse(&status->error, "Start it again: it resumes from its checkpoint.",
                     "process %d was killed", status->pid);
    }
    group_status_show_full_disk(status);
}

const char *presence_phase_name(enum group_phase phase) {
    static const char *const names[] = {"STOPPED", "STARTING", "RUNNING", "RETRYING", "ABENDED"};
    return names[MIN(phase, GROUP_ABENDED)];
}
