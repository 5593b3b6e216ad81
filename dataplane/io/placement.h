/* Chooses a NUMA node and one of its cores for a thread, and puts the thread and its memory there.
 * A placement does not change once it is chosen, so any thread may use it. */
#pragma once

#include "dataplane/base/memory.h"

#include <stdint.h>

struct placement;

struct placement_request {
    int node;             /* the NUMA node asked for, or -1 for that of the disk under `path` */
    const char *path;     /* may be NULL */
    uint32_t turn;        /* picks among equally good cores, so that threads spread over them */
    const char *topology; /* an hwloc synthetic description, or NULL for this machine */
};

/* Chooses among the CPUs that the calling thread may run on. */
struct placement *placement_choose(const struct placement_request *request, struct error *error);
void placement_free(struct placement *placement);

int placement_node(const struct placement *placement);
/* The core's first CPU, as the kernel numbers them. */
int placement_cpu(const struct placement *placement);
/* Where, and why there: "CPU 5 on NUMA node 1, the node of its disk". */
const char *placement_reason(const struct placement *placement);

/* Pins the calling thread to the core; on false, errno says why not. */
bool placement_pin(const struct placement *placement);
/* Page-aligned memory, bound to the node where the kernel allows it. A page costs nothing until
 * it is used. */
void *placement_allocate(const struct placement *placement, size_t size, struct error *error);
void placement_release(const struct placement *placement, void *memory, size_t size);
