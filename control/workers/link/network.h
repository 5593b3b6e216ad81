/* The transports that a home's LINK line asks for. The poll loop makes every call. */
#pragma once

#include "control/params/config.h"
#include "dataplane/link/stream.h"

/* A zeroed struct is closed. */
struct network {
    const struct link_config *config;
    struct transport_options options;
    /* The first listens, or is TCP or DPDK, and those dial too. Kernel UDP dials from one more
     * socket for each of IPv4 and IPv6, since the listening address may not reach the peer. */
    struct transport *transports[3];
    int node; /* the NIC's NUMA node, or -1 */
};

bool network_open(struct network *network, const struct manager_config *manager,
                  const struct transport_options *options, struct error *error);
void network_close(struct network *network);

struct stream *network_dial(struct network *network, const struct address *peer, int64_t now,
                            struct error *error);
void network_receive(struct network *network, int64_t now);
void network_send(struct network *network, int64_t now);
void network_wait(struct network *network, struct waiter *waiter, int64_t now);
/* Whether no stream is left, not even a lingering one. */
bool network_is_quiet(const struct network *network);
