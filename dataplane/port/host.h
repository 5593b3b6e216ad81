/* What a host offers DPDK, read from /proc and /sys without DPDK. Nothing here changes anything.
 * `root` goes before those paths, and is "" outside tests. */
#pragma once

#include "dataplane/base/memory.h"

#define HOST_HUGEPAGE_NEED (256 * MIB)

/* Whether a device string names a PCI device rather than a virtual one. */
bool host_is_pci_address(const char *device);
/* In bytes. */
size_t host_free_hugepages(const char *root);
