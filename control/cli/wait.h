#pragma once

#include "dataplane/base/error.h"

/* Waits as `strait wait` does, but gives up on a group that keeps having to retry. */
bool wait_while_healthy(const char *folder, struct error *error);
