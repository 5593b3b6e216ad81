#include "control/home/presence.h"
#include "control/home/registry.h"
#include "control/home/report.h"
#include "dataplane/base/file.h"
#include "tests/unit/support.h"

#include <signal.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

static struct home *make_home(const char *folder) {
    struct error error;
    struct home *home = home_open(folder, true, &error);
    assert_ok(home != NULL, &error);
    return home;
}

static void assert_whole(const struct group_status *status) {
    assert_int_equal(status->done.time % 100, status->error.hint[sizeof status->error.hint - 2]);
}

static void publish_for_ever(struct home *home) {
    struct presence presence;
    struct error error;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (!presence_begin(home, "G", &presence, &error))
        _exit(1);
    for (int64_t turn = 1;; turn++) {
        struct group_status *status = counters_edit(presence.counters);
        status->done.time = turn;
        status->error.hint[sizeof status->error.hint - 2] = (char)(turn % 100);
        status->phase = GROUP_RUNNING;
        counters_publish(presence.counters);
    }
}

static void a_writer_killed_at_any_instant_leaves_a_whole_status(UNUSED void **state) {
    AUTO_HOME *home = make_home(".");
    for (int round = 0; round < 20; round++) {
        pid_t child = fork();
        if (child == 0)
            publish_for_ever(home);
        struct presence presence;
        struct error error;
        struct presence_state seen;
        do
            presence_read(home, "G", &seen);
        while (seen.status.phase != GROUP_RUNNING);
        assert_whole(&seen.status);
        assert_int_equal(seen.status.pid, child);
        assert_fails(presence_begin(home, "G", &presence, &error), &error, ERROR_TRANSIENT, "G");

        kill(child, SIGKILL);
        waitpid(child, NULL, 0);
        presence_read(home, "G", &seen);
        assert_true(seen.killed);
        struct counters *counters = presence_counters(home, "G");
        counters_status(counters, &seen.status);
        assert_whole(&seen.status);
        counters_close(counters);
    }
}

static void many_tables_keep_their_counts_and_places(UNUSED void **state) {
    struct error error;
    struct counters *reader = NULL;
    for (int run = 0; run < 2; run++) {
        struct counters *writer = counters_create("counters", &error);
        assert_ok(writer != NULL, &error);
        if (reader == NULL)
            reader = counters_attach("counters", &error);
        for (uint64_t i = 0; i < 10000; i++) {
            AUTO_FREE char *name = memory_printf("public.t%lu", i);
            counters_table(writer, name, "copy")->values[TABLE_INSERTS] += i;
        }
        counters_close(writer);
    }
    assert_string_equal(counters_table_at(reader, 9999)->source, "public.t9999");
    assert_int_equal(counters_table_at(reader, 9999)->values[TABLE_INSERTS], 2 * 9999);
    assert_null(counters_table_at(reader, 10000));
    counters_close(reader);
}

static json_t *echo(UNUSED void *context, json_t *request, struct error *error) {
    if (strcmp(request_name(request), "echo") == 0)
        return json_incref(request);
    error_refuse(error, "the remedy", "bad \xff name");
    return NULL;
}

static void requests_carry_large_bodies_and_errors_down_long_paths(UNUSED void **state) {
    AUTO_FREE char *folder = memory_printf("%0200d", 0);
    AUTO_HOME *home = make_home(folder);
    AUTO_FREE char *path = home_path(home, "dirpcs/G.sock");
    struct error error;
    struct request_server *server = request_listen(path, echo, NULL, &error);
    assert_ok(server != NULL, &error);

    AUTO_FREE char *large = memory_printf("%*s", (int)(16 * MIB), "");
    json_auto_t *request = json_pack("{s:s,s:s}", "request", "echo", "text", large);
    json_auto_t *reply = home_ask(home, "G", request, 0, &error);
    assert_true(json_equal(request, reply));
    assert_fails(home_tell(home, "G", "other", 0, &error), &error, ERROR_FAILED, "bad ? name");
    assert_string_equal(error.hint, "The remedy");
    request_server_close(server);
    assert_fails(home_tell(home, "G", "echo", 0, &error), &error, ERROR_TRANSIENT, "not running");
}

