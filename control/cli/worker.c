/* The hidden verb by which the Manager runs an Extract or a Replicat. */
#include "control/workers/worker.h"

#include "control/cli/verb.h"

static bool run_group(struct worker *worker, struct error *error) {
    if (worker->group.kind == GROUP_EXTRACT)
        return extract_run(worker, error);
    if (worker->group.kind == GROUP_REPLICAT)
        return replicat_run(worker, error);
    return error_set(error, ERROR_FAILED, "%s does not run as a process", worker->group.name);
}

static bool run_worker(const struct arguments *arguments, struct error *error) {
    const char *name = arguments->operands[0];
    AUTO_HOME *home = home_open(arguments->home, false, error);
    if (home == NULL)
        return false;
    worker_process_begin(home, name, NULL);
    struct worker *worker = worker_open(home, name, error);
    if (worker == NULL)
        return false;
    worker_process_stop_on_signal(worker->stop);
    bool stopped = run_group(worker, error);
    worker_process_stop_on_signal(NULL);
    worker_close(worker, stopped ? NULL : error);
    return stopped;
}

const struct verb verb_worker = {
    .name = "worker",
    .operands = "GROUP",
    .least_operands = 1,
    .most_operands = 1,
    .description = "Runs one group in the foreground, as the Manager does.",
    .run = run_worker,
};
