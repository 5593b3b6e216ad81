/* The host checks, on a made-up /sys of a machine with two sockets. */
#include "control/cli/appliance.h"
#include "dataplane/base/file.h"
#include "tests/unit/support.h"

#include <sys/stat.h>
#include <unistd.h>

#define DEVICE "./sys/bus/pci/devices/0000:af:00.1"
#define PAGES "/hugepages/hugepages-2048kB/free_hugepages"

static void put(const char *path, const char *text) {
    struct error error;
    for (const char *slash = path; (slash = strchr(slash + 1, '/')) != NULL;) {
        AUTO_FREE char *folder = memory_printf("%.*s", (int)(slash - path), path);
        mkdir(folder, 0700);
    }
    assert_ok(file_replace(path, text, strlen(text), &error), &error);
}

static void expect(const char *device, const char *subject, enum finding_level level,
                   const char *text) {
    struct findings findings = {};
    int found = 0;
    appliance_check(".", device, &findings);
    for (size_t i = 0; i < findings.count; i++) {
        const struct finding *finding = &findings.items[i];
        assert_true(finding->level == FINDING_OK || finding->remedy[0] != '\0');
        found += strcmp(finding->subject, subject) == 0 && finding->level == level &&
                 strstr(finding->message, text) != NULL;
    }
    assert_int_equal(found, 1);
    findings_free(&findings);
}

static void an_unprepared_host_gets_each_remedy(UNUSED void **state) {
    expect("net_memif0,role=server", "device", FINDING_OK, "virtual");
    expect("garbage", "device", FINDING_PROBLEM, "neither a PCI address");
    expect("net_af_packet0", "device", FINDING_PROBLEM, "names no interface");
    expect("net_af_packet0,iface=nosuch,qpairs=2", "device", FINDING_PROBLEM, "interface nosuch");
    expect("AF:00.1", "device", FINDING_PROBLEM, "no PCI device 0000:af:00.1");
    put(DEVICE "/numa_node", "-1\n");
    assert_int_equal(symlink("../../drivers/ice", DEVICE "/driver"), 0);
    expect("af:00.1", "driver", FINDING_PROBLEM, "bound to ice");
    expect("af:00.1", "IOMMU", FINDING_WARNING, "no IOMMU group");
    expect("af:00.1", "hugepages", FINDING_PROBLEM, "0 MiB are free");
}

static void hugepages_must_be_on_the_node_of_the_nic(UNUSED void **state) {
    put(DEVICE "/numa_node", "1\n");
    assert_int_equal(symlink("../../drivers/vfio-pci", DEVICE "/driver"), 0);
    assert_int_equal(symlink("../../iommu_groups/40", DEVICE "/iommu_group"), 0);
    put("./sys/kernel/mm" PAGES, "512\n");
    put("./sys/devices/system/node/node0" PAGES, "512\n");
    expect("0000:af:00.1,arg=1", "driver", FINDING_OK, "vfio-pci");
    expect("0000:af:00.1", "IOMMU", FINDING_OK, "group");
    expect("0000:af:00.1", "hugepages", FINDING_OK, "1024 MiB");
    expect("0000:af:00.1", "NUMA", FINDING_PROBLEM, "node 1");
    put("./sys/devices/system/node/node1" PAGES, "256\n");
    expect("0000:af:00.1", "NUMA", FINDING_OK, "node 1");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        folder_test(an_unprepared_host_gets_each_remedy),
        folder_test(hugepages_must_be_on_the_node_of_the_nic),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
