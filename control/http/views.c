/* The routes that show the home as a whole. */
#include "control/home/events.h"
#include "control/http/route.h"
#include "control/monitor/dials.h"
#include "control/monitor/health.h"
#include "control/monitor/metrics.h"
#include "control/monitor/snapshot.h"

#define EVENT_BYTES (32 * KIB)

static const uint8_t page[] = {
#embed "page/index.html"
};
static const uint8_t style[] = {
#embed "page/page.css"
};
static const uint8_t script[] = {
#embed "page/page.js"
};

json_t *view_page(struct exchange *exchange, UNUSED struct error *error) {
    if (strcmp(exchange->path, "/page.css") == 0)
        buffer_append(&exchange->reply, style, sizeof style);
    else if (strcmp(exchange->path, "/page.js") == 0)
        buffer_append(&exchange->reply, script, sizeof script);
    else
        buffer_append(&exchange->reply, page, sizeof page);
    return json_object();
}

/* It needs no token, so it gives no reasons. */
json_t *view_health(struct exchange *exchange, struct error *error) {
    json_auto_t *snapshot = snapshot_take(exchange->site->home, false, error);
    AUTO_BUFFER reasons = {};
    enum health health =
        snapshot != NULL ? health_judge(snapshot, &usual_thresholds, &reasons) : HEALTH_UNKNOWN;
    exchange->status = health >= HEALTH_CRITICAL ? STATUS_UNAVAILABLE : STATUS_OK;
    return json_pack("{s:s}", "health", health_name(health));
}

json_t *view_metrics(struct exchange *exchange, struct error *error) {
    json_t *snapshot = view_status(exchange, error);
    if (snapshot != NULL)
        metrics_write(snapshot, &exchange->reply);
    return snapshot;
}

json_t *view_status(struct exchange *exchange, struct error *error) {
    return snapshot_take(exchange->site->home, true, error);
}

json_t *view_history(struct exchange *exchange, UNUSED struct error *error) {
    return history_read(exchange->site->history);
}

json_t *view_events(struct exchange *exchange, UNUSED struct error *error) {
    json_t *list = json_array();
    struct events *events = events_open(exchange->site->home, EVENT_BYTES);
    for (struct logged_event event; events_next(events, &event);)
        json_array_append_new(list, events_describe(&event));
    events_close(events);
    return list;
}

json_t *view_settings(struct exchange *exchange, struct error *error) {
    return dials_turn(exchange->site->home, NULL, NULL, error);
}

json_t *view_tune(struct exchange *exchange, struct error *error) {
    return dials_turn(exchange->site->home, exchange->name,
                      request_member(exchange->input, "value"), error);
}
