/* A spell in which a fast way of applying is left alone, because it has failed. */
#pragma once

#include "dataplane/base/mark.h"

/* A zeroed struct is no spell. */
struct care {
    bool taken;
    struct trail_position through;
    int64_t until;
    int failures;
};

/* Starts one that lasts until after `through`, and for a while. */
void care_take(struct care *care, struct trail_position through);
/* Whether it covers the transaction that starts at `at`. */
bool care_lasts(struct care *care, struct trail_position at);
