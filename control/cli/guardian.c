#include "control/cli/guardian.h"

#include "dataplane/base/file.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

/* A signal handler can reach nothing but globals. Set once, at start-up. */
static int line = -1;
static pid_t child;

static void handle_signals(void (*handler)(int)) {
    static const int numbers[] = {SIGINT, SIGTERM, SIGHUP, SIGALRM};
    struct sigaction action = {.sa_handler = handler};
    sigfillset(&action.sa_mask);
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        sigaction(numbers[i], &action, NULL);
}

static void release(void) {
    close(line);
    waitpid(child, NULL, 0);
}

/* The work may be deep in a wait that nothing else would end. */
static void on_signal(int number) {
    const char *text = number == SIGALRM ? "strait: timed out\n" : "strait: interrupted\n";
    (void)!write(STDERR_FILENO, text, strlen(text));
    release();
    _exit(1);
}

static void tell(char word) {
    (void)!write(line, &word, 1);
}

static bool await_verdict(int orders) {
    bool armed = false;
    for (char word; read(orders, &word, 1) == 1;)
        armed = word != 0;
    return armed;
}

bool guardian_start(guardian_duty *undo, const void *context, struct error *error) {
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return error_system(error, "cannot make a pipe");
    signal(SIGPIPE, SIG_IGN);
    handle_signals(SIG_IGN);
    child = fork();
    if (child == 0) {
        setsid();
        close(ends[1]);
        if (await_verdict(ends[0]))
            undo(context);
        _exit(0);
    }
    line = ends[1];
    close(ends[0]);
    if (child < 0)
        return error_system(error, "cannot start a process");
    handle_signals(on_signal);
    return true;
}

void guardian_arm(void) {
    tell(1);
}

void guardian_disarm(void) {
    handle_signals(SIG_IGN);
    tell(0);
}

void guardian_end(void) {
    handle_signals(SIG_IGN);
    release();
}
