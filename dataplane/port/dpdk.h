/* A port on a DPDK device. A process opens at most one, once; only strait-link links this. */
#pragma once

#include "dataplane/port/port.h"

#define DPDK_QUEUE_LIMIT 16

struct dpdk_options {
    const char *device;           /* a PCI address or a vdev string */
    const char *address;          /* ADDRESS/PREFIX */
    const char *gateway;          /* or NULL */
    const struct address *listen; /* or NULL */
    int mtu, queues;              /* 0: chosen from the device */
    int vlan;                     /* 0: untagged */
};

struct port *dpdk_open(const struct dpdk_options *options, struct error *error);
