/* Starts DPDK's environment layer, silently, for one device. Private to port/. */
#pragma once

#include "dataplane/base/error.h"

/* DPDK's own messages, kept to explain a failure. */
struct eal_log;

/* NULL on failure. Leaves every thread free to run on any core that the process may use. With
 * `hugepages`, packets lie in those if enough are free. */
struct eal_log *eal_start(const char *device, bool hugepages, struct error *error);
/* Once the device is closed, or has failed to start. */
void eal_log_close(struct eal_log *log);
/* The first error that DPDK has logged, or else the text of the errno value `-result`. */
const char *eal_cause(const struct eal_log *log, int result);
