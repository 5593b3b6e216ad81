#include "dataplane/flow/outlet.h"

#include "dataplane/base/clock.h"
#include "dataplane/flow/mapper.h"
#include "dataplane/trail/builder.h"

#include <poll.h>
#include <stdatomic.h>
#include <sys/epoll.h>
#include <unistd.h>

#define PULSE_MILLISECONDS 200

struct branch {
    struct outlet_trail trail;
    struct trail_builder *builder;
    struct source_position position;
    struct mark durable;
    bool skipping; /* the trail already holds the open transaction */
    struct outlet *outlet;
    struct mapper *mapper;
};

struct counted_table {
    struct table_counters *counters;
    uint64_t last_begun; /* the last transaction to change it */
};

struct outlet {
    struct outlet_options options;
    struct catalog *catalog;
    struct branch *branches;
    int writers; /* an epoll set */
    int64_t time;
    int64_t skips_until; /* or 0 */
    const char *source;
    bool own;
    const struct branch *counting; /* the first that took the record being added */
    struct transaction transaction;
    struct counted_table *tables; /* by the number of the table that is written */
    size_t table_count;
    uint64_t begun;                         /* transactions so far */
    uint64_t open_rows, rows, transactions; /* not yet in the counters */
    void (*pulse)(void *context);
    void *pulse_context;
};

#define EACH_BRANCH(outlet)                                                                        \
    for (struct branch *branch = (outlet)->branches;                                               \
         branch < (outlet)->branches + (outlet)->options.trail_count; branch++)

static bool wait_for_disk(void *context, struct error *error) {
    struct outlet *outlet = context;
    struct pollfd watched = {.fd = outlet->writers, .events = POLLIN};
    if (poll(&watched, 1, PULSE_MILLISECONDS) == 0 && stop_requested(outlet->options.stop))
        return error_set(error, ERROR_TRANSIENT, "stopped while waiting for the trail's disk");
    if (outlet->pulse != NULL)
        outlet->pulse(outlet->pulse_context);
    return outlet_poll(outlet, error);
}

static struct counted_table *counters_of(struct outlet *outlet, const struct mapping *mapping) {
    const struct table *source = mapping->source, *target = mapping->target;
    while (outlet->table_count <= target->number)
        ARRAY_PUSH(outlet->tables, outlet->table_count) = (struct counted_table){};
    if (outlet->tables[target->number].counters == NULL) {
        AUTO_FREE char *from = memory_printf("%s.%s", source->schema, source->name);
        AUTO_FREE char *to = memory_printf("%s.%s", target->schema, target->name);
        outlet->tables[target->number].counters =
            counters_table(outlet->options.counters, from, to);
    }
    return &outlet->tables[target->number];
}

/* Only this thread writes an Extract's table counters, which spares each row a locked add. */
static void add_to(struct counted_table *table, enum table_counter counter, uint64_t amount) {
    _Atomic uint64_t *value = &table->counters->values[counter];
    atomic_store_explicit(value, atomic_load_explicit(value, memory_order_relaxed) + amount,
                          memory_order_relaxed);
}

static bool write_record(void *context, const struct mapping *mapping, const struct record *record,
                         struct error *error) {
    struct branch *branch = context;
    struct outlet *outlet = branch->outlet;
    enum table_counter counter = record_counter(record);
    if (counter != TABLE_COUNTER_COUNT &&
        (outlet->counting == NULL || outlet->counting == branch)) {
        outlet->counting = branch;
        outlet->open_rows++;
        struct counted_table *table = counters_of(outlet, mapping);
        add_to(table, counter, record->kind == RECORD_ROWS ? record->row_count : 1);
        add_to(table, TABLE_BYTES, record_size(record));
        add_to(table, TABLE_TRANSACTIONS, !outlet->own && table->last_begun != outlet->begun);
        table->last_begun = outlet->begun;
    }
    return trail_builder_add(branch->builder, record, error);
}

struct outlet *outlet_new(const struct outlet_options *options) {
    struct outlet *outlet = memory_zeroed(1, sizeof *outlet);
    outlet->options = *options;
    outlet->catalog = catalog_new();
    outlet->branches = memory_zeroed(options->trail_count, sizeof *outlet->branches);
    outlet->writers = epoll_create1(EPOLL_CLOEXEC);
    EACH_BRANCH (outlet) {
        branch->trail = options->trails[branch - outlet->branches];
        struct mark end = trail_writer_end(branch->trail.writer);
        branch->position = end.source;
        outlet->time = end.time;
        branch->builder = trail_builder_new(&(struct trail_builder_options){
            .writer = branch->trail.writer,
            .counters = options->counters,
            .encrypted_trail = branch->trail.encrypted,
            .file_size = branch->trail.file_size,
            .compression = options->compression,
            .wait = wait_for_disk,
            .context = outlet,
        });
        branch->outlet = outlet;
        branch->mapper = mapper_new(&(struct mapper_options){
            .selection = &branch->trail.selection,
            .catalog = outlet->catalog,
            .group = options->group,
            .format_position = options->format_position,
            .admits_inserts = true,
            .emit = write_record,
            .context = branch,
        });
        epoll_ctl(outlet->writers, EPOLL_CTL_ADD, trail_writer_descriptor(branch->trail.writer),
                  &(struct epoll_event){.events = EPOLLIN});
    }
    return outlet;
}

void outlet_free(struct outlet *outlet) {
    EACH_BRANCH (outlet) {
        trail_builder_free(branch->builder);
        mapper_free(branch->mapper);
    }
    close(outlet->writers);
    catalog_free(outlet->catalog);
    free(outlet->tables);
    free(outlet->branches);
    free(outlet);
}

