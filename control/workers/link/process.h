/* The link process: owns the home's port, and runs its pumps and collectors on one poll loop. */
#pragma once

#include "control/home/home.h"
#include "dataplane/base/stop.h"

/* Runs until `stop` is requested (true), or fails to start. It takes over the home, which
 * threads that wait on other processes may go on using until this process ends. */
bool link_run(struct home *home, struct stop *stop, struct error *error);
