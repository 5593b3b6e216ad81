/* One change as one line of JSON. */
#pragma once

#include "dataplane/trail/record.h"

struct event_source {
    const char *group;
    const struct transaction *transaction;
    uint64_t sequence;
};

/* A RECORD_ROWS stands for the one loaded row in its `after`. */
void envelope_put(struct buffer *out, const struct event_source *source,
                  const struct record *change);
