/* The counters that the data path does not keep: how busy a group's loop is, and how far this
 * host's clock is from the source's. A thread of its own takes them, once a second. */
#pragma once

#include "control/workers/worker.h"

/* Goes upstream to the Extract, which answers {"time": the source's clock}. */
#define CLOCK_REQUEST "source.clock"

struct vitals;

struct vitals *vitals_start(struct worker *worker);
void vitals_finish(struct vitals *vitals);
json_t *vitals_answer_clock(const struct worker *worker);
