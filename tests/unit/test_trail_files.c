/* Reading, positioning and purging. A filled file is a header of 80 bytes and frames of 100. */
#include "dataplane/base/file.h"
#include "dataplane/io/disk.h"
#include "tests/unit/plain_trail.h"

#include <pthread.h>
#include <unistd.h>

#define OLDEST ((struct trail_position){})
#define STREAMED_FRAMES 600

static struct trail_position at(uint32_t file, uint32_t offset) {
    return (struct trail_position){.identity = PLAIN_IDENTITY, .file = file, .offset = offset};
}

static void *write_stream(void *context UNUSED) {
    struct trail_writer *writer = plain_open(NULL);
    uint64_t seed = 1;
    for (int i = 0; i < STREAMED_FRAMES; i++) {
        if (i % 100 == 0)
            plain_add_file(writer);
        else
            plain_add(writer, (struct frame_header){},
                      i % 50 == 1 ? FRAME_RAW_LIMIT : random_below(&seed, 20 * KIB));
    }
    trail_writer_close(writer);
    return NULL;
}

static void a_reader_is_woken_for_all_that_is_written(void **state UNUSED) {
    struct error error;
    struct trail_reader *reader = trail_reader_open(PLAIN_TRAIL, OLDEST, &error);
    assert_ok(reader != NULL, &error);
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, write_stream, NULL), 0);
    for (int64_t time = 0; time < STREAMED_FRAMES;) {
        struct frame frame;
        enum trail_step step = trail_reader_next(reader, &frame, &error);
        assert_ok(step != TRAIL_FAILED, &error);
        if (step == TRAIL_DRY)
            assert_true(becomes_readable(trail_reader_descriptor(reader), 30000));
        else
            assert_int_equal(frame.header.time, ++time);
    }
    pthread_join(thread, NULL);
    struct frame frame;
    assert_int_equal(trail_reader_next(reader, &frame, &error), TRAIL_DRY);
    assert_false(becomes_readable(trail_reader_descriptor(reader), 0));
    trail_reader_close(reader);
}

static void a_reader_starts_at_any_frame(void **state UNUSED) {
    struct error error;
    plain_fill(3, 2);
    assert_int_equal(plain_read(at(1, 0), TRAIL_DRY, &error), 9);
    assert_int_equal(plain_read(at(1, 180), TRAIL_DRY, &error), 9);
    assert_int_equal(plain_read(at(1, 280), TRAIL_DRY, &error), 9);
    assert_int_equal(plain_read(at(2, 280), TRAIL_DRY, &error), 0);
}

static void a_wrong_position_is_refused(void **state UNUSED) {
    struct error error;
    plain_read(at(0, 80), TRAIL_FAILED, &error);
    plain_fill(2, 2);
    plain_read((struct trail_position){.identity = 5}, TRAIL_FAILED, &error);
    assert_fails(false, &error, ERROR_DAMAGED, "another trail");
    plain_read(at(1, 380), TRAIL_FAILED, &error);
    assert_fails(false, &error, ERROR_MISSING, "lt000000001, RBA 380 is past the end");
    plain_read(at(0, 81), TRAIL_FAILED, &error);
    assert_fails(false, &error, ERROR_DAMAGED, "lt000000000, RBA 81");
}

static void no_flipped_bit_is_read(void **state UNUSED) {
    struct error error;
    AUTO_BUFFER bytes = {};
    AUTO_DISK_FILE file = {};
    plain_fill(2, 1);
    assert_ok(file_read("lt000000000", KIB, &bytes, &error), &error);
    assert_ok(disk_open(disk_plain(), "lt000000000", DISK_WRITE, &file, &error), &error);
    for (size_t place = 0; place < bytes.size; place += 3) {
        bytes.data[place] ^= 1U << place % 8;
        assert_ok(disk_write(&file, bytes.data, bytes.size, 0, &error), &error);
        assert_int_equal(plain_read(OLDEST, TRAIL_FAILED, &error), place < 80 ? 0 : 1);
        assert_fails(false, &error, ERROR_DAMAGED, "lt000000000");
        bytes.data[place] ^= 1U << place % 8;
    }
}

