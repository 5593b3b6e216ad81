/* A network in memory between two ports, which loses, repeats, delays and reorders datagrams. */
#pragma once

#include "dataplane/port/port.h"

#include <stdint.h>

#define WIRE_CAPACITY 128 /* each way; a datagram that finds it full is lost */

struct flight {
    int64_t due;
    size_t size;
    uint8_t bytes[PORT_STANDARD_MTU];
};

struct wire_end {
    struct port port;
    struct wire *wire;
    struct address address;
    struct flight coming[WIRE_CAPACITY], arrived[PORT_BURST], going;
    size_t count;
};

struct wire {
    uint64_t *random;
    const int64_t *now;
    unsigned loss, repeats; /* in a hundred */
    int64_t delay, jitter;
    bool parted;
    struct wire_end ends[2];
};

/* Closing one of its ports does nothing, so a host that restarts uses the same one. */
void wire_begin(struct wire *wire, uint64_t *random, const int64_t *now);
