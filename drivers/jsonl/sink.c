/* Events go to the current file, and count once a checkpoint has recorded its size. A load's rows,
 * and the changes that arrive beside them, wait in a file of their own, each line after its
 * transaction's number. When the load ends, the rows go out, then the changes that they lack. */
#include "dataplane/base/clock.h"
#include "dataplane/base/crash.h"
#include "dataplane/base/file.h"
#include "dataplane/flow/rows.h"
#include "dataplane/trail/note.h"
#include "dataplane/trail/snapshot.h"
#include "drivers/jsonl/envelope.h"
#include "drivers/jsonl/jsonl.h"
#include "drivers/jsonl/state.h"
#include "drivers/verify.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdatomic.h>
#include <stdio.h>
#include <unistd.h>

#define WRITE_SIZE (4 * MIB)
#define IDLE_COMMIT_INTERVAL (10 * SECOND)

struct apply {
    struct apply_job job;
    struct folder_state state;
    struct mark stored;
    int64_t stored_at;
    struct buffer events;
    bool has_obsolete;                /* a load's file can go at the next commit */
    struct table_counters **counters; /* by table number */
    size_t counter_count;
    struct event_source source;
    struct arena row;
    size_t uncommitted; /* bytes, or 1 for a note */
    uint64_t rows, transactions;
    bool inside;
};

static char *events_path(const struct folder_state *state) {
    return memory_printf("%s/" EVENTS_PREFIX "%09" PRIu64 ".jsonl", state->folder, state->file);
}

static char *load_path(const struct folder_state *state, uint64_t number) {
    return memory_printf("%s/" LOAD_PREFIX "%" PRIu64, state->folder, number);
}

/* Writes at `*size`, and cuts off what an earlier attempt left there. */
static bool extend(const char *path, uint64_t *size, struct buffer *more, bool sync,
                   struct error *error) {
    AUTO_CLOSE int file = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    off_t found = file >= 0 ? lseek(file, 0, SEEK_END) : -1;
    if (found >= 0 && (uint64_t)found < *size)
        return error_refuse(error, "Put it back; only files before the newest may be taken away.",
                            "%s is shorter than the %" PRIu64 " bytes that were written", path,
                            *size);
    if (found < 0 || ((uint64_t)found > *size && ftruncate(file, (off_t)*size) != 0) ||
        !file_write_all(file, more->data, more->size) || (sync && fdatasync(file) != 0))
        return error_system(error, "cannot write %s", path);
    *size += more->size;
    buffer_reset(more, 2 * WRITE_SIZE);
    return true;
}

static bool write_events(struct apply *apply, bool sync, struct error *error) {
    AUTO_FREE char *path = events_path(&apply->state);
    return extend(path, &apply->state.size, &apply->events, sync, error);
}

static bool write_load(struct apply *apply, struct pending_table *table, bool sync,
                       struct error *error) {
    AUTO_FREE char *path = load_path(&apply->state, table->number);
    table->unsynced = !sync;
    return extend(path, &table->size, &table->waiting, sync, error);
}

static void report(struct apply *apply, bool stored) {
    apply->job.applied(apply->job.context, &apply->state.mark, stored,
                       apply->state.table_count > 0);
}

static bool commit(struct apply *apply, struct error *error) {
    struct folder_state *state = &apply->state;
    for (struct pending_table *table = state->tables; table < state->tables + state->table_count;
         table++)
        if ((table->unsynced || table->waiting.size > 0) && !write_load(apply, table, true, error))
            return false;
    if (!write_events(apply, true, error))
        return false;
    if (state->size >= state->file_limit) {
        state->file++;
        state->size = 0;
    }
    crash_point("replicat-before-commit");
    if (!folder_write(state, apply->job.target, error))
        return false;
    crash_point("replicat-after-commit");
    if (apply->has_obsolete)
        folder_sweep(state);
    apply->has_obsolete = false;
    counters_add(apply->job.counters, COUNTER_BATCHES, apply->rows > 0);
    counters_add(apply->job.counters, COUNTER_ROWS, apply->rows);
    counters_add(apply->job.counters, COUNTER_TRANSACTIONS, apply->transactions);
    apply->uncommitted = apply->rows = apply->transactions = 0;
    apply->stored = state->mark;
    apply->stored_at = clock_steady();
    report(apply, true);
    return true;
}

