/* A child process that undoes this one's work unless it is told not to, however this one ends.
 * On SIGINT, SIGTERM, SIGHUP or SIGALRM this process waits for it, and exits with status 1. */
#pragma once

#include "dataplane/base/error.h"

/* Runs in the child, with a copy of the memory as it was at guardian_start. */
typedef void guardian_duty(const void *context);

/* Before any thread starts or any database is opened. A process has at most one. */
bool guardian_start(guardian_duty *undo, const void *context, struct error *error);
/* From now on there is something to undo. */
void guardian_arm(void);
/* The work is to stand. The signals are ignored from here on. */
void guardian_disarm(void);
/* Has the work undone if it is armed, and waits for the child. */
void guardian_end(void);
