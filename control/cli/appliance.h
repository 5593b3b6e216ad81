/* The checks of a host that is to run a DPDK port. They only read /proc and /sys: no NIC is ever
 * bound or unbound. */
#pragma once

#include "drivers/driver.h"

/* `device` is a PCI address or a vdev string. `root` goes before each path; "" outside tests. */
void appliance_check(const char *root, const char *device, struct findings *findings);
