#include "dataplane/port/host.h"

#include "dataplane/base/file.h"

#include <fnmatch.h>
#include <glob.h>

#define HEX "[[:xdigit:]]"
#define BUS_DEVICE_FUNCTION HEX HEX ":" HEX HEX ".[0-7]"

bool host_is_pci_address(const char *device) {
    AUTO_FREE char *name = memory_printf("%.*s", (int)strcspn(device, ","), device);
    return fnmatch("?(+(" HEX "):)" BUS_DEVICE_FUNCTION, name, FNM_EXTMATCH) == 0;
}

static long read_number(const char *path, long otherwise) {
    AUTO_BUFFER text = {0};
    struct error ignored;
    return file_read(path, 8 * KIB, &text, &ignored) ? strtol(buffer_text(&text), NULL, 10)
                                                     : otherwise;
}

size_t host_free_hugepages(const char *root) {
    AUTO_FREE char *pattern =
        memory_printf("%s/sys/kernel/mm/hugepages/hugepages-*kB/free_hugepages", root);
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
