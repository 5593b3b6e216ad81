#include "drivers/postgres/load/lanes.h"

#include "dataplane/base/crash.h"
#include "drivers/postgres/apply/values.h"
#include "drivers/postgres/load/agenda.h"
#include "drivers/postgres/load/indexing.h"
#include "drivers/postgres/sql.h"

#include <poll.h>
#include <pthread.h>
#include <unistd.h>

struct work {
    struct work *next;
    const struct table *table;
    char *label, *sql;
    char *claim; /* NULL unless it is a chunk */
    struct buffer rows;
    size_t row_count;
    /* Both NULL unless the rows are worth sending in binary. */
    char *binary_sql;
    struct parameter *columns;
    bool shared; /* other lanes may be building the table's indexes too */
    void *tag;   /* NULL unless it finishes the table */
};

struct lanes {
    const struct apply_job *job;
    struct owner_name owner;
    int owner_bell, bell;
    struct stop *halt;
    pthread_t *threads;
    size_t thread_count;

    pthread_mutex_t lock;
    pthread_cond_t changed;
    struct work *queue, *finished;
    size_t chunks, works; /* queued or in hand */
    size_t in_hand;
    struct error failure;
};

static void free_work(struct work *work) {
    while (work != NULL) {
        struct work *next = work->next;
        free(work->label);
        free(work->sql);
        free(work->claim);
        free(work->binary_sql);
        free(work->columns);
        buffer_free(&work->rows);
        free(work);
        work = next;
    }
}

static bool copy_rows(struct connection *connection, const struct work *work, struct error *error) {
    AUTO_BUFFER tuples = {};
    bool binary = work->columns != NULL &&
                  values_convert_lines(&tuples, work->columns, work->table->column_count,
                                       scan_over(work->rows.data, work->rows.size));
    const struct buffer *data = binary ? &tuples : &work->rows;
    return connection_copy_in(connection, binary ? work->binary_sql : work->sql, data->data,
                              data->size, work->row_count, error);
}

static bool copy_chunk(struct connection *connection, const struct work *work,
                       struct error *error) {
    AUTO_RESULT *claimed = connection_query(connection, error, work->claim);
    if (claimed == NULL || (PQntuples(claimed) > 0 && !copy_rows(connection, work, error)))
        return false;
    crash_point("load-before-chunk-commit");
    return connection_run(connection, error, "COMMIT");
}

static bool do_work(struct lanes *lanes, struct connection **connection, const struct work *work,
                    struct error *error) {
    if (*connection == NULL)
        *connection = target_connect_helper(lanes->job->target, lanes->halt, error);
    if (*connection == NULL || !connection_set_encoding(*connection, work->table->encoding, error))
        return false;
    if (work->claim != NULL)
        return copy_chunk(*connection, work, error) ||
               error_wrap(error, "cannot load %s", work->label);
    const char *owner = lanes->owner.text, *schema = work->table->schema, *name = work->table->name;
    return (!work->shared || indexing_share(*connection, owner, schema, name, error)) &&
           (work->tag == NULL || agenda_run(*connection, owner, "index", schema, name, error)) &&
           (work->sql == NULL || connection_run(*connection, error, work->sql));
}

static size_t parallelism(const struct lanes *lanes) {
    return (size_t)counters_setting(lanes->job->counters, SETTING_WRITERS,
                                    lanes->job->load_parallelism);
}

static void *run_lane(void *context) {
    struct lanes *lanes = context;
    pthread_setname_np(pthread_self(), "load-writer");
    AUTO_CONNECTION *connection = NULL;
    pthread_mutex_lock(&lanes->lock);
    while (!stop_requested(lanes->halt) && lanes->failure.code == ERROR_NONE) {
        struct work *work = lanes->queue;
        if (work == NULL || lanes->in_hand >= parallelism(lanes)) {
            pthread_cond_wait(&lanes->changed, &lanes->lock);
            continue;
        }
        lanes->queue = work->next;
        lanes->in_hand++;
        pthread_mutex_unlock(&lanes->lock);
        struct error error;
        bool done = do_work(lanes, &connection, work, &error);
        pthread_mutex_lock(&lanes->lock);
        if (!done && lanes->failure.code == ERROR_NONE)
            lanes->failure = error;
        lanes->chunks -= work->claim != NULL;
        lanes->works--;
        lanes->in_hand--;
        work->next = NULL;
        if (done && work->tag != NULL) {
            work->next = lanes->finished;
            lanes->finished = work;
        } else {
            free_work(work);
        }
        bell_ring(lanes->bell);
        bell_ring(lanes->owner_bell);
    }
    pthread_mutex_unlock(&lanes->lock);
    return NULL;
}

struct lanes *lanes_new(const struct apply_job *job, int bell) {
    struct lanes *lanes = memory_zeroed(1, sizeof *lanes);
    *lanes = (struct lanes){.job = job,
                            .owner = owner_name(job->target),
                            .owner_bell = bell,
                            .bell = bell_new(),
                            .halt = stop_new(),
                            .lock = PTHREAD_MUTEX_INITIALIZER,
                            .changed = PTHREAD_COND_INITIALIZER};
    return lanes;
}

