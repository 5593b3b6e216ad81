/* Which stage holds a pipeline back, and why. It judges an overview, and asks no group. */
#pragma once

#include "control/manager/overview.h"

#define NO_ESTIMATE (-1)

struct bottleneck {
    const struct group_view *view; /* NULL while nothing is behind */
    bool beyond;                   /* it is the target's side, behind this pump */
    char reason[1200];
    int64_t catch_up; /* or NO_ESTIMATE, if it is not gaining */
};

/* The part of a group's lag that arises in the group, and not before it. */
int64_t bottleneck_own_lag(const struct group_view *view);
/* The lag of the targets behind a pump; for any other group, its own. */
int64_t bottleneck_target_lag(const struct group_view *view);
/* From the source's commit to the slowest target that this home knows of. */
int64_t bottleneck_total_lag(const struct overview *overview);
/* The share of the last seconds that a counter of time accounts for, from 0 to 1. */
double bottleneck_share(const struct group_view *view, enum counter counter);
void bottleneck_find(const struct overview *overview, struct bottleneck *found);