static void shortened_and_missing_files_are_noticed(void **state UNUSED) {
    struct error error;
    plain_fill(4, 2);
    assert_int_equal(truncate("lt000000003", 180), 0);
    assert_int_equal(plain_read(OLDEST, TRAIL_FAILED, &error), 11);
    assert_fails(false, &error, ERROR_DAMAGED, "lt000000003 ends at RBA 180");
    assert_int_equal(unlink("lt000000002"), 0);
    assert_int_equal(plain_read(OLDEST, TRAIL_FAILED, &error), 6);
    assert_fails(false, &error, ERROR_MISSING, "lt000000002");
    assert_int_equal(truncate("lt000000000", 180), 0);
    assert_int_equal(plain_read(OLDEST, TRAIL_FAILED, &error), 2);
    assert_fails(false, &error, ERROR_DAMAGED, "does not follow file 0, offset 180");
}

static uint64_t backlog(struct trail_position from) {
    struct error error;
    uint64_t bytes = 0;
    assert_ok(trail_backlog(PLAIN_TRAIL, from, &bytes, &error), &error);
    return bytes;
}

static void purging_keeps_what_is_still_to_be_read(void **state UNUSED) {
    struct error error;
    assert_int_equal(backlog(OLDEST), 0);
    plain_fill(4, 2);
    assert_int_equal(backlog(at(2, 180)), 100 + 280);
    assert_ok(trail_purge(PLAIN_TRAIL, 2, &error), &error);
    assert_int_equal(backlog(OLDEST), 2 * 280);
    assert_int_equal(plain_read(at(1, 280), TRAIL_DRY, &error), 12);
    plain_read(at(1, 180), TRAIL_FAILED, &error);
    assert_fails(false, &error, ERROR_MISSING, "lt000000001");

    assert_ok(trail_purge(PLAIN_TRAIL, 99, &error), &error);
    assert_ok(file_replace("lt0000000012", "", 0, &error), &error);
    AUTO_FREE struct trail_file *files = NULL;
    size_t count = 0;
    assert_ok(trail_list(PLAIN_TRAIL, &files, &count, &error), &error);
    assert_int_equal(count, 1);
    assert_true(files[0].number == 3 && files[0].size == 280);
}

static void a_trail_with_a_writer_is_neither_opened_nor_deleted(void **state UNUSED) {
    plain_fill(2, 1);
    struct trail_writer *writer = plain_open(NULL);
    struct error error = plain_refusal();
    assert_fails(false, &error, ERROR_TRANSIENT, "already has a writer");
    assert_fails(trail_delete(PLAIN_TRAIL, &error), &error, ERROR_TRANSIENT, "writer");
    trail_writer_close(writer);
    assert_ok(trail_delete(PLAIN_TRAIL, &error), &error);
    assert_true(access("lt.head", F_OK) != 0 && access("lt000000001", F_OK) != 0);
}

static void an_rba_names_the_start_of_a_transaction(void **state UNUSED) {
    struct trail_writer *writer = plain_open(NULL);
    plain_add_file(writer);
    plain_add(writer, (struct frame_header){.transactions = 2, .flags = FRAME_OPEN}, 36);
    plain_add(writer, (struct frame_header){.transactions = 2, .flags = FRAME_CONTINUES}, 36);
    trail_writer_close(writer);
    for (uint32_t rba = 0; rba < 290; rba++) {
        struct error error;
        struct trail_position position;
        bool starts = rba == 0 || (rba >= 80 && rba <= 82) || rba == 181 || rba == 280;
        assert_int_equal(trail_locate(PLAIN_TRAIL, 0, rba, &position, &error), starts);
        assert_true(!starts || (position.offset + position.index == rba && position.index <= 2));
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        folder_test(a_reader_is_woken_for_all_that_is_written),
        folder_test(a_reader_starts_at_any_frame),
        folder_test(a_wrong_position_is_refused),
        folder_test(no_flipped_bit_is_read),
        folder_test(shortened_and_missing_files_are_noticed),
        folder_test(purging_keeps_what_is_still_to_be_read),
        folder_test(a_trail_with_a_writer_is_neither_opened_nor_deleted),
        folder_test(an_rba_names_the_start_of_a_transaction),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
