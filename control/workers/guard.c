/* A guard gathers changes into a window, and tries them under a savepoint, as many at a time as
 * have lately succeeded: a failure quarters the stride and a success doubles it. So a bad change
 * among n is found in about log n attempts, and the rest are still applied as sets.
 *
 * The driver sees a window as one transaction. A verdict on a whole source transaction, which an
 * abend is too, is therefore noted, and the trail read again from the checkpoint: all before that
 * transaction is then committed, and it gets a window of its own. */
#include "control/workers/guard.h"

#include "control/workers/policy.h"
#include "dataplane/base/log.h"

#include <inttypes.h>

#define WINDOW_SIZE (8 * MIB)
#define REMEDY_DEPTH 2

struct origin {
    struct transaction transaction;
    struct trail_position position;
};

/* One change on its way along one mapping. */
struct entry {
    const struct mapping *mapping;
    const struct origin *origin;
    struct record record;
    uint64_t sequence;
};

struct verdict {
    struct trail_position position; /* of the transaction; identity 0 if there is no verdict */
    enum error_action action;
    int retries; /* used so far */
    struct error cause;
};

struct guard {
    struct delivery *delivery;
    const struct replicat_config *config;
    struct arena arena, scratch;
    struct entry *entries;
    size_t count, stride;
    const struct origin *origin;
    uint64_t sequence, transactions;

    struct mark end; /* after the window's last whole transaction */
    bool open, inside;
    bool alone;  /* the window ends with the open transaction */
    bool singly; /* each record that the mapper yields is an attempt of its own */
    struct buffer failed_change;
    struct verdict verdict;
    int64_t pause;         /* before the transaction is tried again */
    bool restarts, abends; /* why the last call failed, if not for the driver */
};

struct guard *guard_new(struct delivery *delivery) {
    struct guard *guard = memory_zeroed(1, sizeof *guard);
    guard->delivery = delivery;
    guard->config = &delivery->worker->config->replicat;
    guard->stride = SIZE_MAX / 2;
    return guard;
}

void guard_free(struct guard *guard) {
    if (guard == NULL)
        return;
    arena_free(&guard->arena);
    arena_free(&guard->scratch);
    buffer_free(&guard->failed_change);
    free(guard->entries);
    free(guard);
}

void guard_reset(struct guard *guard) {
    guard->count = guard->transactions = 0;
    guard->open = guard->inside = guard->singly = false;
    arena_reset(&guard->arena);
}

static bool same_place(struct trail_position a, struct trail_position b) {
    return a.identity == b.identity && trail_position_compare(a, b) == 0;
}

/* Only a refusal of the change itself is a matter for REPERROR. */
static bool is_refusal(const struct error *error) {
    return error->state[0] != '\0' && !error_is_retryable(error);
}

static bool apply_alone(struct guard *guard, const struct mapping *mapping,
                        const struct record *change, int depth, struct error *error) {
    struct delivery *delivery = guard->delivery;
    const struct apply_driver *driver = delivery->driver;
    if (!driver->start_attempt(delivery->apply, error)) {
        error->state[0] = '\0';
        return false;
    }
    if (driver->end_attempt(delivery->apply, driver->add(delivery->apply, change, error), error))
        return true;
    struct remedy remedy;
    if (depth == REMEDY_DEPTH || !is_refusal(error) ||
        !policy_resolves(&mapping->rule->switches, change, error->state, &guard->scratch, &remedy))
        return false;
    struct error first = *error;
    for (size_t i = 0; i < remedy.count; i++) {
        if (!apply_alone(guard, mapping, &remedy.changes[i], depth + 1, error)) {
            *error = is_refusal(error) ? first : *error;
            return false;
        }
    }
    return true;
}

bool guard_emit(struct guard *guard, const struct mapping *mapping, const struct record *record,
                struct error *error) {
    struct delivery *delivery = guard->delivery;
    if (!guard->singly)
        return delivery->driver->add(delivery->apply, record, error);
    arena_reset(&guard->scratch);
    if (apply_alone(guard, mapping, record, 0, error))
        return true;
    change_describe(&guard->failed_change, record);
    return false;
}

static bool follow(struct guard *guard, const struct entry *entry, const struct mapping *mapping,
                   const struct last_error *cause, struct error *error) {
    struct delivery *delivery = guard->delivery;
    mapper_continue(delivery->mapper, &entry->origin->transaction, entry->origin->position);
    delivery->position = entry->origin->position;
    return mapper_follow(delivery->mapper, mapping, &entry->record, entry->sequence, cause, error);
}

/* With `singly`, there is one entry, and collisions are resolved. */
static bool attempt(struct guard *guard, const struct entry *entries, size_t count, bool singly,
                    struct error *error) {
    struct delivery *delivery = guard->delivery;
    size_t discarded = delivery->discarded_count, written = delivery->discards.waiting.size;
    /* Alone, each record gets its own savepoint, and only a lookup or a share acts outside that. */
    bool saves = !singly || entries->mapping->clauses->lookup_count > 0 || entries->mapping->splits;
    guard->failed_change.size = 0;
    if (saves && !delivery->driver->start_attempt(delivery->apply, error)) {
        error->state[0] = '\0';
        return false;
    }
    bool mapped = true;
    guard->singly = singly;
    for (size_t i = 0; i < count && mapped; i++)
        mapped = follow(guard, &entries[i], entries[i].mapping, NULL, error);
    guard->singly = false;
    if (saves ? delivery->driver->end_attempt(delivery->apply, mapped, error) : mapped)
        return true;
    delivery->discarded_count = discarded;
    delivery->discards.waiting.size = written;
    return false;
}

