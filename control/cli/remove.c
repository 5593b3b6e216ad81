#include "control/cli/blueprint.h"
#include "control/cli/reversal.h"
#include "control/cli/verb.h"
#include "control/cli/wait.h"
#include "control/home/presence.h"
#include "control/manager/process.h"
#include "control/manager/removal.h"
#include "control/workers/setup.h"
#include "dataplane/base/file.h"

#include <stdio.h>
#include <unistd.h>

static bool has_started(const struct home *home, const char *extract) {
    AUTO_FREE char *state = setup_state_path(home, extract);
    return access(state, F_OK) == 0;
}

/* Until a later peer is captured, only the first takes writes to what they share. And once a
 * removal has begun, with the first, a start would be a first start. */
static bool have_peers_written(struct home *home) {
    bool later = false;
    for (size_t place = 2; place <= PEER_LIMIT; place++) {
        AUTO_FREE char *extract = memory_printf(EXTRACT_NAME "%zu", place);
        later |= has_started(home, extract);
    }
    return later && has_started(home, EXTRACT_NAME) && blueprint_is_both_ways(home);
}

/* No peer would be left with all the writes, so they are exchanged first. A Manager of its own
 * starts every group, whichever were running. */
static bool exchange_last_changes(struct home *home, struct error *error) {
    printf("Bringing the peers up to date with each other first.\n");
    fflush(stdout);
    bool exchanged = process_stop_all(home, error) &&
                     process_start(home, MANAGER_NAME, error) >= 0 &&
                     wait_while_healthy(home_folder(home), error);
    process_stop(home, MANAGER_NAME);
    if (exchanged)
        return true;
    struct error cause = *error;
    process_stop_all(home, &cause);
    AUTO_FREE char *remedy = memory_text(error->hint);
    error_wrap(error,
               "stopped, but removed nothing, since the peers may lack each other's changes");
    return error_hint(error, "Mend that, or add --force to give those changes up.%s%s",
                      remedy[0] != '\0' ? " To mend it: " : "", remedy);
}

static bool run_remove(const struct arguments *arguments, struct error *error) {
    AUTO_HOME *home = home_open(arguments->home, false, error);
    if (home == NULL)
        return false;
    process_stop(home, MANAGER_NAME);
    bool force = arguments_has(arguments, "force"), exchanges = !force && have_peers_written(home);
    if ((exchanges && !exchange_last_changes(home, error)) ||
        !presence_record(home, MANAGER_NAME, NULL, error))
        return false;
    AUTO_CLOSE int lock = presence_hold(home, MANAGER_NAME, error);
    if (lock < 0 || !process_stop_all(home, error) || (!reversal_complete(home, error) && !force) ||
        !removal_of_all(home, force, error))
        return false;
    printf(
        "Stopped, and removed what this instance added to its databases%s.\n"
        "Replicated tables and their rows stay.%s\n",
        force ? ", where they could be reached" : "",
        exchanges ? "" : " Changes that had not arrived were not applied.");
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
        "Changes that are on their way are dropped: run \"strait wait\" first. With --both-ways\n"
        "they are applied, even if the instance had stopped, or else nothing is removed.",
    .options =
        (const struct verb_option[]){
            {.name = "force",
             .help = "Go on past a database that cannot be reached, and wait for no peer"},
            {},
        },
    .run = run_remove,
};
