#include "control/workers/peer.h"

#include "control/home/registry.h"
#include "control/workers/setup.h"
#include "dataplane/base/clock.h"

#define LOOK_AGAIN_AFTER (10 * MILLISECOND)

static bool check_loads(UNUSED void *context, const struct endpoint *endpoint,
                        const struct config *config, struct error *error) {
    return config->extract.load.enabled ||
           error_refuse(error, "Leave out AFTER if this database has its rows already.",
                        "%s has no INITIALLOAD", endpoint->group);
}

/* Whatever keeps the other groups from getting there is for them to report. */
static bool await_targets(struct worker *worker, const struct group *first) {
    struct downstream *downstream = downstream_open(worker->home, first->output);
    struct source_position mark;
    bool marked = false, loaded = false;
    while (!loaded && stop_sleep(worker->stop, LOOK_AGAIN_AFTER)) {
        struct error ignored;
        json_auto_t *reply =
            marked ? NULL : home_tell(worker->home, first->name, "source.mark", SECOND, &ignored);
        marked |= reply != NULL && source_position_parse(request_member(reply, "position"), &mark);
        struct progress progress;
        downstream_read(downstream, &progress);
        loaded = marked && !progress.loading &&
                 source_position_compare(progress.applied.source, mark) >= 0;
    }
    downstream_close(downstream);
    return loaded;
}

bool peer_await_load(struct worker *worker, struct error *error) {
    struct group first;
    if (!registry_find(worker->home, worker->endpoint.peering.first, &first, error) ||
        !setup_visit(worker->home, &first, check_loads, NULL, error))
        return error_wrap(error, "LATESTWINS AFTER");
    counters_activity(worker->counters, "waiting for the load of %s", first.name);
    bool loaded = await_targets(worker, &first);
    counters_activity(worker->counters, "%s", "");
    return loaded || error_set(error, ERROR_TRANSIENT, "stopped on request");
}
