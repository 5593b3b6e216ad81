/* Which rows and tables the batches that run side by side have touched, so that a batch can tell
 * its changes that may start at once from those that have to wait for its turn.
 *
 * Needless waits cost only speed. So does a dependency that is missed, as between keys that are
 * equal but spelled differently: the change then blocks, or fails its constraint or row count, and
 * the batches are applied again one by one. */
#pragma once

#include "drivers/postgres/apply/crew.h"

/* A zeroed struct is empty. Set `standing` before each use. */
struct footprints {
    struct standing standing;
    struct stamps *stamps;
};

void footprints_free(struct footprints *footprints);

/* Each records the changes. Once a change to a row has had to wait, all later ones in its batch
 * have to. */

/* Whether the change has to wait. */
bool footprints_add_change(struct footprints *footprints, const struct route *route,
                           const struct record *change);
/* Takes those that have to wait out of `net`, and returns them. Both keep their order. */
struct net_changes footprints_add_net(struct footprints *footprints, const struct route *route,
                                      struct net_changes *net, struct arena *arena);
