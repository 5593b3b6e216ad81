#include "drivers/postgres/apply/batch.h"

#include "dataplane/trail/note.h"
#include "drivers/postgres/apply/bound.h"
#include "drivers/postgres/apply/footprints.h"
#include "drivers/postgres/peers/resolve.h"
#include "drivers/postgres/sql.h"

/* A change larger than this is not worth another copy. */
#define FOLD_SIZE_LIMIT (4 * MIB)
/* A batch is worth opening a connection for, or worth giving to one that is open. */
#define HIRE_SIZE (4 * MIB)
#define SHARE_SIZE MIB
/* A batch of one table gets so many changes for each MB of its limit. */
#define CHANGES_PER_MB 750
/* Each further batch and session costs the target a statement or a look-up for every table. */
#define SHARE_PER_TABLE (64 * KIB)

/* Changes to one table that have not been committed. */
struct count {
    struct table_counters *counters;
    uint64_t changes[TABLE_LOADING];
    uint64_t kept[TABLE_LOADING]; /* at the start of the attempt */
    uint64_t last_transaction;    /* the last of the batch to change the table, from 1 */
    bool listed;
};

struct batch {
    struct connection *connection;
    struct crew *crew;
    const struct apply_job *job;
    struct routes *routes;
    struct arena arena;
    struct script script;
    struct commands commands;
    struct contest contest;
    struct lineage lineage;
    struct footprints footprints;
    size_t width;
    bool open;  /* BEGIN is in a script */
    bool scans; /* a table, whatever the number of its changes */

    struct route **folding; /* may list a route twice */
    size_t folding_count;
    const struct table **truncated;
    size_t truncated_count;
    struct mark truncated_at;

    struct count *counts; /* by table number */
    size_t count_count;
    uint32_t *counted;
    size_t counted_count;
    uint64_t transactions, rows, ended_rows;

    uint64_t kept_rows; /* these two as the attempt found them */
    bool kept_scanning;
};

struct batch *batch_new(struct connection *connection, struct crew *crew,
                        const struct apply_job *job, bool replica) {
    struct batch *batch = memory_zeroed(1, sizeof *batch);
    batch->connection = connection;
    batch->crew = crew;
    batch->job = job;
    batch->width = 1;
    batch->routes = routes_new(job->catalog, replica);
    batch->commands = (struct commands){
        .script = &batch->script, .routes = batch->routes, .arena = &batch->arena};
    batch->contest.script = &batch->script;
    batch->lineage =
        (struct lineage){.connection = connection, .crew = crew, .catalog = job->catalog};
    if (job->target->peering.latest_wins)
        batch->commands.contest = &batch->contest;
    return batch;
}

void batch_free(struct batch *batch) {
    if (batch == NULL)
        return;
    routes_free(batch->routes);
    script_free(&batch->script);
    contest_free(&batch->contest);
    lineage_forget(&batch->lineage);
    footprints_free(&batch->footprints);
    arena_free(&batch->arena);
    free(batch->folding);
    free(batch->truncated);
    free(batch->counts);
    free(batch->counted);
    free(batch);
}

struct script *batch_script(struct batch *batch) {
    if (!batch->open)
        script_add_sql(&batch->script, "BEGIN", NULL, 0);
    batch->open = true;
    return &batch->script;
}

void batch_set_width(struct batch *batch, size_t width) {
    batch->width = width;
}

size_t batch_width(const struct batch *batch) {
    return batch->width;
}

void batch_go_alone(struct batch *batch) {
    batch->width = 1;
}

struct route *batch_route(struct batch *batch, const struct table *table, struct error *error) {
    struct route *route = routes_known(batch->routes, table);
    if (route != NULL)
        return route;
    if (!crew_wait(batch->crew, error) ||
        !connection_set_encoding(batch->connection, table->encoding, error))
        return NULL;
    return routes_look_up(batch->routes, batch->connection, table, error);
}

static struct footprints *footprints_of(struct batch *batch) {
    batch->footprints.standing = crew_standing(batch->crew, batch->width);
    return &batch->footprints;
}

static void add_fold(struct batch *batch, struct route *route) {
    struct net_changes net = fold_take(&route->fold, &batch->arena);
    if (batch->width > 1) {
        struct net_changes late =
            footprints_add_net(footprints_of(batch), route, &net, &batch->arena);
        commands_set_early(&batch->commands, true);
        commands_add_net(&batch->commands, route, net);
        commands_set_early(&batch->commands, false);
        net = late;
    }
    commands_add_net(&batch->commands, route, net);
}

