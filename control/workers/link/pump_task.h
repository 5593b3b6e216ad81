/* A pump as a task: dials its collector until it gets through, and keeps its checkpoint. */
#pragma once

#include "control/workers/link/task.h"

/* Not for the loop's thread, which is then given the task. */
struct task *pump_task_open(struct link *link, const char *group, struct error *error);
