#include "control/workers/extract_duties.h"

#include "control/home/registry.h"
#include "control/workers/order.h"
#include "control/workers/setup.h"
#include "dataplane/base/clock.h"
#include "dataplane/trail/files.h"
#include "drivers/admin.h"

#include <stdatomic.h>
#include <unistd.h>

/* A tick comes between any two transactions, and most of what it looks at changes seldom. */
#define LOOK_INTERVAL (20 * MILLISECOND)
#define ROLLOVER_PATIENCE (5 * SECOND)

struct duties {
    struct worker *worker;
    struct order order;
    uint32_t first_file;
    struct source_position skipped_to; /* where skipping up to the order's time ended */
    int64_t began, looked_at;
    atomic_bool rollover_wanted;
    bool has_skipped, load_finished;
    struct stop *ending;
    pthread_t watcher;
};

static uint32_t current_file(const struct worker *worker) {
    struct mark head = {};
    struct error ignored;
    trail_head(worker->group.output, &head, &ignored);
    return head.trail.file;
}

char *duties_trail(const struct worker *worker, const struct output_config *output) {
    char own[PATH_MAX];
    setup_own_trail(worker->group.name, own);
    AUTO_FREE char *name =
        home_trail_name(worker->home, output->remote_host != NULL ? own : output->trail);
    return home_path(worker->home, "%s", name);
}

size_t duties_file_size(const struct worker *worker, const struct output_config *output) {
    if (output->file_size > 0)
        return output->file_size;
    AUTO_FREE char *trail = duties_trail(worker, output);
    AUTO_GROUPS writers = {};
    struct error ignored;
    registry_writers(worker->home, trail, &writers, &ignored);
    return writers.count > 0 ? writers.items[0].file_size : DEFAULT_TRAIL_FILE_SIZE;
}

bool duties_writes_files(const struct worker *worker) {
    return worker->config->extract.outputs[0].single_run;
}

static bool add_own_pump(struct worker *worker, const struct output_config *output,
                         const char *trail, struct error *error) {
    if (strlen(worker->group.name) + strlen(OWN_PUMP_SUFFIX) >= GROUP_NAME_SIZE)
        return error_refuse(error, "give the group a shorter name, or add a pump for it",
                            "the name of an Extract with RMTHOST has at most %zu characters",
                            GROUP_NAME_SIZE - 1 - strlen(OWN_PUMP_SUFFIX));
    struct group pump = {.kind = GROUP_PUMP}, existing;
    text_format(pump.name, sizeof pump.name, "%s" OWN_PUMP_SUFFIX, worker->group.name);
    text_format(pump.input, sizeof pump.input, "%s", trail);
    text_format(worker->group.remote, sizeof worker->group.remote, "%s", output->trail);
    return registry_find(worker->home, pump.name, &existing, error) ||
           registry_add(worker->home, &pump, error);
}

static bool register_output(struct worker *worker, const struct output_config *output,
                            const struct group_list *known, struct error *error) {
    AUTO_FREE char *trail = duties_trail(worker, output);
    if (output->remote_host != NULL && !add_own_pump(worker, output, trail, error))
        return false;
    for (size_t i = 0; i < known->count; i++)
        if (strcmp(known->items[i].output, trail) == 0 &&
            strcmp(known->items[i].remote, worker->group.remote) == 0)
            return true;
    struct group writer = worker->group;
    text_format(writer.output, sizeof writer.output, "%s", trail);
    return registry_update(worker->home, &writer, error);
}

/* A trail that was added and is not in the parameters would stand still unnoticed. */
static bool check_all_written(struct worker *worker, const struct group_list *known,
                              struct error *error) {
    const struct extract_config *config = &worker->config->extract;
    for (const struct group *added = known->items; added < known->items + known->count; added++) {
        bool written = false;
        for (size_t i = 0; i < config->output_count; i++) {
            AUTO_FREE char *trail = duties_trail(worker, &config->outputs[i]);
            written |= strcmp(trail, added->output) == 0;
        }
        if (!written)
            return error_refuse(error, "name it there, or take it away with DELETE EXTTRAIL",
                                "trail %s belongs to %s, but its parameter file does not name it",
                                added->output, added->name);
    }
    return true;
}

