#include "dataplane/trail/compressor.h"
#include "tests/unit/support.h"

#include <zstd.h>

#define BODY_SIZE (128 * KIB)

static void put_noise(struct buffer *body, uint64_t *seed, size_t size) {
    for (size_t i = 0; i < size; i++)
        buffer_put_byte(body, (uint8_t)('a' + random_below(seed, 16)));
}

/* With `repeats`, the second half is the first again, which only a large match table finds. */
static size_t pack_body(struct compressor *compressor, uint64_t *seed, bool repeats) {
    AUTO_BUFFER body = {};
    AUTO_BUFFER unpacked = {};
    uint64_t start = *seed;
    put_noise(&body, seed, BODY_SIZE / 2);
    put_noise(&body, repeats ? &start : seed, BODY_SIZE / 2);
    struct scan packed = compressor_pack(compressor, scan_over(body.data, body.size), 1);
    assert_int_equal(ZSTD_decompress(buffer_reserve(&unpacked, BODY_SIZE), BODY_SIZE, packed.at,
                                     scan_left(&packed)),
                     BODY_SIZE);
    assert_memory_equal(unpacked.data, body.data, BODY_SIZE);
    return scan_left(&packed);
}

static void distant_repeats_are_found_again_after_a_stretch_without_any(UNUSED void **state) {
    struct compressor *compressor = compressor_new();
    uint64_t seed = 1;
    for (int frame = 0; frame < 10; frame++)
        assert_in_range(pack_body(compressor, &seed, false), BODY_SIZE / 2, BODY_SIZE * 6 / 10);
    int missed = 0;
    for (int frame = 0; frame < 100; frame++)
        missed += pack_body(compressor, &seed, true) > BODY_SIZE / 3;
    assert_in_range(missed, 1, 32);
    compressor_free(compressor);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(distant_repeats_are_found_again_after_a_stretch_without_any),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
