/* The pump and the collector, joined by hand, with peers that break the rules. */
#include "dataplane/io/disk.h"
#include "dataplane/link/collector.h"
#include "dataplane/link/pump.h"
#include "tests/unit/plain_trail.h"

struct bench {
    struct stream near, far;
    struct pump pump;
    struct collector collector;
    struct error error;
    int calls;
};

static void carry(struct stream *from, struct stream *to) {
    for (struct iovec pieces[2]; outbox_peek(&from->output, pieces) > 0;) {
        buffer_append(&to->input, pieces[0].iov_base, pieces[0].iov_len);
        outbox_advance(&from->output, pieces[0].iov_len);
        outbox_release(&from->output, pieces[0].iov_len);
    }
}

static void count_call(void *context, UNUSED const struct call *call) {
    ((struct bench *)context)->calls++;
}

static bool step_pump(struct bench *bench, int64_t now) {
    carry(&bench->far, &bench->near);
    bench->pump.trail_moved = true;
    return pump_step(&bench->pump, now, &bench->error);
}

static bool step_collector(struct bench *bench) {
    carry(&bench->near, &bench->far);
    bench->collector.writer_moved = true;
    return collector_step(&bench->collector, &bench->error);
}

/* The remote trail's writer has no thread, so nothing is synced until a test says so. */
static void begin(struct bench *bench, struct throttle *throttle) {
    *bench = (struct bench){.near.state = STREAM_OPEN, .far.state = STREAM_OPEN};
    bench->collector.writer = trail_writer_open(
        &(struct trail_writer_options){.prefix = "./rt", .disk = disk_plain()}, &bench->error);
    struct pump_options options = {
        .trail = PLAIN_TRAIL, .remote_trail = "rt", .sender = "one", .throttle = throttle};
    pump_begin(&bench->pump, &options, (struct channel){.stream = &bench->near});
    assert_ok(step_pump(bench, 0), &bench->error);
    carry(&bench->near, &bench->far);
    struct channel channel = {.stream = &bench->far, .on_call = count_call, .context = bench};
    struct message message;
    struct hello hello;
    assert_int_equal(channel_next(&channel, MESSAGE_BIT(MESSAGE_HELLO), &message, &bench->error),
                     CHANNEL_READ);
    assert_ok(message_read_hello(message.body, &hello, &bench->error), &bench->error);
    collector_attach(&bench->collector, channel, &hello, 0);
}

static void end(struct bench *bench) {
    pump_close(&bench->pump);
    collector_detach(&bench->collector, NULL);
    trail_writer_close(bench->collector.writer);
    stream_free_queues(&bench->near);
    stream_free_queues(&bench->far);
}

static void fill_megabytes(int count) {
    struct trail_writer *writer = plain_open(NULL);
    plain_add_file(writer);
    for (int i = 0; i < count; i++)
        plain_add(writer, (struct frame_header){.kind = FRAME_CHANGES}, MIB);
    trail_writer_close(writer);
}

static void exchange(struct bench *bench, int64_t now) {
    for (int i = 0; i < 40; i++)
        assert_ok(step_pump(bench, now) && step_collector(bench), &bench->error);
}

static void a_stalled_disk_stops_frames_and_not_requests(UNUSED void **state) {
    struct bench bench;
    fill_megabytes(30);
    begin(&bench, NULL);
    exchange(&bench, 0);
    assert_in_range(bench.pump.sent_bytes, LINK_WINDOW, LINK_WINDOW + TRAIL_WRITER_ROOM + 2 * MIB);
    assert_int_equal(bench.pump.durable.trail.identity, 0);
    channel_send_call(&bench.pump.channel, &(struct call){MESSAGE_REQUEST, 1, "{}", 2});
    assert_true(step_collector(&bench));
    assert_int_equal(bench.calls, 1);
    while (trail_writer_step(bench.collector.writer))
        exchange(&bench, 0);
    assert_true(bench.pump.durable.trail.offset > 30 * MIB);
    end(&bench);
}