static bool register_outputs(struct worker *worker, struct error *error) {
    const struct extract_config *config = &worker->config->extract;
    size_t remote_count = 0;
    for (size_t i = 0; i < config->output_count; i++)
        remote_count += config->outputs[i].remote_host != NULL;
    if (remote_count > 1)
        return error_refuse(error, "write local trails, and add a pump for each",
                            "an Extract sends to at most one remote trail by itself");
    AUTO_GROUPS known = {};
    if (!registry_outputs(worker->home, worker->group.name, &known, error) ||
        !check_all_written(worker, &known, error))
        return false;
    for (size_t i = 0; i < config->output_count; i++)
        if (!register_output(worker, &config->outputs[i], &known, error))
            return false;
    /* The name is left alone, since the threads that answer requests read it. */
    struct group fresh;
    if (!registry_find(worker->home, worker->group.name, &fresh, error))
        return false;
    memcpy(worker->group.output, fresh.output, sizeof fresh.output);
    memcpy(worker->group.remote, fresh.remote, sizeof fresh.remote);
    worker->group.file_size = fresh.file_size;
    return true;
}

static bool forget_source(struct worker *worker, struct error *error) {
    AUTO_FREE char *state = setup_state_path(worker->home, worker->group.name);
    if (!driver_for(worker->endpoint.connection)->remove_source(&worker->endpoint, error))
        return false;
    unlink(state);
    return true;
}

static bool check_registration(struct worker *worker, struct error *error) {
    const struct extract_config *config = &worker->config->extract;
    AUTO_FREE char *state = setup_state_path(worker->home, worker->group.name);
    AUTO_FREE char *setting = memory_printf(REGISTERED_SETTING, worker->group.name);
    AUTO_FREE char *registered = NULL;
    struct mark head;
    if (!registry_setting(worker->home, setting, &registered, error) ||
        !trail_head(worker->group.output, &head, error))
        return false;
    if (head.trail.identity != 0 && access(state, F_OK) != 0 && !config->source_is_table)
        return error_refuse(error,
                            "to go on from now, without the changes in between, run DBLOGIN and "
                            "REGISTER EXTRACT in ggsci",
                            "%s has a trail but is not registered, so it would leave a gap",
                            worker->group.name);
    if (registered == NULL)
        return true;
    /* The slot was made before the parameters asked for a load, which a first start plans. */
    if (config->load.enabled && head.trail.identity == 0 && !forget_source(worker, error))
        return false;
    return setup_forget_registration(worker->home, worker->group.name, error);
}

static void warn_if_long(void *context, const struct open_transaction *transaction) {
    const struct worker *worker = context;
    if (transaction->age >= worker->config->extract.long_transaction)
        log_warning(EVENT_LONG_TRANSACTION,
                    "Long Running Transaction: XID %s, %s, open for %ld seconds; the source keeps "
                    "its WAL until it ends",
                    transaction->id, transaction->owner, transaction->age / SECOND);
}

static bool visit_transactions(struct worker *worker, open_transaction_visitor *visit,
                               void *context, struct error *error) {
    return driver_for(worker->endpoint.connection)
        ->admin->visit_transactions(&worker->endpoint, visit, context, error);
}

static void *watch_transactions(void *context) {
    struct duties *duties = context;
    pthread_setname_np(pthread_self(), "transactions");
    struct worker *worker = duties->worker;
    struct error ignored; /* capture reports a source that is down */
    while (stop_sleep(duties->ending, MAX(worker->config->extract.long_transaction_check, SECOND)))
        visit_transactions(worker, warn_if_long, worker, &ignored);
    return NULL;
}

