#include "control/manager/process.h"

#include "control/home/presence.h"
#include "control/home/registry.h"
#include "dataplane/base/clock.h"
#include "dataplane/base/file.h"
#include "dataplane/base/log.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <signal.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#define STOP_PATIENCE (10 * SECOND)
/* The kernel tells no one when another process's lock goes. */
#define END_CHECK_INTERVAL (2 * MILLISECOND)

static char *output_path(const struct home *home, const char *name) {
    return home_path(home, "dirpcs/%s.out", name);
}

static int spawn(char *const *words, const char *output, bool own_session, pid_t *child) {
    posix_spawn_file_actions_t files;
    posix_spawn_file_actions_init(&files);
    posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawn_file_actions_addopen(&files, STDOUT_FILENO, output,
                                     O_WRONLY | O_CREAT | O_TRUNC | O_APPEND, 0600);
    posix_spawn_file_actions_adddup2(&files, STDOUT_FILENO, STDERR_FILENO);
    posix_spawn_file_actions_addclosefrom_np(&files, STDERR_FILENO + 1);

    /* A worker shares the terminal's signals, and must not die of one before it ignores them. */
    sigset_t blocked;
    sigemptyset(&blocked);
    if (!own_session) {
        sigaddset(&blocked, SIGINT);
        sigaddset(&blocked, SIGHUP);
    }
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &blocked);
    posix_spawnattr_setflags(
        &attributes, (short)(POSIX_SPAWN_SETSIGMASK | (own_session ? POSIX_SPAWN_SETSID : 0)));

    int failure = posix_spawn(child, words[0], &files, &attributes, words, environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&files);
    return failure;
}

pid_t process_start(struct home *home, const char *name, struct error *error) {
    char self[PATH_MAX] = "";
    if (readlink("/proc/self/exe", self, sizeof self - 1) < 0) {
        error_system(error, "cannot find Strait's programs through /proc");
        return -1;
    }
    bool is_link = strcmp(name, LINK_NAME) == 0, is_manager = strcmp(name, MANAGER_NAME) == 0;
    AUTO_FREE char *program = memory_printf("%s/strait%s", dirname(self), is_link ? "-link" : "");
    AUTO_FREE char *output = output_path(home, name);
    char *folder = (char *)home_folder(home);
    char *const link[] = {program, "--home", folder, NULL};
    char *const manager[] = {program, "manager", "--home", folder, "--quiet", NULL};
    char *const worker[] = {program, "worker", "--home", folder, (char *)name, NULL};
    pid_t child = -1;
    errno = spawn(is_link ? link : is_manager ? manager : worker, output, is_manager, &child);
    if (errno == 0)
        return child;
    error_system(error, "cannot start %s", program);
    return -1;
}

void process_explain_exit(struct home *home, const char *name, int status, struct error *error) {
    AUTO_FREE char *path = output_path(home, name);
    AUTO_BUFFER output = {};
    file_read(path, 64 * KIB, &output, error);
    const char *text = buffer_text(&output);
    error_set(error, ERROR_FAILED, "the process ended as it started, with %s %d: %.*s",
              WIFSIGNALED(status) ? "signal" : "status",
              WIFSIGNALED(status) ? WTERMSIG(status) : WEXITSTATUS(status),
              (int)strcspn(text, "\n"), text);
    error_hint(error, "Its output is in %s.", path);
}

bool process_signal(struct home *home, const char *name, int signal) {
    struct presence_state state;
    presence_read(home, name, &state);
    return state.alive && state.status.pid > 0 && kill(state.status.pid, signal) == 0;
}

/* Sends the signal, unless it is 0, as soon as the process has published its id. */
static bool await_end(struct home *home, const char *name, int signal, int64_t deadline) {
    for (;; usleep(END_CHECK_INTERVAL)) {
        struct presence_state state;
        presence_read(home, name, &state);
        if (!state.alive || clock_steady() >= deadline)
            return !state.alive;
        if (signal != 0 && process_signal(home, name, signal))
            signal = 0;
    }
}

bool process_await_end(struct home *home, const char *name, int64_t deadline) {
    return await_end(home, name, 0, deadline);
}

static void finish(struct home *home, const char *name, bool signalled, int64_t deadline) {
    if (!await_end(home, name, signalled ? 0 : SIGTERM, deadline)) {
        log_warning(EVENT_STOPPED, "%s did not stop within %ld seconds, and is killed", name,
                    STOP_PATIENCE / SECOND);
        await_end(home, name, SIGKILL, clock_steady() + STOP_PATIENCE);
    }
    struct presence_state state;
    presence_read(home, name, &state);
    struct error ignored;
    if (state.killed)
        presence_record(home, name, NULL, &ignored);
}

void process_stop(struct home *home, const char *name) {
    finish(home, name, false, clock_steady() + STOP_PATIENCE);
}

bool process_stop_all(struct home *home, struct error *error) {
    AUTO_GROUPS groups = {};
    if (!registry_list(home, &groups, error))
        return false;
    int64_t deadline = clock_steady() + STOP_PATIENCE;
    AUTO_FREE bool *signalled = memory_zeroed(groups.count, sizeof *signalled);
    for (size_t i = 0; i < groups.count; i++) {
        enum group_kind kind = groups.items[i].kind;
        signalled[i] = kind == GROUP_PUMP || kind == GROUP_COLLECTOR ||
                       process_signal(home, groups.items[i].name, SIGTERM);
    }
    finish(home, LINK_NAME, false, deadline);
    for (size_t i = 0; i < groups.count; i++)
        finish(home, groups.items[i].name, signalled[i], deadline);
    return true;
}

bool process_hold(struct home *home, const char *group, bool held, struct error *error) {
    AUTO_FREE char *name = memory_printf("%s.held", group);
    return process_is_held(home, group) == held ||
           registry_set(home, name, held ? "yes" : NULL, error);
}

bool process_is_held(struct home *home, const char *group) {
    AUTO_FREE char *name = memory_printf("%s.held", group);
    AUTO_FREE char *value = NULL;
    struct error ignored;
    return registry_setting(home, name, &value, &ignored) && value != NULL;
}
