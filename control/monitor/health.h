/* A snapshot judged against thresholds, in the terms of a Nagios plug-in. */
#pragma once

#include "dataplane/base/buffer.h"

#include <jansson.h>

/* Each is its exit status. */
enum health {
    HEALTH_OK,
    HEALTH_WARNING,
    HEALTH_CRITICAL,
    HEALTH_UNKNOWN,
};

struct threshold {
    double warning, critical;
};

struct thresholds {
    struct threshold lag;  /* seconds, or more */
    struct threshold held; /* megabytes of WAL on the source, or more */
    struct threshold disk; /* megabytes free, or fewer */
};

extern const struct thresholds usual_thresholds;

const char *health_name(enum health health);
/* Appends the reasons, or a summary if all is well. */
enum health health_judge(const json_t *snapshot, const struct thresholds *thresholds,
                         struct buffer *summary);
/* Appends the figures that follow the bar in a plug-in's line. */
void health_put_figures(const json_t *snapshot, const struct thresholds *thresholds,
                        struct buffer *out);