struct duties *duties_begin(struct worker *worker, struct error *error) {
    struct extract_config *config = &worker->config->extract;
    config->source_is_table |= worker->group.task;
    config->load.enabled |= config->source_is_table;
    struct order order;
    if (!register_outputs(worker, error) || !check_registration(worker, error) ||
        !order_read(worker->home, worker->group.name, &order, error))
        return NULL;
    if (order.from_time != 0 && config->load.enabled) {
        error_refuse(error, "Take INITIALLOAD out of its parameters, or ALTER it to BEGIN NOW.",
                     "an Extract that copies its tables cannot begin at a time");
        return NULL;
    }
    if (worker->group.remote[0] != '\0')
        log_info(EVENT_LINK, "sending to %s through %s", worker->group.remote,
                 worker->group.output);
    struct duties *duties = memory_zeroed(1, sizeof *duties);
    *duties = (struct duties){.worker = worker,
                              .order = order,
                              .first_file = current_file(worker),
                              .began = clock_wall(),
                              .ending = stop_new()};
    duties->watcher = thread_start(watch_transactions, duties);
    return duties;
}

bool duties_end(struct duties *duties, struct error *error) {
    stop_request(duties->ending);
    pthread_join(duties->watcher, NULL);
    stop_free(duties->ending);
    bool ended = !duties->load_finished || forget_source(duties->worker, error);
    free(duties);
    return ended;
}

void duties_prepare(struct duties *duties, struct outlet *outlet) {
    if (duties->order.moves)
        outlet_advance(outlet, duties->order.place.source, clock_wall());
    outlet_skip_until(outlet, duties->order.from_time);
    if (duties->order.rolls_over)
        outlet_roll(outlet, true);
}

/* An order stands until the trail shows it. */
static void retire_order(struct duties *duties, const struct mark *durable) {
    const struct order *order = &duties->order;
    struct error ignored;
    if (order_is_empty(order) || durable->trail.identity == 0 ||
        source_position_compare(durable->source, order->place.source) < 0 ||
        source_position_compare(durable->source, duties->skipped_to) < 0 ||
        (order->rolls_over && durable->trail.file == duties->first_file))
        return;
    duties->order = (struct order){};
    order_write(duties->worker->home, duties->worker->group.name, &duties->order, &ignored);
}

void duties_tick(struct duties *duties, struct outlet *outlet) {
    struct worker *worker = duties->worker;
    if (duties->rollover_wanted && atomic_exchange(&duties->rollover_wanted, false))
        outlet_roll(outlet, false);
    if (clock_steady() - duties->looked_at < LOOK_INTERVAL)
        return;
    duties->looked_at = clock_steady();
    struct group_status status;
    counters_status(worker->counters, &status);
    if (duties->order.from_time != 0 && (outlet_skips(outlet) || !duties->has_skipped)) {
        duties->skipped_to = outlet_position(outlet);
        duties->has_skipped = !outlet_skips(outlet);
    }
    if (!outlet_skips(outlet))
        retire_order(duties, &status.done);
    if (status.progress.loading || status.done.trail.identity == 0)
        return;
    duties->load_finished = worker->config->extract.source_is_table;
    if (duties->load_finished ||
        (worker->config->end_at_runtime && status.done.time >= duties->began))
        stop_request(worker->stop);
}

/* The new file starts with the next frame, a heartbeat at the latest. */
static json_t *roll_over(struct duties *duties) {
    uint32_t before = current_file(duties->worker);
    duties->rollover_wanted = true;
    int64_t deadline = clock_steady() + ROLLOVER_PATIENCE;
    while (current_file(duties->worker) == before && clock_steady() < deadline &&
           stop_sleep(duties->worker->stop, LOOK_INTERVAL))
        continue;
    return json_object();
}

static void list_transaction(void *context, const struct open_transaction *transaction) {
    json_array_append_new(context, json_pack("{s:o,s:o,s:I}", "id", request_text(transaction->id),
                                             "owner", request_text(transaction->owner), "age",
                                             (json_int_t)transaction->age));
}

bool duties_answer(struct duties *duties, const json_t *request, json_t **reply,
                   struct error *error) {
    if (strcmp(request_name(request), "rollover") == 0) {
        *reply = roll_over(duties);
        return true;
    }
    if (strcmp(request_name(request), "transactions") != 0)
        return false;
    json_auto_t *list = json_array();
    bool listed = visit_transactions(duties->worker, list_transaction, list, error);
    *reply = listed ? json_incref(list) : NULL;
    return true;
}
