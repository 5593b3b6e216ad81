#include "drivers/postgres/load/survey.h"

#include "dataplane/base/clock.h"
#include "dataplane/trail/note.h"
#include "drivers/postgres/capture/check.h"
#include "drivers/postgres/capture/continuity.h"
#include "drivers/postgres/capture/setup.h"
#include "drivers/postgres/load/steps.h"
#include "drivers/postgres/peers/watch.h"

/* What one look at the tables has come to. */
struct look {
    bool starting;
    int64_t revision; /* of the publications */
    bool changed;     /* the state */
    bool unfinished;  /* so the next look is due even if the catalog stays as it is */
};

static bool copies_schema(const struct capture_job *job) {
    return job->load.enabled || job->source->peering.first != NULL;
}

static bool is_reload(enum load_reason reason) {
    return reason == LOAD_RELOAD || reason == LOAD_GAP;
}

/* False if the table is waiting already. */
static bool add_load(struct board *board, const struct source_table *table,
                     enum load_reason reason) {
    pthread_mutex_lock(&board->lock);
    struct pending_load *known = board_find(board, table->oid);
    bool fresh = known == NULL || (is_reload(reason) && known->ended && !known->interrupted);
    if (fresh && known != NULL)
        *known = board->state.loads[--board->state.load_count];
    if (fresh)
        source_state_add_load(&board->state, table->oid, &table->table, reason);
    pthread_mutex_unlock(&board->lock);
    return fresh;
}

static bool save(struct board *board, struct error *error) {
    pthread_mutex_lock(&board->lock);
    bool saved = board_save(board, error);
    pthread_mutex_unlock(&board->lock);
    return saved;
}

static bool has_gap(struct board *board, const struct source_table *table) {
    pthread_mutex_lock(&board->lock);
    bool gap = source_state_has_gap(&board->state, table);
    pthread_mutex_unlock(&board->lock);
    return gap;
}

static bool note_entry(struct board *board, const struct source_table *table) {
    pthread_mutex_lock(&board->lock);
    bool changed = source_state_note_entry(&board->state, table);
    pthread_mutex_unlock(&board->lock);
    return changed;
}

/* A load that is under way may have its snapshot already, so the gap is dealt with after it. */
static void check_entry(struct board *board, const struct source_table *table, struct look *look) {
    bool gap = has_gap(board, table);
    if (gap && !add_load(board, table, LOAD_GAP)) {
        look->unfinished = true;
        return;
    }
    if (gap)
        log_warning(EVENT_SOURCE,
                    "%s.%s was out of the publication for a while, and will be reloaded",
                    table->table.schema, table->table.name);
    look->changed |= note_entry(board, table);
}

/* A peer's Replicat has made or loaded the table, so the others have its rows. It is not opened
 * while the Extract starts, since a first start that fails drops the slot. */
static bool open_held(struct board *board, struct connection *connection,
                      const struct source_table *table, struct look *look, struct error *error) {
    bool may = false;
    if (!look->starting && !watch_may_open(connection, table, &may, error))
        return false;
    look->unfinished |= !may;
    if (!may)
        return true;
    if (source_table_is_wanted(table) &&
        !(table->published ? source_identify(connection, table, error)
                           : survey_publish(board, connection, table->oid, error)))
        return false;
    return watch_open(connection, table, error);
}

static bool survey_table(struct board *board, struct connection *connection,
                         const struct source_table *table, struct look *look, struct error *error) {
    const struct capture_job *job = board->job;
    bool wanted = source_table_is_wanted(table), fresh = table->oid > board->state.horizon;
    if (table->held)
        return open_held(board, connection, table, look, error);
    if (table->published && wanted)
        check_entry(board, table, look);
    if (table->published)
        return wanted ? source_identify(connection, table, error)
                      : !look->starting || source_unpublish(connection, job->source, table, error);
    if (!table->selected)
        return true;

    struct error problem;
    if (!source_check_taken(table, PQuser(connection->pg), &problem)) {
        log_failure(LOG_LEVEL_WARNING, EVENT_SOURCE, &problem);
        return true;
    }
    CLEANUP(findings_free) struct findings findings = {};
    source_check_table(table, PQuser(connection->pg), true, &findings);
    if (fresh)
        findings_log(&findings, EVENT_SOURCE);
    if (!wanted)
        return true;
    if (!source_identify(connection, table, error))
        return false;
    /* Without INITIALLOAD, a table that an administrator has added is theirs to instantiate. */
    if (look->starting && !fresh && !copies_schema(job) && !has_gap(board, table))
        return survey_publish(board, connection, table->oid, error);
    if (add_load(board, table, LOAD_ADDED)) {
        log_info(EVENT_LOAD, "%s.%s is new, and will be loaded", table->table.schema,
                 table->table.name);
        look->changed = true;
    }
    return true;
}

