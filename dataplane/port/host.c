#include "dataplane/port/host.h"

#include "dataplane/base/file.h"

#include <ctype.h>
#include <fnmatch.h>
#include <glob.h>
#include <limits.h>
#include <net/if.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#define HEX "[[:xdigit:]]"
#define BUS_DEVICE_FUNCTION HEX HEX ":" HEX HEX ".[0-7]"

bool host_is_pci_address(const char *device) {
    AUTO_FREE char *name = memory_printf("%.*s", (int)strcspn(device, ","), device);
    return fnmatch("?(+(" HEX "):)" BUS_DEVICE_FUNCTION, name, FNM_EXTMATCH) == 0;
}

char *host_device_argument(const char *device, const char *name) {
    AUTO_FREE char *key = memory_printf(",%s=", name);
    const char *found = strstr(device, key), *value = found != NULL ? found + strlen(key) : "";
    return memory_printf("%.*s", (int)strcspn(value, ","), value);
}

unsigned host_interface(const char *name, bool *has_link) {
    struct ifreq request = {};
    text_format(request.ifr_name, sizeof request.ifr_name, "%s", name);
    AUTO_CLOSE int any = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    *has_link = ioctl(any, SIOCGIFFLAGS, &request) == 0 && (request.ifr_flags & IFF_RUNNING) != 0;
    return if_nametoindex(name);
}

static long read_number(const char *path, long otherwise) {
    AUTO_BUFFER text = {};
    struct error ignored;
    return file_read(path, 8 * KIB, &text, &ignored) ? strtol(buffer_text(&text), NULL, 10)
                                                     : otherwise;
}

static size_t free_hugepages_under(const char *folder) {
    AUTO_FREE char *pattern = memory_printf("%s/hugepages/hugepages-*kB/free_hugepages", folder);
    glob_t found;
    size_t total = 0;
    if (glob(pattern, 0, NULL, &found) != 0)
        return 0;
    for (size_t i = 0; i < found.gl_pathc; i++) {
        size_t page = KIB * strtoul(strrchr(found.gl_pathv[i], '-') + 1, NULL, 10);
        total += page * (size_t)read_number(found.gl_pathv[i], 0);
    }
    globfree(&found);
    return total;
}

size_t host_free_hugepages(const char *root) {
    AUTO_FREE char *folder = memory_printf("%s/sys/kernel/mm", root);
    return free_hugepages_under(folder);
}

/* The last part of where a link in the device's folder leads, or "". */
static void follow(const char *folder, const char *link, char *name, size_t capacity) {
    AUTO_FREE char *path = memory_printf("%s/%s", folder, link);
    char target[PATH_MAX];
    ssize_t size = readlink(path, target, sizeof target - 1);
    target[MAX(size, 0)] = '\0';
    text_format(name, capacity, "%s", basename(target));
}

bool host_examine(const char *root, const char *device, struct host_facts *facts) {
    int length = (int)strcspn(device, ",");
    *facts = (struct host_facts){.free_hugepages = host_free_hugepages(root)};
    text_format(facts->address, sizeof facts->address, "%s%.*s",
                length == (int)strlen("00:00.0") ? "0000:" : "", length, device);
    for (char *at = facts->address; *at != '\0'; at++)
        *at = (char)tolower((unsigned char)*at);
    AUTO_FREE char *folder = memory_printf("%s/sys/bus/pci/devices/%s", root, facts->address);
    AUTO_FREE char *setting = memory_printf("%s/numa_node", folder);
    char group[16];
    follow(folder, "driver", facts->driver, sizeof facts->driver);
    follow(folder, "iommu_group", group, sizeof group);
    facts->has_iommu = group[0] != '\0';
    facts->node = (int)read_number(setting, -1);
    AUTO_FREE char *node = memory_printf("%s/sys/devices/system/node/node%d", root, facts->node);
    facts->near_hugepages = free_hugepages_under(node);
    struct rlimit limit = {};
    getrlimit(RLIMIT_MEMLOCK, &limit);
    facts->lockable = geteuid() == 0 ? SIZE_MAX : limit.rlim_cur;
    return access(folder, F_OK) == 0;
}
