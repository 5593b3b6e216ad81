/* logdump's commands, read from a terminal or a pipe. */
#pragma once

#include "dataplane/base/error.h"

/* Runs until EXIT or the end of input. From a pipe, it is false if a command failed or damage was
 * met; each has been reported. Relative paths that name nothing are tried in `home`, if given. */
bool session_run(const char *home);

/* The path to open for a name that the user gave. The caller frees it. */
char *session_find_trail(const char *home, const char *name);