void lanes_free(struct lanes *lanes) {
    if (lanes == NULL)
        return;
    pthread_mutex_lock(&lanes->lock);
    stop_request(lanes->halt);
    pthread_cond_broadcast(&lanes->changed);
    pthread_mutex_unlock(&lanes->lock);
    for (size_t i = 0; i < lanes->thread_count; i++)
        pthread_join(lanes->threads[i], NULL);
    free_work(lanes->queue);
    free_work(lanes->finished);
    stop_free(lanes->halt);
    close(lanes->bell);
    free(lanes->threads);
    free(lanes);
}

bool lanes_check(struct lanes *lanes, struct error *error) {
    pthread_mutex_lock(&lanes->lock);
    bool failed = lanes->failure.code != ERROR_NONE;
    if (failed)
        *error = lanes->failure;
    pthread_mutex_unlock(&lanes->lock);
    return !failed;
}

static size_t read_count(struct lanes *lanes, const size_t *count) {
    pthread_mutex_lock(&lanes->lock);
    size_t value = *count;
    pthread_mutex_unlock(&lanes->lock);
    return value;
}

static bool wait_for(struct lanes *lanes, const size_t *count, size_t most, struct error *error) {
    while (read_count(lanes, count) > most && lanes_check(lanes, error)) {
        struct pollfd watched[] = {{.fd = lanes->bell, .events = POLLIN},
                                   {.fd = stop_descriptor(lanes->job->stop), .events = POLLIN}};
        poll(watched, COUNT_OF(watched), -1);
        if (watched[1].revents != 0)
            return error_set(error, ERROR_TRANSIENT, "stopped on request");
        bell_clear(lanes->bell);
    }
    return lanes_check(lanes, error);
}

/* Chunks go before indexes, because the checkpoint waits for them. */
static void give(struct lanes *lanes, struct work *work) {
    while (lanes->thread_count < parallelism(lanes))
        ARRAY_PUSH(lanes->threads, lanes->thread_count) = thread_start(run_lane, lanes);
    pthread_mutex_lock(&lanes->lock);
    struct work **place = &lanes->queue;
    while (*place != NULL && (*place)->claim != NULL)
        place = &(*place)->next;
    work->next = *place;
    *place = work;
    lanes->chunks += work->claim != NULL;
    lanes->works++;
    pthread_cond_signal(&lanes->changed);
    pthread_mutex_unlock(&lanes->lock);
}

static void offer_binary(struct work *work, const struct route *route) {
    work->binary_sql = memory_printf("%s%s (FORMAT binary)", route->before_binary, work->sql);
    work->columns = memory_zeroed(route->table->column_count, sizeof *work->columns);
    for (size_t i = 0; i < route->table->column_count; i++)
        work->columns[i] =
            (struct parameter){.type = route->columns[i].binary, .column = (uint16_t)i};
}

bool lanes_copy(struct lanes *lanes, const struct chunk *chunk, struct error *error) {
    if (!wait_for(lanes, &lanes->chunks, 2 * parallelism(lanes), error))
        return false;
    struct trail_position at = chunk->transaction;
    struct work *work = memory_zeroed(1, sizeof *work);
    *work = (struct work){
        .table = chunk->rows->table,
        .label = memory_text(chunk->label),
        .sql = memory_text(chunk->sql),
        .claim = sql_make("BEGIN; INSERT INTO strait.chunks VALUES (%L, %u, %u, %u)"
                          " ON CONFLICT DO NOTHING RETURNING 1",
                          lanes->owner.text, (size_t)at.file, (size_t)at.offset + at.index,
                          (size_t)chunk->part),
        .row_count = chunk->rows->row_count,
    };
    if (chunk->route != NULL && chunk->route->before_binary != NULL)
        offer_binary(work, chunk->route);
    buffer_append(&work->rows, chunk->rows->text, chunk->rows->size);
    give(lanes, work);
    return true;
}

void lanes_finish(struct lanes *lanes, const struct table *table, const char *relation, bool large,
                  void *tag) {
    struct work *work = memory_zeroed(1, sizeof *work);
    *work = (struct work){.table = table,
                          .sql = relation != NULL ? sql_make("ANALYZE %s", relation) : NULL,
                          .shared = large,
                          .tag = tag};
    give(lanes, work);
    for (size_t helper = 1; large && helper < parallelism(lanes); helper++) {
        work = memory_zeroed(1, sizeof *work);
        *work = (struct work){.table = table, .shared = true};
        give(lanes, work);
    }
}

void *lanes_finished(struct lanes *lanes) {
    pthread_mutex_lock(&lanes->lock);
    struct work *work = lanes->finished;
    if (work != NULL)
        lanes->finished = work->next;
    pthread_mutex_unlock(&lanes->lock);
    if (work == NULL)
        return NULL;
    void *tag = work->tag;
    work->next = NULL;
    free_work(work);
    return tag;
}

bool lanes_have_chunks(struct lanes *lanes) {
    return read_count(lanes, &lanes->chunks) > 0;
}

bool lanes_wait(struct lanes *lanes, bool all, struct error *error) {
    return wait_for(lanes, all ? &lanes->works : &lanes->chunks, 0, error);
}
