/* A collector as a task: it starts when a pump first names its trail, and outlasts the pump's
 * connection for a while. The poll loop makes every call. */
#pragma once

#include "control/workers/link/task.h"

#define COLLECTOR_LIMIT 256

/* Gives a pump that has said hello to the collector of its trail, or turns it away. Either way the
 * channel is taken over. On false, `error` is why the pump was turned away. */
bool collector_task_receive(struct link *link, struct channel channel, const struct hello *hello,
                            struct error *error);
