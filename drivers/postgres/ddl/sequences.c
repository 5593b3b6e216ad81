#include "drivers/postgres/ddl/sequences.h"

#include "dataplane/base/request.h"
#include "dataplane/trail/note.h"
#include "drivers/postgres/sql.h"

/* Those of published tables, and those that no table owns. */
static const char read_sql[] =
    "SELECT s.seqrelid AS oid, s.seqrelid::regclass AS name, n.nspname, c.relname,"
    "  s.seqincrement > 0 AS rises, coalesce(pg_sequence_last_value(s.seqrelid)::text, '') AS value,"
    "  has_sequence_privilege(s.seqrelid, 'SELECT') AS readable,"
    "  tn.nspname AS table_schema, t.relname AS table_name" SEQUENCES_WITH_TABLES
    "   AND has_sequence_privilege(s.seqrelid, 'SELECT, USAGE')"
    "   AND s.seqrelid NOT IN (SELECT relation FROM pg_locks WHERE relation IS NOT NULL"
    "                             AND mode IN ('ShareRowExclusiveLock', 'AccessExclusiveLock'))"
    " ORDER BY s.seqrelid";

/* A note can be older than rows that are already applied, so it only moves a sequence on, unless
 * the source's has been seen to go back. A '!' marks that. For a value that is not yet handed out,
 * '>' and '=' stand in place of ' ' and '!'. */
static const char apply_sql[] =
    "SELECT setval(s.seqrelid, v.value, v.mark IN (' ', '!'))"
    " FROM (SELECT to_regclass(key), left(value, 1), substr(value, 2)::bigint"
    "         FROM json_each_text($1::text::json)) AS v (sequence, mark, value)"
    " JOIN pg_sequence s ON s.seqrelid = v.sequence"
    " WHERE has_sequence_privilege(s.seqrelid, 'UPDATE') AND v.value BETWEEN s.seqmin AND s.seqmax"
    /* A peer's sequence that is offset from this one has nothing to say about it. */
    "   AND ((v.value::numeric - s.seqstart) % s.seqincrement = 0 OR NOT EXISTS ("
    "     SELECT FROM pg_replication_slots WHERE database = current_database()))"
    "   AND (v.mark <> '>' OR v.value <> s.seqstart)"
    "   AND (v.mark IN ('!', '=') OR coalesce("
    "     (v.value::numeric - pg_sequence_last_value(s.seqrelid)) * s.seqincrement > 0, true))";

static const char pass_sql[] =
    "SELECT setval(seqrelid, key) FROM pg_sequence,"
    "  LATERAL (SELECT CASE WHEN seqincrement > 0 THEN $3 ELSE $2 END::text::bigint) AS k (key)"
    " WHERE seqrelid = $1::text::oid AND key BETWEEN seqmin AND seqmax AND NOT seqcycle"
    "   AND (key::numeric - seqstart) % seqincrement = 0"
    "   AND (key::numeric - coalesce(pg_sequence_last_value(seqrelid),"
    "                                seqstart::numeric - seqincrement)) * seqincrement > 0";

/* NULL if the sequence is new. Both results are in order of OID. */
static const char *earlier_value(const PGresult *last, int *place, int64_t oid) {
    while (*place < PQntuples(last) && result_number(last, *place, "oid") < oid)
        ++*place;
    bool found = *place < PQntuples(last) && result_number(last, *place, "oid") == oid;
    return found ? result_text(last, *place, "value") : NULL;
}

bool sequence_is_followed(const struct endpoint *source, const PGresult *rows, int row) {
    struct table table = {.schema = result_text(rows, row, "table_schema"),
                          .name = result_text(rows, row, "table_name"),
                          .root_schema = "",
                          .root_name = ""};
    return table.name[0] == '\0' || selection_takes(&source->selection, &table);
}

/* `resting` gets a query's row for a sequence that has handed out nothing since it was made or set:
 * only the sequence itself shows where such a one stands. */
