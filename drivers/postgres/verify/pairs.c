#include "drivers/postgres/verify/pairs.h"

#include "drivers/postgres/capture/check.h"
#include "drivers/verify.h"

/* The stored columns of table `c`, by name. `type` is the built-in type under any domains, or 0. */
#define COLUMNS_SQL                                                                                 \
    "(SELECT json_object_agg(attname, json_build_object("                                           \
    "    'type', CASE WHEN b.oid < 10000 THEN b.oid::int8 ELSE 0 END, 'modifier', b.modifier,"      \
    "    'key', coalesce(attnum = ANY (k.key), false)) ORDER BY attnum)"                            \
    "  FROM pg_attribute LEFT JOIN (SELECT indkey[:indnkeyatts - 1] AS key FROM pg_index"           \
    "    WHERE indrelid = c.oid AND (indisprimary OR indisreplident)"                               \
    "    ORDER BY indisprimary DESC LIMIT 1) k ON true,"                                            \
    "  LATERAL (WITH RECURSIVE chain AS (SELECT atttypid AS oid, atttypmod AS modifier, 0 AS depth" \
    "      UNION ALL SELECT typbasetype, typtypmod, depth + 1 FROM chain JOIN pg_type USING (oid)"  \
    "       WHERE typbasetype <> 0)"                                                                \
    "    SELECT * FROM chain ORDER BY depth DESC LIMIT 1) b"                                        \
    "  WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped AND attgenerated = '')"

/* `partial`: some of its root's partitions are not replicated. */
static const char offer_sql[] =
    "WITH listed AS (SELECT *, pg_partition_root(oid) AS root"
    "    FROM unnest($1::oid[]) WITH ORDINALITY AS l (oid, place)),"
    "  partial AS MATERIALIZED (SELECT root FROM listed WHERE root IS NOT NULL GROUP BY root"
    "    HAVING count(*) < (SELECT count(*) FROM pg_partition_tree(root) WHERE isleaf))"
    " SELECT c.relpages * 8192::int8 AS bytes, root IN (TABLE partial) AS partial,"
    "  " COLUMNS_SQL
    " AS columns"
    " FROM listed LEFT JOIN pg_class c USING (oid) ORDER BY place";

/* Partitions are compared at their root, so that each side may have its own layout. */
static const char destinations_sql[] =
    "WITH named AS (SELECT s.*,"
    "    to_regclass(format('%I.%I', schema, name)) AS own,"
    "    CASE WHEN root_name <> '' THEN to_regclass(format('%I.%I', root_schema, root_name)) END"
    "      AS root"
    "  FROM ROWS FROM (json_to_recordset($1) AS (schema text, name text, root_schema text,"
    "                                            root_name text, partial boolean)) WITH ORDINALITY s),"
    " found AS (SELECT *, CASE WHEN own IS NULL THEN root"
    "    WHEN pg_partition_root(own) = root AND NOT (partial AND"
    "      bool_and(own IS NOT NULL) OVER (PARTITION BY root)) THEN root ELSE own END AS oid"
    "  FROM named)"
    " SELECT c.oid, n.nspname AS schema, c.relname AS name, c.relkind <> 'p' AS alone,"
    "  (f.schema, f.name) IN (SELECT schema_name, table_name FROM strait.loads WHERE owner = $2)"
    "    AS loading, " COLUMNS_SQL
    " AS columns"
    " FROM found f LEFT JOIN pg_class c ON c.oid = f.oid"
    " LEFT JOIN pg_namespace n ON n.oid = c.relnamespace ORDER BY ordinality";

static json_t *read_columns(const PGresult *rows, int row) {
    json_auto_t *text = request_text(result_text(rows, row, "columns"));
    json_t *columns = json_loads(json_string_value(text), 0, NULL);
    return columns != NULL ? columns : json_object();
}

