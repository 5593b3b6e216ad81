/* The main of `strait-link`, which the Manager starts. It is the only program that links DPDK. */
#include "control/cli/verb.h"
#include "control/workers/link/process.h"
#include "control/workers/worker.h"

#include <sys/prctl.h>
#include <sys/resource.h>

#define TIMER_SLACK_NANOSECONDS 5000

static void prepare_process(void) {
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
        files.rlim_cur = files.rlim_max;
        setrlimit(RLIMIT_NOFILE, &files);
    }
    /* The usual slack would double a DPDK port's shortest nap. */
    prctl(PR_SET_TIMERSLACK, TIMER_SLACK_NANOSECONDS);
}

static bool run(const struct arguments *arguments, struct error *error) {
    struct home *home = home_open(arguments->home, false, error);
    if (home == NULL)
        return false;
    struct stop *stop = stop_new();
    worker_process_begin(home, LINK_NAME, stop);
    prepare_process();
    return link_run(home, stop, error);
}

static const struct verb verb_link = {
    .name = "strait-link",
    .summary = "Run a home's pumps and collectors; the Manager starts this",
    .run = run,
};

int main(int count, char **words) {
    return verb_main(count, words, &verb_link);
}
