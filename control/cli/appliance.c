#include "control/cli/appliance.h"

#include "dataplane/port/host.h"

static void check_hugepages(const struct host_facts *host, struct findings *findings) {
    if (host->free_hugepages >= HOST_HUGEPAGE_NEED)
        findings_add(findings, FINDING_OK, "hugepages", "", "%zu MiB are free",
                     host->free_hugepages / MIB);
    else
        findings_add(findings, host->has_iommu ? FINDING_WARNING : FINDING_PROBLEM, "hugepages",
                     "reserve some, as with sysctl vm.nr_hugepages=512",
                     "%zu MiB are free, and a NIC should have %zu", host->free_hugepages / MIB,
                     HOST_HUGEPAGE_NEED / MIB);
}

static void check_iommu(const struct host_facts *host, struct findings *findings) {
    if (host->has_iommu)
        findings_add(findings, FINDING_OK, "IOMMU", "", "the device is in an IOMMU group");
    else
        findings_add(findings, FINDING_WARNING, "IOMMU",
                     "turn it on in the firmware, and boot with intel_iommu=on iommu=pt",
                     "the device is in no IOMMU group, so nothing limits what memory it can reach");
}

/* The Mellanox drivers share their NIC with DPDK. */
static bool suits_dpdk(const char *driver) {
    static const char *const drivers[] = {"vfio-pci", "uio_pci_generic", "igb_uio", "mlx4_core",
                                          "mlx5_core"};
    for (size_t i = 0; i < COUNT_OF(drivers); i++)
        if (strcmp(driver, drivers[i]) == 0)
            return true;
    return false;
}

static void check_driver(const struct host_facts *host, struct findings *findings) {
    AUTO_FREE char *remedy =
        memory_printf("if this host does not need the NIC, run dpdk-devbind.py --bind=vfio-pci %s",
                      host->address);
    bool suits = suits_dpdk(host->driver);
    findings_add(findings, suits ? FINDING_OK : FINDING_PROBLEM, "driver", suits ? "" : remedy,
                 "%s is bound to %s", host->address,
                 host->driver[0] != '\0' ? host->driver : "no driver");
}

static void check_locked_memory(const struct host_facts *host, struct findings *findings) {
    if (host->lockable >= HOST_HUGEPAGE_NEED)
        findings_add(findings, FINDING_OK, "locked memory", "", "enough may be locked");
    else
        findings_add(findings, FINDING_PROBLEM, "locked memory",
                     "raise ulimit -l, or set LimitMEMLOCK=infinity in the service",
                     "%zu KiB may be locked, and a NIC's buffers take %zu MiB",
                     host->lockable / KIB, HOST_HUGEPAGE_NEED / MIB);
}

static void check_node(const struct host_facts *host, struct findings *findings) {
    if (host->node < 0)
        findings_add(findings, FINDING_OK, "NUMA", "", "the device belongs to no one node");
    else if (host->free_hugepages >= HOST_HUGEPAGE_NEED &&
             host->near_hugepages < HOST_HUGEPAGE_NEED)
        findings_add(findings, FINDING_PROBLEM, "NUMA", "reserve hugepages on that node",
                     "the device is on node %d, which has only %zu MiB of the free hugepages",
                     host->node, host->near_hugepages / MIB);
    else
        findings_add(findings, FINDING_OK, "NUMA", "",
                     "the device is on node %d, where its poll loop and writers will run",
                     host->node);
}

static void check_interface(const char *device, struct findings *findings) {
    AUTO_FREE char *name = host_device_argument(device, "iface");
    bool has_link = false;
    if (*name == '\0')
        findings_add(findings, FINDING_PROBLEM, "device", "add ,iface=NAME to it",
                     "%s names no interface", device);
    else if (host_interface(name, &has_link) == 0)
        findings_add(findings, FINDING_PROBLEM, "device", "`ip link` lists this host's interfaces",
                     "this host has no interface %s", name);
    else if (!has_link)
        findings_add(findings, FINDING_WARNING, "device", "bring it up, and check its other end",
                     "the interface %s has no link", name);
    else
        findings_add(findings, FINDING_OK, "device", "", "the interface %s is up", name);
}

static bool starts_with_any(const char *device, const char *const *drivers) {
    while (*drivers != NULL && strncmp(device, *drivers, strlen(*drivers)) != 0)
        drivers++;
    return *drivers != NULL;
}

/* DPDK picks a virtual device's driver by the start of its name. */
static void check_virtual(const char *device, struct findings *findings) {
    static const char *const on_interface[] = {"net_af_packet", "eth_af_packet", "net_af_xdp",
                                               NULL};
    static const char *const others[] = {
        "net_memif",    "net_tap",         "net_tun",     "net_pcap",
        "net_vhost",    "net_virtio_user", "virtio_user", "net_bonding",
        "net_failsafe", "net_vdev_netvsc", "net_ring",    "net_null",
        "net_softnic",  "net_enetfec",     "net_pfe",     NULL};
    if (starts_with_any(device, on_interface))
        check_interface(device, findings);
    else if (starts_with_any(device, others))
        findings_add(findings, FINDING_OK, "device", "",
                     "a virtual device needs no hugepages, IOMMU or binding");
    else
        findings_add(findings, FINDING_PROBLEM, "device", HOST_DEVICE_HINT,
                     "\"%s\" is neither a PCI address nor a virtual device of DPDK", device);
}

void appliance_check(const char *root, const char *device, struct findings *findings) {
    struct host_facts host;
    if (!host_is_pci_address(device)) {
        check_virtual(device, findings);
    } else if (!host_examine(root, device, &host)) {
        findings_add(findings, FINDING_PROBLEM, "device",
                     "dpdk-devbind.py --status lists this host's NICs",
                     "this host has no PCI device %s", host.address);
    } else {
        check_driver(&host, findings);
        check_iommu(&host, findings);
        check_hugepages(&host, findings);
        check_locked_memory(&host, findings);
        check_node(&host, findings);
    }
}
