#include "dataplane/io/disk.h"
#include "dataplane/io/placement.h"
#include "tests/unit/support.h"

#include <sched.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/stat.h>

#define TWO_SOCKETS "package:2 [numa] core:4 pu:2"

static void commit_and_read_back(struct disk *disk, const char *data, size_t size) {
    struct error error;
    AUTO_DISK_FILE file = {};
    assert_ok(disk_open(disk, "file", DISK_WRITE, &file, &error), &error);
    assert_ok(disk_truncate(&file, 0, &error), &error);
    disk_reserve(&file, 0, MIB);
    assert_ok(disk_commit(&file, data, size, 10, &error), &error);
    AUTO_FREE char *copy = memory_zeroed(1, size + 100);
    size_t got = 0;
    assert_ok(disk_read(&file, copy, size + 100, 10, &got, &error), &error);
    assert_int_equal(got, size);
    assert_memory_equal(copy, data, size);
}

static void both_disks_read_what_was_committed(void **state UNUSED) {
    AUTO_FREE char *data = memory_zeroed(1, 128 * KIB);
    for (size_t i = 0; i < 128 * KIB; i++)
        data[i] = (char)(i % 251);
    commit_and_read_back(disk_plain(), data, 128 * KIB);
    struct disk *disk = disk_new();
    disk_register(disk, &(struct iovec){data, 64 * KIB}, 1);
    commit_and_read_back(disk, data + 7, 1000);
    commit_and_read_back(disk, data + 60 * KIB, 8 * KIB); /* leaves the registered part */
    disk_free(disk);
    struct stat status;
    assert_int_equal(stat("file", &status), 0);
    assert_int_equal(status.st_mode & 0777, 0600);
}

static void a_backlog_is_written_in_pieces_and_none_is_lost(void **state UNUSED) {
    const size_t largest = DISK_CACHED_LIMIT + 3 * MIB + 1;
    AUTO_FREE char *data = memory_zeroed(1, largest);
    for (size_t i = 0; i < largest; i++)
        data[i] = (char)(i % 251);
    struct disk *disk = disk_new();
    commit_and_read_back(disk, data, DISK_CACHED_LIMIT);
    commit_and_read_back(disk, data, largest);
    commit_and_read_back(disk_plain(), data, largest);

    /* The kernel cuts the second piece short, and then refuses the rest. */
    struct error error;
    struct rlimit before;
    AUTO_DISK_FILE file = {};
    assert_ok(disk_open(disk, "limited", DISK_WRITE, &file, &error), &error);
    assert_int_equal(getrlimit(RLIMIT_FSIZE, &before), 0);
    assert_true(signal(SIGXFSZ, SIG_IGN) != SIG_ERR);
    assert_int_equal(setrlimit(RLIMIT_FSIZE, &(struct rlimit){3 * MIB, before.rlim_max}), 0);
    bool committed = disk_commit(&file, data, largest, 0, &error);
    assert_int_equal(setrlimit(RLIMIT_FSIZE, &before), 0);
    assert_fails(committed, &error, ERROR_FAILED, "cannot write");
    disk_close(&file);
    disk_free(disk);
}

static void a_full_device_is_a_lack_of_space(void **state UNUSED) {
    struct error error;
    struct disk *disk = disk_new();
    struct disk_file file = {};
    assert_ok(disk_open(disk, "/dev/full", DISK_WRITE, &file, &error), &error);
    assert_fails(disk_commit(&file, "x", 1, 0, &error), &error, ERROR_NO_SPACE, "cannot write");
    /* This one takes any write, and cannot be synced. */
    assert_ok(disk_open(disk, "/dev/null", DISK_WRITE, &file, &error), &error);
    assert_fails(disk_commit(&file, "x", 1, 0, &error), &error, ERROR_FAILED, "cannot sync");
    disk_close(&file);
    disk_free(disk);
}

static void a_watch_sees_creation_and_writes(void **state UNUSED) {
    struct error error;
    AUTO_DISK_FILE watch = {};
    AUTO_DISK_FILE file = {};
    assert_ok(disk_watch(disk_plain(), "file", &watch, &error), &error);
    assert_ok(disk_watch_arm(&watch, &error), &error);
    assert_false(becomes_readable(watch.handle, 0));
    assert_ok(disk_open(disk_plain(), "file", DISK_WRITE, &file, &error), &error);
    assert_true(becomes_readable(watch.handle, 0));
    assert_ok(disk_watch_arm(&watch, &error), &error);
    assert_false(becomes_readable(watch.handle, 0));
    assert_ok(disk_write(&file, "x", 1, 0, &error), &error);
    assert_true(becomes_readable(watch.handle, 0));
}

static struct placement *choose(const char *topology, int node, uint32_t turn) {
    struct error error;
    struct placement_request request = {.node = node, .turn = turn, .topology = topology};
    struct placement *placement = placement_choose(&request, &error);
    assert_ok(placement != NULL, &error);
    return placement;
}

static void turns_spread_over_the_cores_of_a_node(void **state UNUSED) {
    for (uint32_t turn = 0; turn < 8; turn++) {
        struct placement *placement = choose(TWO_SOCKETS, 1, turn);
        assert_int_equal(placement_node(placement), 1);
        assert_int_equal(placement_cpu(placement), 8 + 2 * (turn % 4));
        assert_non_null(strstr(placement_reason(placement), "node 1, the node that was asked for"));
        placement_free(placement);
    }
}

static void without_a_node_memory_follows_the_core(void **state UNUSED) {
    const struct {
        const char *topology;
        int node;
        const char *reason;
    } cases[] = {
        {TWO_SOCKETS, -1, "CPU 10 on NUMA node 1, since its disk belongs to no one node"},
        {TWO_SOCKETS, 7,
         "CPU 10 on NUMA node 1, since the node that was asked for has no usable CPU"},
        {"pu:4", -1, "CPU 1 on NUMA node 0, the only node"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct placement *placement = choose(cases[i].topology, cases[i].node, 5);
        assert_string_equal(placement_reason(placement), cases[i].reason);
        placement_free(placement);
    }
}

static void a_pinned_thread_keeps_within_its_cpus(void **state UNUSED) {
    cpu_set_t before;
    cpu_set_t after;
    assert_int_equal(sched_getaffinity(0, sizeof before, &before), 0);
    struct placement *first = choose(NULL, -1, 1);
    assert_true(placement_pin(first));
    assert_int_equal(sched_getaffinity(0, sizeof after, &after), 0);
    assert_true(CPU_ISSET(placement_cpu(first), &after));
    struct placement *second = choose(NULL, -1, 2);
    assert_int_equal(placement_cpu(second), placement_cpu(first));
    placement_free(first);
    placement_free(second);
    assert_int_equal(sched_setaffinity(0, sizeof before, &before), 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        folder_test(both_disks_read_what_was_committed),
        folder_test(a_backlog_is_written_in_pieces_and_none_is_lost),
        cmocka_unit_test(a_full_device_is_a_lack_of_space),
        folder_test(a_watch_sees_creation_and_writes),
        cmocka_unit_test(turns_spread_over_the_cores_of_a_node),
        cmocka_unit_test(without_a_node_memory_follows_the_core),
        cmocka_unit_test(a_pinned_thread_keeps_within_its_cpus),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
