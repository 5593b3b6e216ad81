/* The data path of a source: from the database into an outlet. */
#pragma once

#include "dataplane/base/clock.h"
#include "dataplane/base/request.h"
#include "dataplane/flow/outlet.h"
#include "drivers/driver.h"

/* How long a source that is behind is left alone between reads, unless that has been tuned. */
#define SOURCE_POLL_USUAL (12 * MILLISECOND)

struct load_options {
    bool enabled;    /* the first start checks the target, then copies schema and rows */
    int parallelism; /* tables or ranges read at once */
    size_t rate;     /* bytes a second; 0 for no limit */
    const char *dump_program;
};

/* Everything in it is borrowed until the capture is closed. */
struct capture_job {
    const struct endpoint *source;
    const char *state_path;   /* a file for the driver's own state */
    const char *spool_folder; /* for transactions that have not committed */
    struct load_options load;
    struct outlet *outlet;
    struct counters *counters;
    const struct stop *stop;

    void *context;
    /* Waits until the target answers; see request_call. */
    json_t *(*ask_target)(void *context, json_t *request, struct error *error);
    /* Whether the unapplied trail is within the load's budget. */
    bool (*load_has_room)(void *context);
    /* Called between transactions, at least once a second, on the capturing thread. */
    void (*tick)(void *context);
};

struct capture;

struct capture_driver {
    /* Connects, sets the source up on the first start, and proves that it continues the trail. */
    struct capture *(*open)(const struct capture_job *job, struct error *error);
    /* Captures until a stop is requested (true) or an error. */
    bool (*run)(struct capture *capture, struct error *error);
    /* Answers "source.*" requests, on other threads, while `run` runs. */
    request_handler *answer;
    void (*close)(struct capture *capture);
};
