/* What a host offers DPDK, read from /proc and /sys without DPDK. Nothing here changes anything.
 * `root` goes before those paths, and is "" outside tests. */
#pragma once

#include "dataplane/base/memory.h"

#define HOST_HUGEPAGE_NEED (256 * MIB)
#define HOST_DEVICE_HINT                                                                           \
    "give a PCI address, or a vdev string such as "                                                \
    "net_memif0,role=server,socket=PATH or net_af_packet0,iface=NAME"

/* Whether a device string names a PCI device rather than a virtual one. */
bool host_is_pci_address(const char *device);
/* The value of an argument in a device string, or "" if it is not given. The caller frees it. */
char *host_device_argument(const char *device, const char *name);
/* The index of a kernel interface in this network namespace, or 0 if there is none. */
unsigned host_interface(const char *name, bool *has_link);
/* In bytes. */
size_t host_free_hugepages(const char *root);

/* Sizes are in bytes. */
struct host_facts {
    char address[32]; /* the PCI address in full */
    char driver[64];  /* "" if it is bound to none */
    bool has_iommu;
    int node;                              /* or -1 */
    size_t free_hugepages, near_hugepages; /* on all nodes, and on the device's */
    size_t lockable;                       /* by this process */
};

/* False if there is no such PCI device; `address` is set even so. */
bool host_examine(const char *root, const char *device, struct host_facts *facts);
