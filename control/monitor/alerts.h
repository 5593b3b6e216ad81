/* Watches free disk, and runs ALERTCOMMAND for each alarming line of ggserr.log. It has a thread
 * of its own, so a slow command holds up nothing but the next one. */
#pragma once

#include "control/home/home.h"
#include "control/params/config.h"

struct alerts;

/* These two copy what they need of the configuration. */
struct alerts *alerts_start(struct home *home, const struct manager_config *config);
void alerts_configure(struct alerts *alerts, const struct manager_config *config);
/* First gives the alerts that are due a few seconds to go out. */
void alerts_stop(struct alerts *alerts);
