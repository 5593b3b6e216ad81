#include "control/monitor/child.h"

#include "dataplane/base/clock.h"
#include "dataplane/base/file.h"

#include <errno.h>
#include <signal.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#define OUTPUT_LIMIT (64 * KIB)
#define END_CHECK_INTERVAL (5 * MILLISECOND)

static int spawn(const struct child *child, int input, int output, pid_t *process) {
    posix_spawn_file_actions_t files;
    posix_spawn_file_actions_init(&files);
    posix_spawn_file_actions_addchdir_np(&files, child->folder);
    posix_spawn_file_actions_adddup2(&files, input, STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&files, output, STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&files, output, STDERR_FILENO);
    posix_spawn_file_actions_addclosefrom_np(&files, STDERR_FILENO + 1);
    sigset_t ignored_here;
    sigemptyset(&ignored_here);
    sigaddset(&ignored_here, SIGPIPE);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigdefault(&attributes, &ignored_here);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGDEF);
    int failure = posix_spawn(process, child->words[0], &files, &attributes, child->words, environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&files);
    return failure;
}

static bool await_end(const struct child *child, pid_t process, struct error *error) {
    int64_t deadline = clock_steady() + child->patience;
    int status = 0;
    while (waitpid(process, &status, WNOHANG) == 0) {
        if (clock_steady() >= deadline || (child->stop != NULL && stop_requested(child->stop))) {
            kill(-process, SIGKILL);
            waitpid(process, NULL, 0);
            return error_set(error, ERROR_TRANSIENT, "it did not end in time, and was killed");
        }
        usleep(END_CHECK_INTERVAL);
    }
    return status == 0 || error_set(error, ERROR_FAILED, "it ended with %s %d",
                                    WIFSIGNALED(status) ? "signal" : "status",
                                    WIFSIGNALED(status) ? WTERMSIG(status) : WEXITSTATUS(status));
}

/* Files in memory stand in for pipes, so that neither side can block the other. */
bool child_run(const struct child *child, struct buffer *output, struct error *error) {
    AUTO_CLOSE int given = memfd_create("input", MFD_CLOEXEC);
    AUTO_CLOSE int taken = memfd_create("output", MFD_CLOEXEC);
    pid_t process = 0;
    if (given < 0 || taken < 0 || pwrite(given, child->input, strlen(child->input), 0) < 0 ||
        (errno = spawn(child, given, taken, &process)) != 0)
        return error_system(error, "cannot start %s", child->words[0]);
    bool succeeded = await_end(child, process, error);
    ssize_t size = pread(taken, buffer_reserve(output, OUTPUT_LIMIT), OUTPUT_LIMIT, 0);
    output->size += (size_t)MAX(size, 0);
    return succeeded;
}