static void the_cap_paces_frames(UNUSED void **state) {
    struct bench bench;
    fill_megabytes(10);
    begin(&bench, &(struct throttle){.bytes_per_second = MIB});
    for (int64_t now = 0; now <= 7 * SECOND / 2; now += SECOND / 2) {
        exchange(&bench, now);
        exchange(&bench, now + 1);
        assert_in_range(bench.pump.sent_bytes / MIB, now / SECOND, now / SECOND + 1);
    }
    end(&bench);
}

static void frames_without_credit_are_refused(UNUSED void **state) {
    struct bench bench;
    fill_megabytes(30);
    begin(&bench, NULL);
    exchange(&bench, 0);
    bench.pump.taken_bytes = bench.pump.sent_bytes;
    assert_true(step_pump(&bench, 0));
    bool working = step_collector(&bench) && step_pump(&bench, 0) && step_collector(&bench);
    assert_fails(working, &bench.error, ERROR_FAILED, "without credit");
    end(&bench);
}

static void bad_messages_are_refused_at_once_and_write_nothing(UNUSED void **state) {
    static const struct {
        const char *bytes, *cause;
        size_t size;
    } cases[] = {
        {"\4\xff\xff\xff\x7f", "too large", 5}, {"\7\xff\xff\xff\x01", "too large", 5},
        {"\1\0\0\0\0", "unexpected kind", 5},   {"\xf0\0\0\0\0", "unexpected kind", 5},
        {"\4\3\0\0\0abc", "cut short", 8},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct bench bench;
        begin(&bench, NULL);
        outbox_append(&bench.near.output, cases[i].bytes, cases[i].size);
        assert_false(step_collector(&bench));
        assert_true(bench.far.released);
        assert_int_equal(trail_writer_end(bench.collector.writer).trail.identity, 0);
        bench.error = (struct error){};
        assert_false(step_pump(&bench, 0));
        assert_non_null(strstr(bench.error.message, cases[i].cause));
        end(&bench);
    }
}

static void a_receipt_for_more_than_was_sent_is_refused(UNUSED void **state) {
    struct bench bench;
    plain_fill(1, 1);
    begin(&bench, NULL);
    channel_send_receipt(&bench.collector.channel,
                         &(struct receipt){.durable.trail = {PLAIN_IDENTITY, 0, 9, 80, 0}});
    assert_fails(step_pump(&bench, 0), &bench.error, ERROR_FAILED, "cannot have");
    assert_int_equal(bench.pump.durable.trail.file, 0);
    end(&bench);
}

static void a_second_pump_waits_and_the_same_one_takes_over(UNUSED void **state) {
    struct bench bench;
    begin(&bench, NULL);
    assert_fails(
        collector_accepts(&bench.collector, &(struct hello){.sender = "two"}, &bench.error),
        &bench.error, ERROR_TRANSIENT, "another pump, one");
    assert_true(
        collector_accepts(&bench.collector, &(struct hello){.sender = "one"}, &bench.error));
    end(&bench);
}

static void a_hello_has_a_version_and_loses_its_control_characters(UNUSED void **state) {
    char body[] =
        "\1\0a\nb\0rt\0"
        "12345678123";
    struct hello hello;
    struct error error;
    assert_ok(message_read_hello(scan_over(body, sizeof body), &hello, &error), &error);
    assert_string_equal(hello.sender, "a b");
    body[0] = 2;
    assert_fails(message_read_hello(scan_over(body, sizeof body), &hello, &error), &error,
                 ERROR_FAILED, "protocol 2");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        folder_test(a_stalled_disk_stops_frames_and_not_requests),
        folder_test(the_cap_paces_frames),
        folder_test(frames_without_credit_are_refused),
        folder_test(bad_messages_are_refused_at_once_and_write_nothing),
        folder_test(a_receipt_for_more_than_was_sent_is_refused),
        folder_test(a_second_pump_waits_and_the_same_one_takes_over),
        cmocka_unit_test(a_hello_has_a_version_and_loses_its_control_characters),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
