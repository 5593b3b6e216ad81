/* A request to finish, which any thread may make, test or poll for. */
#pragma once

#include <pthread.h>
#include <stdint.h>

struct stop;

struct stop *stop_new(void);
void stop_free(struct stop *stop);
/* Safe in a signal handler. */
void stop_request(struct stop *stop);
bool stop_requested(const struct stop *stop);
/* Readable from the request on. */
int stop_descriptor(const struct stop *stop);
/* Waits for that many microseconds; false as soon as a stop is requested. */
bool stop_sleep(const struct stop *stop, int64_t duration);

/* A bell is an eventfd by which one thread wakes another's poll. Close it when done. */
int bell_new(void);
void bell_ring(int bell);
void bell_clear(int bell);

/* Like running out of memory, failing to start a thread aborts. */
pthread_t thread_start(void *(*run)(void *context), void *context);