static void add_unfolded(struct batch *batch, struct route *route, const struct record *change,
                         const struct mark *start) {
    commands_set_early(&batch->commands,
                       batch->width > 1 &&
                           !footprints_add_change(footprints_of(batch), route, change));
    commands_add_change(&batch->commands, route, change, start);
    commands_set_early(&batch->commands, false);
}

static void flush_destination(struct batch *batch, struct destination *destination) {
    if (destination->folding != NULL)
        add_fold(batch, destination->folding);
    destination->folding = NULL;
}

static void flush_folds(struct batch *batch) {
    for (size_t i = 0; i < batch->folding_count; i++)
        flush_destination(batch, batch->folding[i]->destination);
    batch->folding_count = 0;
    arena_reset(&batch->arena);
}

char *batch_delete_sql(struct batch *batch, const struct table *table, struct error *error) {
    const struct route *route = batch_route(batch, table, error);
    if (route == NULL)
        return NULL;
    AUTO_FREE char *delete = sql_make("DELETE FROM %s", route->relation);
    return route->table == table || table->bound[0] == '\0' ? memory_text(delete)
                                                            : bound_restrict_sql(delete, table);
}

/* Tables that were truncated together are truncated together, as their foreign keys demand. */
static bool flush_truncates(struct batch *batch, struct error *error) {
    AUTO_BUFFER tables = {};
    AUTO_BUFFER deletes = {};
    AUTO_BUFFER parts = {};
    const char *sandbox = NULL;
    struct blame blame = {.kind = RECORD_TRUNCATE, .start = batch->truncated_at, .key = ""};
    for (size_t i = 0; i < batch->truncated_count; i++) {
        blame.table = batch->truncated[i];
        AUTO_FREE char *delete = batch_delete_sql(batch, blame.table, error);
        if (delete == NULL)
            return false;
        const struct route *route = routes_known(batch->routes, blame.table);
        if (route->triggers && route->sandbox != NULL)
            sandbox = route->sandbox;
        if (route->table == blame.table)
            sql_put(&tables, tables.size > 0 ? ", %s" : "TRUNCATE %s", route->relation);
        sql_put(route->table == blame.table ? &deletes : &parts, "%s;", delete);
    }
    batch->truncated_count = 0;
    /* TRUNCATE refuses a table that one outside the list refers to, and must not cascade to it. */
    AUTO_FREE char *body = sql_make(
        "BEGIN BEGIN %s;"
        " EXCEPTION WHEN feature_not_supported OR object_in_use OR insufficient_privilege"
        " THEN %s NULL; END; %s END",
        tables.size > 0 ? buffer_text(&tables) : "NULL", buffer_text(&deletes),
        buffer_text(&parts));
    AUTO_FREE char *block = sql_make("DO %L", body);
    AUTO_FREE char *confined =
        sandbox != NULL ? sql_make("SELECT %s(%L, NULL)", sandbox, block) : NULL;
    script_add_sql(&batch->script, sandbox != NULL ? confined : block, NULL, 0)->blame = blame;
    return true;
}

static void count_change(struct batch *batch, const struct record *change, size_t size) {
    const struct table *table = change->table;
    while (batch->count_count <= table->number)
        ARRAY_PUSH(batch->counts, batch->count_count) = (struct count){};
    struct count *count = &batch->counts[table->number];
    if (count->counters == NULL)
        count->counters = batch->job->counters_of(batch->job->context, table);
    if (!count->listed)
        ARRAY_PUSH(batch->counted, batch->counted_count) = table->number;
    count->listed = true;
    count->changes[record_counter(change)]++;
    count->changes[TABLE_BYTES] += size;
    count->changes[TABLE_TRANSACTIONS] += count->last_transaction <= batch->transactions;
    count->last_transaction = batch->transactions + 1;
    batch->rows++;
}

static bool may_fold(const struct batch *batch, const struct route *route,
                     const struct record *change, const struct mark *start) {
    struct care *care = &route->destination->care;
    return !batch->job->row_by_row && !route->triggers &&
           !(care->taken && care_lasts(care, start->trail)) &&
           !change_alters_fixed(route, change) &&
           (change->kind == RECORD_INSERT || !route_has_null_key(route, change_old_image(change)));
}

static bool check_identified(const struct route *route, const struct record *change,
                             struct error *error) {
    return change->kind == RECORD_INSERT || route->fold.key_count > 0 ||
           change->table->full_before ||
           error_refuse(error, "give the source table a primary key or REPLICA IDENTITY FULL",
                        "a change to %s.%s carries neither a key nor the old row",
                        change->table->schema, change->table->name);
}

