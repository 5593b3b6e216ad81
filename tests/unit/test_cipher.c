#include "dataplane/trail/cipher.h"
#include "tests/unit/support.h"

#include <stdio.h>
#include <sys/stat.h>

#define TRAIL "dirdat/lt"
#define KEY "dircrd/trail.key"
#define SECRET "a row that nobody else may read"

struct sealed {
    struct frame_header header;
    struct buffer body;
};

static struct sealed seal(void) {
    struct sealed sealed = {.header = {.kind = FRAME_CHANGES, .file = 1, .offset = 80}};
    struct scan body = scan_over(SECRET, sizeof SECRET);
    struct error error;
    mkdir("dirdat", 0700);
    mkdir("dircrd", 0700);
    struct trail_cipher *cipher = trail_cipher_new(TRAIL);
    assert_ok(trail_cipher_seal(cipher, &sealed.header, &body, &error), &error);
    buffer_append(&sealed.body, body.at, scan_left(&body));
    trail_cipher_free(cipher);
    return sealed;
}

static bool opens(const struct sealed *sealed, struct error *error) {
    struct trail_cipher *cipher = trail_cipher_new(TRAIL);
    struct scan body = scan_over(sealed->body.data, sealed->body.size);
    bool opened = trail_cipher_open(cipher, &sealed->header, &body, error);
    if (opened)
        assert_string_equal(body.at, SECRET);
    trail_cipher_free(cipher);
    return opened;
}

static void two_writers_of_one_position_share_no_key_stream(UNUSED void **state) {
    struct sealed first = seal(), second = seal();
    struct error error;
    assert_null(memmem(first.body.data, first.body.size, "nobody", 6));
    assert_memory_not_equal(first.body.data + 32, second.body.data + 32, sizeof SECRET);
    assert_ok(opens(&first, &error) && opens(&second, &error), &error);
    buffer_free(&first.body);
    buffer_free(&second.body);
}

static void any_change_to_body_or_header_is_found(UNUSED void **state) {
    struct sealed sealed = seal();
    struct error error;
    for (size_t i = 0; i < sealed.body.size; i++) {
        sealed.body.data[i] ^= 1;
        assert_false(opens(&sealed, &error));
        sealed.body.data[i] ^= 1;
    }
    sealed.header.source.bytes[15] = 1;
    assert_fails(opens(&sealed, &error), &error, ERROR_DAMAGED, "tampered");
    sealed.header.source.bytes[15] = 0;
    while (sealed.body.size-- > 0)
        assert_false(opens(&sealed, &error));
    buffer_free(&sealed.body);
}

static void a_missing_or_other_key_is_named(UNUSED void **state) {
    struct sealed sealed = seal();
    struct error error;
    assert_int_equal(rename(KEY, "elsewhere"), 0);
    assert_fails(opens(&sealed, &error), &error, ERROR_FAILED, "encrypted with key");
    struct sealed other = seal();
    assert_fails(opens(&sealed, &error), &error, ERROR_FAILED, "not in");
    setenv("STRAIT_TRAIL_KEY", "elsewhere", 1);
    assert_ok(opens(&sealed, &error), &error);
    unsetenv("STRAIT_TRAIL_KEY");
    buffer_free(&sealed.body);
    buffer_free(&other.body);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        folder_test(two_writers_of_one_position_share_no_key_stream),
        folder_test(any_change_to_body_or_header_is_found),
        folder_test(a_missing_or_other_key_is_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
