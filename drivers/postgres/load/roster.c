#include "drivers/postgres/load/roster.h"

#include "drivers/postgres/sql.h"

#include <stdatomic.h>

static const char *const state_names[] = {"waiting", "copying", "copied"};

static void name_in_scratch(struct roster *roster, const struct table *table) {
    roster->scratch.size = 0;
    buffer_put_string(&roster->scratch, table->schema);
    buffer_put_string(&roster->scratch, table->name);
}

struct load *roster_find(struct roster *roster, const struct table *table) {
    if (roster->count == 0)
        return NULL;
    name_in_scratch(roster, table);
    struct load *load = map_find(&roster->loads, roster->scratch.data, roster->scratch.size);
    return load != NULL && load->state != LOAD_LIVE ? load : NULL;
}

struct load *roster_next(const struct roster *roster, size_t *place) {
    return map_next(&roster->loads, place);
}

static struct load *remember(struct roster *roster, const struct table *table, const PGresult *rows,
                             int row) {
    const struct apply_job *job = roster->job;
    struct load *load = arena_zeroed(&roster->arena, 1, sizeof *load);
    *load =
        (struct load){.number = result_number(rows, row, "number"),
                      .table = table,
                      .source_id = arena_text(&roster->arena, result_text(rows, row, "source_id")),
                      .staged = result_flag(rows, row, "staged"),
                      .bytes = result_number(rows, row, "bytes"),
                      .snapshot = arena_text(&roster->arena, result_text(rows, row, "snapshot")),
                      .counters = job->counters_of(job->context, table)};
    while (load->state < LOAD_COPIED &&
           strcmp(state_names[load->state], result_text(rows, row, "state")) != 0)
        load->state++;
    text_format(load->stage, sizeof load->stage, "strait.stage_%s", number_text(load->number).text);
    name_in_scratch(roster, table);
    map_put(&roster->loads, arena_copy(&roster->arena, roster->scratch.data, roster->scratch.size),
            roster->scratch.size, load);

    atomic_store(&load->counters->values[TABLE_LOADING], 1);
    if (roster->count++ == 0)
        counters_reset_load(job->counters);
    counters_add(job->counters, COUNTER_LOAD_TABLES, 1);
    counters_add(job->counters, COUNTER_LOAD_BYTES, (uint64_t)load->bytes);
    if (load->state == LOAD_COPIED)
        counters_add(job->counters, COUNTER_LOAD_BYTES_DONE, (uint64_t)load->bytes);
    return load;
}

bool roster_read(struct roster *roster, struct error *error) {
    AUTO_RESULT *rows = connection_query(
        roster->connection, error, "SELECT * FROM strait.loads WHERE owner = $1", roster->owner);
    for (int row = 0; row < PQntuples(rows); row++) {
        size_t size = 0;
        AUTO_FREE uint8_t *bytes =
            PQunescapeBytea((const uint8_t *)result_text(rows, row, "definition"), &size);
        struct scan scan = scan_over(bytes, size);
        const struct table *table = catalog_decode(roster->job->catalog, &scan);
        if (table == NULL)
            return error_set(error, ERROR_DAMAGED, "a row of strait.loads is damaged");
        remember(roster, table, rows, row);
    }
    return rows != NULL;
}

void roster_free(struct roster *roster) {
    size_t place = 0;
    for (struct load *load; (load = roster_next(roster, &place)) != NULL;)
        buffer_free(&load->held.changes);
    map_free(&roster->loads);
    arena_free(&roster->arena);
    buffer_free(&roster->scratch);
    roster->count = 0;
}

static char *definition_of(const struct table *table) {
    AUTO_BUFFER encoded = {};
    table_encode(&encoded, table);
    struct buffer text = {};
    buffer_put_text(&text, "\\x");
    buffer_put_hexadecimal(&text, encoded.data, encoded.size);
    return buffer_text(&text);
}

static PGresult *insert_waiting(struct roster *roster, const struct record *note, bool staged,
                                struct error *error) {
    const struct table *table = note->table;
    AUTO_FREE char *definition = definition_of(table);
    return connection_query_often(
        roster->connection, error,
        "INSERT INTO strait.loads VALUES (DEFAULT, $1, $2, $3, 'waiting', $4, $5, $6, $7)"
        " ON CONFLICT (owner, schema_name, table_name)"
        " DO UPDATE SET state = 'waiting', staged = true RETURNING *",
        roster->owner, table->schema, table->name, staged ? "t" : "f",
        number_text(strtoll(record_token(note, "bytes"), NULL, 10)).text, definition,
        record_token(note, "id"));
}

struct load *roster_enter(struct roster *roster, const struct record *note, bool staged,
                          struct error *error) {
    AUTO_RESULT *row = insert_waiting(roster, note, staged, error);
    return row != NULL ? remember(roster, note->table, row, 0) : NULL;
}

bool roster_suspend(struct roster *roster, const struct record *note, struct error *error) {
    return result_discard(insert_waiting(roster, note, true, error));
}

bool roster_move(struct roster *roster, struct load *load, enum load_state state,
                 const struct table *table, const char *snapshot, struct error *error) {
    load->state = state;
    load->table = table;
    load->snapshot = arena_text(&roster->arena, snapshot);
    AUTO_FREE char *definition = definition_of(table);
    return result_discard(connection_query_often(
        roster->connection, error,
        "UPDATE strait.loads SET state = $2, definition = $3, snapshot = $4 WHERE number = $1",
        number_text(load->number).text, state_names[state], definition, snapshot));
}

bool roster_remove(struct roster *roster, struct load *load, struct error *error) {
    load->state = LOAD_LIVE;
    roster->count--;
    atomic_store(&load->counters->values[TABLE_LOADING], 0);
    counters_add(roster->job->counters, COUNTER_LOAD_TABLES_DONE, 1);
    AUTO_FREE char *sql = sql_make(
        "DELETE FROM strait.loads WHERE number = %u;"
        "DELETE FROM strait.held WHERE load = %u; DROP TABLE IF EXISTS %s",
        (size_t)load->number, (size_t)load->number, load->stage);
    return connection_run(roster->connection, error, sql);
}
