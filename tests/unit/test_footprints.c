#include "drivers/postgres/apply/footprints.h"
#include "tests/unit/support.h"

#define AUTO_FOOTPRINTS CLEANUP(footprints_free) struct footprints

static const struct route keyed = {
    .own_columns = "", .sole_key = true, .fold = {.key = (const uint16_t[]){0}, .key_count = 1}};

/* An update from one key to another, or to the same. */
static bool waits(struct footprints *footprints, int from, int to) {
    struct value before = value_of((const char *)&from, sizeof from);
    struct value after = value_of((const char *)&to, sizeof to);
    struct record change = {.kind = RECORD_UPDATE, .before = &before, .after = &after};
    return footprints_add_change(footprints, &keyed, &change);
}

static int count_waits(struct footprints *footprints, int first, int count) {
    int found = 0;
    for (int key = first; key < first + count; key++)
        found += waits(footprints, key, key);
    return found;
}

static void a_row_waits_only_for_an_open_turn_even_as_the_numbers_wrap(UNUSED void **state) {
    for (uint64_t turn = 32765; turn < 32770; turn++) {
        AUTO_FOOTPRINTS footprints = {.standing = {turn, 0}};
        assert_int_equal(count_waits(&footprints, 1, 2) + count_waits(&footprints, 1, 2), 0);
        footprints.standing = (struct standing){turn + 2, 2};
        assert_true(waits(&footprints, 1, 1));
        footprints.standing.ahead = 1;
        assert_false(waits(&footprints, 2, 2));
        assert_true(waits(&footprints, 1, 1));
    }
}

static void a_key_change_hands_its_wait_on_both_ways(UNUSED void **state) {
    AUTO_FOOTPRINTS footprints = {.standing = {1, 0}};
    count_waits(&footprints, 1, 2);
    footprints.standing = (struct standing){2, 1};
    assert_true(waits(&footprints, 1, 3) && waits(&footprints, 3, 3));
    assert_true(waits(&footprints, 4, 2) && waits(&footprints, 4, 4));
    assert_false(waits(&footprints, 5, 6));
}

static void full_batches_hardly_ever_wait_without_need(UNUSED void **state) {
    AUTO_FOOTPRINTS footprints = {};
    for (int turn = 1; turn <= 6; turn++) {
        footprints.standing = (struct standing){turn, MIN(turn - 1, 3)};
        assert_in_range(count_waits(&footprints, turn * 300000, 300000), 0, 100);
    }
}

static void no_row_is_forgotten_when_buckets_overflow(UNUSED void **state) {
    AUTO_FOOTPRINTS footprints = {.standing = {1, 0}};
    count_waits(&footprints, 0, 2000000);
    footprints.standing = (struct standing){2, 1};
    count_waits(&footprints, 2000000, 2000000);
    footprints.standing = (struct standing){3, 1};
    assert_int_equal(count_waits(&footprints, 2000000, 2000000), 2000000);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_row_waits_only_for_an_open_turn_even_as_the_numbers_wrap),
        cmocka_unit_test(a_key_change_hands_its_wait_on_both_ways),
        cmocka_unit_test(full_batches_hardly_ever_wait_without_need),
        cmocka_unit_test(no_row_is_forgotten_when_buckets_overflow),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
