#include "control/manager/manager.h"

#include "control/cli/verb.h"
#include "control/http/services.h"

static bool run_manager(const struct arguments *arguments, struct error *error) {
    AUTO_HOME *home = home_open(arguments->home, true, error);
    struct manager *manager = home != NULL ? manager_open(home, error) : NULL;
    if (manager == NULL)
        return false;
    struct manager_options options = {.services = &operator_services,
                                      .console = !arguments_has(arguments, "quiet")};
    bool stopped = manager_run(manager, &options, error);
    manager_close(manager, stopped ? NULL : error);
    return stopped;
}

const struct verb verb_manager = {
    .name = "manager",
    .summary = "Run the Manager in the foreground on the home's parameter files",
    .description =
        "SIGINT and SIGTERM stop the Manager alone. Its groups keep running, and the\n"
        "next Manager finds them again.",
    .options =
        (const struct verb_option[]){
            {.name = "quiet", .help = "Do not show events; they are in ggserr.log"},
            {},
        },
    .run = run_manager,
};