static bool recover(struct apply *apply, struct error *error) {
    struct folder_state *state = &apply->state;
    const struct endpoint *target = apply->job.target;
    folder_free(state);
    apply->events.size = apply->uncommitted = 0;
    apply->rows = apply->transactions = 0;
    apply->inside = false;
    if (!folder_open(state, target->connection, error) || !folder_read(state, target, error))
        return false;
    AUTO_FREE char *checkpoint = folder_state_path(state);
    if (access(checkpoint, F_OK) != 0 && folder_has_events(state))
        return error_refuse(error, "Move them away, or name an empty folder.",
                            "%s holds events and no checkpoint", state->folder);
    apply->stored = state->mark;
    folder_sweep(state);
    return folder_write(state, target, error) && write_events(apply, false, error);
}

static void close_apply(struct apply *apply) {
    folder_free(&apply->state);
    buffer_free(&apply->events);
    arena_free(&apply->row);

    free(apply->counters);
    free(apply);
}

static struct apply *open_apply(const struct apply_job *job, struct error *error) {
    struct apply *apply = memory_zeroed(1, sizeof *apply);
    apply->job = *job;
    apply->source.group = job->target->group;
    if (!recover(apply, error)) {
        close_apply(apply);
        return NULL;
    }
    report(apply, true);
    return apply;
}

static struct mark checkpoint(const struct apply *apply) {
    return apply->stored;
}

static bool begin(struct apply *apply, const struct transaction *transaction, bool spans,
                  struct error *error) {
    apply->source.transaction = transaction;
    apply->source.sequence = 0;
    apply->inside = true;
    return !spans || commit(apply, error);
}

static struct pending_table *find_pending(const struct apply *apply, const struct table *table) {
    const struct folder_state *state = &apply->state;
    for (struct pending_table *at = state->tables; at < state->tables + state->table_count; at++)
        if (strcmp(at->name, table->name) == 0 && strcmp(at->schema, table->schema) == 0)
            return at;
    return NULL;
}

/* Copies the lines of rows, or else those of changes that the snapshot lacks. */
static bool release_lines(struct apply *apply, FILE *file, const struct load_snapshot *snapshot,
                          struct error *error) {
    AUTO_FREE char *line = NULL;
    size_t capacity = 0;
    if (fseek(file, 0, SEEK_SET) != 0)
        return error_system(error, "cannot read a load back from %s", apply->state.folder);
    for (ssize_t size; (size = getline(&line, &capacity, file)) > 0;) {
        char *event;
        uint64_t xid = strtoull(line, &event, 10);
        if (snapshot == NULL ? xid == 0 : xid != 0 && !load_snapshot_holds(snapshot, (uint32_t)xid))
            buffer_append(&apply->events, event, (size_t)(line + size - event));
        if (apply->events.size >= WRITE_SIZE && !write_events(apply, false, error))
            return false;
    }
    // NOLINTNEXTLINE(clang-analyzer-unix.Malloc): the analyzer does not see AUTO_FREE
    return !ferror(file) ||
           error_system(error, "cannot read a load back from %s", apply->state.folder);
}

static bool release_load(struct apply *apply, struct pending_table *table, const char *token,
                         struct error *error) {
    AUTO_FREE char *path = load_path(&apply->state, table->number);
    if (!write_load(apply, table, false, error))
        return false;
    FILE *file = fopen(path, "re");
    if (file == NULL)
        return error_system(error, "cannot open %s", path);
    struct load_snapshot snapshot = load_snapshot_parse(token);
    bool released =
        release_lines(apply, file, NULL, error) && release_lines(apply, file, &snapshot, error);
    free(snapshot.running);
    fclose(file);
    return released;
}

/* Notes about schemas mean nothing here. */
static bool take_note(struct apply *apply, const struct record *note, struct error *error) {
    struct folder_state *state = &apply->state;
    bool begins = note_is(note, NOTE_LOAD_BEGIN), ends = note_is(note, NOTE_LOAD_END);
    if (note->table == NULL || !(begins || ends || note_is(note, NOTE_LOAD_PLAN)))
        return true;
    struct pending_table *table = find_pending(apply, note->table);
    const char *snapshot = record_token(note, "snapshot");
    apply->uncommitted++;
    if (ends && (table == NULL || (table->number == 0 && snapshot[0] != '\0')))
        return true;
    if (table == NULL) {
        table = ARENA_PUSH(&state->arena, state->tables, state->table_count);
        table->schema = arena_text(&state->arena, note->table->schema);
        table->name = arena_text(&state->arena, note->table->name);
    }
    if (ends && snapshot[0] != '\0' && !release_load(apply, table, snapshot, error))
        return false;
    apply->has_obsolete |= table->number != 0;
    if (begins) {
        table->number = ++state->last_load;
        table->size = table->waiting.size = 0;
    } else if (ends) {
        buffer_free(&table->waiting);
        *table = state->tables[--state->table_count];
    }
    return true;
}

