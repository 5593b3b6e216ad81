#include "drivers/postgres/cutover/unlogged.h"

#include "dataplane/flow/mapper.h"
#include "drivers/postgres/capture/tables.h"
#include "drivers/postgres/sql.h"

static const char describe_sql[] =
    "SELECT json_build_object('schema', $2::text, 'name', $3::text, 'root_schema', $4::text,"
    "  'root_name', $5::text, 'encoding', $6::text, 'after', '(0,0)',"
    "  'columns', json_agg(attname ORDER BY attnum)) FROM pg_attribute"
    " WHERE attrelid = $1 AND attnum > 0 AND NOT attisdropped AND attgenerated = ''";

static bool list_table(const struct step *step, const struct source_table *item, json_t *tables,
                       json_t *notes, struct error *error) {
    const struct table *table = &item->table;
    if (!item->copied) {
        step_note(notes, "Unlogged table %s.%s is mapped, so its rows are not copied.",
                  table->schema, table->name);
        return true;
    }
    if (!item->readable || item->hides_rows)
        return error_refuse(error, "let Strait's user read all of it, or run `strait drop` on it",
                            "unlogged table %s.%s cannot be read", table->schema, table->name);
    json_t *entry =
        step_reply(connection_query(step->connection, error, describe_sql,
                                    number_text(item->oid).text, table->schema, table->name,
                                    table->root_schema, table->root_name, table->encoding),
                   error);
    return json_array_append_new(tables, entry) == 0;
}

json_t *unlogged_list(const struct step *step, struct error *error) {
    AUTO_TABLES all = {};
    json_auto_t *tables = json_array(), *notes = json_array();
    if (!source_tables_list(step->connection, step->endpoint, &all, error))
        return NULL;
    for (const struct source_table *item = all.items; item < all.items + all.count; item++)
        if (item->selected && item->kind == 'r' && !item->logged && !item->of_extension &&
            !list_table(step, item, tables, notes, error))
            return NULL;
    return json_pack("{s:O, s:O}", "tables", tables, "notes", notes);
}

/* Each name has a comma before it. */
static char *column_list(const json_t *table) {
    const json_t *columns = json_object_get(table, "columns");
    struct buffer list = {};
    for (size_t i = 0; i < json_array_size(columns); i++)
        sql_put(&list, ", %I", json_string_value(json_array_get(columns, i)));
    return buffer_text(&list);
}

/* With "final", empties the table. */
json_t *unlogged_begin(const struct step *step, struct error *error) {
    struct table table = step_table(step->arguments);
    if (!selection_copies(&step->endpoint->selection, &table))
        return json_pack("{s:b}", "mapped", true);
    AUTO_FREE char *columns = column_list(step->arguments);
    AUTO_FREE char *sql = sql_make("SELECT 1%s FROM ONLY %T LIMIT 0; DELETE FROM ONLY %T WHERE %s",
                                   columns, table.schema, table.name, table.schema, table.name,
                                   request_flag(step->arguments, "final") ? "true" : "false");
    if (connection_run(step->connection, error, sql))
        return json_object();
    if (!error_is_retryable(error))
        error_hint(error,
                   "make the table on the target as the source has it, or run `strait "
                   "drop` on it");
    return NULL;
}

struct piece {
    struct buffer rows;
    json_int_t count;
    char last[32]; /* the last row's place */
    bool full;
};

static bool take_row(void *context, const char *row, size_t size, UNUSED struct error *error) {
    struct piece *piece = context;
    size_t place = strcspn(row, "\t\n"), start = place + (row[place] == '\t');
    text_format(piece->last, sizeof piece->last, "%.*s", (int)place, row);
    buffer_put_hexadecimal(&piece->rows, row + start, size - start);
    piece->count++;
    piece->full = piece->rows.size >= 2 * PIECE_LIMIT;
    return !piece->full;
}

