#include "dataplane/port/eal.h"

#include "dataplane/base/buffer.h"
#include "dataplane/port/host.h"

#include <rte_eal.h>
#include <rte_errno.h>
#include <rte_ethdev.h>
#include <sched.h>
#include <stdio.h>

struct eal_log {
    FILE *stream;
    char first[256];
};

/* The stream's own lock orders the threads that log. */
static ssize_t keep_first(void *cookie, const char *text, size_t size) {
    struct eal_log *log = cookie;
    const char *end = memchr(text, '\n', size);
    if (log->first[0] == '\0')
        text_format(log->first, sizeof log->first, "%.*s", (int)(end ? (size_t)(end - text) : size),
                    text);
    return (ssize_t)size;
}

const char *eal_cause(const struct eal_log *log, int result) {
    return log->first[0] != '\0' ? log->first : rte_strerror(-result);
}

/* One lcore that may run wherever the process may. */
static char *describe_lcore(struct buffer *text) {
    cpu_set_t allowed;
    CPU_ZERO(&allowed);
    sched_getaffinity(0, sizeof allowed, &allowed);
    buffer_put_text(text, "--lcores=0@(");
    for (size_t cpu = 0; cpu < RTE_MAX_LCORE; cpu++)
        if (CPU_ISSET(cpu, &allowed))
            buffer_printf(text, "%zu,", cpu);
    text->data[text->size - 1] = ')';
    return buffer_text(text);
}

static int initialise(const char *device, bool hugepages) {
    AUTO_BUFFER lcore = {};
    bool pci = host_is_pci_address(device);
    AUTO_FREE char *choice = memory_printf("--%s=%s", pci ? "allow" : "vdev", device);
    char *arguments[12] = {"strait-link", "--no-telemetry", "--log-level=*:error", choice,
                           describe_lcore(&lcore)};
    int count = 5;
    if (!pci)
        arguments[count++] = "--no-pci";
    if (hugepages && host_free_hugepages("") >= HOST_HUGEPAGE_NEED) {
        arguments[count++] = "--in-memory";
    } else {
        arguments[count++] = "--no-huge";
        arguments[count++] = "--no-shconf";
        arguments[count++] = "-m256";
    }
    return rte_eal_init(count, arguments) < 0 ? -rte_errno : 0;
}

struct eal_log *eal_start(const char *device, bool hugepages, struct error *error) {
    struct eal_log *log = memory_zeroed(1, sizeof *log);
    log->stream = fopencookie(log, "w", (cookie_io_functions_t){.write = keep_first});
    rte_openlog_stream(log->stream);
    rte_log_set_global_level(RTE_LOG_ERR);
    int result = initialise(device, hugepages);
    if (result == 0 && rte_eth_dev_count_avail() > 0)
        return log;
    error_refuse(error,
                 host_is_pci_address(device)
                     ? "bind the device to vfio-pci; `strait doctor --dpdk DEVICE` checks the host"
                     : HOST_DEVICE_HINT ", that no other process is using",
                 "DPDK cannot open the device %.*s: %s", (int)strcspn(device, ","), device,
                 eal_cause(log, result != 0 ? result : -ENODEV));
    eal_log_close(log);
    return NULL;
}

void eal_log_close(struct eal_log *log) {
    if (log == NULL)
        return;
    rte_log_set_global_level(RTE_LOG_EMERG);
    rte_openlog_stream(stderr);
    (void)fclose(log->stream);
    free(log);
}
