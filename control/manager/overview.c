#include "control/manager/overview.h"

#include "control/home/registry.h"
#include "control/manager/meter.h"
#include "dataplane/base/clock.h"
#include "dataplane/trail/files.h"

#define MANAGER_PATIENCE (2 * SECOND)

static void view_group(struct home *home, const json_t *measured, struct group_view *view) {
    presence_read(home, view->group.name, &view->state);
    struct counters *counters = presence_counters(home, view->group.name);
    for (enum counter counter = 0; counters != NULL && counter < COUNTER_COUNT; counter++) {
        view->values[counter] = counters_get(counters, counter);
        view->rates[counter] = json_number_value(json_object_get(measured, counter_name(counter)));
    }
    counters_close(counters);
    struct error ignored; /* a reader that cannot find its place says so itself */
    if (view->group.input[0] != '\0')
        trail_backlog(view->group.input, view->state.status.done.trail, &view->backlog, &ignored);
    view->lag = meter_lag(view->values, &view->group, &view->state);
}

bool overview_take(struct home *home, struct overview *overview, struct error *error) {
    *overview = (struct overview){};
    AUTO_GROUPS groups = {};
    if (!registry_list(home, &groups, error))
        return false;
    presence_read(home, MANAGER_NAME, &overview->manager);
    presence_read(home, LINK_NAME, &overview->link);
    struct error ignored;
    json_auto_t *reply = home_tell(home, MANAGER_NAME, "status", MANAGER_PATIENCE, &ignored);
    overview->port = (int)json_integer_value(json_object_get(reply, "port"));
    text_format(overview->url, sizeof overview->url, "%s", request_member(reply, "url"));
    overview->groups = memory_zeroed(groups.count, sizeof *overview->groups);
    overview->count = groups.count;
    for (size_t i = 0; i < groups.count; i++) {
        overview->groups[i].group = groups.items[i];
        view_group(home, json_object_get(json_object_get(reply, "rates"), groups.items[i].name),
                   &overview->groups[i]);
    }
    return true;
}

void overview_free(struct overview *overview) {
    free(overview->groups);
}

int64_t overview_checkpoint_lag(const struct group_view *view) {
    return view->state.alive || view->backlog > 0 ? view->lag : (int64_t)view->values[COUNTER_LAG];
}
