/* Starts DPDK on one Ethernet device and keeps its link up. Private to port/. */
#pragma once

#include "dataplane/port/dpdk.h"

#include <rte_ether.h>

struct device {
    uint16_t id, queues, mtu;
    int node;
    struct rte_ether_addr mac;
    int mac_claim;  /* see af_packet.h; or -1 */
    bool checksums; /* the device computes UDP checksums */
    bool up;        /* packets may be sent and received, until the next device_tend */
    struct rte_mempool *pool;
    struct memif *memif;         /* NULL for any other driver */
    char *arguments, *interface; /* for af_packet, to open it again; otherwise NULL */
    unsigned interface_index;    /* of the interface that was last opened */
    int64_t next_check, last_up;
    struct eal_log *log;
};

bool device_open(struct device *device, const struct dpdk_options *options, struct error *error);
/* Follows the link's state; `heard` is when a packet last came. True if the link has come up,
 * and then `mac` may have changed. */
bool device_tend(struct device *device, int64_t heard, int64_t now);
void device_close(struct device *device);
