#include "drivers/postgres/peers/contest.h"

#include "dataplane/base/clock.h"
#include "dataplane/trail/note.h"
#include "drivers/postgres/peers/watch.h"
#include "drivers/postgres/sql.h"

#define TOMBSTONE_RETENTION "7 days"
#define PURGE_INTERVAL (10 * MINUTE)

/* A table with undecided changes. */
struct entrant {
    const struct table *table;
    const char *name, *names, *types, *sandbox; /* as SQL */
};

static const char *const stamp_tokens[] = {"relation", "key",      "stamp",
                                           "node",     "previous", "correction"};

static const char contest_definition[] = {
#embed "contest.sql" suffix(, )
#embed "corrections.sql" suffix(, )
    0};

bool contest_install(struct connection *connection, struct error *error) {
    AUTO_FREE char *sql =
        memory_printf("SET LOCAL strait.busy = on; DISCARD TEMP; %s SET LOCAL strait.busy = ''",
                      contest_definition);
    return connection_run(connection, error, sql) ||
           error_wrap(error, "cannot create the temporary tables for LATESTWINS");
}

bool contest_advise(const struct endpoint *target, struct error *error) {
    if (!target->peering.latest_wins)
        return false;
    if (error_has_state(error, "02000"))
        return error_hint(
            error,
            "insert the missing row on each peer that says so, start the Replicat again, and then delete the rows that you do not want; a primary key prevents this");
    if (error_has_state(error, "23505") || error_has_state(error, "23P01"))
        return error_hint(
            error,
            "change or delete the row that has this value on the target, and start the Replicat again");
    return false;
}

bool contest_spare(struct connection *connection, const struct route *route, const char *stage,
                   struct error *error) {
    AUTO_FREE char *sql = watch_call_sql(sql_make("pg_temp.spare(%L, %L)", route->name, stage));
    return !route->whole_rows || connection_run(connection, error, sql);
}

void contest_free(struct contest *contest) {
    arena_free(&contest->arena);
    arena_free(&contest->waiting);
}

static void forget_stamps(struct contest *contest) {
    arena_reset(&contest->waiting);
    contest->stamps = NULL;
    contest->stamp_count = 0;
}

void contest_reset(struct contest *contest) {
    forget_stamps(contest);
    arena_reset(&contest->arena);
    contest->entrants = NULL;
    contest->entrant_count = 0;
    contest->stamped = false;
}

void contest_heed(struct script *script, const struct record *note) {
    if (note_is(note, NOTE_DDL))
        script_add_sql(script, "SET LOCAL strait.redefined = on", NULL, 0);
    const char *reason = record_token(note, "reason");
    if (!note_is(note, NOTE_LOAD_PLAN) || note->table == NULL || strcmp(reason, "reload") == 0)
        return;
    AUTO_FREE char *name = sql_make("%T", note->table->schema, note->table->name);
    AUTO_FREE char *sql =
        strcmp(reason, "again") != 0
            ? watch_hold_sql(note->table)
            : sql_make(
                  "UPDATE strait.shapes SET reloading = true"
                  " WHERE relation = to_regclass(%L) AND NOT strait.is_held(relation)",
                  name);
    script_add_sql(script, sql, NULL, 0);
}

void contest_add_stamp(struct contest *contest, const struct record *note) {
    struct arena *arena = &contest->waiting;
    struct value *values = arena_take(arena, COUNT_OF(stamp_tokens) * sizeof *values);
    for (size_t i = 0; i < COUNT_OF(stamp_tokens); i++)
        values[i] = value_of_text(arena_text(arena, record_token(note, stamp_tokens[i])));
    struct net_change *stamp = ARENA_PUSH(arena, contest->stamps, contest->stamp_count);
    stamp->after = values;
    contest->stamped = true;
}

/* A statement whose parameters are the first `count` columns of a set of changes. */
static struct statement *set_statement(struct script *script, const char *sql, size_t count) {
    struct parameter *parameters = arena_take(&script->arena, count * sizeof *parameters);
    for (size_t i = 0; i < count; i++)
        parameters[i] = (struct parameter){.column = (uint16_t)i};
    struct statement *statement = arena_take(&script->arena, sizeof *statement);
    *statement = (struct statement){
        .sql = arena_text(&script->arena, sql), .parameters = parameters, .parameter_count = count};
    return statement;
}

void contest_flush(struct contest *contest) {
    static const char sql[] =
        "WITH introduced AS (UPDATE strait.peers SET node = (array_remove($4::text[], ''))[1]"
        "   WHERE owner = current_setting('strait.peer') AND node IS NULL AND '' <> ANY ($4::text[]))"
        " INSERT INTO pg_temp.stamps (relation, key, stamp, node, previous, correction)"
        " SELECT to_regclass(unnest($1::text[])), unnest($2::text[])::uuid,"
        "   unnest($3::text[])::timestamptz, unnest($4::text[]),"
        "   nullif(unnest($5::text[]), '')::timestamptz, nullif(unnest($6::text[]), '')::jsonb";
    struct script *script = contest->script;
    if (contest->stamp_count == 0)
        return;
    script_add_set(script, set_statement(script, sql, COUNT_OF(stamp_tokens)), contest->stamps,
                   contest->stamp_count);
    script->applied_rows -= contest->stamp_count;
    forget_stamps(contest);
}

