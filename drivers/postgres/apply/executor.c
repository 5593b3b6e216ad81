/* Commands go out in a pipeline, which only COPY interrupts. COMMIT is sent last of all, once
 * every result and row count has been checked. */
#include "drivers/postgres/apply/executor.h"

#include "dataplane/base/clock.h"
#include "dataplane/base/crash.h"
#include "dataplane/base/probe.h"

#include <pthread.h>
#include <stdatomic.h>
#include <sys/socket.h>

#define FLUSH_INTERVAL (200 * MILLISECOND)
#define FLUSH_AFTER (64 * KIB)
#define PARAMETER_LIMIT (2 * TABLE_COLUMN_LIMIT + 2)

struct executor {
    struct connection *connection;
    const struct apply_job *job;
    struct turns *turns;
    int bell;
    pthread_t thread;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    bool busy, closing;

    /* The thread's while it is busy, and the owner's otherwise. */
    struct script script;
    bool failed;
    struct error failure;
    struct blame blame;
    struct map prepared; /* by name */
    struct arena names;
    int binary[PARAMETER_LIMIT];
};

static bool *is_prepared(struct executor *executor, const struct statement *statement) {
    struct map_slot *slot =
        map_claim(&executor->prepared, statement->name, strlen(statement->name));
    if (slot->value == NULL) {
        slot->key = arena_text(&executor->names, statement->name);
        slot->value = arena_zeroed(&executor->names, 1, sizeof(bool));
    }
    return slot->value;
}

static bool send_command(struct executor *executor, struct command *command) {
    PGconn *pg = executor->connection->pg;
    struct statement *statement = command->statement;
    if (statement->name[0] == '\0')
        return PQsendQueryParams(pg, statement->sql, command->count, NULL, command->values,
                                 command->sizes, executor->binary, 0);
    bool *prepared = is_prepared(executor, statement);
    command->prepares = !*prepared;
    *prepared = true;
    return (!command->prepares || PQsendPrepare(pg, statement->name, statement->sql, 0, NULL)) &&
           PQsendQueryPrepared(pg, statement->name, command->count, command->values, command->sizes,
                               executor->binary, 0);
}

static bool fail_count(const struct command *command, const char *touched, struct error *error) {
    bool missing = strtoll(touched, NULL, 10) < command->rows;
    error_set(error, ERROR_FAILED, "%s",
              missing ? "the row is missing on the target" : "several rows match on the target");
    text_format(error->state, sizeof error->state, "%s", missing ? "02000" : "21000");
    return false;
}

/* Records the first fault. False only if the connection is of no more use. */
static bool receive_result(struct executor *executor, const struct command *command, bool counted,
                           bool *succeeded) {
    struct connection *connection = executor->connection;
    struct error later;
    struct error *error = executor->failed ? &later : &executor->failure;
    AUTO_RESULT *result = NULL;
    AUTO_RESULT *end = NULL;
    if (!connection_next(connection, &result, error))
        return false;
    ExecStatusType status = PQresultStatus(result);
    *succeeded = status == PGRES_COMMAND_OK || status == PGRES_TUPLES_OK;
    if (executor->failed)
        return connection_next(connection, &end, &later);
    if (!*succeeded)
        executor->failed = !connection_fail(connection, result, error);
    else if (counted && strtoll(PQcmdTuples(result), NULL, 10) != command->rows)
        executor->failed = !fail_count(command, PQcmdTuples(result), error);
    if (executor->failed)
        executor->blame = command->blame;
    return connection_next(connection, &end, executor->failed ? &later : error);
}

/* Runs the commands from `*next` up to a COPY. */
static bool run_pipeline(struct executor *executor, struct command **next) {
    struct connection *connection = executor->connection;
    struct error *error = &executor->failure;
    struct command *command = *next;
    size_t unsent = 0;
    PQenterPipelineMode(connection->pg);
    for (; *next != NULL && !(*next)->copies; *next = (*next)->next) {
        if (!send_command(executor, *next))
            return connection_fail(connection, NULL, error);
        unsent += 32;
        for (int i = 0; i < (*next)->count; i++)
            unsent += (size_t)(*next)->sizes[i];
        if (unsent >= FLUSH_AFTER && !connection_flush(connection, error))
            return false;
        unsent = unsent >= FLUSH_AFTER ? 0 : unsent;
    }
    PQpipelineSync(connection->pg);
    if (!connection_flush(connection, error))
        return false;

    for (bool succeeded; command != *next; command = command->next) {
        if ((command->prepares && !receive_result(executor, command, false,
                                                  is_prepared(executor, command->statement))) ||
            !receive_result(executor, command, command->rows >= 0, &succeeded))
            return false;
    }
    AUTO_RESULT *sync = NULL;
    struct error later;
    if (!connection_next(connection, &sync, executor->failed ? &later : error))
        return false;
    PQexitPipelineMode(connection->pg);
    return !executor->failed;
}