/* What the publications have left out meanwhile, nobody can tell. */
static void check_revision(struct board *board, const struct source_tables *tables,
                           struct look *look) {
    if (look->revision == board->state.revision)
        return;
    log_warning(EVENT_SOURCE,
                "publication %s was altered on the source and may have left changes out, so every "
                "table will be reloaded",
                owner_name(board->job->source).text);
    pthread_mutex_lock(&board->lock);
    for (size_t i = 0; i < tables->count; i++)
        if (tables->items[i].published)
            source_state_note_gap(&board->state, &tables->items[i]);
    board->state.revision = look->revision;
    pthread_mutex_unlock(&board->lock);
    look->changed = true;
}

static bool survey_tables(struct board *board, struct connection *connection, struct look *look,
                          struct error *error) {
    AUTO_TABLES tables = {};
    if (!source_tables_list(connection, board->job->source, &tables, error))
        return false;
    check_revision(board, &tables, look);
    Oid horizon = board->state.horizon;
    for (size_t i = 0; i < tables.count; i++) {
        /* One that has just been dropped or renamed shows in the next survey. */
        if (!survey_table(board, connection, &tables.items[i], look, error) &&
            !error_has_state(error, "42P01") && !error_has_state(error, "3F000"))
            return false;
        horizon = MAX(horizon, tables.items[i].oid);
    }
    pthread_mutex_lock(&board->lock);
    look->changed |= source_state_keep_entries(&board->state, &tables);
    look->changed |= board->state.horizon != horizon;
    board->state.horizon = horizon;
    pthread_mutex_unlock(&board->lock);
    return !look->changed || save(board, error);
}

bool survey_source(struct board *board, struct connection *connection, int64_t *fingerprint,
                   struct error *error) {
    const struct endpoint *source = board->job->source;
    struct look look = {.starting = *fingerprint == 0};
    if (!continuity_check_publication(connection, source, board->state.publication, &look.revision,
                                      error) ||
        !source_check_synchronous(connection, error))
        return false;
    int64_t asked = clock_wall();
    AUTO_RESULT *now =
        connection_query(connection, error,
                         "SELECT (extract(epoch FROM clock_timestamp()) * 1000000)::int8 AS clock,"
                         "  (SELECT pg_current_wal_lsn() - restart_lsn FROM pg_replication_slots"
                         "         WHERE slot_name = $1) AS held,"
                         "  (SELECT sum(abs(hashint8(xmin::text::int8)::int8)) FROM pg_class"
                         "    WHERE relkind IN ('r', 'i') AND relpersistence <> 't')"
                         "  + (SELECT count(*) FROM pg_auth_members)"
                         "  + (SELECT coalesce(sum(oid::int8), 0) FROM pg_publication_rel)"
                         "  + (SELECT coalesce(sum(xmin::text::int8), 0) FROM pg_trigger"
                         "      WHERE tgname = '" STAMP_TRIGGER "') AS fingerprint",
                         owner_name(source).text);
    if (now == NULL)
        return false;
    counters_compare_clocks(board->job->counters, asked, result_number(now, 0, "clock"),
                            clock_wall());
    counters_set(board->job->counters, COUNTER_SOURCE_HELD,
                 (uint64_t)result_number(now, 0, "held"));
    bool altered = result_number(now, 0, "fingerprint") != *fingerprint ||
                   look.revision != board->state.revision;
    if (altered && !survey_tables(board, connection, &look, error))
        return false;
    *fingerprint = look.unfinished ? -1 : result_number(now, 0, "fingerprint");
    if (!source->peering.latest_wins || watch_tend(connection, source, altered, error))
        return true;
    if (error_is_retryable(error))
        return false;
    /* A table or sequence that is dropped meanwhile spoils this look, and no more. */
    log_failure(LOG_LEVEL_WARNING, EVENT_SOURCE, error);
    *fingerprint = -1;
    return true;
}

