/* Turns changes into a script's commands, in the cheapest form that is right for their route. */
#pragma once

#include "drivers/postgres/peers/contest.h"

struct commands {
    struct script *script;
    struct routes *routes;
    struct arena *arena;     /* that the folds use */
    struct contest *contest; /* with LATESTWINS; otherwise NULL */
    bool scanning;           /* the transaction's planner settings are those for scans */
};

static inline bool commands_contest(const struct commands *commands, const struct route *route) {
    return commands->contest != NULL && route->whole_rows;
}

/* Whether the commands that follow are early. Neither kind counts on settings of the other. */
void commands_set_early(struct commands *commands, bool early);
/* What was taken from the route's fold. */
void commands_add_net(struct commands *commands, struct route *route, struct net_changes net);
/* One change, whose transaction starts at `start`. */
void commands_add_change(struct commands *commands, struct route *route,
                         const struct record *change, const struct mark *start);
/* The same by a statement that takes whole rows, and judges for itself whether it has found one. */
void commands_add_resolved(struct commands *commands, struct route *route,
                           struct statement *statement, const struct record *change,
                           const struct mark *start);
/* Whether the update is known to change a column that no UPDATE may set. */
bool change_alters_fixed(const struct route *route, const struct record *change);
