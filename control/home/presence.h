/* Whether a group, the Manager or the link process is running, and how it last ended. Each holds
 * dirpcs/NAME.lock while it runs and publishes its status in dirpcs/NAME.counters. */
#pragma once

#include "control/home/home.h"

/* The right to run under a name. */
struct presence {
    int lock;
    struct counters *counters;
};

/* Takes the lock and publishes GROUP_STARTING, with the last run's error and progress cleared.
 * ERROR_TRANSIENT if the name is running already. */
bool presence_begin(struct home *home, const char *name, struct presence *presence,
                    struct error *error);
/* Publishes a phase, with its cause or NULL. */
void presence_publish(struct presence *presence, enum group_phase phase, const struct error *cause);
/* Publishes GROUP_ABENDED with `failure`, or GROUP_STOPPED if that is NULL, and unlocks. */
void presence_end(struct presence *presence, const struct error *failure);

/* Takes the lock of something stopped, so that it cannot start while it is changed. Returns a
 * descriptor to close, or -1 with ERROR_TRANSIENT if it is running. */
int presence_hold(struct home *home, const char *name, struct error *error);
/* Records how something that is not running ended, as presence_end would have. */
bool presence_record(struct home *home, const char *name, const struct error *failure,
                     struct error *error);

struct presence_state {
    bool alive;
    bool killed; /* it vanished without a word; the status then says GROUP_ABENDED */
    /* Never a former run's while it is alive. Zeroed if it has never run. */
    struct group_status status;
};

void presence_read(struct home *home, const char *name, struct presence_state *state);
/* Its counters, for reading; NULL if it has never run. */
struct counters *presence_counters(struct home *home, const char *name);
/* The word for reports: RUNNING, STOPPED and so on. */
const char *presence_phase_name(enum group_phase phase);
