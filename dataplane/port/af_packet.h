/* `mac=` for DPDK's af_packet driver, which lacks it. Private to port/.
 *
 * Frames to the interface's own address also climb the kernel's IP stack, to be dropped only when
 * it finds no route. With an address of its own, the port's frames are dropped at the first step.
 */
#pragma once

#include "dataplane/base/buffer.h"

#include <rte_ether.h>

bool af_packet_is_named(const char *device);
/* If the device's arguments have `mac=`: takes that out, sets `*mac`, and has the interface
 * receive that address for as long as the descriptor `*claim` is open. */
bool af_packet_claim_address(struct buffer *arguments, struct rte_ether_addr *mac, int *claim,
                             struct error *error);
