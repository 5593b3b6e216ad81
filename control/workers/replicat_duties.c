#include "control/workers/replicat_duties.h"

#include "control/home/presence.h"
#include "control/home/registry.h"
#include "control/workers/order.h"
#include "control/workers/setup.h"
#include "dataplane/base/clock.h"
#include "dataplane/trail/feed.h"
#include "dataplane/trail/files.h"
#include "drivers/admin.h"

#include <poll.h>

#define FINISH_CHECK_INTERVAL (100 * MILLISECOND)

static bool is_special_run(const struct worker *worker) {
    return worker->group.task || worker->config->replicat.special_run;
}

bool replicat_choose_input(struct worker *worker, struct error *error) {
    const char *named = worker->config->replicat.input;
    if (named == NULL || !is_special_run(worker))
        return true;
    AUTO_FREE char *name = home_trail_name(worker->home, named);
    AUTO_FREE char *path = home_path(worker->home, "%s", name);
    text_format(worker->group.input, sizeof worker->group.input, "%s", path);
    return registry_update(worker->home, &worker->group, error);
}

struct search {
    struct worker *worker;
    struct order order;
    struct trail_feed *feed;
    bool matters; /* the open transaction has something for this Replicat */
    bool found;
};

static bool is_reached(const struct order *order, struct source_position position, int64_t time,
                       bool exclusive) {
    return !order->skips_one && time >= order->from_time &&
           source_position_compare(position, order->from_source) >= (exclusive ? 1 : 0);
}

static void consider(struct search *search, const struct record *record) {
    struct order *order = &search->order;
    const struct transaction *transaction = trail_feed_transaction(search->feed);
    if (record->kind == RECORD_BEGIN) {
        search->matters = false;
        search->found =
            is_reached(order, transaction->position, transaction->time, order->after_source);
    } else if (record->kind != RECORD_COMMIT) {
        search->matters |= record->table == NULL ||
                           selection_takes(&search->worker->endpoint.selection, record->table);
    } else if (order->skips_one && search->matters) {
        search->found = true;
        log_warning(EVENT_COMMAND, "SKIPTRANSACTION has skipped transaction %lu, at %s",
                    transaction->xid,
                    driver_for(search->worker->endpoint.connection)
                        ->format_position(transaction->position)
                        .text);
    }
}

static bool await_trail(struct search *search, struct error *error) {
    struct worker *worker = search->worker;
    if (search->order.skips_one) {
        search->order.skips_one = false;
        return order_write(worker->home, worker->group.name, &search->order, error) &&
               error_refuse(error, "start it without that option",
                            "SKIPTRANSACTION finds no transaction to skip");
    }
    worker_running(worker);
    counters_activity(worker->counters, "waiting for the trail to reach its starting point");
    struct pollfd watched[] = {{.fd = trail_feed_descriptor(search->feed), .events = POLLIN},
                               {.fd = stop_descriptor(worker->stop), .events = POLLIN}};
    poll(watched, COUNT_OF(watched), -1);
    return true;
}

static bool advance(struct search *search, struct error *error) {
    if (stop_requested(search->worker->stop))
        return error_set(error, ERROR_TRANSIENT, "stopped on request");
    struct record record;
    enum feed_step step = trail_feed_next(search->feed, &record, error);
    const struct mark *mark = trail_feed_mark(search->feed);
    if (step == FEED_RECORD)
        consider(search, &record);
    else if (step == FEED_MARK)
        search->found = is_reached(&search->order, mark->source, mark->time, true);
    return step != FEED_FAILED && (step != FEED_DRY || await_trail(search, error));
}

/* Moves `place` to the first transaction that the order does not pass over. */
static bool seek(struct worker *worker, const struct order *order, struct mark *place,
                 struct error *error) {
    struct catalog *catalog = catalog_new();
    struct search search = {.worker = worker, .order = *order};
    search.feed = trail_feed_open(worker->group.input, place, catalog, NULL, error);
    while (search.feed != NULL && !search.found && advance(&search, error))
        continue;
    if (search.found)
        *place = *trail_feed_mark(search.feed);
    counters_activity(worker->counters, "%s", "");
    trail_feed_close(search.feed);
    catalog_free(catalog);
    return search.found;
}

