#include "drivers/postgres/cutover/positions.h"

#include "drivers/postgres/ddl/sequences.h"
#include "drivers/postgres/sql.h"

static const char list_sql[] =
    "SELECT c.oid::regclass AS name, tn.nspname AS table_schema, t.relname AS table_name,"
    "  has_schema_privilege(n.oid, 'USAGE') AND has_sequence_privilege(s.seqrelid, 'SELECT')"
    "    AS readable, CASE WHEN has_sequence_privilege(s.seqrelid, 'SELECT')"
    "  THEN pg_sequence_last_value(s.seqrelid) END AS value" SEQUENCES_WITH_TABLES;

#define GIVEN                                                                                       \
    " FROM json_to_recordset($1::json -> 'sequences') AS v (name text, value int8, called boolean)" \
    " LEFT JOIN pg_sequence s ON s.seqrelid = to_regclass(name)"

static const char check_sql[] =
    "SELECT name, s.seqrelid IS NULL AS missing" GIVEN
    " WHERE s.seqrelid IS NULL OR NOT has_sequence_privilege(s.seqrelid, 'UPDATE')"
    "    OR value NOT BETWEEN seqmin AND seqmax";

static const char set_sql[] = "SELECT setval(seqrelid, value, called)" GIVEN " WHERE seqrelid > 0";

/* A narrow sequence gives up at most half of the values that it has left. */
static const char advance_sql[] =
    "SELECT setval(seqrelid, (place + seqincrement * least($1::int8, div("
    "    CASE WHEN seqincrement > 0 THEN seqmax ELSE seqmin END - place, 2.0 * seqincrement)))::int8)"
    " FROM (SELECT s.*, coalesce(pg_sequence_last_value(seqrelid), seqstart)::numeric AS place"
    "         FROM pg_sequence s JOIN pg_class c ON c.oid = seqrelid"
    "        WHERE relpersistence <> 't' AND relnamespace::regnamespace::text <> 'strait'"
    "          AND has_sequence_privilege(seqrelid, 'UPDATE') OFFSET 0) AS usable";

/* Only the sequence itself tells the value that it has yet to hand out. */
static json_t *read_position(const struct step *step, const PGresult *rows, int row,
                             struct error *error) {
    const char *name = result_text(rows, row, "name");
    if (result_text(rows, row, "value")[0] != '\0')
        return json_pack("{s:o, s:I, s:b}", "name", request_text(name), "value",
                         (json_int_t)result_number(rows, row, "value"), "called", true);
    AUTO_FREE char *sql = sql_make(
        "SELECT json_build_object('name', %L, 'value', last_value, 'called', is_called) FROM %s",
        name, name);
    return step_reply(connection_query(step->connection, error, sql), error);
}

json_t *positions_read(const struct step *step, struct error *error) {
    AUTO_RESULT *rows = connection_query(step->connection, error, list_sql);
    json_auto_t *sequences = json_array(), *notes = json_array();
    for (int row = 0; row < PQntuples(rows); row++) {
        if (!sequence_is_followed(step->endpoint, rows, row))
            continue;
        if (!result_flag(rows, row, "readable"))
            step_note(notes, "Sequence %s is not set: Strait's user may not read it.",
                      result_text(rows, row, "name"));
        else if (json_array_append_new(sequences, read_position(step, rows, row, error)) != 0)
            return NULL;
    }
    return rows != NULL ? json_pack("{s:O, s:O}", "sequences", sequences, "notes", notes) : NULL;
}

json_t *positions_set(const struct step *step, struct error *error) {
    AUTO_RESULT *faults = connection_query(step->connection, error, check_sql, step->text);
    json_auto_t *notes = json_array();
    for (int row = 0; row < PQntuples(faults); row++) {
        if (!result_flag(faults, row, "missing")) {
            error_refuse(
                error, "grant UPDATE on it to Strait's user, and give it the source's range",
                "sequence %s cannot be set on the target", result_text(faults, row, "name"));
            return NULL;
        }
        step_note(notes, "Sequence %s is not set: the target has none of that name.",
                  result_text(faults, row, "name"));
    }
    if (faults == NULL)
        return NULL;
    AUTO_RESULT *set = connection_query(step->connection, error, set_sql,
                                        request_flag(step->arguments, "final") ? step->text : "{}");
    return set != NULL ? json_pack("{s:i, s:O}", "count", PQntuples(set), "notes", notes) : NULL;
}

json_t *positions_advance(const struct step *step, struct error *error) {
    AUTO_RESULT *moved =
        connection_query(step->connection, error, advance_sql,
                         number_text(request_number(step->arguments, "margin")).text);
    return moved != NULL ? json_pack("{s:i}", "count", PQntuples(moved)) : NULL;
}

bool positions_carry(const struct passage *passage, enum carry_phase phase, struct carried *carried,
                     struct error *error) {
    json_auto_t *read = passage_source(passage, STEP_SEQUENCES_READ, NULL, error);
    if (read == NULL)
        return false;
    json_object_set_new(read, "final", json_boolean(phase == CARRY_FINAL));
    json_auto_t *set = passage_target(passage, STEP_SEQUENCES_SET, json_incref(read), error);
    json_array_extend(carried->notes, json_object_get(read, "notes"));
    json_array_extend(carried->notes, json_object_get(set, "notes"));
    carried->sequences += request_number(set, "count");
    return set != NULL;
}