/* A load that has begun may have reached the target already, so it cannot stand for a new one.
 * Nor can that of a new table, which replaces nothing. */
static bool check_unread(struct board *board, const struct source_table *table,
                         struct error *error) {
    pthread_mutex_lock(&board->lock);
    const struct pending_load *load = board_find(board, table->oid);
    bool unread = load == NULL || (!load->taken && load->reason != LOAD_ADDED);
    pthread_mutex_unlock(&board->lock);
    if (unread)
        return true;
    error_set(error, ERROR_TRANSIENT, "%s.%s is being loaded", table->table.schema,
              table->table.name);
    text_format(error->state, sizeof error->state, STATE_BUSY);
    return false;
}

bool survey_reload(struct board *board, struct connection *connection,
                   const struct table_pattern *pattern, json_t *names, struct error *error) {
    AUTO_TABLES tables = {};
    if (!source_tables_list(connection, board->job->source, &tables, error))
        return false;
    struct selection asked = {.rules = &(struct table_rule){.source = *pattern}, .rule_count = 1};
    for (size_t i = 0; i < tables.count; i++)
        if (selection_takes(&asked, &tables.items[i].table) &&
            !check_unread(board, &tables.items[i], error))
            return false;
    for (const struct source_table *table = tables.items; table < tables.items + tables.count;
         table++) {
        if (!source_table_is_wanted(table) || !selection_takes(&asked, &table->table))
            continue;
        add_load(board, table, LOAD_RELOAD);
        AUTO_FREE char *name = memory_printf("%s.%s", table->table.schema, table->table.name);
        json_array_append_new(names, request_text(name));
    }
    if (json_array_size(names) > 0)
        return save(board, error);
    error_set(error, ERROR_MISSING, "no replicated table matches %s.%s", pattern->schema,
              pattern->name);
    return error_hint(error, "check the name; one with capital letters needs double quotes");
}

bool survey_publish(struct board *board, struct connection *connection, Oid oid,
                    struct error *error) {
    const struct endpoint *source = board->job->source;
    AUTO_TABLES tables = {};
    if (!source_tables_find(connection, source, oid, &tables, error))
        return false;
    const struct source_table *table = tables.items;
    if (tables.count == 0 || table->published)
        return true;
    return source_identify(connection, table, error) &&
           source_publish(connection, source, &table, 1, error) &&
           source_tables_find(connection, source, oid, &tables, error) &&
           (tables.count == 0 || !note_entry(board, tables.items) || save(board, error));
}

static bool measure(struct board *board, struct connection *connection, struct error *error) {
    AUTO_BUFFER oids = {};
    pthread_mutex_lock(&board->lock);
    for (size_t i = 0; i < board->state.load_count; i++)
        if (board->state.loads[i].bytes == 0)
            buffer_printf(&oids, "%u ", board->state.loads[i].oid);
    pthread_mutex_unlock(&board->lock);
    if (oids.size == 0)
        return true;
    AUTO_RESULT *sizes =
        connection_query(connection, error,
                         /* Measuring a locked table would wait for it. */
                         "SELECT listed AS oid, greatest(1, CASE WHEN listed IN ("
                         "    SELECT relation FROM pg_locks WHERE mode = 'AccessExclusiveLock')"
                         "  THEN (SELECT relpages * 8192::int8 FROM pg_class WHERE oid = listed)"
                         "  ELSE pg_table_size(listed) END) AS bytes"
                         " FROM unnest(string_to_array(trim($1), ' ')::oid[]) AS listed",
                         buffer_text(&oids));
    struct counters *counters = board->job->counters;
    pthread_mutex_lock(&board->lock);
    if (counters_get(counters, COUNTER_LOAD_TABLES) ==
        counters_get(counters, COUNTER_LOAD_TABLES_DONE))
        counters_reset_load(counters);
    for (int row = 0; row < PQntuples(sizes); row++) {
        struct pending_load *load = board_find(board, (Oid)result_number(sizes, row, "oid"));
        if (load == NULL)
            continue;
        load->bytes = result_number(sizes, row, "bytes");
        counters_add(counters, COUNTER_LOAD_TABLES, 1);
        counters_add(counters, COUNTER_LOAD_BYTES, (uint64_t)load->bytes);
    }
    pthread_mutex_unlock(&board->lock);
    return sizes != NULL;
}

