#include "dataplane/base/stop.h"

#include "dataplane/base/clock.h"
#include "dataplane/base/memory.h"

#include <poll.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/eventfd.h>
#include <unistd.h>

struct stop {
    atomic_bool requested;
    int bell;
};

int bell_new(void) {
    int bell = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (bell < 0) {
        perror("strait: eventfd");
        abort();
    }
    return bell;
}

void bell_ring(int bell) {
    eventfd_write(bell, 1);
}

void bell_clear(int bell) {
    eventfd_t rings;
    eventfd_read(bell, &rings);
}

pthread_t thread_start(void *(*run)(void *context), void *context) {
    pthread_t thread;
    if (pthread_create(&thread, NULL, run, context) != 0) {
        fputs("strait: cannot start a thread\n", stderr);
        abort();
    }
    return thread;
}

struct stop *stop_new(void) {
    struct stop *stop = memory_zeroed(1, sizeof *stop);
    stop->bell = bell_new();
    return stop;
}

void stop_free(struct stop *stop) {
    if (stop != NULL)
        close(stop->bell);
    free(stop);
}

void stop_request(struct stop *stop) {
    atomic_store(&stop->requested, true);
    bell_ring(stop->bell);
}

bool stop_requested(const struct stop *stop) {
    return atomic_load(&stop->requested);
}

int stop_descriptor(const struct stop *stop) {
    return stop->bell;
}

bool stop_sleep(const struct stop *stop, int64_t duration) {
    struct pollfd watch = {.fd = stop->bell, .events = POLLIN};
    struct timespec limit = {.tv_sec = duration / SECOND, .tv_nsec = duration % SECOND * 1000};
    ppoll(&watch, 1, &limit, NULL);
    return !stop_requested(stop);
}
