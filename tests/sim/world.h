/* Two simulated hosts. The source appends to a trail and pumps it over QUIC; the target collects it
 * and reads it back. All of that is the product's own code; only disks, wire and clock are not. */
#pragma once

#include "dataplane/link/collector.h"
#include "dataplane/link/pump.h"
#include "tests/sim/memory_disk.h"
#include "tests/sim/wire.h"

#define TRAIL "./tr"
#define FILE_LIMIT 64
#define VISITOR_LIMIT 8

struct host {
    struct memory_disk disk;
    struct trail_writer *writer;   /* NULL until its trail has been recovered */
    struct transport *transport;   /* NULL while its link process is down */
    uint32_t purged;               /* its files below this one may be gone */
    struct trail_position seen;    /* the furthest that anyone has been told is safe here */
    struct trail_position checked; /* how far its platter has been compared since the last fault */
};

struct world {
    uint64_t random;
    int64_t now;
    struct keys *keys;
    struct wire wire;
    struct host source, target;
    struct error failure; /* the first broken invariant */

    struct buffer written[FILE_LIMIT]; /* what the source's files should hold */
    size_t frame_size, file_size;      /* the most, for this seed */
    struct pump pump;
    struct trail_position acknowledged;
    uint64_t asked, answered; /* the numbers of the last request and reply */

    struct channel visitors[VISITOR_LIMIT];
    size_t next_visitor;
    struct collector collector;
    struct trail_reader *reader;
    struct trail_position applied;
};

/* hosts.c: each of these is one step of one process. */
void source_append(struct world *world);
void source_write(struct world *world);
void source_link(struct world *world);
void target_link(struct world *world);
void target_write(struct world *world);
void target_read(struct world *world);
void host_purge(struct world *world, struct host *host);
/* Ends all of a host's processes as SIGKILL would, and with `power` loses its cache too. */
void host_crash(struct world *world, struct host *host, bool power);

/* invariants.c */
void world_fail(struct world *world, const char *format, ...) PRINTF_LIKE(2, 3);
/* Someone has been told that the host's trail is safe up to `position`. */
void host_promise(struct host *host, struct trail_position position);
/* The host has recovered its trail to `end`. */
void check_recovery(struct world *world, struct host *host, struct trail_position end);
/* The target's reader has been given that frame. */
void check_frame(struct world *world, const struct frame *frame);
/* All that was promised is on the platters, byte for byte as the source wrote it. */
void check_promises(struct world *world);

struct outcome {
    struct error failure; /* ERROR_NONE if every invariant held */
    uint64_t digest;      /* of the whole run, which is the same for the same seed */
    unsigned faults;
};

/* world.c: runs one seed. */
struct outcome world_run(uint64_t seed, struct keys *keys);
