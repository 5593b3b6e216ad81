/* A home's groups at one moment, for reports. Taking it costs the groups nothing. */
#pragma once

#include "control/home/presence.h"

struct group_view {
    struct group group;
    struct presence_state state;
    uint64_t values[COUNTER_COUNT];
    double rates[COUNTER_COUNT]; /* per second, from the Manager; zeros without one */
    int64_t lag;
    uint64_t backlog; /* bytes of its input trail that it has yet to finish */
};

struct overview {
    struct presence_state manager, link;
    int port;      /* the running Manager's, or 0 */
    char url[320]; /* of its page, or empty */
    struct group_view *groups;
    size_t count;
};

#define AUTO_OVERVIEW CLEANUP(overview_free) struct overview

bool overview_take(struct home *home, struct overview *overview, struct error *error);
void overview_free(struct overview *overview);
/* For the shell, where a stopped group with nothing to read keeps the lag that it stopped with. */
int64_t overview_checkpoint_lag(const struct group_view *view);