void survey_add_plan(struct parcel *plan, const struct pending_load *load,
                     const struct table *names) {
    static const char *const reasons[] = {"first", "added", "reload", "again", "reload"};
    struct number_text id = number_text(load->oid), bytes = number_text(load->bytes);
    struct token tokens[] = {
        {"id", id.text}, {"reason", reasons[load->reason]}, {"bytes", bytes.text}};
    parcel_add(plan, note_make(NOTE_LOAD_PLAN, names, tokens, COUNT_OF(tokens)));
}

/* Marks the tables whose full replica identity is Strait's, which the target must know. */
static bool find_given_identities(struct connection *connection, const struct map *tables,
                                  struct error *error) {
    bool recorded;
    if (!schema_has(connection, "identities", &recorded, error))
        return false;
    AUTO_RESULT *given = connection_query(connection, error,
                                          recorded ? "SELECT relation::oid FROM strait.identities"
                                                   : "SELECT LIMIT 0");
    for (int row = 0; row < PQntuples(given); row++) {
        Oid oid = (Oid)result_number(given, row, "relation");
        struct source_table *table = map_find(tables, &oid, sizeof oid);
        if (table != NULL)
            table->identity_given = true;
    }
    return given != NULL;
}

/* Adds a plan note for each listed table that waits for one, and enters it in `created` unless
 * the target has it already. */
static void plan_tables(struct board *board, const struct source_tables *tables,
                        struct parcel *plan, struct map *created) {
    struct map listed = {};
    for (size_t i = 0; i < tables->count; i++)
        map_put(&listed, &tables->items[i].oid, sizeof(Oid), &tables->items[i]);
    pthread_mutex_lock(&board->lock);
    for (size_t i = 0; i < board->state.load_count; i++) {
        const struct pending_load *load = &board->state.loads[i];
        if (load->planned)
            continue;
        ARRAY_PUSH(plan->oids, plan->oid_count) = load->oid;
        struct source_table *table = map_find(&listed, &load->oid, sizeof(Oid));
        if (table == NULL)
            continue;
        survey_add_plan(plan, load, &table->table);
        if (!is_reload(load->reason))
            map_put(created, &table->oid, sizeof(Oid), table);
    }
    pthread_mutex_unlock(&board->lock);
    map_free(&listed);
}

bool survey_plan(struct board *board, struct connection *connection, struct parcel **plan,
                 struct error *error) {
    const struct capture_job *job = board->job;
    pthread_mutex_lock(&board->lock);
    bool whole = board->state.schema_pending, needed = whole;
    for (size_t i = 0; i < board->state.load_count; i++)
        needed |= !board->state.loads[i].planned;
    pthread_mutex_unlock(&board->lock);
    if (!measure(board, connection, error))
        return false;
    if (!needed)
        return true;

    AUTO_TABLES tables = {};
    AUTO_RESULT *snapshot = connection_query(
        connection, error, "BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT pg_export_snapshot()");
    if (snapshot == NULL || !source_tables_list(connection, job->source, &tables, error))
        return false;
    CLEANUP(map_free) struct map created = {};
    *plan = parcel_new(PARCEL_PLAN);
    plan_tables(board, &tables, *plan, &created);
    CLEANUP(dump_free) struct dump dump = {};
    if (copies_schema(job) && (whole || created.count > 0) &&
        !(find_given_identities(connection, &created, error) &&
          dump_take(connection, job->load.dump_program, PQgetvalue(snapshot, 0, 0), &dump, error)))
        return false;
    CLEANUP(map_free) struct map published = {};
    for (size_t i = 0; !whole && i < tables.count; i++)
        if (tables.items[i].published)
            map_put(&published, &tables.items[i].oid, sizeof(Oid), &tables.items[i]);
    steps_add(*plan, &dump, &created, &published, whole ? &job->source->selection : NULL);
    if (job->source->peering.count > 0 && dump.count > 0) {
        AUTO_FREE char *strides = watch_strides_sql(connection, error);
        if (strides == NULL)
            return false;
        steps_add_statement(*plan, "the shares of sequences", strides);
    }
    return connection_run(connection, error, "COMMIT");
}
