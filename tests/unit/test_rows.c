#include "dataplane/flow/rows.h"
#include "tests/unit/support.h"

#define WIDTH_LIMIT 6
#define SIZE_LIMIT 40

static struct value any_value(uint64_t *seed, char *room) {
    static const char awkward[] = "\\\t\n\r\b\f\v\x01\x7f\xc3N.";
    if (random_below(seed, 6) == 0)
        return (struct value){.kind = VALUE_NULL};
    size_t size = random_below(seed, SIZE_LIMIT);
    for (size_t i = 0; i < size; i++)
        room[i] =
            (char)(random_below(seed, 30) > 0 ? 'a' : awkward[random_below(seed, strlen(awkward))]);
    return value_of(room, size);
}

static void written_rows_read_back_the_same(UNUSED void **state) {
    CLEANUP(arena_free) struct arena arena = {};
    AUTO_BUFFER line = {};
    uint64_t seed = 1;
    for (int round = 0; round < 20000; round++) {
        char texts[WIDTH_LIMIT][SIZE_LIMIT];
        struct value given[WIDTH_LIMIT], found[WIDTH_LIMIT];
        size_t width = random_below(&seed, WIDTH_LIMIT + 1);
        for (size_t i = 0; i < width; i++)
            given[i] = any_value(&seed, texts[i]);
        line.size = 0;
        rows_write(&line, given, width);
        assert_null(memchr(line.data, '\r', line.size));
        struct scan scan = scan_over(line.data, line.size);
        assert_true(rows_read(&scan, &arena, found, width));
        assert_int_equal(scan_left(&scan), 0);
        for (size_t i = 0; i < width; i++)
            assert_true(value_equal(given[i], found[i]));
        arena_reset(&arena);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(written_rows_read_back_the_same),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
