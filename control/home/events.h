/* Follows ggserr.log, across its rotations, for one thread. */
#pragma once

#include "control/home/home.h"
#include "dataplane/base/log.h"

/* The texts last until the next call. */
struct logged_event {
    const char *time;  /* local, as YYYY-MM-DD HH:MM:SS */
    const char *level; /* INFO, WARNING or ERROR */
    enum log_event code;
    const char *process, *message;
};

struct events;

/* Begins with the whole lines among the last `past` bytes. */
struct events *events_open(const struct home *home, size_t past);
void events_close(struct events *events);
/* False if there is no further event yet. */
bool events_next(struct events *events, struct logged_event *event);
json_t *events_describe(const struct logged_event *event);
