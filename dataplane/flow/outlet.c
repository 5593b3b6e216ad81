#include "dataplane/flow/outlet.h"

#include "dataplane/base/clock.h"
#include "dataplane/trail/builder.h"

#include <poll.h>
#include <stdatomic.h>
#include <sys/epoll.h>
#include <unistd.h>

#define PULSE_MILLISECONDS 200

/* What a trail does with one table. */
struct passage {
    bool known, taken;
    struct table_counters *counters;
};

struct branch {
    struct outlet_trail trail;
    struct trail_builder *builder;
    struct source_position position;
    struct mark durable;
    bool skipping;            /* the trail already holds the open transaction */
    struct passage *passages; /* by table number */
    size_t passage_count;
};

struct outlet {
    struct outlet_options options;
    struct catalog *catalog;
    struct branch *branches;
    int writers; /* an epoll set */
    int64_t time;
    bool own;
    uint64_t open_rows, rows, transactions; /* not yet in the counters */
    void (*pulse)(void *context);
    void *pulse_context;
};

#define EACH_BRANCH(branch, outlet)                                                                \
    for (struct branch *branch = (outlet)->branches;                                               \
         (branch) < (outlet)->branches + (outlet)->options.trail_count; (branch)++)

static bool wait_for_disk(void *context, struct error *error) {
    struct outlet *outlet = context;
    struct pollfd watched = {.fd = outlet->writers, .events = POLLIN};
    if (poll(&watched, 1, PULSE_MILLISECONDS) == 0 && stop_requested(outlet->options.stop))
        return error_set(error, ERROR_TRANSIENT, "stopped while waiting for the trail's disk");
    if (outlet->pulse != NULL)
        outlet->pulse(outlet->pulse_context);
    return outlet_poll(outlet, error);
}

struct outlet *outlet_new(const struct outlet_options *options) {
    struct outlet *outlet = memory_zeroed(1, sizeof *outlet);
    outlet->options = *options;
    outlet->catalog = catalog_new();
    outlet->branches = memory_zeroed(options->trail_count, sizeof *outlet->branches);
    outlet->writers = epoll_create1(EPOLL_CLOEXEC);
    EACH_BRANCH (branch, outlet) {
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
        epoll_ctl(outlet->writers, EPOLL_CTL_ADD, trail_writer_descriptor(branch->trail.writer),
                  &(struct epoll_event){.events = EPOLLIN});
    }
    return outlet;
}

void outlet_free(struct outlet *outlet) {
    EACH_BRANCH (branch, outlet) {
        trail_builder_free(branch->builder);
        free(branch->passages);
    }
    close(outlet->writers);
    catalog_free(outlet->catalog);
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
    EACH_BRANCH (branch, outlet) {
        if (source_position_compare(branch->position, least) < 0)
            least = branch->position;
    }
    return least;
}

void outlet_begin(struct outlet *outlet, const struct transaction *transaction) {
    outlet->own = transaction->xid == 0;
    outlet->time = transaction->time;
    outlet->open_rows = 0;
    EACH_BRANCH (branch, outlet) {
        branch->skipping =
            !outlet->own && source_position_compare(transaction->position, branch->position) < 0;
        if (!branch->skipping)
            trail_builder_begin(branch->builder, transaction);
    }
}

void outlet_begin_own(struct outlet *outlet) {
    outlet_begin(outlet, &(struct transaction){.origin = "",
                                               .position = outlet_position(outlet),
                                               .time = outlet->time});
}

static const struct passage *find_passage(struct outlet *outlet, struct branch *branch,
                                          const struct table *table) {
    while (branch->passage_count <= table->number)
        ARRAY_PUSH(branch->passages, branch->passage_count) = (struct passage){0};
    struct passage *passage = &branch->passages[table->number];
    if (!passage->known) {
        passage->known = true;
        passage->taken = selection_takes(&branch->trail.selection, table);
        AUTO_FREE char *name = memory_printf("%s.%s", table->schema, table->name);
        if (passage->taken)
            passage->counters = counters_table(outlet->options.counters, name, name);
    }
    return passage;
}

bool outlet_add(struct outlet *outlet, const struct record *record, struct error *error) {
    enum table_counter counter = record_counter(record);
    bool counted = counter == TABLE_COUNTER_COUNT;
    EACH_BRANCH (branch, outlet) {
        const struct passage *passage =
            record->table != NULL ? find_passage(outlet, branch, record->table) : NULL;
        if (branch->skipping || (passage != NULL && !passage->taken))
            continue;
        if (!trail_builder_add(branch->builder, record, error))
            return false;
        if (!counted && passage != NULL) {
            counted = true;
            outlet->open_rows++;
            atomic_fetch_add_explicit(&passage->counters->values[counter],
                                      record->kind == RECORD_ROWS ? record->row_count : 1,
                                      memory_order_relaxed);
        }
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
    EACH_BRANCH (branch, outlet) {
        branch->position = later(branch->position, resume);
        if (!branch->skipping && !trail_builder_commit(branch->builder, branch->position, error))
            return false;
    }
    return true;
}

void outlet_advance(struct outlet *outlet, struct source_position resume, int64_t time) {
    outlet->time = time;
    EACH_BRANCH (branch, outlet) {
        branch->position = later(branch->position, resume);
        trail_builder_advance(branch->builder, branch->position, time);
    }
}

bool outlet_pending(const struct outlet *outlet) {
    EACH_BRANCH (branch, outlet) {
        if (trail_builder_pending(branch->builder))
            return true;
    }
    return false;
}

bool outlet_seal(struct outlet *outlet, bool heartbeat, struct error *error) {
    EACH_BRANCH (branch, outlet) {
        if ((heartbeat || trail_builder_pending(branch->builder)) &&
            !trail_builder_seal(branch->builder, error))
            return false;
    }
    return true;
}

void outlet_roll(struct outlet *outlet, bool new_epoch) {
    EACH_BRANCH (branch, outlet) {
        trail_builder_roll(branch->builder, new_epoch);
    }
}

bool outlet_poll(struct outlet *outlet, struct error *error) {
    struct trail_position before = outlet->branches[0].durable.trail;
    EACH_BRANCH (branch, outlet) {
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
    if (done.time != 0)
        counters_set(counters, COUNTER_LAG, (uint64_t)MAX(clock_wall() - done.time, 0));
    counters_edit(counters)->done = done;
    counters_publish(counters);
    return true;
}

struct source_position outlet_durable(const struct outlet *outlet) {
    struct source_position least = outlet->branches[0].durable.source;
    EACH_BRANCH (branch, outlet) {
        if (source_position_compare(branch->durable.source, least) < 0)
            least = branch->durable.source;
    }
    return least;
}

bool outlet_settled(const struct outlet *outlet) {
    EACH_BRANCH (branch, outlet) {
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
