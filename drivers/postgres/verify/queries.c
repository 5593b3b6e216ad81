#include "drivers/postgres/verify/queries.h"

#include "drivers/postgres/sql.h"
#include "drivers/postgres/verify/point.h"

#define PATCH_LIMIT (6 * MIB)

/* A shape as SQL. */
struct phrases {
    struct buffer names, row, key; /* lists of expressions */
    const char *first_name;
    bool convert;
};

static void phrases_free(struct phrases *phrases) {
    buffer_free(&phrases->names);
    buffer_free(&phrases->row);
    buffer_free(&phrases->key);
}

/* A value reaches the target's type through its text, here as in the stream. */
static char *column_value(struct connection *connection, const json_t *column,
                          struct error *error) {
    const char *name = request_member(column, "name");
    if (request_number(column, "type") == 0)
        return sql_make("t.%I", name);
    AUTO_RESULT *type = connection_query(connection, error, "SELECT format_type($1, $2) AS name",
                                         number_text(request_number(column, "type")).text,
                                         number_text(request_number(column, "modifier")).text);
    if (type == NULL)
        return NULL;
    return sql_make("CASE num_nulls(t.%I) WHEN 0 THEN concat(t.%I)::%s END", name, name,
                    result_text(type, 0, "name"));
}

static bool phrase(struct connection *connection, const json_t *shape, struct phrases *phrases,
                   struct error *error) {
    const json_t *columns = json_object_get(shape, "columns");
    phrases->convert = request_flag(shape, "convert");
    for (size_t i = 0; i < json_array_size(columns); i++) {
        const json_t *column = json_array_get(columns, i);
        AUTO_FREE char *value = column_value(connection, column, error);
        if (value == NULL)
            return false;
        sql_put(&phrases->names, i > 0 ? ", %I" : "%I", request_member(column, "name"));
        sql_put(&phrases->row, i > 0 ? ", %s" : "%s", value);
        if (!request_flag(column, "key"))
            continue;
        sql_put(&phrases->key, phrases->key.size > 0 ? ", %s" : "%s", value);
        if (phrases->first_name == NULL)
            phrases->first_name = request_member(column, "name");
    }
    return true;
}

static void put_hash(struct buffer *sql, const struct phrases *phrases, struct buffer *values) {
    sql_put(sql,
            phrases->convert ? "hash_array_extended(ARRAY[convert_to(ROW(%s)::text, 'UTF8')], 0)"
                             : "hashtextextended(ROW(%s)::text COLLATE \"C\", 0)",
            buffer_text(values));
}

static void put_range(struct buffer *sql, struct phrases *phrases, json_int_t bits) {
    put_hash(sql, phrases, &phrases->key);
    sql_put(sql, " >> %u", (size_t)(PLACE_BITS - bits));
}

static void put_list(struct buffer *sql, const json_t *items) {
    AUTO_BUFFER list = {};
    for (size_t i = 0; i < json_array_size(items); i++) {
        const json_t *item = json_array_get(items, i);
        struct number_text number = number_text(json_integer_value(item));
        sql_put_element(&list, json_is_string(item) ? json_string_value(item) : number.text);
    }
    sql_put(sql, " = ANY (%L)", list.size > 0 ? buffer_text(&list) : "{}");
}

/* A relation, and the condition on its rows. */
static void put_rows(struct buffer *sql, struct phrases *phrases, const json_t *relation,
                     const json_t *request) {
    sql_put(sql, " FROM %s%T AS t", request_flag(relation, "partitioned") ? "" : "ONLY ",
            request_member(relation, "schema"), request_member(relation, "name"));
    if (request_number(request, "known") == 0)
        return;
    sql_put(sql, " WHERE ");
    if (json_object_get(request, "seek") != NULL && phrases->first_name != NULL) {
        sql_put(sql, "t.%I", phrases->first_name);
        put_list(sql, json_object_get(request, "seek"));
        sql_put(sql, " AND ");
    }
    put_range(sql, phrases, request_number(request, "known"));
    put_list(sql, json_object_get(request, "ranges"));
}