static bool abend(struct guard *guard, const struct entry *entry, struct error *error) {
    const struct trail_position *at = &entry->origin->position;
    if (guard->failed_change.size == 0)
        change_describe(&guard->failed_change, &entry->record);
    error_wrap(error, "cannot %s at EXTSEQNO %" PRIu32 ", RBA %" PRIu32,
               buffer_text(&guard->failed_change), at->file, at->offset + at->index);
    if (error->hint[0] == '\0')
        error_hint(error,
                   "Mend the target, or add a REPERROR for %s, and start the Replicat again.",
                   error->state);
    guard->abends = true;
    return false;
}

/* Without an exception table, the change goes to the discard file. */
static bool set_aside(struct guard *guard, const struct entry *entry, bool as_exception,
                      const struct error *cause, struct error *error) {
    const struct mapping *exception = entry->mapping->exception;
    guard->delivery->position = entry->origin->position;
    if (!as_exception || exception == NULL) {
        delivery_discard(guard->delivery, entry->mapping, &entry->record, cause);
        return true;
    }
    struct last_error last = {cause->state, cause->message,
                              strcmp(cause->state, STATE_UNMAPPED) == 0};
    guard->failed_change.size = 0;
    guard->singly = true;
    bool recorded = follow(guard, entry, exception, &last, error);
    guard->singly = false;
    if (recorded || !is_refusal(error))
        return recorded;
    error_wrap(error, "recording the exception \"%.200s\" failed", cause->message);
    return abend(guard, entry, error);
}

static bool condemn(struct guard *guard, const struct entry *entry, struct error_rule rule,
                    struct error *error) {
    struct verdict *verdict = &guard->verdict;
    struct trail_position position = entry->origin->position;
    bool again = same_place(verdict->position, position);
    int retries = again ? verdict->retries : 0;
    bool retrying = rule.action == ACTION_TRANSACTION_ABORT && retries < rule.retries;
    bool skipping =
        rule.action == ACTION_TRANSACTION_DISCARD || rule.action == ACTION_TRANSACTION_EXCEPTION;
    if (again && !retrying && !skipping)
        return abend(guard, entry, error);
    *verdict = (struct verdict){position, rule.action, retries + (retrying && again), *error};
    if (retrying && again) {
        log_failure(LOG_LEVEL_WARNING, EVENT_RETRYING, error);
        guard->pause = rule.delay;
    }
    guard->restarts = true;
    return false;
}

static bool apply_entry(struct guard *guard, const struct entry *entry, bool *failed,
                        struct error *error) {
    for (int retries = 0; !attempt(guard, entry, 1, true, error); retries++) {
        *failed = true;
        if (!is_refusal(error))
            return false;
        struct error_rule rule = policy_find(guard->config, entry->mapping, error->state);
        struct error cause = *error;
        if (rule.action == ACTION_IGNORE)
            return true;
        if (rule.action == ACTION_DISCARD || rule.action == ACTION_EXCEPTION)
            return set_aside(guard, entry, rule.action == ACTION_EXCEPTION, &cause, error);
        if (rule.action != ACTION_RETRY || retries >= rule.retries)
            return condemn(guard, entry, rule, error);
        log_failure(LOG_LEVEL_WARNING, EVENT_RETRYING, error);
        if (!stop_sleep(guard->delivery->worker->stop, rule.delay))
            return error_set(error, ERROR_TRANSIENT, "stopped while waiting to retry a change");
    }
    return true;
}

static bool is_skipped(const struct guard *guard, const struct entry *entry) {
    const struct verdict *verdict = &guard->verdict;
    return same_place(verdict->position, entry->origin->position) &&
           (verdict->action == ACTION_TRANSACTION_DISCARD ||
            verdict->action == ACTION_TRANSACTION_EXCEPTION);
}

static bool drain(struct guard *guard, struct error *error) {
    for (size_t done = 0; done < guard->count;) {
        const struct entry *next = &guard->entries[done];
        size_t count = MIN(guard->stride, guard->count - done);
        bool failed = false;
        if (is_skipped(guard, next)) {
            count = 1;
            if (!set_aside(guard, next, guard->verdict.action == ACTION_TRANSACTION_EXCEPTION,
                           &guard->verdict.cause, error))
                return false;
        } else if (count == 1) {
            if (!apply_entry(guard, next, &failed, error))
                return false;
        } else if (!attempt(guard, next, count, false, error)) {
            if (!is_refusal(error))
                return false;
            guard->stride = MAX(count / 4, 1);
            continue;
        }
        done += count;
        guard->stride = failed ? 1 : MIN(2 * guard->stride, SIZE_MAX / 4);
    }
    guard->count = 0;
    return true;
}