static void note_sequence(json_t *values, struct buffer *resting, const PGresult *rows, int row,
                          const char *earlier, bool all) {
    const char *name = result_text(rows, row, "name"), *value = result_text(rows, row, "value");
    if (!all && earlier != NULL && strcmp(value, earlier) == 0)
        return;
    bool rises = result_flag(rows, row, "rises"), was_used = earlier != NULL && earlier[0] != '\0';
    if (value[0] == '\0') {
        if (result_flag(rows, row, "readable"))
            sql_put(resting,
                    "%s(%L, (SELECT CASE WHEN is_called THEN ' ' WHEN last_value %s %s THEN '='"
                    " ELSE '>' END || last_value FROM %s))",
                    resting->size > 0 ? ", " : "VALUES ", name,
                    rises ? "<=" : ">=", was_used ? earlier : "NULL", name);
        return;
    }
    int64_t now = strtoll(value, NULL, 10), before = was_used ? strtoll(earlier, NULL, 10) : now;
    bool back = rises ? now < before : now > before;
    AUTO_FREE char *text = memory_printf("%c%s", back ? '!' : ' ', value);
    json_object_set_new(values, name, json_string(text));
}

static bool note_resting(json_t *values, struct connection *connection, struct buffer *resting,
                         struct error *error) {
    if (resting->size == 0)
        return true;
    AUTO_RESULT *rows = connection_query(connection, error, buffer_text(resting));
    for (int row = 0; row < PQntuples(rows); row++)
        json_object_set_new(values, PQgetvalue(rows, row, 0),
                            json_string(PQgetvalue(rows, row, 1)));
    return rows != NULL || !error_is_retryable(error);
}

bool sequences_read(struct sequence_watch *watch, struct connection *connection,
                    const struct endpoint *source, bool all, struct parcel **parcel,
                    struct error *error) {
    PGresult *rows = connection_query(connection, error, read_sql);
    /* A sequence that is dropped while it is read spoils this look, and no more. */
    if (rows == NULL)
        return !error_is_retryable(error);
    json_auto_t *values = json_object();
    AUTO_BUFFER resting = {};
    for (int row = 0, place = 0; row < PQntuples(rows); row++)
        if (sequence_is_followed(source, rows, row))
            note_sequence(values, &resting, rows, row,
                          earlier_value(watch->last, &place, result_number(rows, row, "oid")), all);
    PQclear(watch->last);
    watch->last = rows;
    if (!note_resting(values, connection, &resting, error))
        return false;
    if (json_object_size(values) > 0) {
        AUTO_FREE char *text = json_dumps(values, JSON_COMPACT);
        *parcel = parcel_new(PARCEL_NOTES);
        parcel_add(*parcel, note_make(NOTE_SEQUENCES, NULL, &(struct token){"values", text}, 1));
    }
    return true;
}

void sequence_watch_free(struct sequence_watch *watch) {
    PQclear(watch->last);
}

void sequences_apply(struct script *script, const struct record *note) {
    struct value values = value_of_text(record_token(note, "values"));
    script_add_sql(script, apply_sql, &values, 1);
}

static int64_t integer_of(struct value value) {
    char text[24] = "";
    memcpy(text, value.text, MIN(value.size, sizeof text - 1));
    return strtoll(text, NULL, 10);
}

void sequences_pass(struct script *script, const struct route *route,
                    const struct net_change *inserts, size_t count) {
    for (size_t column = 0; column < route->table->column_count; column++) {
        int64_t least = INT64_MAX, most = INT64_MIN;
        for (size_t i = 0; route->columns[column].sequence != 0 && i < count; i++) {
            if (inserts[i].after[column].kind == VALUE_TEXT) {
                int64_t key = integer_of(inserts[i].after[column]);
                least = MIN(least, key);
                most = MAX(most, key);
            }
        }
        if (least > most)
            continue;
        struct number_text texts[] = {number_text(route->columns[column].sequence),
                                      number_text(least), number_text(most)};
        struct value values[] = {value_of_text(texts[0].text), value_of_text(texts[1].text),
                                 value_of_text(texts[2].text)};
        /* Two sessions at once could move the sequence back. */
        script_add_prepared(script, "pass_keys", pass_sql, values, COUNT_OF(values))->early = false;
    }
}