static void put_union(struct buffer *sql, struct phrases *phrases, const char *outputs,
                      const json_t *shape, const json_t *request) {
    const json_t *relations = json_object_get(shape, "relations");
    for (size_t i = 0; i < json_array_size(relations); i++) {
        sql_put(sql, i > 0 ? " UNION ALL SELECT %s" : "SELECT %s", outputs);
        put_rows(sql, phrases, json_array_get(relations, i), request);
    }
}

static PGresult *select_sums(struct connection *connection, const json_t *shape,
                             const json_t *request, struct error *error) {
    CLEANUP(phrases_free) struct phrases phrases = {};
    if (!phrase(connection, shape, &phrases, error))
        return NULL;
    json_int_t bits = request_number(request, "bits");
    AUTO_BUFFER outputs = {};
    put_hash(&outputs, &phrases, &phrases.row);
    sql_put(&outputs, " AS hash");
    if (bits > 0) {
        sql_put(&outputs, ", ");
        put_range(&outputs, &phrases, bits);
        sql_put(&outputs, " AS range");
    }
    AUTO_BUFFER sql = {};
    sql_put(&sql, "SELECT %s, count(*), sum(hash)", bits > 0 ? "range" : "0");
    if (bits == PLACE_BITS) {
        AUTO_FREE char *first =
            sql_make(phrases.first_name != NULL ? "t.%I" : "''", phrases.first_name);
        sql_put(&outputs, ", ROW(%s)::text COLLATE \"C\" AS key, concat(%s) COLLATE \"C\" AS first",
                buffer_text(&phrases.key), first);
        sql_put(&sql, ", min(left(key, %u)), min(left(first, %u))", (size_t)SHOWN_KEY_LENGTH,
                (size_t)SHOWN_KEY_LENGTH);
    }
    sql_put(&sql, " FROM (");
    put_union(&sql, &phrases, buffer_text(&outputs), shape, request);
    sql_put(&sql, ") AS hashed%s", bits > 0 ? " GROUP BY range" : "");
    return connection_query(connection, error, buffer_text(&sql));
}

/* Also lets go of the table's lock. The catalog is read in the snapshot, and the function is not.
 */
static PGresult *select_moved(struct connection *connection, const json_t *shape,
                              struct error *error) {
    const json_t *relations = json_object_get(shape, "relations");
    AUTO_BUFFER sql = {};
    sql_put(&sql, "ROLLBACK TO " POINT_SAVEPOINT
                  "; SELECT FROM pg_class WHERE relkind = 'r'"
                  " AND relfilenode IS DISTINCT FROM pg_relation_filenode(oid)"
                  " AND oid = ANY ('{}'::oid[]");
    for (size_t i = 0; i < json_array_size(relations); i++) {
        const json_t *relation = json_array_get(relations, i);
        sql_put(&sql,
                request_flag(relation, "partitioned")
                    ? " || ARRAY(SELECT relid::oid FROM pg_partition_tree(%u))"
                    : " || %u::oid",
                (size_t)request_number(relation, "oid"));
    }
    sql_put(&sql, ")");
    return connection_query(connection, error, buffer_text(&sql));
}

static json_t *sum_shape(struct connection *connection, const json_t *shape, const json_t *request,
                         struct error *error) {
    struct error fault;
    AUTO_RESULT *rows = select_sums(connection, shape, request, &fault);
    if (rows == NULL && error_is_retryable(&fault)) {
        *error = fault;
        return NULL;
    }
    AUTO_RESULT *moved = select_moved(connection, shape, error);
    if (moved == NULL)
        return NULL;
    if (PQntuples(moved) > 0)
        return json_pack("{s:b}", "moved", true);
    if (rows == NULL)
        return json_pack("{s:o}", "fault", request_text(fault.message));
    json_t *sums = json_array();
    for (int row = 0; row < PQntuples(rows); row++) {
        json_t *sum = json_array();
        for (int i = 0; i < PQnfields(rows); i++) {
            const char *text = PQgetvalue(rows, row, i);
            json_array_append_new(sum, i < 2 ? json_integer(strtoll(text, NULL, 10))
                                             : request_text(text));
        }
        json_array_append_new(sums, sum);
    }
    return json_pack("{s:o}", "sums", sums);
}

