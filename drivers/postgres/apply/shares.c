/* A row is handed over through strait.handovers. The share that loses it writes it there on a
 * second connection, which commits at once, and the one that gains it deletes it in its own
 * transaction. So a share waits only for another to reach the same change, never for a commit or a
 * lock, and the one that is furthest behind never waits. */
#include "drivers/postgres/apply/shares.h"

#include "dataplane/base/clock.h"
#include "drivers/postgres/apply/bound.h"
#include "drivers/postgres/apply/rewind.h"
#include "drivers/postgres/sql.h"

/* After this, the waiting share rolls back, and says why it is retrying. */
#define PATIENCE (10 * SECOND)
#define LONGEST_PAUSE (50 * MILLISECOND)
#define DOOMED_LIMIT (4 * MIB)

/* Rows that conflict in an index agree in each of its plain columns that it compares for equality.
 * In the listed types, @RANGE gives equal values one hash. */
static const char tie_sql[] =
    "WITH given AS (SELECT $1::regclass AS oid)"
    " SELECT i.indexrelid::regclass AS name FROM pg_index i"
    " WHERE i.indrelid IN (TABLE given UNION SELECT relid FROM given, pg_partition_tree(oid))"
    "   AND (i.indisunique OR i.indisexclusion) AND NOT $2::name[] <@ ARRAY("
    "     SELECT a.attname FROM generate_series(1, i.indnkeyatts) AS place"
    "       JOIN pg_attribute a ON a.attrelid = i.indrelid AND a.attnum = i.indkey[place - 1]"
    "       JOIN pg_opclass k ON k.oid = i.indclass[place - 1]"
    "        AND k.opcintype = ANY ('{bool,int2,int4,int8,oid,numeric,float4,float8,text,bpchar,name,bytea,"
    "                uuid,date,time,timestamp,timestamptz,inet,macaddr,anyenum}'::regtype[])"
    "        AND i.indcollation[place - 1] NOT IN (SELECT oid FROM pg_collation WHERE NOT collisdeterministic)"
    "      WHERE NOT i.indisexclusion OR EXISTS ("
    "        SELECT FROM pg_constraint c JOIN pg_operator o ON o.oid = c.conexclop[place]"
    "         WHERE c.conindid = i.indexrelid AND o.oprname = '='))"
    " ORDER BY i.indisprimary, i.indexrelid LIMIT 1";

/* A share that has started again may have handed a row over twice. */
static const char take_sql[] =
    "WITH taken AS (DELETE FROM strait.handovers WHERE ticket = md5($1) RETURNING fields)"
    " SELECT field, place FROM (TABLE taken LIMIT 1) AS one"
    " LEFT JOIN unnest(fields) WITH ORDINALITY AS f (field, place) ON true ORDER BY place";

static bool find_tie(void *target, const struct table *table, const char *const *columns,
                     size_t count, struct buffer *index, struct error *error) {
    struct apply *apply = target;
    AUTO_FREE char *name = sql_make("%T", table->schema, table->name);
    AUTO_BUFFER names = {};
    for (size_t i = 0; i < count; i++)
        sql_put_element(&names, columns[i]);
    if (!crew_wait(apply->crew, error))
        return false;
    AUTO_RESULT *found = connection_query(apply->connection, error, tie_sql, name,
                                          count > 0 ? buffer_text(&names) : "{}");
    if (PQntuples(found) > 0)
        buffer_put_text(index, result_text(found, 0, "name"));
    return found != NULL;
}

static const struct route *settle(struct apply *apply, const struct table *table,
                                  struct error *error) {
    return batch_settle(apply->batch, error) ? batch_route(apply->batch, table, error) : NULL;
}

/* The query for the old row, as one array. Both shares make it, so that it is part of the ticket,
 * and shares that map the table differently never take each other's columns. */
