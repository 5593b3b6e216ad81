#include "dataplane/io/placement.h"

#include "dataplane/base/file.h"

#include <hwloc.h>
#include <limits.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

struct placement {
    hwloc_topology_t topology;
    hwloc_obj_t node, core;
    char reason[160];
};

/* The node of the nearest device above the file's block device that has one, or -1. It is read
 * from sysfs because hwloc would first scan every PCI device, at each start. */
static int node_of_disk(const char *path) {
    struct stat status;
    if (path == NULL || stat(path, &status) != 0)
        return -1;
    AUTO_FREE char *link =
        memory_printf("/sys/dev/block/%u:%u", major(status.st_dev), minor(status.st_dev));
    char device[PATH_MAX];
    if (realpath(link, device) == NULL)
        return -1;
    for (char *slash = strrchr(device, '/'); slash != NULL; slash = strrchr(device, '/')) {
        AUTO_FREE char *setting = memory_printf("%s/numa_node", device);
        AUTO_BUFFER text = {};
        struct error absent;
        if (file_read(setting, 16, &text, &absent))
            return (int)strtol(buffer_text(&text), NULL, 10);
        *slash = '\0';
    }
    return -1;
}

static bool load_topology(struct placement *placement, const char *synthetic) {
    if (hwloc_topology_init(&placement->topology) != 0)
        return false;
    hwloc_topology_t topology = placement->topology;
    if (synthetic != NULL)
        return hwloc_topology_set_synthetic(topology, synthetic) == 0 &&
               hwloc_topology_load(topology) == 0;
    /* Without the flag, discovery moves this thread to each CPU in turn. */
    if (hwloc_topology_set_flags(topology, HWLOC_TOPOLOGY_FLAG_DONT_CHANGE_BINDING) != 0 ||
        hwloc_topology_load(topology) != 0)
        return false;
    hwloc_bitmap_t allowed = hwloc_bitmap_alloc();
    if (hwloc_get_cpubind(topology, allowed, HWLOC_CPUBIND_THREAD) == 0)
        hwloc_topology_restrict(topology, allowed, HWLOC_RESTRICT_FLAG_REMOVE_CPULESS);
    hwloc_bitmap_free(allowed);
    return true;
}

/* NULL unless the node exists and has a CPU that may be used. */
static hwloc_obj_t usable_node(hwloc_topology_t topology, int number) {
    hwloc_obj_t node =
        number >= 0 ? hwloc_get_numanode_obj_by_os_index(topology, (unsigned)number) : NULL;
    return node != NULL && !hwloc_bitmap_iszero(node->cpuset) ? node : NULL;
}

static hwloc_obj_t pick_core(hwloc_topology_t topology, hwloc_const_cpuset_t cpus, uint32_t turn) {
    int depth = hwloc_get_type_or_below_depth(topology, HWLOC_OBJ_CORE);
    unsigned count = hwloc_get_nbobjs_inside_cpuset_by_depth(topology, cpus, depth);
    return hwloc_get_obj_inside_cpuset_by_depth(topology, cpus, depth, turn % MAX(count, 1));
}

static const char *explain(const struct placement *placement, int asked, int wanted) {
    if (wanted == placement_node(placement))
        return asked >= 0 ? "the node that was asked for" : "the node of its disk";
    if (wanted >= 0)
        return asked >= 0 ? "since the node that was asked for has no usable CPU"
                          : "since the node of its disk has no usable CPU";
    return hwloc_get_nbobjs_by_type(placement->topology, HWLOC_OBJ_NUMANODE) == 1
               ? "the only node"
               : "since its disk belongs to no one node";
}

struct placement *placement_choose(const struct placement_request *request, struct error *error) {
    struct placement *placement = memory_zeroed(1, sizeof *placement);
    if (!load_topology(placement, request->topology)) {
        error_system(error, "cannot read the machine's topology");
        placement_free(placement);
        return NULL;
    }
    hwloc_topology_t topology = placement->topology;
    int wanted = request->node >= 0 ? request->node : node_of_disk(request->path);
    hwloc_obj_t node = usable_node(topology, wanted);
    hwloc_obj_t scope = node != NULL ? node : hwloc_get_root_obj(topology);
    placement->core = pick_core(topology, scope->cpuset, request->turn);
    placement->node = node != NULL ? node
                                   : hwloc_get_numanode_obj_by_os_index(
                                         topology, hwloc_bitmap_first(placement->core->nodeset));
    text_format(placement->reason, sizeof placement->reason, "CPU %d on NUMA node %d, %s",
                placement_cpu(placement), placement_node(placement),
                explain(placement, request->node, wanted));
    return placement;
}

void placement_free(struct placement *placement) {
    if (placement != NULL && placement->topology != NULL)
        hwloc_topology_destroy(placement->topology);
    free(placement);
}

int placement_node(const struct placement *placement) {
    return (int)placement->node->os_index;
}

int placement_cpu(const struct placement *placement) {
    return hwloc_bitmap_first(placement->core->cpuset);
}

const char *placement_reason(const struct placement *placement) {
    return placement->reason;
}

bool placement_pin(const struct placement *placement) {
    return hwloc_set_cpubind(placement->topology, placement->core->cpuset, HWLOC_CPUBIND_THREAD) ==
           0;
}

void *placement_allocate(const struct placement *placement, size_t size, struct error *error) {
    void *memory = hwloc_alloc_membind(placement->topology, size, placement->node->nodeset,
                                       HWLOC_MEMBIND_BIND, HWLOC_MEMBIND_BYNODESET);
    if (memory == NULL)
        error_system(error, "cannot allocate %zu bytes on NUMA node %d", size,
                     placement_node(placement));
    return memory;
}

void placement_release(const struct placement *placement, void *memory, size_t size) {
    if (memory != NULL)
        hwloc_free(placement->topology, memory, size);
}