json_t *queries_sum(struct connection *connection, json_t *request, struct error *error) {
    const json_t *shapes = json_object_get(request, "shapes");
    json_auto_t *results = json_array();
    for (size_t i = 0; i < json_array_size(shapes); i++)
        if (json_array_append_new(
                results, sum_shape(connection, json_array_get(shapes, i), request, error)) != 0)
            return NULL;
    return json_pack("{s:O}", "results", results);
}

struct reading {
    struct buffer hexadecimal; /* JSON holds only UTF-8 */
    size_t count;
};

static bool take_row(void *context, const char *row, size_t size, struct error *error) {
    struct reading *reading = context;
    if (reading->hexadecimal.size / 2 + size > PATCH_LIMIT)
        return error_set(error, ERROR_FAILED, "the rows are too large for one request");
    buffer_put_hexadecimal(&reading->hexadecimal, row, size);
    reading->count++;
    return true;
}

json_t *queries_read(struct connection *connection, json_t *request, struct error *error) {
    const json_t *shape = json_object_get(request, "shape");
    CLEANUP(phrases_free) struct phrases phrases = {};
    if (!phrase(connection, shape, &phrases, error))
        return NULL;
    AUTO_BUFFER sql = {};
    sql_put(&sql, "COPY (");
    put_union(&sql, &phrases, buffer_text(&phrases.names), shape, request);
    sql_put(&sql, ") TO STDOUT");
    struct reading reading = {};
    bool read = connection_copy_out(connection, buffer_text(&sql), take_row, &reading, error);
    AUTO_BUFFER text = reading.hexadecimal;
    AUTO_RESULT *moved = read ? select_moved(connection, shape, error) : NULL;
    if (PQntuples(moved) > 0)
        error_set(error, ERROR_TRANSIENT, "the table has just been truncated or rewritten");
    if (moved == NULL || PQntuples(moved) > 0)
        return NULL;
    return json_pack("{s:s+,s:I,s:s}", "rows", "\\x", buffer_text(&text), "count",
                     (json_int_t)reading.count, "encoding", connection_encoding(connection));
}

json_t *queries_patch(struct connection *connection, json_t *request, struct error *error) {
    const json_t *shape = json_object_get(request, "shape");
    const json_t *relation = json_array_get(json_object_get(shape, "relations"), 0);
    CLEANUP(phrases_free) struct phrases phrases = {};
    if (!phrase(connection, shape, &phrases, error) ||
        !connection_set_encoding(connection, request_member(request, "encoding"), error))
        return NULL;
    AUTO_BUFFER delete = {};
    sql_put(&delete, "DELETE");
    put_rows(&delete, &phrases, relation, request);
    AUTO_FREE char *copy =
        sql_make(phrases.names.size > 0 ? "COPY %T (%s) FROM STDIN" : "COPY %T FROM STDIN",
                 request_member(relation, "schema"), request_member(relation, "name"),
                 buffer_text(&phrases.names));
    size_t size = 0;
    AUTO_FREE uint8_t *rows =
        PQunescapeBytea((const uint8_t *)request_member(request, "rows"), &size);
    bool patched = connection_run(connection, error, buffer_text(&delete)) &&
                   connection_copy_in(connection, copy, rows, size,
                                      (size_t)request_number(request, "count"), error) &&
                   connection_run(connection, error, "COMMIT; SELECT pg_advisory_unlock_all()");
    return patched ? json_object() : NULL;
}
