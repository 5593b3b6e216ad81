/* What ADD, ALTER and START have told a stopped group to do at its next start. The group carries
 * the order out and then clears it; done twice, an order has the effect of doing it once. */
#pragma once

#include "control/home/home.h"

/* A zeroed struct orders nothing. */
struct order {
    bool moves;
    struct mark place; /* a Replicat goes to its trail position; an Extract skips to its source's */
    /* The group then passes over the transactions that committed before these. */
    int64_t from_time;
    struct source_position from_source;
    bool after_source; /* and the one at `from_source` */
    bool skips_one;    /* a Replicat passes over the next transaction */
    bool rolls_over;   /* an Extract starts a new epoch */
};

bool order_read(struct home *home, const char *group, struct order *order, struct error *error);
bool order_write(struct home *home, const char *group, const struct order *order,
                 struct error *error);
bool order_is_empty(const struct order *order);
/* Whether a Replicat was given a file and RBA of a trail that did not exist yet. */
bool order_awaits_trail(const struct order *order);
