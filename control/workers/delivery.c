#include "control/workers/guard.h"
#include "control/workers/policy.h"
#include "dataplane/base/log.h"
#include "dataplane/trail/note.h"

#include <stdatomic.h>

static void remember_source(struct delivery *delivery, const struct mapping *mapping) {
    while (delivery->source_count <= mapping->target->number)
        ARRAY_PUSH(delivery->sources, delivery->source_count) = NULL;
    delivery->sources[mapping->target->number] = mapping->source;
}

static bool emit(void *context, const struct mapping *mapping, const struct record *record,
                 struct error *error) {
    struct delivery *delivery = context;
    if (mapping != NULL && mapping->source != mapping->target &&
        delivery->worker->endpoint.peering.latest_wins)
        return error_refuse(error, "Take out its clauses, or use RESOLVECONFLICT instead.",
                            "%s: LATESTWINS needs a table to keep its name and columns",
                            mapping->rule->place);
    if (mapping != NULL && mapping->source != mapping->target)
        remember_source(delivery, mapping);
    delivery->mapping = mapping;
    return delivery->guard != NULL ? guard_emit(delivery->guard, mapping, record, error)
                                   : delivery->driver->add(delivery->apply, record, error);
}

static bool describe(void *context, const struct table *named, const struct table **found,
                     struct error *error) {
    struct delivery *delivery = context;
    return delivery->driver->describe(delivery->apply, named, found, error);
}

static bool look_up(void *context, const struct lookup *lookup, const struct value *parameters,
                    struct arena *arena, struct lookup_row *row, struct error *error) {
    struct delivery *delivery = context;
    return delivery->driver->look_up(delivery->apply, lookup->query, parameters,
                                     lookup->parameters.count, arena, row, error);
}

static bool provide(void *context, const struct mapping *mapping, struct error *error) {
    struct delivery *delivery = context;
    return delivery->driver->provide(delivery->apply, mapping->target, mapping->clauses->history,
                                     error);
}

struct table_counters *delivery_counters(struct delivery *delivery, const struct table *target) {
    const struct table *source = target;
    if (target->number < delivery->source_count && delivery->sources[target->number] != NULL)
        source = delivery->sources[target->number];
    AUTO_FREE char *from = memory_printf("%s.%s", source->schema, source->name);
    AUTO_FREE char *to = memory_printf("%s.%s", target->schema, target->name);
    return counters_table(delivery->worker->counters, from, to);
}

const struct conflict_rules *delivery_conflict_rules(const struct delivery *delivery,
                                                     const struct table *target) {
    const struct mapping *mapping = delivery->mapping;
    return mapping != NULL && mapping->target == target ? mapping->clauses->conflicts : NULL;
}

void delivery_discard(struct delivery *delivery, const struct mapping *mapping,
                      const struct record *change, const struct error *cause) {
    discards_add(&delivery->discards, change, delivery->position, cause);
    remember_source(delivery, mapping);
    ARRAY_PUSH(delivery->discarded, delivery->discarded_count) =
        delivery_counters(delivery, mapping->target);
}

bool delivery_flush_discards(struct delivery *delivery, struct error *error) {
    if (!discards_flush(&delivery->discards, error))
        return false;
    for (size_t i = 0; i < delivery->discarded_count; i++)
        atomic_fetch_add(&delivery->discarded[i]->values[TABLE_DISCARDS], 1);
    delivery->discarded_count = 0;
    return true;
}

static bool discard(void *context, const struct mapping *mapping, const struct record *record,
                    const struct error *cause, struct error *error) {
    struct delivery *delivery = context;
    delivery_discard(delivery, mapping, record, cause);
    return delivery->guard != NULL || delivery_flush_discards(delivery, error);
}

static uint64_t split_limit(const struct delivery *delivery) {
    const struct replicat_config *config = &delivery->worker->config->replicat;
    const char *obstacle = delivery->driver->split == NULL ? "this kind of target"
                           : delivery->worker->endpoint.peering.latest_wins
                               ? "LATESTWINS"
                               : policy_needs_whole(config);
    if (config->max_operations > 0 && obstacle != NULL)
        log_warning(EVENT_TARGET, "MAXTRANSOPS has no effect: %s needs whole transactions",
                    obstacle);
    return obstacle == NULL ? (uint64_t)config->max_operations : 0;
}

