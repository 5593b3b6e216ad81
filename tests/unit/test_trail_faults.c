/* The writer and recovery under crashes, torn writes, failed syncs and a full disk. */
#include "dataplane/base/file.h"
#include "dataplane/base/log.h"
#include "dataplane/io/disk.h"
#include "dataplane/trail/files.h"
#include "tests/unit/plain_trail.h"

#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define OLDEST ((struct trail_position){})

/* The kernel's disk, with faults in its durable writes. */
struct faulty_disk {
    struct disk disk;
    struct disk_operations operations;
    size_t space, synced_bytes;
    int sync_result, syncs;
};

static ssize_t faulty_read(struct disk *disk UNUSED, int handle, void *data, size_t size,
                           uint64_t offset) {
    return disk_plain()->operations->read(disk_plain(), handle, data, size, offset);
}

static ssize_t faulty_write_sync(struct disk *disk, int handle, const void *data, size_t size,
                                 uint64_t offset, int *synced) {
    struct faulty_disk *faulty = (struct faulty_disk *)disk;
    if (faulty->space == 0)
        return -ENOSPC;
    ssize_t count = pwrite(handle, data, MIN(size, faulty->space), (off_t)offset);
    faulty->space -= (size_t)count;
    if (count == (ssize_t)size) {
        *synced = faulty->sync_result;
        faulty->syncs++;
        faulty->synced_bytes += size;
    }
    return count;
}

static struct trail_writer *open_faulty(struct faulty_disk *faulty) {
    *faulty = (struct faulty_disk){.disk.operations = &faulty->operations,
                                   .operations = *disk_plain()->operations,
                                   .space = SIZE_MAX};
    faulty->operations.read = faulty_read;
    faulty->operations.write_sync = faulty_write_sync;
    return plain_open(&faulty->disk);
}

static void add_frames(struct trail_writer *writer, int count) {
    for (int i = 0; i < count; i++)
        plain_add(writer, (struct frame_header){}, 100 - FRAME_HEADER_SIZE);
}

static int64_t durable_time(struct trail_writer *writer) {
    struct error error;
    struct mark durable;
    assert_ok(trail_writer_durable(writer, &durable, &error), &error);
    assert_int_equal(plain_read(OLDEST, TRAIL_DRY, &error), durable.time);
    return durable.time;
}

static int64_t recovered_time(void) {
    struct trail_writer *writer = plain_open(NULL);
    int64_t time = durable_time(writer);
    trail_writer_close(writer);
    return time;
}

static void waiting_frames_share_one_sync(void **state UNUSED) {
    plain_fill(1, 0);
    struct faulty_disk faulty;
    struct trail_writer *writer = open_faulty(&faulty);
    faulty.syncs = 0;
    add_frames(writer, 50);
    assert_int_equal(durable_time(writer), 1);
    assert_true(trail_writer_step(writer));
    assert_true(becomes_readable(trail_writer_descriptor(writer), 0));
    assert_int_equal(durable_time(writer), 51);
    assert_int_equal(faulty.syncs, 1);
    trail_writer_close(writer);
}

static void a_full_disk_loses_nothing(void **state UNUSED) {
    for (size_t space = 0; space < 600; space += 70) {
        struct error error;
        assert_ok(trail_delete(PLAIN_TRAIL, &error), &error);
        plain_fill(1, 0);
        struct faulty_disk faulty;
        struct trail_writer *writer = open_faulty(&faulty);
        add_frames(writer, 2);
        plain_add_file(writer);
        add_frames(writer, 2);
        faulty.space = space;
        while (trail_writer_step(writer))
            continue;
        assert_false(trail_writer_has_room(writer, 1));
        struct mark durable;
        assert_ok(trail_writer_durable(writer, &durable, &error), &error);
        assert_in_range(durable.time, 1, 5);
        assert_true(plain_read(OLDEST, TRAIL_DRY, &error) >= durable.time);
        faulty.space = SIZE_MAX;
        while (trail_writer_step(writer))
            continue;
        assert_true(trail_writer_has_room(writer, TRAIL_WRITER_ROOM));
        assert_int_equal(durable_time(writer), 6);
        trail_writer_close(writer);
    }
}

static void a_failed_sync_is_final_and_recovery_writes_again(void **state UNUSED) {
    plain_fill(1, 1);
    struct faulty_disk faulty;
    struct trail_writer *writer = open_faulty(&faulty);
    size_t clean_recovery = faulty.synced_bytes;
    add_frames(writer, 3);
    faulty.sync_result = -ENOSPC;
    assert_false(trail_writer_step(writer));
    faulty.sync_result = 0;
    assert_false(trail_writer_step(writer));
    struct error error;
    struct mark durable;
    assert_fails(trail_writer_durable(writer, &durable, &error), &error, ERROR_FAILED, "sync");
    assert_int_equal(durable.time, 2);
    trail_writer_close(writer);
    assert_int_equal(plain_read(OLDEST, TRAIL_DRY, &error), 2);

    writer = open_faulty(&faulty);
    assert_int_equal(durable_time(writer), 5);
    assert_int_equal(faulty.synced_bytes, clean_recovery + 300);
    trail_writer_close(writer);
}

/* As after a power cut: the head is at the end of file 0, and file 1 has been written since. */
static struct mark fill_past_the_head(void) {
    struct error error;
    AUTO_BUFFER head = {};
    assert_ok(trail_delete(PLAIN_TRAIL, &error), &error);
    plain_fill(1, 1);
    assert_ok(file_read("lt.head", KIB, &head, &error), &error);
    struct mark end = plain_fill(1, 2);
    assert_ok(file_replace("lt.head", head.data, head.size, &error), &error);
    return end;
}