/* Gives the rows that lie "after" a place, in the order of their places. */
json_t *unlogged_read(const struct step *step, struct error *error) {
    struct table table = step_table(step->arguments);
    AUTO_FREE char *columns = column_list(step->arguments);
    AUTO_FREE char *sql = sql_make(
        "SET enable_seqscan = off; SET max_parallel_workers_per_gather = 0;"
        "COPY (SELECT ctid%s FROM ONLY %T WHERE ctid > %L) TO STDOUT",
        columns, table.schema, table.name, request_member(step->arguments, "after"));
    struct piece piece = {};
    bool read = connection_copy_out(step->connection, sql, take_row, &piece, error) || piece.full;
    json_t *reply = read ? json_pack("{s:s, s:I, s:s, s:b}", STEP_DATA, buffer_text(&piece.rows),
                                     "count", piece.count, "after", piece.last, "more", piece.full)
                         : NULL;
    buffer_free(&piece.rows);
    return reply;
}

static unsigned digit_value(char digit) {
    return (unsigned)(digit <= '9' ? digit - '0' : digit - 'a' + 10) & 15;
}

json_t *unlogged_write(const struct step *step, struct error *error) {
    struct table table = step_table(step->arguments);
    AUTO_BUFFER rows = {};
    for (const char *at = request_member(step->arguments, STEP_DATA);
         at[0] != '\0' && at[1] != '\0'; at += 2)
        buffer_put_byte(&rows, (uint8_t)(digit_value(at[0]) << 4 | digit_value(at[1])));
    AUTO_FREE char *columns = column_list(step->arguments);
    AUTO_FREE char *sql =
        columns[0] != '\0'
            ? sql_make("COPY %T (%s) FROM STDIN", table.schema, table.name, columns + 1)
            : sql_make("COPY %T FROM STDIN", table.schema, table.name);
    return step_done(connection_set_encoding(step->connection,
                                             request_member(step->arguments, "encoding"), error) &&
                     connection_copy_in(step->connection, sql, rows.data, rows.size,
                                        (size_t)request_number(step->arguments, "count"), error));
}

static bool copy_rows(const struct passage *passage, json_t *table, struct error *error) {
    do {
        json_auto_t *piece = passage_source(passage, STEP_UNLOGGED_READ, json_incref(table), error);
        if (piece == NULL)
            return false;
        json_object_update(table, piece);
        if (!reply_discard(passage_target(passage, STEP_UNLOGGED_WRITE, json_incref(table), error)))
            return false;
        json_object_del(table, STEP_DATA);
    } while (request_flag(table, "more"));
    return true;
}

/* All are emptied before any is filled, because a deletion may cascade from one to another. */
static bool begin_tables(const struct passage *passage, json_t *tables, bool final, json_t *notes,
                         struct error *error) {
    for (size_t i = json_array_size(tables); i-- > 0;) {
        json_t *entry = json_array_get(tables, i);
        struct table table = step_table(entry);
        json_object_set_new(entry, "final", json_boolean(final));
        json_auto_t *reply =
            passage_target(passage, STEP_UNLOGGED_BEGIN, json_incref(entry), error);
        if (reply == NULL)
            return error_wrap(error, "cannot copy unlogged table %s.%s", table.schema, table.name);
        if (!request_flag(reply, "mapped"))
            continue;
        step_note(notes, "Unlogged table %s.%s has no plain MAP, so its rows are not copied.",
                  table.schema, table.name);
        json_array_remove(tables, i);
    }
    return true;
}

bool unlogged_carry(const struct passage *passage, enum carry_phase phase, struct carried *carried,
                    struct error *error) {
    json_auto_t *list = passage_source(passage, STEP_UNLOGGED_LIST, NULL, error);
    json_t *tables = json_object_get(list, "tables");
    if (list == NULL || !begin_tables(passage, tables, phase == CARRY_FINAL, carried->notes, error))
        return false;
    json_array_extend(carried->notes, json_object_get(list, "notes"));
    for (size_t i = 0; phase == CARRY_FINAL && i < json_array_size(tables); i++) {
        json_t *entry = json_array_get(tables, i);
        if (!copy_rows(passage, entry, error))
            return error_wrap(error, "cannot copy unlogged table %s.%s",
                              request_member(entry, "schema"), request_member(entry, "name"));
        carried->tables++;
    }
    return true;
}
