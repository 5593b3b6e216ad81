/* A port sends and receives UDP datagrams in bursts, and never blocks. The thread that opened it
 * makes every call. */
#pragma once

#include "dataplane/port/address.h"
#include "dataplane/port/waiter.h"

#define PORT_BURST 32
#define PORT_STANDARD_MTU 1500
#define PORT_LARGEST_MTU 9000
/* Lane 0 is the listening UDP port. A DPDK port gives each other lane a source port of its own,
 * so that streams between two hosts are spread over the queues of both. */
#define PORT_LANES 64

struct datagram {
    const uint8_t *data; /* valid until the next call of `receive` */
    size_t size;
    struct address peer;
};

struct port {
    /* Fills up to PORT_BURST datagrams. */
    size_t (*receive)(struct port *port, struct datagram *datagrams, int64_t now);
    /* Room for the next datagram, or NULL while the device takes no more. */
    uint8_t *(*reserve)(struct port *port);
    /* Queues the first `size` bytes of that room. */
    void (*send)(struct port *port, const struct address *peer, unsigned lane, size_t size);
    void (*flush)(struct port *port);
    void (*wait)(struct port *port, struct waiter *waiter, int64_t now);
    void (*close)(struct port *port);
    /* Whether datagrams can be sent to that peer at all. NULL if to any. */
    bool (*reaches)(struct port *port, const struct address *peer, struct error *error);
    size_t payload_limit;
    bool shared_memory; /* the peer is on this host, behind a ring that loses nothing */
    int node;           /* the device's NUMA node, or -1 */
};

/* A kernel socket bound to `local`. An `mtu` of 0 is the standard one. */
struct port *udp_open(const struct address *local, int mtu, struct error *error);