json_t *pairs_offer(struct connection *connection, const struct endpoint *source,
                    struct error *error) {
    AUTO_TABLES tables = {};
    if (!source_tables_list(connection, source, &tables, error))
        return NULL;
    AUTO_RESULT *rows = connection_query(connection, error, offer_sql, source_tables_oids(&tables));
    if (rows == NULL)
        return NULL;
    json_t *entries = json_array();
    int row = 0;
    for (const struct source_table *at = tables.items; at < tables.items + tables.count; at++) {
        if (!source_table_is_wanted(at))
            continue;
        json_t *entry = verify_encode_names(&at->table);
        json_t *origin = json_copy(entry);
        json_object_set_new(origin, "oid", json_integer(at->oid));
        json_object_update_new(entry,
                               json_pack("{s:o,s:I,s:b,s:b,s:o}", "origin", origin, "bytes",
                                         (json_int_t)result_number(rows, row, "bytes"), "partial",
                                         result_flag(rows, row, "partial"), "published",
                                         at->published, "columns", read_columns(rows, row)));
        struct error problem;
        if (!source_check_taken(at, PQuser(connection->pg), &problem))
            json_object_set_new(entry, "left_out", request_text(problem.message));
        json_array_append_new(entries, entry);
        row++;
    }
    json_t *offer = json_pack("{s:o,s:s}", "tables", entries, "encoding",
                              PQparameterStatus(connection->pg, "server_encoding"));
    verify_pass_offer(&source->selection, offer);
    return json_pack("{s:o}", "offer", offer);
}

enum {
    TYPE_INT8 = 20,
    TYPE_INT2 = 21,
    TYPE_INT4 = 23,
    TYPE_TEXT = 25
};
enum {
    TYPE_VARCHAR = 1043,
    TYPE_UUID = 2950
};

static bool is_integer(const json_t *column) {
    json_int_t type = request_number(column, "type");
    return type == TYPE_INT2 || type == TYPE_INT4 || type == TYPE_INT8;
}

static bool is_text(const json_t *column) {
    return request_number(column, "type") == TYPE_TEXT ||
           request_number(column, "type") == TYPE_VARCHAR;
}

/* Whether the target's type prints a value as the source's does. */
static bool prints_alike(const json_t *ours, const json_t *theirs) {
    return request_number(theirs, "type") == 0 || is_text(theirs) ||
           (is_integer(ours) && is_integer(theirs)) ||
           (request_number(ours, "type") == request_number(theirs, "type") &&
            request_number(ours, "modifier") == request_number(theirs, "modifier"));
}

static void set_fault(json_t *pair, const char *format, ...) PRINTF_LIKE(2, 3);
static void set_fault(json_t *pair, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    json_object_set_new(pair, "fault", json_vsprintf(format, arguments));
    va_end(arguments);
}

static void match_columns(json_t *pair, json_t *offered, const json_t *present, bool raw) {
    json_t *from = json_array(), *to = json_array(), *key = json_array(), *ours;
    const char *name;
    bool keyed = false, seekable = false;
    json_object_foreach (offered, name, ours)
        keyed |= request_flag(ours, "key");
    json_object_foreach (offered, name, ours) {
        const json_t *theirs = json_object_get(present, name);
        if (theirs == NULL)
            set_fault(pair, "the target has no stored column %s", name);
        bool in_key = !keyed || request_flag(ours, "key");
        bool alike = prints_alike(ours, theirs);
        if (in_key && json_array_size(key) == 0)
            seekable = keyed && alike &&
                       (is_integer(ours) || request_number(ours, "type") == TYPE_UUID ||
                        (is_text(ours) && !raw));
        if (in_key)
            json_array_append_new(key, json_string(name));
        json_array_append_new(to, json_pack("{s:s,s:b}", "name", name, "key", in_key));
        json_array_append_new(from, json_pack("{s:s,s:b,s:I,s:I}", "name", name, "key", in_key,
                                              "type", alike ? 0 : request_number(theirs, "type"),
                                              "modifier", request_number(theirs, "modifier")));
    }
    json_object_update_new(pair, json_pack("{s:o,s:b}", "key", key, "seekable", seekable));
    json_object_set_new(json_object_get(pair, "source"), "columns", from);
    json_object_set_new(json_object_get(pair, "target"), "columns", to);
}

