/* Runs a program to its end, with given input and a limit on its time. Any thread may call. */
#pragma once

#include "dataplane/base/buffer.h"
#include "dataplane/base/stop.h"

struct child {
    char *const *words; /* the program's path first, and NULL last */
    const char *folder;
    const char *input;
    int64_t patience;
    const struct stop *stop; /* cuts it short; may be NULL */
};

/* Appends the start of its output, from both streams. Fails unless it exits with 0. One that is
 * cut short is killed with all that it has started, and fails as ERROR_TRANSIENT. */
bool child_run(const struct child *child, struct buffer *output, struct error *error);
