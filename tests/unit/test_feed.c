/* Records go through the builder into real trail files, and come back through a feed. */
#include "dataplane/trail/builder.h"
#include "dataplane/trail/feed.h"
#include "tests/unit/support.h"

#define PREFIX "./lt"
#define TRANSACTIONS 120

struct trail {
    struct catalog *catalog;
    const struct table *table;
    struct trail_writer *writer;
    struct trail_builder *builder;
    struct buffer filler;
    struct error error;
};

static bool wait_for_room(void *context, struct error *error) {
    struct trail *trail = context;
    becomes_readable(trail_writer_descriptor(trail->writer), 10000);
    return trail_writer_durable(trail->writer, &(struct mark){}, error);
}

static void start_writing(struct trail *trail) {
    static const struct column column = {.name = "v", .type = COLUMN_TEXT};
    *trail = (struct trail){.catalog = catalog_new()};
    trail->table = catalog_add(trail->catalog,
                               &(struct table){"s", "t", .column_count = 1, .columns = &column});
    trail->writer =
        trail_writer_open(&(struct trail_writer_options){PREFIX, .node = -1}, &trail->error);
    assert_ok(trail->writer != NULL, &trail->error);
    trail->builder = trail_builder_new(&(struct trail_builder_options){.writer = trail->writer,
                                                                       .file_size = 2000,
                                                                       .compression = 1,
                                                                       .wait = wait_for_room,
                                                                       .context = trail});
}

static void stop_writing(struct trail *trail) {
    trail_builder_free(trail->builder);
    trail_writer_close(trail->writer);
    catalog_free(trail->catalog);
    buffer_free(&trail->filler);
}

static size_t rows_of(uint64_t xid) {
    return 1 + xid % 5;
}

/* Every so often a transaction spans frames, or a value does. */
static size_t size_of(uint64_t xid, size_t row) {
    if (xid % 37 == 0)
        return row == 1 ? 5 * MIB : 10;
    return xid % 19 == 0 ? 600 * KIB : (xid * 31 + row) % 300;
}

static void write_rows(struct trail *trail, uint64_t xid, size_t rows) {
    struct transaction transaction = {
        .xid = xid, .origin = xid % 2 ? "peer" : "", .time = -(int64_t)xid};
    transaction.position.bytes[15] = (uint8_t)xid;
    trail_builder_begin(trail->builder, &transaction);
    for (size_t row = 0; row < rows; row++) {
        size_t size = size_of(xid, row);
        struct value value =
            value_of(memset(buffer_reserve(&trail->filler, size), (int)xid, size), size);
        struct record insert = {.kind = RECORD_INSERT, .table = trail->table, .after = &value};
        assert_ok(trail_builder_add(trail->builder, &insert, &trail->error), &trail->error);
    }
}

static void write_transaction(struct trail *trail, uint64_t xid) {
    write_rows(trail, xid, rows_of(xid));
    struct source_position resume = {.bytes[15] = (uint8_t)(xid + 1)};
    assert_ok(trail_builder_commit(trail->builder, resume, &trail->error), &trail->error);
    if (xid % 7 == 0 || xid == TRANSACTIONS)
        assert_ok(trail_builder_seal(trail->builder, &trail->error), &trail->error);
}

static void check_row(const struct transaction *transaction, const struct record *record,
                      size_t row) {
    struct value value = record->after[0];
    assert_string_equal(record->table->name, "t");
    assert_string_equal(transaction->origin, transaction->xid % 2 ? "peer" : "");
    assert_int_equal(transaction->time, -(int64_t)transaction->xid);
    assert_int_equal(transaction->position.bytes[15], transaction->xid);
    assert_int_equal(value.size, size_of(transaction->xid, row));
    assert_true(value.size == 0 || (uint8_t)value.text[value.size - 1] == transaction->xid);
}

/* Reads from the transaction `xid` on, and notes the mark after each. Counts those abandoned. */
static int read_from(struct mark *marks, uint64_t xid) {
    struct error error;
    struct catalog *catalog = catalog_new();
    struct trail_feed *feed = trail_feed_open(PREFIX, &marks[xid - 1], catalog, NULL, &error);
    assert_ok(feed != NULL, &error);
    int abandoned = 0;
    size_t row = 0;
    struct record record;
    for (enum feed_step step; (step = trail_feed_next(feed, &record, &error)) != FEED_DRY;) {
        assert_ok(step != FEED_FAILED, &error);
        abandoned += step == FEED_ABANDONED;
        if (step != FEED_RECORD)
            continue;
        assert_int_equal(trail_feed_transaction(feed)->xid, xid);
        if (record.kind == RECORD_BEGIN) {
            row = 0;
        } else if (record.kind == RECORD_INSERT) {
            check_row(trail_feed_transaction(feed), &record, row++);
        } else {
            assert_int_equal(row, rows_of(xid));
            marks[xid++] = *trail_feed_mark(feed);
        }
    }
    assert_int_equal(xid, TRANSACTIONS + 1);
    trail_feed_close(feed);
    catalog_free(catalog);
    return abandoned;
}

static void test_a_feed_resumes_at_any_transaction(UNUSED void **state) {
    struct trail trail;
    start_writing(&trail);
    for (uint64_t xid = 1; xid <= TRANSACTIONS; xid++)
        write_transaction(&trail, xid);
    stop_writing(&trail);

    struct mark marks[TRANSACTIONS + 1] = {};
    assert_int_equal(read_from(marks, 1), 0);
    assert_true(marks[TRANSACTIONS].trail.file > 2);
    for (uint64_t xid = 2; xid <= TRANSACTIONS + 1; xid += 1 + xid % 3)
        assert_int_equal(read_from(marks, xid), 0);
}

static void test_a_transaction_that_its_writer_left_comes_again(UNUSED void **state) {
    struct trail trail;
    start_writing(&trail);
    for (uint64_t xid = 1; xid < 37; xid++)
        write_transaction(&trail, xid);
    write_rows(&trail, 37, 2);
    stop_writing(&trail);

    start_writing(&trail);
    assert_int_equal(trail_writer_end(trail.writer).source.bytes[15], 37);
    for (uint64_t xid = 37; xid <= TRANSACTIONS; xid++)
        write_transaction(&trail, xid);
    stop_writing(&trail);
    assert_int_equal(read_from((struct mark[TRANSACTIONS + 1]){}, 1), 1);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        folder_test(test_a_feed_resumes_at_any_transaction),
        folder_test(test_a_transaction_that_its_writer_left_comes_again),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