struct pairing {
    const PGresult *rows;
    json_t *pairs; /* by the target's name */
    bool raw;      /* the source's bytes have no known encoding */
    bool convert;  /* the two sides store text in different encodings */
};

static json_t *start_pair(const struct pairing *pairing, int row, const json_t *entry,
                          const char *name) {
    const PGresult *rows = pairing->rows;
    json_t *origins = json_array();
    json_t *pair = json_pack("{s:o,s:O,s:{s:o,s:b},s:{s:[{s:I,s:o,s:o,s:b}],s:b}}", "table",
                             request_text(name), "origins", origins, "source", "relations", origins,
                             "convert", pairing->convert, "target", "relations", "oid",
                             (json_int_t)result_number(rows, row, "oid"), "schema",
                             request_text(result_text(rows, row, "schema")), "name",
                             request_text(result_text(rows, row, "name")), "partitioned",
                             !result_flag(rows, row, "alone"), "convert", pairing->convert);
    json_auto_t *present = read_columns(rows, row);
    match_columns(pair, json_object_get(entry, "columns"), present, pairing->raw);
    if (result_number(rows, row, "oid") == 0)
        set_fault(pair, "the target has no such table");
    return pair;
}

static void add_to_pair(const struct pairing *pairing, int row, const json_t *entry) {
    const PGresult *rows = pairing->rows;
    bool found = result_number(rows, row, "oid") != 0;
    const char *schema = found ? result_text(rows, row, "schema") : request_member(entry, "schema");
    const char *table = found ? result_text(rows, row, "name") : request_member(entry, "name");
    AUTO_FREE char *name = memory_printf("%s.%s", schema, table);
    AUTO_FREE char *identity = memory_printf("%zu %s", strlen(schema), name);
    json_t *pair = json_object_get(pairing->pairs, identity);
    if (pair == NULL) {
        pair = start_pair(pairing, row, entry, name);
        json_object_set_new_nocheck(pairing->pairs, identity, pair);
    }
    json_array_append(json_object_get(pair, "origins"), json_object_get(entry, "origin"));
    json_object_set_new(
        pair, "bytes",
        json_integer(request_number(pair, "bytes") + request_number(entry, "bytes")));
    if (json_object_get(entry, "left_out") != NULL)
        set_fault(pair, "%s", request_member(entry, "left_out"));
    else if (result_flag(rows, row, "loading") || !request_flag(entry, "published"))
        json_object_set_new(pair, "loading", json_true());
    if (json_object_get(entry, "skipped") != NULL)
        json_object_set(pair, "skipped", json_object_get(entry, "skipped"));
    else if (json_object_size(json_object_get(entry, "columns")) !=
             json_array_size(json_object_get(json_object_get(pair, "source"), "columns")))
        json_object_set_new(pair, "skipped", json_string("tables with different columns feed it"));
}

json_t *pairs_make(struct connection *connection, const struct endpoint *target, json_t *request,
                   struct error *error) {
    json_t *offer = json_object_get(request, "offer");
    verify_pass_offer(&target->selection, offer);
    const json_t *entries = json_object_get(offer, "tables");
    const char *encoding = request_member(offer, "encoding");
    AUTO_FREE char *listed = json_dumps(entries, JSON_COMPACT);
    AUTO_RESULT *rows =
        connection_query(connection, error, destinations_sql, listed, owner_name(target).text);
    if (rows == NULL)
        return NULL;
    json_auto_t *pairs = json_object();
    struct pairing pairing = {
        .rows = rows, .pairs = pairs, .raw = strcmp(encoding, "SQL_ASCII") == 0};
    pairing.convert =
        !pairing.raw && strcmp(encoding, PQparameterStatus(connection->pg, "server_encoding")) != 0;
    for (int row = 0; row < PQntuples(rows); row++)
        add_to_pair(&pairing, row, json_array_get(entries, (size_t)row));
    json_t *list = json_array();
    for (void *at = json_object_iter(pairs); at != NULL; at = json_object_iter_next(pairs, at))
        json_array_append(list, json_object_iter_value(at));
    return json_pack("{s:o}", "pairs", list);
}
