/* What DPDK's memif driver leaves to its user. Private to port/.
 *
 * The driver connects and disconnects on DPDK's interrupt thread, and there it unmaps the rings
 * with no regard for a burst in progress. So that thread is kept parked in a callback of ours
 * whenever the link is up, and gets a turn only between bursts. A client also makes just one
 * attempt to connect, each time that it is started. */
#pragma once

#include "dataplane/base/buffer.h"

#include <stdint.h>

struct memif;

bool memif_is_named(const char *device);
/* Before DPDK starts: opens the control socket, and adds to the device's arguments. */
struct memif *memif_new(struct buffer *arguments, struct error *error);
/* Takes over starting the configured port. */
bool memif_start(struct memif *memif, uint16_t id, struct error *error);
/* Gives the interrupt thread a turn and reconnects. True if bursts are safe until the next call. */
bool memif_tend(struct memif *memif);
/* Parks the interrupt thread for good, so that the port can be closed. */
void memif_close(struct memif *memif);
