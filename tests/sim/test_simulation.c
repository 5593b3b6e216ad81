/* STRAIT_SEEDS=FIRST-LAST chooses other seeds; a single number replays that one. */
#include "dataplane/base/log.h"
#include "tests/sim/world.h"
#include "tests/unit/support.h"

#include <inttypes.h>

#define USUAL_SEEDS "1-400"

/* The linker sends the simulation's calls of collector_step through the function below. */
static bool acknowledge_early;
bool real_step(struct collector *collector, struct error *error) __asm__("__real_collector_step");
bool planted_step(struct collector *collector,
                  struct error *error) __asm__("__wrap_collector_step");

/* The planted bug: a receipt for all that has been appended, without waiting for its sync. */
bool planted_step(struct collector *collector, struct error *error) {
    bool working = real_step(collector, error);
    if (acknowledge_early && collector->channel.stream != NULL) {
        struct receipt receipt = {trail_writer_end(collector->writer), collector->taken};
        collector->told = receipt;
        collector->durable = receipt.durable;
        channel_send_receipt(&collector->channel, &receipt);
    }
    return working;
}

static struct keys *make_keys(void) {
    struct error error;
    assert_ok(keys_generate("key", &error), &error);
    return keys_open("key", &error);
}

static void every_seed_keeps_the_invariants(UNUSED void **state) {
    struct keys *keys = make_keys();
    const char *given = getenv("STRAIT_SEEDS");
    char *rest;
    uint64_t first = strtoull(given != NULL ? given : USUAL_SEEDS, &rest, 10), faults = 0;
    uint64_t last = *rest == '-' ? strtoull(rest + 1, NULL, 10) : first;
    for (uint64_t seed = first; seed <= last; seed++) {
        struct outcome outcome = world_run(seed, keys);
        faults += outcome.faults;
        if (outcome.failure.code != ERROR_NONE)
            fail_msg("STRAIT_SEEDS=%" PRIu64 ": %s", seed, outcome.failure.message);
    }
    print_message("# %" PRIu64 " seeds, %" PRIu64 " faults\n", last - first + 1, faults);
    keys_close(keys);
}

/* Each loses power while a head file is first being written. */
static void seeds_that_once_failed_pass(UNUSED void **state) {
    struct keys *keys = make_keys();
    assert_string_equal(world_run(29144, keys).failure.message, "");
    assert_string_equal(world_run(42909, keys).failure.message, "");
    keys_close(keys);
}

static void a_seed_replays_exactly(UNUSED void **state) {
    struct keys *keys = make_keys();
    for (uint64_t seed = 1; seed <= 20; seed++) {
        uint64_t digest = world_run(seed, keys).digest;
        assert_int_equal(world_run(seed, keys).digest, digest);
        assert_int_not_equal(world_run(seed + 1, keys).digest, digest);
    }
    keys_close(keys);
}

static void an_acknowledgement_before_its_sync_is_caught(UNUSED void **state) {
    struct keys *keys = make_keys();
    int caught = 0;
    acknowledge_early = true;
    for (uint64_t seed = 1; seed <= 20; seed++)
        caught += strstr(world_run(seed, keys).failure.message, "not safe on the target") != NULL;
    acknowledge_early = false;
    print_message("# caught by %d of 20 seeds\n", caught);
    assert_in_range(caught, 15, 20);
    keys_close(keys);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        folder_test(every_seed_keeps_the_invariants),
        folder_test(seeds_that_once_failed_pass),
        folder_test(a_seed_replays_exactly),
        folder_test(an_acknowledgement_before_its_sync_is_caught),
    };
    log_open("simulation", "/dev/null", NULL);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