static bool add_resolved(struct batch *batch, struct route *route,
                         const struct conflict_rules *rules, const struct record *change,
                         const struct mark *start, struct error *error) {
    struct statement *statement =
        resolve_statement(batch->routes, route, rules, change->kind, error);
    if (statement == NULL)
        return false;
    batch_go_alone(batch);
    if (route->triggers)
        flush_folds(batch);
    flush_destination(batch, route->destination);
    commands_add_resolved(&batch->commands, route, statement, change, start);
    return true;
}

bool batch_add(struct batch *batch, const struct record *change, const struct mark *start,
               struct error *error) {
    struct route *route = batch_route(batch, change->table, error);
    if (route == NULL)
        return false;
    batch_script(batch);
    size_t size = record_size(change);
    count_change(batch, change, size);
    batch->scans |= change->kind != RECORD_INSERT && !route->indexed;
    if (route->triggers || change->kind == RECORD_TRUNCATE)
        batch_go_alone(batch);
    if (change->kind == RECORD_TRUNCATE) {
        flush_destination(batch, route->destination);
        if (route->triggers)
            flush_folds(batch);
        if (commands_contest(&batch->commands, route))
            contest_decide(&batch->contest);
        batch->truncated_at = *start;
        ARRAY_PUSH(batch->truncated, batch->truncated_count) = change->table;
        return true;
    }
    if (!check_identified(route, change, error) ||
        (batch->truncated_count > 0 && !flush_truncates(batch, error)))
        return false;

    const struct apply_job *job = batch->job;
    const struct conflict_rules *rules =
        job->conflict_rules != NULL ? job->conflict_rules(job->context, change->table) : NULL;
    if (rules != NULL)
        return add_resolved(batch, route, rules, change, start, error);
    struct destination *destination = route->destination;
    if (size <= FOLD_SIZE_LIMIT && may_fold(batch, route, change, start)) {
        if (destination->folding != route) {
            flush_destination(batch, destination);
            destination->folding = route;
            route->fold.by_time = commands_contest(&batch->commands, route);
            route->fold.keeps_inserts = batch->job->expects_collisions || route->fold.by_time;
            ARRAY_PUSH(batch->folding, batch->folding_count) = route;
        }
        if (fold_add(&route->fold, &batch->arena, change))
            return true;
    }
    if (route->triggers)
        flush_folds(batch);
    flush_destination(batch, destination);
    add_unfolded(batch, route, change, start);
    return true;
}

static void decide(struct batch *batch) {
    flush_folds(batch);
    contest_decide(&batch->contest);
    lineage_confirm(&batch->lineage, batch_script(batch));
}

struct lineage *batch_lineage(struct batch *batch) {
    return &batch->lineage;
}

bool batch_contest(struct batch *batch, const struct record *record, bool *taken,
                   struct error *error) {
    *taken = note_is(record, NOTE_STAMP);
    if (*taken && lineage_is_acknowledgement(record)) {
        decide(batch);
        lineage_take_acknowledgement(&batch->script, record);
        return batch_settle(batch, error) && batch_forget_routes(batch, error);
    }
    if (*taken) {
        batch_script(batch);
        contest_add_stamp(&batch->contest, record);
    } else if (record->kind == RECORD_NOTE) {
        decide(batch);
        contest_heed(batch_script(batch), record);
    } else if (record->kind == RECORD_TRUNCATE && record_token(record, TOKEN_REFILL)[0] == '\0') {
        const struct route *route = batch_route(batch, record->table, error);
        if (route == NULL || route->table != record->table || !route->table->full_before)
            return route != NULL;
        *taken = true;
        batch_script(batch);
        count_change(batch, record, 0);
        flush_destination(batch, route->destination);
        contest_add_truncate(&batch->contest, route);
    }
    return true;
}

void batch_end_transaction(struct batch *batch) {
    batch->transactions += batch->rows > batch->ended_rows;
    batch->ended_rows = batch->rows;
}

bool batch_is_empty(const struct batch *batch) {
    return !batch->open;
}

/* One table's statements gain little from more than a part of a batch, unless each is a scan,
 * and smaller batches spread more evenly over connections. */
bool batch_is_full(const struct batch *batch) {
    bool small = batch->width > 1 && batch->counted_count == 1 && !batch->scans;
    size_t limit = apply_batch_limit(batch->job);
    return batch_size(batch) >= limit / (small ? 2 : 1) ||
           (small && batch->rows >= limit * CHANGES_PER_MB / MIB) ||
           (batch->job->batch_changes > 0 && batch->rows >= batch->job->batch_changes);
}