static bool commit(struct executor *executor) {
    const struct script *script = &executor->script;
    const struct apply_job *job = executor->job;
    struct last_commit *last = &executor->turns->last;
    if (script->turn != 0 && !turns_await(executor->turns, script->turn, &executor->failure))
        return false;
    crash_point("replicat-before-commit");
    /* A commit that waits flushes those before it, and only such a commit is reported. */
    last->unflushed = !job->commit_wait && script->rows > 0 && !script->loading &&
                      clock_steady() - last->flushed_at < FLUSH_INTERVAL;
    if (!connection_run(executor->connection, &executor->failure,
                        last->unflushed ? "SET LOCAL synchronous_commit = off; COMMIT" : "COMMIT"))
        return false;
    crash_point("replicat-after-commit");
    last->mark = script->mark;
    for (size_t i = 0; i < script->tally_count; i++)
        atomic_fetch_add_explicit(script->tallies[i].counter, script->tallies[i].amount,
                                  memory_order_relaxed);
    counters_add(job->counters, COUNTER_BATCHES, script->rows > 0);
    counters_add(job->counters, COUNTER_PARALLEL_BATCHES, script->turn != 0);
    counters_add(job->counters, COUNTER_TRANSACTIONS, script->transactions);
    counters_add(job->counters, COUNTER_ROWS, script->rows);
    PROBE(batch_committed, script->rows, script->mark.time);
    if (!last->unflushed) {
        last->flushed_at = clock_steady();
        job->applied(job->context, &script->mark, true, script->loading);
    }
    return true;
}

static bool run_script(struct executor *executor) {
    const struct script *script = &executor->script;
    executor->blame = (struct blame){};
    if (script->turn != 0 &&
        !(connection_run(executor->connection, &executor->failure, script->opening) &&
          turns_take_seat(executor->turns, script->turn, &executor->failure)))
        return false;
    for (struct command *command = script->first; command != NULL;) {
        if (!command->copies) {
            if (!run_pipeline(executor, &command))
                return false;
        } else if (connection_copy_in(executor->connection, command->statement->sql,
                                      command->values[0], (size_t)command->sizes[0],
                                      (size_t)command->rows, &executor->failure)) {
            command = command->next;
        } else {
            executor->blame = command->blame;
            return false;
        }
    }
    counters_add(executor->job->counters, COUNTER_APPLIED_ROWS, script->applied_rows);
    return !script->commits || commit(executor);
}

/* Other batches are waiting on the target for this one's locks. */
static void let_go(struct connection *connection) {
    connection_roll_back(connection);
    if (PQtransactionStatus(connection->pg) != PQTRANS_IDLE)
        shutdown(PQsocket(connection->pg), SHUT_RDWR);
}

static bool run_in_turn(struct executor *executor) {
    uint64_t turn = executor->script.turn;
    turns_start(executor->turns);
    bool done = run_script(executor);
    turns_end(executor->turns, turn, done);
    if (!done && turn != 0)
        let_go(executor->connection);
    return done;
}

static void *run(void *context) {
    struct executor *executor = context;
    pthread_setname_np(pthread_self(), "executor");
    pthread_mutex_lock(&executor->lock);
    while (!executor->closing) {
        if (!executor->busy) {
            pthread_cond_wait(&executor->changed, &executor->lock);
            continue;
        }
        pthread_mutex_unlock(&executor->lock);
        executor->failed = !run_in_turn(executor);
        pthread_mutex_lock(&executor->lock);
        executor->busy = false;
        pthread_cond_broadcast(&executor->changed);
        bell_ring(executor->bell);
    }
    pthread_mutex_unlock(&executor->lock);
    return NULL;
}

struct executor *executor_new(struct connection *connection, const struct apply_job *job,
                              struct turns *turns, int bell) {
    struct executor *executor = memory_zeroed(1, sizeof *executor);
    executor->connection = connection;
    executor->job = job;
    executor->turns = turns;
    executor->bell = bell;
    for (size_t i = 0; i < COUNT_OF(executor->binary); i++)
        executor->binary[i] = 1;
    pthread_mutex_init(&executor->lock, NULL);
    pthread_cond_init(&executor->changed, NULL);
    executor->thread = thread_start(run, executor);
    return executor;
}

void executor_free(struct executor *executor) {
    if (executor == NULL)
        return;
    pthread_mutex_lock(&executor->lock);
    executor->closing = true;
    pthread_cond_broadcast(&executor->changed);
    pthread_mutex_unlock(&executor->lock);
    pthread_join(executor->thread, NULL);
    script_free(&executor->script);
    map_free(&executor->prepared);
    arena_free(&executor->names);
    free(executor);
}

bool executor_is_busy(struct executor *executor) {
    pthread_mutex_lock(&executor->lock);
    bool busy = executor->busy;
    pthread_mutex_unlock(&executor->lock);
    return busy;
}

bool executor_wait(struct executor *executor, struct error *error) {
    pthread_mutex_lock(&executor->lock);
    while (executor->busy)
        pthread_cond_wait(&executor->changed, &executor->lock);
    pthread_mutex_unlock(&executor->lock);
    if (executor->failed)
        *error = executor->failure;
    return !executor->failed;
}

bool executor_start(struct executor *executor, struct script *script, struct error *error) {
    if (!executor_wait(executor, error))
        return false;
    struct script finished = executor->script;
    executor->script = *script;
    *script = finished;
    script_reset(script);
    pthread_mutex_lock(&executor->lock);
    executor->busy = true;
    pthread_cond_broadcast(&executor->changed);
    pthread_mutex_unlock(&executor->lock);
    return true;
}

const struct blame *executor_blame(const struct executor *executor) {
    return executor->failed ? &executor->blame : NULL;
}

void executor_recover(struct executor *executor) {
    executor->failed = false;
}

bool executor_deallocate(struct executor *executor, struct error *error) {
    if (!executor_wait(executor, error))
        return false;
    map_free(&executor->prepared);
    arena_reset(&executor->names);
    return connection_deallocate(executor->connection, error);
}
