#include "dataplane/base/arena.h"
#include "dataplane/base/clock.h"
#include "dataplane/base/crash.h"
#include "dataplane/base/file.h"
#include "dataplane/base/log.h"
#include "dataplane/base/map.h"
#include "dataplane/base/mark.h"
#include "dataplane/base/stop.h"
#include "tests/unit/support.h"

#include <errno.h>
#include <signal.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

static void arena_keeps_each_piece_until_reset(void **state UNUSED) {
    struct arena arena = {};
    for (int round = 0; round < 2; round++) {
        char *pieces[200];
        for (size_t i = 0; i < COUNT_OF(pieces); i++) {
            pieces[i] = memset(arena_take(&arena, i * i + 1), (int)i, i * i + 1);
            assert_int_equal((uintptr_t)pieces[i] % 8, 0);
        }
        for (size_t i = 0; i < COUNT_OF(pieces); i++)
            assert_true(pieces[i][0] == (char)i && pieces[i][i * i] == (char)i);
        assert_string_equal(arena_printf(&arena, "%s-%d", "a", 7), "a-7");
        arena_reset(&arena);
        assert_int_equal(arena.used, 0);
    }
    arena_free(&arena);
}

static void numbers_and_strings_scan_back(void **state UNUSED) {
    AUTO_BUFFER buffer = {};
    buffer_put_number(&buffer, 0x0102, 2);
    buffer_put_big(&buffer, 0x030405, 3);
    buffer_put_varint(&buffer, UINT64_MAX);
    buffer_put_string(&buffer, "text");
    assert_memory_equal(buffer.data, "\2\1\3\4\5", 5);
    struct scan scan = scan_over(buffer.data, buffer.size);
    assert_int_equal(scan_number(&scan, 2), 0x0102);
    assert_int_equal(scan_big(&scan, 3), 0x030405);
    assert_int_equal(scan_varint(&scan), UINT64_MAX);
    assert_string_equal(scan_string(&scan), "text");
    assert_false(scan.failed);
    assert_int_equal(scan_byte(&scan), 0);
    assert_true(scan.failed);
}

static void scans_refuse_what_does_not_end(void **state UNUSED) {
    struct scan text = scan_over("abc", 3);
    assert_string_equal(scan_string(&text), "");
    assert_true(text.failed);
    uint8_t endless[12];
    struct scan number = scan_over(memset(endless, 0xff, sizeof endless), sizeof endless);
    scan_varint(&number);
    assert_true(number.failed);
}

static void map_finds_what_was_put(void **state UNUSED) {
    struct map map = {};
    uint32_t keys[1000];
    for (uint32_t i = 0; i < COUNT_OF(keys); i++) {
        keys[i] = 2 * i;
        map_put(&map, &keys[i], sizeof keys[i], &keys[i]);
    }
    for (uint32_t key = 0; key < 2 * COUNT_OF(keys); key++)
        assert_ptr_equal(map_find(&map, &key, sizeof key), key % 2 == 0 ? &keys[key / 2] : NULL);
    size_t count = 0;
    for (size_t place = 0; map_next(&map, &place) != NULL;)
        count++;
    assert_int_equal(count, COUNT_OF(keys));
    map_free(&map);
}

static void errors_gather_context(void **state UNUSED) {
    struct error error;
    errno = ENOSPC;
    error_system(&error, "cannot write %s", "f");
    error_hint(&error, "free some");
    assert_fails(error_wrap(&error, "group %d", 1), &error, ERROR_NO_SPACE,
                 "group 1: cannot write f: No space left on device");
    assert_string_equal(error.hint, "Free some");
    error_hint(&error, "pg_dump is missing. Install it.");
    assert_string_equal(error.hint, "pg_dump is missing. Install it");
    assert_true(error_is_retryable(&error));
    assert_string_equal(error_joint(&error), ". Hint: ");
    error_refuse(&error, "Start it.", "is it running?");
    assert_string_equal(error_joint(&error), " Hint: ");
}

static void marks_round_trip_and_order(void **state UNUSED) {
    struct mark mark = {.trail = {9, 1, 2, 3, 4}, .source.bytes = {1, [15] = 0xfe}, .time = -5};
    AUTO_BUFFER bytes = {};
    mark_encode(&bytes, &mark);
    struct scan scan = scan_over(bytes.data, MARK_ENCODED_SIZE);
    struct mark decoded = mark_decode(&scan);
    assert_memory_equal(&decoded, &mark, sizeof mark);
    assert_true(source_position_parse(source_position_format(mark.source).text, &decoded.source));
    assert_int_equal(source_position_compare(decoded.source, mark.source), 0);
    assert_false(source_position_parse("01", &decoded.source));
    assert_true(trail_position_compare(mark.trail, (struct trail_position){.file = 3}) < 0);
    decoded.trail.index--;
    assert_true(trail_position_compare(mark.trail, decoded.trail) > 0);
}

static void files_are_private_and_limited(void **state UNUSED) {
    struct error error;
    AUTO_BUFFER text = {};
    assert_fails(file_read("f", 4, &text, &error), &error, ERROR_MISSING, "f");
    assert_ok(file_replace("f", "four", 4, &error), &error);
    assert_ok(file_read("f", 4, &text, &error), &error);
    assert_string_equal(buffer_text(&text), "four");
    assert_fails(file_read("f", 3, &text, &error), &error, ERROR_FAILED, "limit");
    struct stat status;
    assert_int_equal(stat("f", &status), 0);
    assert_int_equal(status.st_mode & 0777, 0600);
}

static void a_logged_name_stays_on_its_line(void **state UNUSED) {
    log_open("GROUP", "events", NULL);
    log_warning(EVENT_SOURCE, "table %s", "a\nb\033c");
    struct error error;
    AUTO_BUFFER text = {};
    assert_ok(file_read("events", KIB, &text, &error), &error);
    assert_non_null(strstr(buffer_text(&text), "GROUP: table a b c\n"));
}

static void a_stop_ends_a_sleep(void **state UNUSED) {
    struct stop *stop = stop_new();
    assert_true(stop_sleep(stop, 1));
    stop_request(stop);
    assert_false(stop_sleep(stop, HOUR));
    assert_true(becomes_readable(stop_descriptor(stop), 0));
    stop_free(stop);
}

static bool dies_at(const char *point) {
    pid_t child = fork();
    if (child == 0) {
        setenv("STRAIT_CRASH_POINTS", ".", 1);
        crash_point(point);
        _exit(0);
    }
    int status = 0;
    waitpid(child, &status, 0);
    return WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL;
}

static void a_crash_point_fires_once(void **state UNUSED) {
    struct error error;
    assert_ok(file_replace("here", "", 0, &error), &error);
    assert_false(dies_at("elsewhere"));
    assert_true(dies_at("here"));
    assert_false(dies_at("here"));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(arena_keeps_each_piece_until_reset),
        cmocka_unit_test(numbers_and_strings_scan_back),
        cmocka_unit_test(scans_refuse_what_does_not_end),
        cmocka_unit_test(map_finds_what_was_put),
        cmocka_unit_test(errors_gather_context),
        cmocka_unit_test(marks_round_trip_and_order),
        folder_test(files_are_private_and_limited),
        folder_test(a_logged_name_stays_on_its_line),
        cmocka_unit_test(a_stop_ends_a_sleep),
        folder_test(a_crash_point_fires_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