static void a_collector_writes_only_a_free_trail_in_dirdat(UNUSED void **state) {
    AUTO_HOME *home = make_home(".");
    struct error error;
    struct group group = {.name = "CRT", .kind = GROUP_EXTRACT, .output = "dirdat/lt"};
    assert_ok(registry_add(home, &group, &error), &error);
    const char *outside[] = {"dirdat/../dirprm/x", "/tmp/x", "dirdat/a/b", "dirdat/", "dirdat/a b"};
    for (size_t i = 0; i < COUNT_OF(outside); i++)
        assert_fails(registry_add_collector(home, outside[i], &group, &error), &error, ERROR_FAILED,
                     "directly under dirdat");
    assert_fails(registry_add_collector(home, "./dirdat/lt", &group, &error), &error, ERROR_FAILED,
                 "already written by CRT");
    const char *spellings[] = {"./dirdat/rt", "dirdat//rt"};
    for (size_t i = 0; i < COUNT_OF(spellings); i++) {
        assert_ok(registry_add_collector(home, spellings[i], &group, &error), &error);
        assert_string_equal(group.name, "CRT_2");
    }
}

static void a_damaged_checkpoint_is_refused(UNUSED void **state) {
    AUTO_HOME *home = make_home(".");
    struct error error;
    struct mark mark = {.trail = {.identity = 7, .file = 3}};
    assert_ok(home_write_checkpoint(home, "G", &mark, &error), &error);
    AUTO_BUFFER bytes = {};
    assert_ok(file_read("dirchk/G.cpt", KIB, &bytes, &error), &error);
    bytes.data[bytes.size / 2] ^= 1;
    assert_ok(file_replace("dirchk/G.cpt", bytes.data, bytes.size, &error), &error);
    assert_fails(home_read_checkpoint(home, "G", &mark, &error), &error, ERROR_DAMAGED, "G.cpt");
}

static void the_event_log_rotates_when_it_is_large(UNUSED void **state) {
    AUTO_HOME *home = make_home(".");
    for (int round = 0; round < 12; round++) {
        assert_int_equal(mknod("ggserr.log", S_IFREG | 0600, 0), 0);
        report_limit_events(home);
        assert_int_equal(truncate("ggserr.log", 11 * MIB), 0);
        report_limit_events(home);
    }
    assert_int_equal(access("ggserr.log.9", F_OK), 0);
    assert_int_not_equal(access("ggserr.log.10", F_OK), 0);
}

static void passwords_are_masked_in_every_spelling(UNUSED void **state) {
    const char *cases[][2] = {
        {"USERID u, PASSWORD s3, ALIAS a", "USERID u, PASSWORD ******** ALIAS a"},
        {"password \"a b\" x", "password ******** x"},
        {"host=h password='a\\' b' port=1", "host=h password=******** port=1"},
        {"postgres://u:p@ss@h:1/d", "postgres://u:********@h:1/d"},
        {"'password=''a b'' port=1' x", "'password=******** port=1' x"},
        {"'password=a' PASSWORD 'b'' c' x", "'password=******** PASSWORD ******** x"},
        {"postgres://u@h:1/d", "postgres://u@h:1/d"},
        {"userid gg/s3@shop", "userid gg/********@shop"},
        {"SETENV (PGPASSWORD = \"s3\")", "SETENV (PGPASSWORD = ********"},
        {"TABLE public.passwords;", "TABLE public.passwords;"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        AUTO_BUFFER masked = {};
        report_mask(cases[i][0], &masked);
        assert_string_equal(buffer_text(&masked), cases[i][1]);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        folder_test(a_writer_killed_at_any_instant_leaves_a_whole_status),
        folder_test(many_tables_keep_their_counts_and_places),
        folder_test(requests_carry_large_bodies_and_errors_down_long_paths),
        folder_test(a_collector_writes_only_a_free_trail_in_dirdat),
        folder_test(a_damaged_checkpoint_is_refused),
        folder_test(the_event_log_rotates_when_it_is_large),
        cmocka_unit_test(passwords_are_masked_in_every_spelling),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
