/* Each entry is an xid and a record as the trail encodes it, or a zero and a table definition. */
#include "drivers/postgres/load/held.h"

#include "dataplane/trail/codec.h"
#include "dataplane/trail/snapshot.h"

void held_add(struct held *held, const struct record *change, uint64_t xid) {
    if (held->table != change->table) {
        held->table = change->table;
        buffer_put_varint(&held->changes, 0);
        table_encode(&held->changes, change->table);
    }
    buffer_put_varint(&held->changes, xid);
    record_encode(&held->changes, change, 0);
}

void held_flush(struct held *held, struct script *script, int64_t load) {
    struct number_text number = number_text(load);
    struct value values[] = {value_of_text(number.text),
                             value_of((const char *)held->changes.data, held->changes.size)};
    if (held->changes.size > 0)
        script_add_sql(script, "INSERT INTO strait.held VALUES ($1::text::bigint, DEFAULT, $2)",
                       values, COUNT_OF(values));
    buffer_free(&held->changes);
    held->table = NULL;
}

/* The stream's xids have no epoch, so they compare as PostgreSQL's own do. */
static bool replay_entries(const struct held_replay *replay, const struct load_snapshot *snapshot,
                           struct scan entries, struct error *error) {
    const struct table *table = NULL;
    CLEANUP(record_codec_free) struct record_codec codec = {.tables = &table, .table_count = 1};
    while (scan_left(&entries) > 0) {
        uint64_t xid = scan_varint(&entries);
        if (xid == 0) {
            table = catalog_decode(replay->job->catalog, &entries);
            continue;
        }
        size_t size = scan_varint(&entries);
        const uint8_t *bytes = scan_bytes(&entries, size);
        struct record change;
        if (bytes == NULL || !record_decode(&codec, scan_over(bytes, size), &change))
            return error_set(error, ERROR_DAMAGED, "a row of strait.held is damaged");
        if (!load_snapshot_holds(snapshot, (uint32_t)xid) &&
            !batch_add(replay->batch, &change, &replay->mark, error))
            return false;
    }
    return true;
}

static bool replay_rows(const struct held_replay *replay, const struct load_snapshot *snapshot,
                        struct error *error) {
    struct number_text load = number_text(replay->load);
    for (int64_t last = 0;;) {
        if (!batch_settle(replay->batch, error))
            return false;
        AUTO_RESULT *rows = connection_query_often(
            replay->connection, error,
            "WITH taken AS (DELETE FROM strait.held WHERE load = $1 AND number = ANY (ARRAY("
            "  SELECT number FROM (SELECT number, sum(length(changes)) OVER (ORDER BY number)"
            "                                     - length(changes) AS before"
            "    FROM strait.held WHERE load = $1 AND number > $2 ORDER BY number LIMIT 1000) s"
            "  WHERE before < 8000000)) RETURNING number, changes)"
            " SELECT * FROM taken ORDER BY number",
            load.text, number_text(last).text);
        if (PQntuples(rows) == 0)
            return rows != NULL;
        for (int row = 0; row < PQntuples(rows); row++) {
            size_t size = 0;
            AUTO_FREE uint8_t *entries =
                PQunescapeBytea((const uint8_t *)result_text(rows, row, "changes"), &size);
            if (!replay_entries(replay, snapshot, scan_over(entries, size), error))
                return false;
            last = result_number(rows, row, "number");
        }
    }
}

bool held_replay(const struct held_replay *replay, struct error *error) {
    struct load_snapshot snapshot = load_snapshot_parse(replay->snapshot);
    bool replayed = replay_rows(replay, &snapshot, error);
    free(snapshot.running);
    return replayed;
}