static void a_tail_torn_anywhere_keeps_its_whole_frames(void **state UNUSED) {
    for (off_t size = 0; size <= 280; size += 20) {
        struct error error;
        struct mark end = fill_past_the_head();
        assert_int_equal(plain_read(OLDEST, TRAIL_DRY, &error), 2);
        assert_int_equal(plain_read(end.trail, TRAIL_DRY, &error), 0);
        assert_int_equal(truncate("lt000000001", size), 0);
        assert_int_equal(recovered_time(), 2 + (size + 20) / 100);
        end = plain_fill(1, 1);
        assert_int_equal(plain_read(OLDEST, TRAIL_DRY, &error), end.time);
    }
}

static void damage_before_the_head_is_not_cut_off(void **state UNUSED) {
    plain_fill(1, 3);
    for (off_t size = 300; size >= 0; size -= 20) {
        assert_int_equal(truncate("lt000000000", size), 0);
        struct error error = plain_refusal();
        assert_fails(false, &error, ERROR_DAMAGED, "lt000000000");
    }
    assert_int_equal(unlink("lt000000000"), 0);
    assert_int_equal(plain_refusal().code, ERROR_MISSING);
}

static void a_lost_head_is_rebuilt_only_from_a_whole_file(void **state UNUSED) {
    struct error error;
    plain_fill(2, 2);
    assert_ok(file_replace("lt.head", "junk", 4, &error), &error);
    plain_read(OLDEST, TRAIL_FAILED, &error);
    assert_int_equal(recovered_time(), 6);
    assert_int_equal(unlink("lt.head"), 0);
    assert_int_equal(truncate("lt000000001", 250), 0);
    assert_int_equal(plain_refusal().code, ERROR_DAMAGED);
}

/* Adds a file of two frames in a process of its own, and returns the wait status. */
static int write_in_child(void (*prepare)(void)) {
    pid_t child = fork();
    if (child == 0) {
        setenv("CMOCKA_TEST_ABORT", "1", 1);
        prepare();
        struct trail_writer *writer = plain_open(NULL);
        plain_add_file(writer);
        add_frames(writer, 2);
        trail_writer_close(writer);
        recovered_time();
        _exit(0);
    }
    int status = 0;
    waitpid(child, &status, 0);
    return status;
}

static void use_crash_points(void) {
    setenv("STRAIT_CRASH_POINTS", ".", 1);
}

static void each_crash_point_leaves_what_readers_saw(void **state UNUSED) {
    const char *points[] = {"trail-recovered",    "trail-file-created", "trail-file-synced",
                            "trail-before-write", "trail-after-sync",   "trail-after-head"};
    for (size_t i = 0; i < 2 * COUNT_OF(points); i++) {
        struct error error;
        assert_ok(file_replace(points[i % COUNT_OF(points)], "", 0, &error), &error);
        assert_int_equal(write_in_child(use_crash_points), SIGKILL);
        int64_t seen = plain_read(OLDEST, TRAIL_DRY, &error);
        assert_in_range(recovered_time(), seen, seen + 2);
    }
}

static void purge_until_the_crash(void) {
    struct error error;
    use_crash_points();
    trail_purge(PLAIN_TRAIL, 3, &error);
}

static void a_crash_while_purging_leaves_no_hole(void **state UNUSED) {
    struct error error;
    plain_fill(4, 2);
    assert_ok(file_replace("trail-file-purged", "", 0, &error), &error);
    assert_int_equal(write_in_child(purge_until_the_crash), SIGKILL);
    assert_true(access("lt000000000", F_OK) != 0 && access("lt000000001", F_OK) == 0);
    assert_int_equal(plain_read(OLDEST, TRAIL_DRY, &error), 12);
}

static void refuse_call(unsigned number) {
    struct sock_filter steps[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, number, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog filter = {COUNT_OF(steps), steps};
    assert_int_equal(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), 0);
    assert_int_equal(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter), 0);
    log_open("TEST", "events", NULL);
}

static void refuse_setup(void) {
    refuse_call(SYS_io_uring_setup);
}

static void refuse_use(void) {
    refuse_call(SYS_io_uring_enter);
}

static void without_io_uring_a_process_says_so_once_and_works(void **state UNUSED) {
    void (*filters[])(void) = {refuse_setup, refuse_use};
    for (size_t i = 0; i < COUNT_OF(filters); i++) {
        struct error error;
        AUTO_BUFFER events = {};
        assert_int_equal(write_in_child(filters[i]), 0);
        assert_int_equal(plain_read(OLDEST, TRAIL_DRY, &error), 3 * (i + 1));
        assert_ok(file_read("events", MIB, &events, &error), &error);
        const char *said = strstr(buffer_text(&events), "refuses io_uring");
        assert_true(said != NULL && strstr(said + 1, "refuses io_uring") == NULL);
        unlink("events");
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        /* First, before this process can have said it for its children. */
        folder_test(without_io_uring_a_process_says_so_once_and_works),
        folder_test(waiting_frames_share_one_sync),
        folder_test(a_full_disk_loses_nothing),
        folder_test(a_failed_sync_is_final_and_recovery_writes_again),
        folder_test(a_tail_torn_anywhere_keeps_its_whole_frames),
        folder_test(damage_before_the_head_is_not_cut_off),
        folder_test(a_lost_head_is_rebuilt_only_from_a_whole_file),
        folder_test(each_crash_point_leaves_what_readers_saw),
        folder_test(a_crash_while_purging_leaves_no_hole),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
