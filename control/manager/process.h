/* Starting and stopping a home's processes, from the Manager or from outside it. */
#pragma once

#include "control/home/home.h"

#include <sys/types.h>

/* Starts the process of a group, of LINK_NAME or of MANAGER_NAME, and returns its id or -1. It gets
 * none of this process's descriptors, and a Manager gets a session of its own. */
pid_t process_start(struct home *home, const char *name, struct error *error);
/* Why such a process ended, given its wait status, if it never published a status. */
void process_explain_exit(struct home *home, const char *name, int status, struct error *error);

/* Signals the process that runs under a name; false if there is none. */
bool process_signal(struct home *home, const char *name, int signal);
/* Waits until the name is not running; false if the steady clock reaches `deadline` first. */
bool process_await_end(struct home *home, const char *name, int64_t deadline);
/* Stops the process, and kills it if it lingers: every group resumes from its checkpoint. */
void process_stop(struct home *home, const char *name);
/* The same for every group and the link process, side by side. */
bool process_stop_all(struct home *home, struct error *error);

/* While a group is held, AUTORESTART leaves it alone. Starting it ends that. */
bool process_hold(struct home *home, const char *group, bool held, struct error *error);
bool process_is_held(struct home *home, const char *group);
