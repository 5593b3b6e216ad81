#include "drivers/postgres/ddl/sequences.h"

#include "dataplane/base/request.h"
#include "dataplane/trail/note.h"

/* Those of published tables, and those that no table owns. */
static const char read_sql[] =
    "SELECT s.seqrelid AS oid, s.seqrelid::regclass AS name, n.nspname, c.relname,"
    "  s.seqincrement > 0 AS rises, coalesce(pg_sequence_last_value(s.seqrelid)::text, '') AS value,"
    "  s.seqstart AS start, tn.nspname AS table_schema, t.relname AS table_name" SEQUENCES_WITH_TABLES
    "   AND has_sequence_privilege(s.seqrelid, 'SELECT, USAGE')"
    "   AND s.seqrelid NOT IN (SELECT relation FROM pg_locks WHERE relation IS NOT NULL"
    "                             AND mode IN ('ShareRowExclusiveLock', 'AccessExclusiveLock'))"
    " ORDER BY s.seqrelid";

/* A note can be older than rows that are already applied, so it only moves a sequence on, unless
 * the source's has been seen to go back. A '!' marks that, and a '=' a value not yet handed out. */
static const char apply_sql[] =
    "SELECT setval(s.seqrelid, v.value, v.mark <> '=')"
    " FROM (SELECT to_regclass(key), left(value, 1), substr(value, 2)::bigint"
    "         FROM json_each_text($1::text::json)) AS v (sequence, mark, value)"
    " JOIN pg_sequence s ON s.seqrelid = v.sequence"
    " WHERE has_sequence_privilege(s.seqrelid, 'UPDATE') AND v.value BETWEEN s.seqmin AND s.seqmax"
    /* A peer's sequence that is offset from this one has nothing to say about it. */
    "   AND ((v.value::numeric - s.seqstart) % s.seqincrement = 0 OR NOT EXISTS ("
    "     SELECT FROM pg_replication_slots WHERE database = current_database()))"
    "   AND (v.mark <> ' ' OR coalesce((v.value::numeric - pg_sequence_last_value(s.seqrelid))"
    "                                  * s.seqincrement > 0, true))";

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

static void note_sequence(json_t *values, const PGresult *rows, int row, const char *earlier,
                          bool all) {
    const char *value = result_text(rows, row, "value");
    bool used = value[0] != '\0', was_used = earlier != NULL && earlier[0] != '\0';
    if ((!used && !was_used) || (!all && was_used && strcmp(value, earlier) == 0))
        return;
    int64_t now = strtoll(value, NULL, 10), before = was_used ? strtoll(earlier, NULL, 10) : now;
    bool back = result_flag(rows, row, "rises") ? now < before : now > before;
    AUTO_FREE char *text = used ? memory_printf("%c%s", back ? '!' : ' ', value)
                                : memory_printf("=%s", result_text(rows, row, "start"));
    json_object_set_new(values, result_text(rows, row, "name"), json_string(text));
}

bool sequences_read(struct sequence_watch *watch, struct connection *connection,
                    const struct endpoint *source, bool all, struct parcel **parcel,
                    struct error *error) {
    PGresult *rows = connection_query(connection, error, read_sql);
    /* A sequence that is dropped while it is read spoils this look, and no more. */
    if (rows == NULL)
        return !error_is_retryable(error);
    json_auto_t *values = json_object();
    for (int row = 0, place = 0; row < PQntuples(rows); row++)
        if (sequence_is_followed(source, rows, row))
            note_sequence(values, rows, row,
                          earlier_value(watch->last, &place, result_number(rows, row, "oid")), all);
    PQclear(watch->last);
    watch->last = rows;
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
        script_add_prepared(script, "pass_keys", pass_sql, values, COUNT_OF(values));
    }
}
