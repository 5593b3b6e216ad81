#include "control/cli/reversal.h"
#include "control/cli/verb.h"
#include "control/home/presence.h"
#include "control/manager/process.h"
#include "control/manager/removal.h"
#include "dataplane/base/file.h"

#include <stdio.h>

static bool run_remove(const struct arguments *arguments, struct error *error) {
    AUTO_HOME *home = home_open(arguments->home, false, error);
    if (home == NULL)
        return false;
    process_stop(home, MANAGER_NAME);
    if (!presence_record(home, MANAGER_NAME, NULL, error))
        return false;
    AUTO_CLOSE int lock = presence_hold(home, MANAGER_NAME, error);
    bool force = arguments_has(arguments, "force");
    if (lock < 0 || !process_stop_all(home, error) || (!reversal_complete(home, error) && !force) ||
        !removal_of_all(home, force, error))
        return false;
    printf(
        "Stopped, and removed what this instance added to its databases%s.\n"
        "Replicated tables and their rows stay. Changes that had not arrived were not applied.\n",
        force ? ", where they could be reached" : "");
    return true;
}

const struct verb verb_remove = {
    .name = "remove",
    .summary = "Stop, and take away what Strait added to the databases",
    .description =
        "Drops the replication slot, the publication and Strait's own tables, and lifts a\n"
        "cutover's fence. In the home of "
        "\"send\" that is the source's side, and in the home of \"receive\" the target's. A home\n"
        "made by those verbs or \"replicate\" also loses its trails, and can be used afresh.\n"
        "Changes that are on their way are dropped: run \"strait wait\" first.",
    .options =
        (const struct verb_option[]){
            {.name = "force", .help = "Go on past a database that cannot be reached"},
            {0},
        },
    .run = run_remove,
};