static const char *keep(struct contest *contest, char *sql) {
    AUTO_FREE char *made = sql;
    return arena_text(&contest->arena, made);
}

/* Images are read by one list of columns, so another definition waits for a decision. */
static const struct entrant *enter(struct contest *contest, const struct route *route) {
    const struct table *table = route->table;
    for (size_t i = 0; i < contest->entrant_count; i++) {
        const struct entrant *entrant = &contest->entrants[i];
        if (entrant->table == table)
            return entrant;
        if (strcmp(entrant->table->name, table->name) == 0 &&
            strcmp(entrant->table->schema, table->schema) == 0)
            contest_decide(contest);
    }
    AUTO_BUFFER names = {};
    AUTO_BUFFER types = {};
    for (size_t i = 0; i < table->column_count; i++) {
        sql_put(&names, i > 0 ? ", %L" : "%L", table->columns[i].name);
        sql_put(&types, i > 0 ? ", %L" : "%L", route->columns[i].base_type);
    }
    struct entrant *entrant =
        ARENA_PUSH(&contest->arena, contest->entrants, contest->entrant_count);
    *entrant = (struct entrant){
        .table = table,
        .name = keep(contest, sql_make("%L::regclass", route->name)),
        .names = keep(contest, sql_make("ARRAY[%s]", buffer_text(&names))),
        .types = keep(contest, sql_make("ARRAY[%s]", buffer_text(&types))),
        .sandbox = route->sandbox != NULL ? keep(contest, sql_make("%L", route->sandbox)) : "NULL"};
    return entrant;
}

/* Takes the earliest of the changes, as its image and then its operation. */
static struct net_change take_earliest(struct arena *arena, struct net_changes *net, size_t width) {
    struct queue {
        struct net_change **changes;
        size_t *count;
        const char *operation;
    } queues[] = {{&net->deletes, &net->delete_count, "DELETE"},
                  {&net->updates, &net->update_count, "UPDATE"},
                  {&net->inserts, &net->insert_count, "INSERT"}},
      *first = queues;
    for (struct queue *other = queues + 1; other < queues + COUNT_OF(queues); other++)
        if (*first->count == 0 ||
            (*other->count > 0 && (*other->changes)->order < (*first->changes)->order))
            first = other;
    const struct net_change *change = (*first->changes)++;
    --*first->count;
    struct value *image = arena_take(arena, (width + 1) * sizeof *image);
    memcpy(image, first == queues ? change->before : change->after, width * sizeof *image);
    image[width] = value_of_text(first->operation);
    return (struct net_change){.after = image};
}

void contest_add_rows(struct contest *contest, const struct route *route, struct net_changes net) {
    size_t count = net.delete_count + net.update_count + net.insert_count;
    if (count == 0)
        return;
    size_t width = route->table->column_count;
    CLEANUP(arena_free) struct arena arena = {};
    struct net_change *changes = arena_take(&arena, count * sizeof *changes);
    for (size_t i = 0; i < count; i++)
        changes[i] = take_earliest(&arena, &net, width);
    AUTO_BUFFER sql = {};
    sql_put(&sql,
            "INSERT INTO pg_temp.arrivals (relation, gone, operation, image)"
            " SELECT %s, operation = 'DELETE', operation, image"
            " FROM (SELECT unnest($%u::text[]) AS operation, ARRAY[",
            enter(contest, route)->name, width + 1);
    for (size_t i = 1; i <= width; i++)
        sql_put(&sql, "unnest($%u::text[])%s", i, i < width ? ", " : "] AS image) AS given");
    script_add_set(contest->script, set_statement(contest->script, buffer_text(&sql), width + 1),
                   changes, count);
}

static void add_call(struct contest *contest, char *sql) {
    AUTO_FREE char *call = sql;
    script_add_sql(contest->script, call, NULL, 0);
}

void contest_add_truncate(struct contest *contest, const struct route *route) {
    const struct entrant *entrant = enter(contest, route);
    contest_flush(contest);
    add_call(contest, sql_make("SELECT pg_temp.arrive_truncate(%s, %s, %s)", entrant->name,
                               entrant->names, entrant->sandbox));
}

void contest_decide(struct contest *contest) {
    if (contest->entrant_count == 0 && !contest->stamped)
        return;
    contest_flush(contest);
    const struct entrant *end = contest->entrants + contest->entrant_count;
    for (const struct entrant *each = contest->entrants; each < end; each++)
        add_call(contest, sql_make("SELECT pg_temp.decide(%s, %s, %s, %s)", each->name, each->names,
                                   each->types, each->sandbox));
    for (const struct entrant *each = contest->entrants; each < end; each++)
        add_call(contest, sql_make("SELECT pg_temp.report_orphans(%s, %s, %s)", each->name,
                                   each->names, each->types));
    script_add_sql(contest->script, "SELECT pg_temp.finish()", NULL, 0);
    if (contest->purged_at == 0 || clock_steady() - contest->purged_at >= PURGE_INTERVAL) {
        script_add_sql(contest->script, "SELECT pg_temp.purge('" TOMBSTONE_RETENTION "'::interval)",
                       NULL, 0);
        contest->purged_at = clock_steady();
    }
    contest_reset(contest);
}