static void count(struct apply *apply, const struct record *change) {
    const struct table *table = change->table;
    while (apply->counter_count <= table->number)
        ARRAY_PUSH(apply->counters, apply->counter_count) = NULL;
    if (apply->counters[table->number] == NULL)
        apply->counters[table->number] = apply->job.counters_of(apply->job.context, table);
    atomic_fetch_add_explicit(&apply->counters[table->number]->values[record_counter(change)], 1,
                              memory_order_relaxed);
    apply->rows += change->kind != RECORD_ROWS;
    apply->transactions += apply->source.sequence == 1 && change->kind != RECORD_ROWS;
}

static bool put_event(struct apply *apply, struct pending_table *table, const struct record *change,
                      struct error *error) {
    struct buffer *out = table != NULL ? &table->waiting : &apply->events;
    size_t before = out->size;
    apply->source.sequence++;
    if (table != NULL)
        buffer_printf(out, "%" PRIu64, apply->source.transaction->xid);
    envelope_put(out, &apply->source, change);
    count(apply, change);
    apply->uncommitted += out->size - before;
    if (out->size < WRITE_SIZE)
        return true;
    return table != NULL ? write_load(apply, table, false, error)
                         : write_events(apply, false, error);
}

static bool add(struct apply *apply, const struct record *record, struct error *error) {
    if (record->kind == RECORD_NOTE)
        return take_note(apply, record, error);
    struct pending_table *table = find_pending(apply, record->table);
    /* Its rows will reflect this change. */
    if (table != NULL && table->number == 0)
        return true;
    if (record->kind != RECORD_ROWS)
        return put_event(apply, table, record, error);
    size_t width = record->table->column_count;
    for (struct scan lines = scan_over(record->text, record->size); scan_left(&lines) > 0;) {
        arena_reset(&apply->row);
        struct value *row = arena_take(&apply->row, (width + 1) * sizeof *row);
        if (!rows_read(&lines, &apply->row, row, width))
            return error_set(error, ERROR_DAMAGED, "a loaded row does not fit its table");
        if (!put_event(apply, table, &(struct record){RECORD_ROWS, record->table, .after = row},
                       error))
            return false;
    }
    return true;
}

static bool reach(struct apply *apply, const struct mark *mark, struct error *error) {
    const struct folder_state *state = &apply->state;
    apply->state.mark = *mark;
    apply->inside = false;
    return (apply->uncommitted < apply_batch_limit(&apply->job) &&
            state->size + apply->events.size < state->file_limit) ||
           commit(apply, error);
}

static bool idle(struct apply *apply, int64_t *patience, struct error *error) {
    *patience = IDLE_COMMIT_INTERVAL;
    if (apply->inside || trail_position_compare(apply->state.mark.trail, apply->stored.trail) == 0)
        return true;
    if (apply->uncommitted > 0 || clock_steady() - apply->stored_at >= IDLE_COMMIT_INTERVAL)
        return commit(apply, error);
    report(apply, false);
    return true;
}

static int descriptor(UNUSED const struct apply *apply) {
    return -1;
}

static bool rewind_apply(UNUSED struct apply *apply, UNUSED struct error *error) {
    return false;
}

static bool look_ahead(UNUSED struct apply *apply, UNUSED const struct record *note) {
    return false;
}

static json_t *answer(UNUSED const struct endpoint *target, json_t *request, struct error *error) {
    if (strcmp(request_name(request), "target.check") == 0)
        return json_object();
    error_set(error, ERROR_FAILED, "a jsonl target does not answer \"%s\"", request_name(request));
    text_format(error->state, sizeof error->state, STATE_NO_TABLES);
    return NULL;
}

const struct apply_driver jsonl_apply = {
    .open = open_apply,
    .close = close_apply,
    .checkpoint = checkpoint,
    .begin = begin,
    .add = add,
    .reach = reach,
    .abandon = recover,
    .idle = idle,
    .descriptor = descriptor,
    .rewind = rewind_apply,
    .look_ahead = look_ahead,
    .flush = commit,
    .answer = answer,
};