struct catalog *outlet_catalog(struct outlet *outlet) {
    return outlet->catalog;
}

void outlet_on_wait(struct outlet *outlet, void (*pulse)(void *context), void *context) {
    outlet->pulse = pulse;
    outlet->pulse_context = context;
}

struct source_position outlet_position(const struct outlet *outlet) {
    struct source_position least = outlet->branches[0].position;
    EACH_BRANCH (outlet) {
        if (source_position_compare(branch->position, least) < 0)
            least = branch->position;
    }
    return least;
}

void outlet_name_source(struct outlet *outlet, const char *source) {
    outlet->source = source;
}

void outlet_skip_until(struct outlet *outlet, int64_t time) {
    outlet->skips_until = time;
}

bool outlet_skips(const struct outlet *outlet) {
    return outlet->skips_until != 0;
}

void outlet_begin(struct outlet *outlet, const struct transaction *transaction) {
    outlet->own = transaction->xid == 0;
    outlet->time = transaction->time;
    outlet->open_rows = 0;
    outlet->begun++;
    if (!outlet->own && transaction->time >= outlet->skips_until)
        outlet->skips_until = 0;
    outlet->transaction = *transaction;
    if (outlet->source != NULL)
        outlet->transaction.source = outlet->source;
    EACH_BRANCH (outlet) {
        mapper_begin(branch->mapper, &outlet->transaction, (struct trail_position){});
        branch->skipping =
            !outlet->own && (outlet_skips(outlet) ||
                             source_position_compare(transaction->position, branch->position) < 0);
        if (!branch->skipping)
            trail_builder_begin(branch->builder, &outlet->transaction);
    }
}

void outlet_begin_own(struct outlet *outlet) {
    outlet_begin(outlet, &(struct transaction){.origin = "",
                                               .position = outlet_position(outlet),
                                               .time = outlet->time});
}

bool outlet_add(struct outlet *outlet, const struct record *record, struct error *error) {
    outlet->counting = NULL;
    EACH_BRANCH (outlet) {
        if (!branch->skipping && !mapper_map(branch->mapper, record, error))
            return false;
    }
    return true;
}

static struct source_position later(struct source_position a, struct source_position b) {
    return source_position_compare(a, b) > 0 ? a : b;
}

bool outlet_commit(struct outlet *outlet, struct source_position resume, struct error *error) {
    if (!outlet->own) {
        outlet->rows += outlet->open_rows;
        outlet->transactions += outlet->open_rows > 0;
    }
    EACH_BRANCH (outlet) {
        branch->position = later(branch->position, resume);
        if (!branch->skipping && !trail_builder_commit(branch->builder, branch->position, error))
            return false;
        if (mapper_wants_stop(branch->mapper))
            stop_request(outlet->options.stop);
    }
    return true;
}

void outlet_advance(struct outlet *outlet, struct source_position resume, int64_t time) {
    outlet->time = time;
    EACH_BRANCH (outlet) {
        branch->position = later(branch->position, resume);
        trail_builder_advance(branch->builder, branch->position, time);
    }
}

bool outlet_pending(const struct outlet *outlet) {
    EACH_BRANCH (outlet) {
        if (trail_builder_pending(branch->builder))
            return true;
    }
    return false;
}

bool outlet_seal(struct outlet *outlet, bool heartbeat, struct error *error) {
    EACH_BRANCH (outlet) {
        if ((heartbeat || trail_builder_pending(branch->builder)) &&
            !trail_builder_seal(branch->builder, error))
            return false;
    }
    return true;
}

void outlet_roll(struct outlet *outlet, bool new_epoch) {
    EACH_BRANCH (outlet) {
        trail_builder_roll(branch->builder, new_epoch);
    }
}

bool outlet_poll(struct outlet *outlet, struct error *error) {
    struct trail_position before = outlet->branches[0].durable.trail;
    EACH_BRANCH (outlet) {
        if (!trail_writer_durable(branch->trail.writer, &branch->durable, error))
            return false;
    }
    struct mark done = outlet->branches[0].durable;
    if (trail_position_compare(before, done.trail) == 0)
        return true;
    struct counters *counters = outlet->options.counters;
    counters_add(counters, COUNTER_ROWS, outlet->rows);
    counters_add(counters, COUNTER_TRANSACTIONS, outlet->transactions);
    outlet->rows = outlet->transactions = 0;
    counters_note_lag(counters, done.time);
    counters_edit(counters)->done = done;
    counters_publish(counters);
    return true;
}

struct source_position outlet_durable(const struct outlet *outlet) {
    struct source_position least = outlet->branches[0].durable.source;
    EACH_BRANCH (outlet) {
        if (source_position_compare(branch->durable.source, least) < 0)
            least = branch->durable.source;
    }
    return least;
}

bool outlet_settled(const struct outlet *outlet) {
    EACH_BRANCH (outlet) {
        struct mark end = trail_writer_end(branch->trail.writer);
        if (trail_position_compare(branch->durable.trail, end.trail) != 0)
            return false;
    }
    return true;
}

int outlet_descriptor(const struct outlet *outlet) {
    return outlet->writers;
}

bool outlet_sync(struct outlet *outlet, struct error *error) {
    if (!outlet_seal(outlet, true, error) || !outlet_poll(outlet, error))
        return false;
    while (!outlet_settled(outlet))
        if (!wait_for_disk(outlet, error))
            return false;
    return true;
}