struct delivery *delivery_new(struct worker *worker, struct catalog *catalog, struct error *error) {
    const struct discard_config *file = &worker->config->discard;
    struct delivery *delivery = memory_zeroed(1, sizeof *delivery);
    *delivery = (struct delivery){
        .worker = worker,
        .catalog = catalog,
        .driver = driver_for(worker->endpoint.connection)->apply,
        .discards = {.path = file->path != NULL ? home_path(worker->home, "%s", file->path) : NULL,
                     .limit = file->limit}};
    delivery->preview = preview_start(worker, &worker->endpoint.selection);
    delivery->splitter.limit = split_limit(delivery);
    if (policy_is_tolerant(&worker->config->replicat) && delivery->driver->start_attempt != NULL)
        delivery->guard = guard_new(delivery);
    if (!file->purge || discards_rotate(&delivery->discards, error))
        return delivery;
    delivery_free(delivery);
    return NULL;
}

void delivery_free(struct delivery *delivery) {
    if (delivery == NULL)
        return;
    preview_free(delivery->preview);
    guard_free(delivery->guard);
    mapper_free(delivery->mapper);
    buffer_free(&delivery->discards.waiting);
    free((char *)delivery->discards.path);
    free(delivery->discarded);
    free(delivery->sources);
    buffer_free(&delivery->path);
    arena_free(&delivery->deferral.arena);
    free(delivery);
}

void delivery_attach(struct delivery *delivery, struct apply *apply) {
    const struct worker *worker = delivery->worker;
    delivery->apply = apply;
    delivery->path.size = 0;
    delivery->echo = delivery->splitter.watching = false;
    delivery->mapping = NULL;
    delivery->discards.waiting.size = delivery->discarded_count = 0;
    if (delivery->guard != NULL)
        guard_reset(delivery->guard);
    mapper_free(delivery->mapper);
    delivery->mapper = mapper_new(&(struct mapper_options){
        .selection = &worker->endpoint.selection,
        .catalog = delivery->catalog,
        .group = worker->group.name,
        .format_position = driver_for("")->format_position,
        .emit = emit,
        .describe = delivery->driver->describe != NULL ? describe : NULL,
        .look_up = delivery->driver->look_up != NULL ? look_up : NULL,
        .provide = delivery->driver->provide != NULL ? provide : NULL,
        .discard = discard,
        .context = delivery,
        .shares = {delivery->driver->shares, apply},
    });
}

bool delivery_obey_stop(struct delivery *delivery, struct error *error) {
    if (!mapper_wants_stop(delivery->mapper))
        return true;
    if (!delivery->driver->flush(delivery->apply, error))
        return false;
    stop_request(delivery->worker->stop);
    return true;
}

static bool admit(struct delivery *delivery, const struct transaction *transaction,
                  struct error *error) {
    struct buffer *path = &delivery->path;
    struct scan last = scan_over(path->data, path->size);
    if (delivery->driver->admit == NULL ||
        (path->size > 0 && strcmp(scan_string(&last), transaction->origin) == 0 &&
         strcmp(scan_string(&last), transaction->source) == 0))
        return true;
    path->size = 0;
    buffer_put_string(path, transaction->origin);
    buffer_put_string(path, transaction->source);
    return delivery_pause(delivery, error) &&
           delivery->driver->admit(delivery->apply, transaction, &delivery->echo, error);
}

static bool is_wanted(const struct delivery *delivery, const struct record *note) {
    bool for_peers = note_is(note, NOTE_STAMP) || note_is(note, NOTE_AFTER);
    return !note_is(note, NOTE_SOURCE) &&
           (delivery->worker->endpoint.peering.latest_wins || !for_peers);
}

/* To wait in mid-transaction would keep locks, and earlier transactions, from the Replicat that is
 * waited for. So the trail is read again, and the wait comes before the transaction. */
static bool defer_if_early(struct delivery *delivery, const struct transaction *transaction,
                           const struct record *note, struct error *error) {
    struct deferral *deferral = &delivery->deferral;
    bool early = false;
    if (delivery->driver->is_early != NULL &&
        !delivery->driver->is_early(delivery->apply, note, &early, error))
        return false;
    if (!early)
        return true;
    arena_reset(&deferral->arena);
    deferral->note = record_copy(&deferral->arena, note);
    deferral->note.text = NOTE_AFTER;
    deferral->position = transaction->position;
    deferral->pending = deferral->restarts = true;
    return error_set(error, ERROR_TRANSIENT, "a transaction has come before another peer's");
}

static bool await_if_deferred(struct delivery *delivery, const struct transaction *transaction,
                              struct error *error) {
    struct deferral *deferral = &delivery->deferral;
    if (!deferral->pending || transaction->xid == 0 ||
        source_position_compare(transaction->position, deferral->position) != 0)
        return true;
    deferral->pending = false;
    return delivery_pause(delivery, error) &&
           delivery->driver->await(delivery->apply, &deferral->note, error);
}