static void put_query(struct buffer *sql, const struct route *route,
                      const struct handover *handover) {
    const struct table *table = handover->table;
    sql_put(sql, "SELECT ARRAY[");
    for (size_t i = 0; i < table->column_count; i++)
        sql_put(sql, "%sCASE num_nulls(%I) WHEN 0 THEN concat(%I) END", i > 0 ? ", " : "",
                table->columns[i].name, table->columns[i].name);
    sql_put(sql, "] AS fields FROM %s AS t WHERE true", route->relation);
    for (size_t i = 0; i < table->column_count; i++) {
        if (!table->columns[i].key)
            continue;
        CLEANUP(arena_free) struct arena arena = {};
        struct value key = handover->key[i];
        const char *type = route->columns[i].base_type;
        AUTO_FREE char *value =
            key.kind == VALUE_TEXT
                ? sql_make("%L::%s", arena_copy(&arena, key.text, key.size), type)
                : sql_make("NULL::%s", type);
        sql_put(sql, " AND ");
        route_put_match(sql, route, i, value, MATCH_OR_NULL);
    }
}

/* Gives the ticket, which is the change's name and then that query; the caller frees it. */
static char *make_ticket(struct apply *apply, const struct handover *handover,
                         struct error *error) {
    const struct route *route = settle(apply, handover->table, error);
    if (route == NULL)
        return NULL;
    struct buffer ticket = {};
    buffer_put_text(&ticket, handover->change);
    put_query(&ticket, route, handover);
    return buffer_text(&ticket);
}

static bool hand_over(void *target, const struct handover *handover, struct error *error) {
    struct apply *apply = target;
    AUTO_FREE char *ticket = make_ticket(apply, handover, error);
    AUTO_RESULT *row = ticket != NULL ? connection_query(apply->connection, error,
                                                         ticket + strlen(handover->change))
                                      : NULL;
    if (row == NULL)
        return false;
    if (apply->courier == NULL)
        apply->courier = target_connect_helper(apply->job.target, apply->job.stop, error);
    return apply->courier != NULL &&
           connection_set_encoding(apply->courier, handover->table->encoding, error) &&
           connection_run(apply->courier, error,
                          "INSERT INTO strait.handovers VALUES (md5($1), $2)", ticket,
                          PQntuples(row) > 0 ? result_text(row, 0, "fields") : "{}");
}

static PGresult *await_row(struct apply *apply, const char *ticket, const struct table *table,
                           struct error *error) {
    int64_t start = clock_steady();
    for (;;) {
        PGresult *fields = connection_query_often(apply->connection, error, take_sql, ticket);
        if (fields == NULL || PQntuples(fields) > 0)
            return fields;
        PQclear(fields);
        int64_t waited = clock_steady() - start;
        if (waited >= PATIENCE ||
            !stop_sleep(apply->job.stop, MIN(waited / 8 + MILLISECOND, LONGEST_PAUSE)))
            break;
    }
    error_set(error, ERROR_TRANSIENT,
              "a row of %s.%s has moved into this share, and its old share has not handed it over",
              table->schema, table->name);
    error_hint(
        error,
        "Start the other shares, or let them catch up. Shares that write to different tables or "
        "databases need GETUPDATEBEFORES in the Extract.");
    return NULL;
}

static const struct value *take_over(void *target, const struct handover *handover,
                                     struct arena *arena, struct error *error) {
    const struct table *table = handover->table;
    AUTO_FREE char *ticket = make_ticket(target, handover, error);
    AUTO_RESULT *fields = ticket != NULL ? await_row(target, ticket, table, error) : NULL;
    if (fields == NULL)
        return NULL;
    if (result_number(fields, 0, "place") == 0) {
        error_refuse(error, "Mend the target, or add a REPERROR for " STATE_NO_ROW ".",
                     "a row of %s.%s has moved into this share, and its old share did not find it",
                     table->schema, table->name);
        text_format(error->state, sizeof error->state, STATE_NO_ROW);
        return NULL;
    }
    struct value *row = arena_zeroed(arena, table->column_count, sizeof *row);
    for (int i = 0; i < PQntuples(fields); i++) {
        size_t size = (size_t)PQgetlength(fields, i, 0);
        row[i] = PQgetisnull(fields, i, 0)
                     ? (struct value){.kind = VALUE_NULL}
                     : value_of(arena_copy(arena, PQgetvalue(fields, i, 0), size), size);
    }
    return row;
}

struct sweep {
    struct connection *connection;
    const struct route *route;
    struct buffer doomed; /* the addresses of rows in `part`, with commas between */
    size_t doomed_count;
    int64_t part;
    bool lost_cursor; /* to the sandbox, which closes all */
};

