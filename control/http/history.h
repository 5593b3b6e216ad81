/* The last half hour of each group's lag and rate, in memory, for the page. Any thread may call. */
#pragma once

#include "control/home/home.h"

struct history;

/* Samples on a thread of its own. */
struct history *history_start(struct home *home);
void history_stop(struct history *history);
/* {GROUP: [[seconds since 1970, lag in seconds, rows a second]]} */
json_t *history_read(struct history *history);