static bool begin(struct delivery *delivery, struct trail_feed *feed, struct error *error) {
    const struct apply_driver *driver = delivery->driver;
    const struct transaction *transaction = trail_feed_transaction(feed);
    if (!admit(delivery, transaction, error) || !await_if_deferred(delivery, transaction, error))
        return false;
    delivery->splitter.watching = false;
    if (delivery->echo)
        return true;
    if (driver->portion != NULL)
        splitter_begin(&delivery->splitter, transaction, driver->portion(delivery->apply));
    if (delivery->guard != NULL)
        return guard_begin(delivery->guard, transaction, trail_feed_mark(feed),
                           trail_feed_spans(feed), error);
    delivery->position = trail_feed_mark(feed)->trail;
    mapper_begin(delivery->mapper, transaction, delivery->position);
    return driver->begin(delivery->apply, transaction, trail_feed_spans(feed), error);
}

static bool split(struct delivery *delivery, struct trail_feed *feed, const struct record *record,
                  bool *skipped, struct error *error) {
    struct guard *guard = delivery->guard;
    struct portion before;
    enum split_step step = splitter_judge(&delivery->splitter, record, &before, error);
    *skipped = step == SPLIT_SKIP;
    if (*skipped && guard != NULL)
        guard_skip(guard);
    else if (*skipped)
        mapper_skip(delivery->mapper);
    if (step != SPLIT_CUT)
        return step != SPLIT_FAILED;
    return (guard == NULL || guard_drain(guard, error)) &&
           delivery->driver->split(delivery->apply, trail_feed_mark(feed), &before, error);
}

bool delivery_give(struct delivery *delivery, struct trail_feed *feed, const struct record *record,
                   struct error *error) {
    if (record->kind == RECORD_BEGIN)
        return begin(delivery, feed, error);
    bool skipped = record->kind == RECORD_NOTE && !is_wanted(delivery, record);
    if (delivery->splitter.watching && !skipped && !split(delivery, feed, record, &skipped, error))
        return false;
    if (record->kind == RECORD_COMMIT)
        return delivery_reach(delivery, trail_feed_mark(feed), error);
    if (skipped || delivery->echo)
        return true;
    if (note_is(record, NOTE_AFTER))
        return defer_if_early(delivery, trail_feed_transaction(feed), record, error);
    return delivery->guard != NULL ? guard_add(delivery->guard, record, error)
                                   : mapper_map(delivery->mapper, record, error);
}

bool delivery_reach(struct delivery *delivery, const struct mark *mark, struct error *error) {
    if (delivery->guard != NULL)
        return guard_reach(delivery->guard, mark, error);
    return delivery->driver->reach(delivery->apply, mark, error) &&
           delivery_obey_stop(delivery, error);
}

bool delivery_pause(struct delivery *delivery, struct error *error) {
    return delivery->guard == NULL || guard_pause(delivery->guard, error);
}

bool delivery_check_lines(struct delivery *delivery, const struct mark *read, bool *more,
                          struct error *error) {
    const struct apply_driver *driver = delivery->driver;
    if (!delivery->targets_checked && !mapper_check_targets(delivery->mapper, error))
        return false;
    delivery->targets_checked = true;
    /* A load has yet to make its tables and their keys. */
    *more = preview_is_due(delivery->preview, read) &&
            (driver->is_loading == NULL || !driver->is_loading(delivery->apply, NULL));
    return !*more || preview_run(delivery->preview, read, delivery->mapper, error);
}

bool delivery_abandon(struct delivery *delivery, struct error *error) {
    if (delivery->echo)
        return true;
    delivery_attach(delivery, delivery->apply);
    return delivery->driver->abandon(delivery->apply, error);
}

bool delivery_rewind(struct delivery *delivery, struct error *error) {
    /* A new mapper also creates again the tables that the rollback takes away. */
    delivery_attach(delivery, delivery->apply);
    if (delivery->deferral.restarts) {
        delivery->deferral.restarts = false;
        return delivery->driver->restart(delivery->apply, error);
    }
    return delivery->guard != NULL ? guard_rewind(delivery->guard, error)
                                   : delivery->driver->rewind(delivery->apply, error);
}

bool delivery_look_ahead(struct delivery *delivery, const struct record *note) {
    const struct selection *selection = &delivery->worker->endpoint.selection;
    CLEANUP(arena_free) struct arena arena = {};
    for (size_t i = 0; note->table != NULL && i < selection->rule_count; i++) {
        if (!selection_rule_takes(selection, &selection->rules[i], note->table))
            continue;
        struct table target = mapping_rename(&arena, &selection->rules[i], note->table);
        struct record renamed = *note;
        renamed.table = catalog_add(delivery->catalog, &target);
        if (delivery->driver->look_ahead(delivery->apply, &renamed))
            return true;
    }
    return false;
}