static bool locate(const char *trail, struct trail_position *place, struct error *error) {
    struct mark head;
    if (!trail_head(trail, &head, error))
        return false;
    if (head.trail.file > place->file ||
        (head.trail.file == place->file && head.trail.offset >= place->offset &&
         head.trail.identity != 0))
        return trail_locate(trail, place->file, place->offset, place, error);
    error_set(error, ERROR_TRANSIENT, "trail %s has not reached EXTSEQNO %u, EXTRBA %u", trail,
              place->file, place->offset);
    return error_hint(error, "To apply all of it instead, ALTER the Replicat to EXTSEQNO 0");
}

bool replicat_reposition(struct worker *worker, struct error *error) {
    const char *name = worker->group.name;
    const struct admin_driver *admin = driver_for(worker->endpoint.connection)->admin;
    struct order order;
    if (!order_read(worker->home, name, &order, error))
        return false;
    if (order_is_empty(&order))
        return true;
    struct mark place = order.place;
    if (order_awaits_trail(&order) && !locate(worker->group.input, &place.trail, error))
        return false;
    if (!order.moves && !admin->read_position(&worker->endpoint, &place, error))
        return false;
    order.moves = false;
    if (!order_is_empty(&order) && !seek(worker, &order, &place, error))
        return false;
    /* The order becomes a plain place first, so that a crash cannot skip a second transaction. */
    if (!order_write(worker->home, name, &(struct order){.moves = true, .place = place}, error) ||
        !admin->write_position(&worker->endpoint, &place, error) ||
        !home_write_checkpoint(worker->home, name, &place, error))
        return false;
    counters_edit(worker->counters)->done = place;
    counters_publish(worker->counters);
    log_info(EVENT_COMMAND, "positioned at EXTSEQNO %u, EXTRBA %u", place.trail.file,
             place.trail.offset + place.trail.index);
    return order_write(worker->home, name, &(struct order){}, error);
}

static bool is_being_written(struct worker *worker) {
    AUTO_GROUPS writers = {};
    struct error ignored;
    if (!registry_writers(worker->home, worker->group.input, &writers, &ignored))
        return true;
    if (writers.count == 0 || (writers.items[0].kind == GROUP_EXTRACT && !writers.items[0].task))
        return false;
    struct presence_state writer;
    presence_read(worker->home, writers.items[0].name, &writer);
    return writer.alive &&
           (writers.items[0].kind == GROUP_EXTRACT || writer.status.phase != GROUP_RETRYING ||
            writer.status.error.code == ERROR_NO_SPACE);
}

static bool is_finished(struct worker *worker, const struct mark *read) {
    struct group_status status;
    counters_status(worker->counters, &status);
    if (status.progress.loading || read->trail.identity == 0)
        return false;
    if (!is_special_run(worker))
        return status.done.time >= status.started;
    return source_position_compare(status.done.source, read->source) >= 0 &&
           trail_position_compare(status.done.trail, read->trail) >= 0 && !is_being_written(worker);
}

void replicat_stop_if_finished(struct worker *worker, const struct mark *read, int64_t *patience) {
    if (!is_special_run(worker) && !worker->config->end_at_runtime)
        return;
    *patience = MIN(*patience, FINISH_CHECK_INTERVAL);
    if (is_finished(worker, read))
        stop_request(worker->stop);
}

bool replicat_may_run(struct worker *worker, struct error *error) {
    AUTO_FREE char *setting = memory_printf(PROMOTED_SETTING, worker->group.name);
    AUTO_FREE char *promoted = NULL;
    return registry_setting(worker->home, setting, &promoted, error) &&
           (promoted == NULL ||
            error_refuse(error, "run `strait remove`; docs/failover.md describes the way back",
                         "the target has been promoted by `strait cutover --source-lost`"));
}