static bool open_cursor(struct sweep *sweep, const struct table *table, const struct share *share,
                        struct error *error) {
    const struct route *route = sweep->route;
    AUTO_BUFFER query = {};
    sql_put(&query, "DECLARE sweep NO SCROLL CURSOR FOR SELECT tableoid, ctid");
    for (size_t i = 0; i < share->count; i++)
        sql_put(&query, ", %I", share->names[i]);
    sql_put(&query, " FROM %s", route->relation);
    sweep->lost_cursor = false;
    if (route->table == table || table->bound[0] == '\0')
        return connection_run(sweep->connection, error, buffer_text(&query));
    AUTO_FREE char *statement = bound_restrict_sql(buffer_text(&query), table);
    AUTO_FREE char *body = sql_make("BEGIN %s; END", statement);
    AUTO_FREE char *block = sql_make("DO %L", body);
    return connection_run(sweep->connection, error, block);
}

static bool delete_doomed(struct sweep *sweep, struct error *error) {
    const struct route *route = sweep->route;
    size_t count = sweep->doomed_count;
    if (count == 0)
        return true;
    AUTO_FREE char *delete =
        sql_make("DELETE FROM %s WHERE tableoid = %u AND ctid = ANY ('{%s}')", route->relation,
                 (size_t)sweep->part, buffer_text(&sweep->doomed));
    AUTO_FREE char *confined = route->sandbox != NULL
                                   ? sql_make("SELECT FROM %s(%L, NULL)", route->sandbox, delete)
                                   : NULL;
    sweep->doomed.size = sweep->doomed_count = 0;
    sweep->lost_cursor = confined != NULL;
    AUTO_RESULT *deleted =
        connection_query(sweep->connection, error, confined != NULL ? confined : delete);
    return deleted != NULL &&
           (strtoull(PQcmdTuples(deleted), NULL, 10) == count ||
            error_refuse(
                error, "Keep other writers, and triggers that cancel deletes, off that table.",
                "some rows of %s escaped the deletes that stand for a TRUNCATE", route->name));
}

static bool judge_rows(struct sweep *sweep, const PGresult *rows, share_judge *judge, void *context,
                       struct error *error) {
    AUTO_FREE struct value *values = memory_zeroed((size_t)PQnfields(rows), sizeof *values);
    for (int row = 0; row < PQntuples(rows); row++) {
        int64_t part = strtoll(PQgetvalue(rows, row, 0), NULL, 10);
        if ((part != sweep->part || sweep->doomed.size >= DOOMED_LIMIT) &&
            !delete_doomed(sweep, error))
            return false;
        if (sweep->lost_cursor)
            return true;
        sweep->part = part;
        for (int i = 2; i < PQnfields(rows); i++)
            values[i - 2] = PQgetisnull(rows, row, i) ? (struct value){.kind = VALUE_NULL}
                                                      : value_of(PQgetvalue(rows, row, i),
                                                                 (size_t)PQgetlength(rows, row, i));
        bool own;
        if (!judge(context, values, &own, error))
            return false;
        if (own)
            buffer_printf(&sweep->doomed, "%s\"%s\"", sweep->doomed_count++ > 0 ? "," : "",
                          PQgetvalue(rows, row, 1));
    }
    return true;
}

static bool sweep_table(void *target, const struct table *table, const struct share *share,
                        share_judge *judge, void *context, struct error *error) {
    struct apply *apply = target;
    struct sweep sweep = {
        .connection = apply->connection, .route = settle(apply, table, error), .lost_cursor = true};
    bool fine = sweep.route != NULL;
    for (bool more = true; fine && more;) {
        fine = !sweep.lost_cursor || open_cursor(&sweep, table, share, error);
        AUTO_RESULT *rows =
            fine ? connection_query(sweep.connection, error, "FETCH 5000 FROM sweep") : NULL;
        fine = rows != NULL && judge_rows(&sweep, rows, judge, context, error);
        more = PQntuples(rows) > 0;
    }
    fine = fine && connection_run(sweep.connection, error, "CLOSE sweep") &&
           delete_doomed(&sweep, error);
    buffer_free(&sweep.doomed);
    return fine;
}

const struct share_driver postgres_shares = {
    .find_tie = find_tie,
    .hand_over = hand_over,
    .take_over = take_over,
    .sweep = sweep_table,
};