static const struct origin *copy_origin(struct arena *arena, struct origin origin) {
    origin.transaction.origin = arena_text(arena, origin.transaction.origin);
    origin.transaction.source = arena_text(arena, origin.transaction.source);
    return (const void *)arena_copy(arena, &origin, sizeof origin);
}

bool guard_drain(struct guard *guard, struct error *error) {
    return drain(guard, error) && delivery_flush_discards(guard->delivery, error);
}

/* In the middle of a transaction. */
static bool make_room(struct guard *guard, struct error *error) {
    if (!guard_drain(guard, error))
        return false;
    arena_reset(&guard->scratch);
    const struct origin *origin = copy_origin(&guard->scratch, *guard->origin);
    arena_reset(&guard->arena);
    guard->origin = copy_origin(&guard->arena, *origin);
    guard->alone = true;
    return true;
}

static bool close_window(struct guard *guard, struct error *error) {
    struct delivery *delivery = guard->delivery;
    if (!guard->open)
        return true;
    if (!guard_drain(guard, error) || !delivery->driver->reach(delivery->apply, &guard->end, error))
        return false;
    if (guard->transactions > 1)
        counters_add(delivery->worker->counters, COUNTER_TRANSACTIONS, guard->transactions - 1);
    guard_reset(guard);
    return delivery_obey_stop(delivery, error);
}

bool guard_begin(struct guard *guard, const struct transaction *transaction,
                 const struct mark *start, bool spans, struct error *error) {
    struct delivery *delivery = guard->delivery;
    /* A load goes by each transaction's own identity and position, and has its own commits. */
    bool loading = transaction->xid == 0 || delivery->driver->is_loading(delivery->apply, NULL);
    bool judged = same_place(guard->verdict.position, start->trail);
    if ((spans || loading || judged) && !close_window(guard, error))
        return false;
    if (!guard->open) {
        mapper_begin(delivery->mapper, transaction, start->trail);
        /* Saying that it spans makes the driver commit before the window and after it. */
        if (!delivery->driver->begin(delivery->apply, transaction, spans || judged || !loading,
                                     error))
            return false;
    }
    guard->origin = copy_origin(&guard->arena, (struct origin){*transaction, start->trail});
    guard->alone = spans || loading || judged;
    guard->open = guard->inside = true;
    guard->sequence = 0;
    return true;
}

bool guard_add(struct guard *guard, const struct record *record, struct error *error) {
    struct delivery *delivery = guard->delivery;
    if (record->kind == RECORD_NOTE || record->kind == RECORD_ROWS) {
        if (!drain(guard, error))
            return false;
        guard->alone = true;
        mapper_continue(delivery->mapper, &guard->origin->transaction, guard->origin->position);
        return mapper_map(delivery->mapper, record, error);
    }
    const struct mappings *mappings = mapper_mappings(delivery->mapper, record->table, error);
    if (mappings == NULL)
        return false;
    struct entry entry = {.origin = guard->origin, .sequence = ++guard->sequence};
    if (mappings->count > 0)
        entry.record = record_copy(&guard->arena, record);
    guard->transactions += entry.sequence == 1;
    for (size_t i = 0; i < mappings->count; i++) {
        entry.mapping = mappings->items[i];
        guard->alone |= entry.mapping->clauses->events.stop;
        if (!delivery->driver->is_loading(delivery->apply, entry.mapping->target))
            ARRAY_PUSH(guard->entries, guard->count) = entry;
        else if (!follow(guard, &entry, entry.mapping, NULL, error))
            return false;
    }
    return guard->arena.used + guard->count * sizeof entry < 2 * WINDOW_SIZE ||
           make_room(guard, error);
}

void guard_skip(struct guard *guard) {
    guard->transactions += ++guard->sequence == 1;
}

bool guard_reach(struct guard *guard, const struct mark *mark, struct error *error) {
    if (!guard->open)
        return guard->delivery->driver->reach(guard->delivery->apply, mark, error);
    guard->end = *mark;
    guard->inside = false;
    bool full = guard->arena.used + guard->count * sizeof(struct entry) >= WINDOW_SIZE ||
                (guard->config->group_operations > 0 &&
                 guard->count >= (size_t)guard->config->group_operations);
    return !(guard->alone || full) || close_window(guard, error);
}

bool guard_pause(struct guard *guard, struct error *error) {
    return guard->inside || close_window(guard, error);
}

bool guard_rewind(struct guard *guard, struct error *error) {
    struct delivery *delivery = guard->delivery;
    bool restarts = guard->restarts, abends = guard->abends;
    int64_t pause = guard->pause;
    guard->restarts = guard->abends = false;
    guard->pause = 0;
    if (!restarts)
        return !abends && delivery->driver->rewind(delivery->apply, error);
    counters_add(delivery->worker->counters, COUNTER_REPLAYS, 1);
    if (!delivery->driver->restart(delivery->apply, error))
        return false;
    stop_sleep(delivery->worker->stop, pause);
    return true;
}
