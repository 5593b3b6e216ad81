#include "dataplane/base/buffer.h"
#include "dataplane/trail/scratch.h"
#include "tests/unit/support.h"

#include <unistd.h>

#define SECRET "a secret "

/* `*handle` is its file's, which has no name. */
static struct scratch *open_scratch(int *handle) {
    struct error error;
    close(*handle = dup(STDOUT_FILENO));
    struct scratch *scratch = scratch_open(".", &error);
    assert_ok(scratch != NULL, &error);
    return scratch;
}

static void append_secrets(struct scratch *scratch) {
    struct error error;
    while (scratch_size(scratch) < 200 * KIB)
        assert_ok(scratch_append(scratch, SECRET, strlen(SECRET), &error), &error);
}

static void it_behaves_as_a_buffer_does(UNUSED void **state) {
    struct error error;
    int handle;
    struct scratch *scratch = open_scratch(&handle);
    AUTO_BUFFER model = {};
    AUTO_BUFFER read = {};
    uint64_t seed = 1;
    buffer_reserve(&model, 1);
    for (int step = 0; step < 600; step++) {
        /* Half of the sizes are round, so that they fall on the edges of blocks. */
        size_t unit = random_below(&seed, 2) ? 16 * KIB : 1;
        if (random_below(&seed, 3) == 0) {
            model.size = random_below(&seed, model.size / unit + 1) * unit;
            assert_ok(scratch_cut(scratch, model.size, &error), &error);
        }
        size_t size = random_below(&seed, 80 * KIB / unit) * unit;
        uint8_t *added = buffer_reserve(&model, size);
        for (size_t i = 0; i < size; i++)
            added[i] = (uint8_t)random_below(&seed, 256);
        model.size += size;
        assert_ok(scratch_append(scratch, added, size, &error), &error);
        assert_int_equal(scratch_size(scratch), model.size);

        size_t from = random_below(&seed, model.size + 1), length = model.size - from;
        assert_ok(scratch_read(scratch, from, buffer_reserve(&read, length + 1), length, &error),
                  &error);
        assert_memory_equal(read.data, model.data + from, length);
    }
    scratch_close(scratch);
}

static void the_disk_sees_no_plain_text_and_no_repeat(UNUSED void **state) {
    struct error error;
    int handle;
    struct scratch *scratch = open_scratch(&handle);
    char first[4096], second[sizeof first];
    append_secrets(scratch);
    assert_int_equal(pread(handle, first, sizeof first, 0), sizeof first);
    assert_null(memmem(first, sizeof first, SECRET, strlen(SECRET)));
    assert_ok(scratch_cut(scratch, 0, &error), &error);
    append_secrets(scratch);
    assert_int_equal(pread(handle, second, sizeof second, 0), sizeof second);
    assert_int_not_equal(memcmp(first + 100, second + 100, 16), 0);
    scratch_close(scratch);
}

static void damage_is_found(UNUSED void **state) {
    struct error error;
    int handle;
    struct scratch *scratch = open_scratch(&handle);
    char bytes[16] = {};
    append_secrets(scratch);
    assert_int_equal(pwrite(handle, bytes, sizeof bytes, 1000), sizeof bytes);
    assert_fails(scratch_read(scratch, 0, bytes, 1, &error), &error, ERROR_FAILED, "does not hold");
    scratch_close(scratch);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        folder_test(it_behaves_as_a_buffer_does),
        folder_test(the_disk_sees_no_plain_text_and_no_repeat),
        folder_test(damage_is_found),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