bool batch_is_worth_sharing(const struct batch *batch) {
    size_t least = crew_is_hired(batch->crew) ? SHARE_SIZE : HIRE_SIZE;
    return batch->width > 1 && batch_size(batch) >= least + SHARE_PER_TABLE * batch->counted_count;
}

size_t batch_size(const struct batch *batch) {
    return batch->arena.used + batch->contest.waiting.used + batch->script.arena.used +
           batch->truncated_count;
}

static bool flush(struct batch *batch, struct error *error) {
    batch_script(batch);
    if (batch->truncated_count > 0 && !flush_truncates(batch, error))
        return false;
    flush_folds(batch);
    contest_flush(&batch->contest);
    return true;
}

bool batch_send(struct batch *batch, struct error *error) {
    batch_go_alone(batch);
    return flush(batch, error) &&
           (batch->script.first == NULL || crew_start(batch->crew, &batch->script, 1, error));
}

bool batch_settle(struct batch *batch, struct error *error) {
    return batch_send(batch, error) && crew_wait(batch->crew, error);
}

bool batch_start_attempt(struct batch *batch, struct error *error) {
    for (size_t i = 0; i < batch->counted_count; i++) {
        struct count *count = &batch->counts[batch->counted[i]];
        memcpy(count->kept, count->changes, sizeof count->kept);
    }
    if (!flush(batch, error))
        return false;
    batch->kept_rows = batch->rows;
    batch->kept_scanning = batch->commands.scanning;
    script_add_sql(&batch->script, "SAVEPOINT attempt", NULL, 0);
    return batch_settle(batch, error);
}

bool batch_end_attempt(struct batch *batch, bool keep, struct error *error) {
    if (keep && batch_settle(batch, error)) {
        script_add_sql(&batch->script, "RELEASE attempt", NULL, 0);
        return true;
    }
    /* Whatever failed on the server came before the caller's own reason. */
    crew_wait(batch->crew, error);
    flush_folds(batch);
    script_reset(&batch->script);
    crew_recover(batch->crew);
    for (size_t i = 0; i < batch->counted_count; i++) {
        struct count *count = &batch->counts[batch->counted[i]];
        memcpy(count->changes, count->kept, sizeof count->kept);
    }
    batch->truncated_count = 0;
    batch->rows = batch->kept_rows;
    batch->commands.scanning = batch->kept_scanning;
    struct error failure;
    if (!connection_run(batch->connection, &failure, "ROLLBACK TO attempt; RELEASE attempt")) {
        *error = failure;
        error->state[0] = '\0';
    }
    return false;
}

/* Moves the counts into the script, and starts the next transaction afresh. */
static void end_batch(struct batch *batch) {
    struct script *script = &batch->script;
    for (size_t i = 0; i < batch->counted_count; i++) {
        struct count *count = &batch->counts[batch->counted[i]];
        for (size_t kind = 0; kind < COUNT_OF(count->changes); kind++)
            if (count->changes[kind] > 0)
                *(struct tally *)ARENA_PUSH(&script->arena, script->tallies, script->tally_count) =
                    (struct tally){&count->counters->values[kind], count->changes[kind]};
        *count = (struct count){.counters = count->counters};
    }
    script->transactions = batch->transactions;
    script->rows = batch->rows;
    batch->counted_count = batch->transactions = batch->rows = batch->ended_rows = 0;
    batch->open = batch->scans = batch->commands.scanning = false;
    batch_go_alone(batch);
}

bool batch_commit(struct batch *batch, const struct mark *mark, bool loading, struct error *error) {
    if (loading || batch->rows == 0)
        batch_go_alone(batch);
    if (!flush(batch, error))
        return false;
    size_t width = batch->width;
    contest_decide(&batch->contest);
    lineage_confirm(&batch->lineage, &batch->script);
    end_batch(batch);
    batch->script.commits = true;
    batch->script.mark = *mark;
    batch->script.loading = loading;
    return crew_start(batch->crew, &batch->script, width, error);
}

bool batch_roll_back(struct batch *batch, struct error *error) {
    end_batch(batch);
    script_reset(&batch->script);
    batch->folding_count = batch->truncated_count = 0;
    contest_reset(&batch->contest);
    arena_reset(&batch->arena);
    crew_recover(batch->crew);
    connection_roll_back(batch->connection);
    return batch_forget_routes(batch, error);
}

bool batch_forget_routes(struct batch *batch, struct error *error) {
    if (!crew_deallocate(batch->crew, error))
        return false;
    routes_forget(batch->routes);
    lineage_forget(&batch->lineage);
    return true;
}

void batch_forget_table(struct batch *batch, const struct table *table) {
    routes_forget_table(batch->routes, table);
}
