/* What every running group has: its lock, parameters, counters and request socket. */
#pragma once

#include "control/home/home.h"
#include "control/params/config.h"
#include "dataplane/base/log.h"
#include "dataplane/base/stop.h"
#include "drivers/driver.h"

struct worker {
    struct home *home; /* borrowed */
    struct group group;
    struct config *config;    /* NULL for a collector */
    struct endpoint endpoint; /* of an Extract or Replicat, with its login resolved */
    struct counters *counters;
    struct stop *stop; /* requested by SIGTERM or a "stop" request */
    struct worker_private *private;
};

/* For the main of a worker or of the link process, before any thread starts: ignores the
 * terminal's signals, logs as `name`, and has SIGTERM request `stop` if that is not NULL. */
void worker_process_begin(struct home *home, const char *name, struct stop *stop);
/* Has SIGTERM request another stop, or nothing. Call it with NULL before that stop is freed. */
void worker_process_stop_on_signal(struct stop *stop);

/* Takes the group's lock, so that it cannot run twice, and publishes GROUP_STARTING. A failure
 * after the lock is taken is published as GROUP_ABENDED. */
struct worker *worker_open(struct home *home, const char *group, struct error *error);
/* Publishes GROUP_ABENDED with `failure`, or GROUP_STOPPED if that is NULL, and logs it. */
void worker_close(struct worker *worker, const struct error *failure);

/* Passes the requests that the worker does not answer itself to `handler`, on other threads.
 * NULL withdraws the handler and waits for its calls; meanwhile they fail as ERROR_TRANSIENT. */
void worker_serve(struct worker *worker, request_handler *handler, void *context);
/* Logs under the group's name and to its report, even in a process that runs several. */
void worker_log(struct worker *worker, enum log_level level, enum log_event event,
                const char *format, ...) PRINTF_LIKE(4, 5);
/* Publishes GROUP_RUNNING and resets the back-off. */
void worker_running(struct worker *worker);
/* Publishes GROUP_RETRYING, logs a cause once, and returns how long to wait, with back-off. */
int64_t worker_retrying(struct worker *worker, const struct error *cause);

/* Each runs a group until it is stopped (true) or abends (false). */
bool extract_run(struct worker *worker, struct error *error);
bool replicat_run(struct worker *worker, struct error *error);
