/* The event log. Each line goes to the home's ggserr.log and to the process's report, or to
 * standard error before log_open. Any thread may log. Never pass a secret. */
#pragma once

#include "dataplane/base/error.h"

enum log_level {
    LOG_LEVEL_INFO,
    LOG_LEVEL_WARNING,
    LOG_LEVEL_ERROR,
};

/* The CODE column: what an event is about, for scripts and alerts. Numbers never change. */
enum log_event {
    EVENT_GENERAL = 1,
    EVENT_STARTED = 2,
    EVENT_STOPPED = 3,
    EVENT_ABENDED = 4,
    EVENT_RETRYING = 5,
    EVENT_NO_SPACE = 6,
    EVENT_LAG = 7,
    EVENT_LONG_TRANSACTION = 8,
    EVENT_PURGED = 9,
    EVENT_COMMAND = 10,
    EVENT_LINK = 11,
    EVENT_SOURCE = 12,
    EVENT_TARGET = 13,
    EVENT_LOAD = 14,
    EVENT_DISK = 15,
    EVENT_LOW_DISK = 16,
};

/* Called once, before other threads start. `report` may be NULL. */
void log_open(const char *name, const char *events, const char *report);
void log_write(enum log_level level, enum log_event event, const char *format, ...)
    PRINTF_LIKE(3, 4);
/* The same for one of several groups that share a process: it has a name and report of its own. */
void log_write_as(const char *name, const char *report, enum log_level level, enum log_event event,
                  const char *text);
/* The error's message and hint on one line. */
void log_failure(enum log_level level, enum log_event event, const struct error *error);

#define log_info(event, ...) log_write(LOG_LEVEL_INFO, event, __VA_ARGS__)
#define log_warning(event, ...) log_write(LOG_LEVEL_WARNING, event, __VA_ARGS__)
