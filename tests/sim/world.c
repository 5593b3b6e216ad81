/* A run is a stormy time, in which processes take turns at random between faults; then a time in
 * which only the target's disk is full and requests must still cross; and then a calm, in which
 * everything must arrive. The invariants are checked after every step. */
#include "tests/sim/world.h"

#include "tests/unit/support.h"

#define STORM_STEPS 1200
#define CALM_TIME (2 * MINUTE)

/* The linker sends the link's calls of gnutls_rnd here, because BBR draws its phases from them. */
static uint64_t link_random;
int seeded_bytes(int level, uint8_t *bytes, size_t size) __asm__("__wrap_gnutls_rnd");

int seeded_bytes(UNUSED int level, uint8_t *bytes, size_t size) {
    for (size_t i = 0; i < size; i++)
        bytes[i] = (uint8_t)random_below(&link_random, 256);
    return 0;
}

static uint64_t below(struct world *world, uint64_t limit) {
    return random_below(&world->random, limit);
}

static struct host *either_host(struct world *world) {
    return below(world, 2) ? &world->source : &world->target;
}

static void change_weather(struct world *world) {
    struct wire *wire = &world->wire;
    wire->loss = (unsigned)(below(world, 2) * below(world, 30));
    wire->repeats = (unsigned)below(world, 20);
    wire->delay = (int64_t)below(world, 5 * MILLISECOND);
    wire->jitter = (int64_t)below(world, 10 * MILLISECOND);
}

static void strike(struct world *world) {
    struct host *host = either_host(world);
    switch (below(world, 8)) {
    case 0:
        host_crash(world, host, below(world, 2));
        break;
    case 1:
    case 2:
        host->disk.fuse = 1 + (unsigned)below(world, 12);
        break;
    case 3:
        host->disk.fail_next_sync = true;
        break;
    case 4:
        host->disk.full = true;
        break;
    case 5:
        world->wire.parted = true;
        break;
    case 6:
        world->now += (int64_t)below(world, 15 * SECOND); /* both hosts stall */
        break;
    default:
        change_weather(world);
    }
}

static void mend(struct world *world) {
    world->wire.parted = world->source.disk.full = world->target.disk.full = false;
}

static void purge(struct world *world) {
    host_purge(world, either_host(world));
}

static void take_step(struct world *world, void (*step)(struct world *), struct outcome *outcome) {
    step(world);
    if (world->source.disk.cut_off)
        host_crash(world, &world->source, below(world, 3) > 0);
    if (world->target.disk.cut_off)
        host_crash(world, &world->target, below(world, 3) > 0);
    check_promises(world);
    outcome->digest = outcome->digest * 1000003 + world->random + world->acknowledged.offset;
}

static void storm(struct world *world, struct outcome *outcome) {
    static void (*const steps[])(struct world *) = {
        source_append, source_write, source_link,  source_link, source_link,
        target_link,   target_link,  target_write, target_link, target_read};
    uint64_t steps_between_faults = 20 + below(world, 150);
    for (int i = 0; i < STORM_STEPS && world->failure.code == ERROR_NONE; i++) {
        bool fault = below(world, steps_between_faults) == 0;
        outcome->faults += fault;
        /* Time runs faster while the pump waits out a time-out. */
        world->now += (int64_t)below(world, (below(world, 8) ? 2 : 100) * MILLISECOND);
        if (fault)
            take_step(world, strike, outcome);
        else if (below(world, 40) == 0)
            take_step(world, below(world, 2) ? mend : purge, outcome);
        else
            take_step(world, steps[below(world, COUNT_OF(steps))], outcome);
    }
}

static void calm_until(struct world *world, bool (*is_done)(const struct world *, uint64_t),
                       const char *what, struct outcome *outcome) {
    static void (*const steps[])(struct world *) = {source_write, source_link, target_link,
                                                    target_write, target_read};
    uint64_t asked = world->asked;
    for (int64_t start = world->now; world->failure.code == ERROR_NONE;) {
        for (size_t i = 0; i < COUNT_OF(steps); i++)
            take_step(world, steps[i], outcome);
        if (is_done(world, asked))
            return;
        world->now += MILLISECOND + (world->now - start) / 64;
        if (world->now > start + CALM_TIME)
            world_fail(world, "%s, long after the last fault", what);
    }
}

static bool is_answered(const struct world *world, uint64_t asked) {
    return world->answered > asked;
}

static bool has_arrived(const struct world *world, UNUSED uint64_t asked) {
    if (world->source.writer == NULL)
        return false;
    struct trail_position end = trail_writer_end(world->source.writer).trail;
    return trail_position_compare(world->applied, end) == 0 &&
           trail_position_compare(world->acknowledged, end) == 0;
}

static void calm(struct world *world, struct outcome *outcome) {
    mend(world);
    world->wire.loss = 0;
    world->source.disk.fuse = world->target.disk.fuse = 0;
    world->source.disk.fail_next_sync = world->target.disk.fail_next_sync = false;
    calm_until(world, is_answered, "no request is answered", outcome);
    world->target.disk.full = true;
    for (int i = 0; i < 5; i++)
        take_step(world, source_append, outcome);
    calm_until(world, is_answered, "a full disk blocks requests", outcome);
    mend(world);
    calm_until(world, has_arrived, "the trail has not arrived", outcome);
}

struct outcome world_run(uint64_t seed, struct keys *keys) {
    struct world *world = memory_zeroed(1, sizeof *world);
    struct outcome outcome = {};
    world->random = link_random = seed;
    world->now = SECOND;
    world->keys = keys;
    world->frame_size = (size_t)64 << below(world, 8);
    world->file_size = world->frame_size * (1 + below(world, 16));
    wire_begin(&world->wire, &world->random, &world->now);
    memory_disk_begin(&world->source.disk, &world->random);
    memory_disk_begin(&world->target.disk, &world->random);
    world->source.disk.short_writes = world->target.disk.short_writes = below(world, 2);
    change_weather(world);
    storm(world, &outcome);
    calm(world, &outcome);

    host_crash(world, &world->source, true);
    host_crash(world, &world->target, true);
    check_promises(world);
    outcome.failure = world->failure;
    memory_disk_free(&world->source.disk);
    memory_disk_free(&world->target.disk);
    for (size_t i = 0; i < FILE_LIMIT; i++)
        buffer_free(&world->written[i]);
    free(world);
    return outcome;
}
