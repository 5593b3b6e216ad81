#include "drivers/postgres/apply/route.h"

#include "drivers/postgres/apply/bound.h"
#include "drivers/postgres/apply/sandbox.h"
#include "drivers/postgres/peers/watch.h"
#include "drivers/postgres/sql.h"

struct routes {
    struct catalog *catalog;
    bool replica;
    struct arena arena;
    struct route **by_table; /* by table number */
    size_t table_count;
    struct arena lasting;
    struct map destinations; /* by quoted name */
};

/* One row per column. A hash partition's bound names its parent by OID, which differs.
 * Bounds
 * are not compared under a root that Strait has made: strait.mirrors lists those. */
static const char describe_sql[] =
    "SELECT c.relkind = 'p' AS partitioned, a.attname, b.oid <> a.atttypid AS domain,"
    "  format_type(b.oid, -1) AS base_type, format_type(a.atttypid, a.atttypmod) AS full_type,"
    "  a.attgenerated <> '' AS generated, a.attidentity = 'a' AS fixed,"
    "  b.oid = ANY ('{int2,int4,int8}'::regtype[]) AS is_integer,"
    "  b.oid = ANY ('{int2,int4,int8,numeric,text,varchar,uuid,date,timestamp,timestamptz}'"
    "               ::regtype[]) AS comparable,"
    "  CASE WHEN b.oid >= 16384 THEN (SELECT o.oprnamespace::regnamespace::text"
    "    FROM pg_amop m JOIN pg_operator o ON o.oid = m.amopopr"
    "    WHERE m.amoplefttype = b.oid AND m.amoprighttype = b.oid AND o.oprname = '='"
    "      AND o.oprleft = b.oid LIMIT 1) END AS equality,"
    "  EXISTS (SELECT FROM pg_index i WHERE i.indrelid = c.oid AND i.indkey[0] = a.attnum"
    "             AND i.indisvalid AND i.indpred IS NULL) AS leads_index, a.attnotnull,"
    "  CASE WHEN a.atthasdef OR a.attidentity <> '' THEN (SELECT min(s.seqrelid) FROM pg_sequence s"
    "    WHERE s.seqrelid = ANY (ARRAY(SELECT objid FROM pg_depend WHERE refclassid = c.tableoid"
    "        AND refobjid = c.oid AND refobjsubid = a.attnum AND deptype = 'i' AND classid = c.tableoid"
    "      UNION ALL SELECT refobjid FROM pg_attrdef e JOIN pg_depend ON (classid, objid) = (e.tableoid, e.oid)"
    "        WHERE (adrelid, adnum) = (c.oid, a.attnum) AND refclassid = c.tableoid"
    "          AND starts_with(pg_get_expr(adbin, adrelid), 'nextval(')))"
    "      AND has_sequence_privilege(s.seqrelid, 'UPDATE') AND has_sequence_privilege(s.seqrelid, 'SELECT, USAGE')) END AS sequence,"
    "  a.attnum = ANY (f.key) AS in_key,"
    "  (SELECT count(*) FROM pg_index WHERE indrelid = c.oid AND (indisunique OR indisexclusion)) AS ties,"
    "  cardinality(f.key) AS key_count, f.triggers, f.origin_triggers, f.same_bound,"
    "  current_setting('is_superuser') = 'on' AND NOT (SELECT rolsuper FROM pg_roles WHERE oid = c.relowner) AS exposed"
    " FROM pg_namespace n JOIN pg_class c ON c.relnamespace = n.oid"
    " CROSS JOIN LATERAL (SELECT"
    "  (SELECT (i.indkey::int2[])[:i.indnkeyatts - 1] FROM pg_index i"
    "    WHERE i.indrelid = c.oid AND i.indisunique AND i.indimmediate AND i.indisvalid"
    "      AND i.indpred IS NULL AND i.indexprs IS NULL"
    "      AND NOT EXISTS (SELECT FROM pg_attribute k WHERE k.attrelid = c.oid"
    "                         AND k.attnum = ANY (i.indkey) AND NOT k.attnotnull)"
    "    ORDER BY i.indisprimary DESC, i.indkey::int2[] LIMIT 1) AS key,"
    "  coalesce(bool_or(g.tgenabled IN ('A', 'R')), false) AS triggers,"
    "  coalesce(bool_or(g.tgenabled = 'O'), false) AS origin_triggers,"
    "  NOT c.relispartition OR $3::text = '' OR pg_partition_root(c.oid) IN (TABLE strait.mirrors) OR"
    "    regexp_replace(pg_get_partition_constraintdef(c.oid), '''\\d+''::oid', '', 'g')"
    "    = regexp_replace($3, '^" BOUND_IN_DOUBT
    "|''\\d+''::oid', '', 'g') AS same_bound"
    "  FROM pg_trigger g WHERE " NOT_STAMP_TRIGGER
    " AND g.tgrelid = ANY (CASE c.relkind WHEN 'p'"
    "    THEN ARRAY(SELECT relid::oid FROM pg_partition_tree(c.oid)) ELSE ARRAY[c.oid] END)) f"
    " LEFT JOIN pg_attribute a ON a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped"
    " LEFT JOIN LATERAL (WITH RECURSIVE chain AS ("
    "    SELECT oid, typbasetype FROM pg_type WHERE oid = a.atttypid"
    "    UNION ALL SELECT t.oid, t.typbasetype FROM chain JOIN pg_type t ON t.oid = chain.typbasetype"
    "  ) SELECT oid FROM chain WHERE typbasetype = 0) b ON true"
    " WHERE n.nspname = $1::name AND c.relname = $2::name AND c.relkind IN ('r', 'p')";

struct routes *routes_new(struct catalog *catalog, bool replica) {
    struct routes *routes = memory_zeroed(1, sizeof *routes);
    routes->catalog = catalog;
    routes->replica = replica;
    return routes;
}

static void drop_route(struct route **place) {
    if (*place == NULL)
        return;
    (*place)->destination->folding = NULL;
    fold_free(&(*place)->fold);
    map_free(&(*place)->statements);
    *place = NULL;
}

void routes_forget_table(struct routes *routes, const struct table *table) {
    if (routes_known(routes, table) != NULL && routes_known(routes, table)->table == table)
        drop_route(&routes->by_table[table->number]);
}

void routes_forget(struct routes *routes) {
    for (size_t i = 0; i < routes->table_count; i++)
        drop_route(&routes->by_table[i]);
    routes->table_count = 0;
    arena_free(&routes->arena);
}

void routes_free(struct routes *routes) {
    if (routes == NULL)
        return;
    routes_forget(routes);
    free(routes->by_table);
    map_free(&routes->destinations);
    arena_free(&routes->lasting);
    free(routes);
}

struct arena *routes_arena(struct routes *routes) {
    return &routes->arena;
}

struct route *routes_known(const struct routes *routes, const struct table *table) {
    return table->number < routes->table_count ? routes->by_table[table->number] : NULL;
}

static struct route *remember(struct routes *routes, const struct table *table,
                              struct route *route) {
    while (routes->table_count <= table->number)
        ARRAY_PUSH(routes->by_table, routes->table_count) = NULL;
    return routes->by_table[table->number] = route;
}

static PGresult *describe(struct connection *connection, const struct table *table,
                          struct error *error) {
    return connection_query_often(connection, error, describe_sql, table->schema, table->name,
                                  table->bound);
}

static struct destination *destination_of(struct routes *routes, const char *name) {
    struct map_slot *slot = map_claim(&routes->destinations, name, strlen(name));
    if (slot->value == NULL) {
        slot->key = arena_text(&routes->lasting, name);
        slot->value = arena_zeroed(&routes->lasting, 1, sizeof(struct destination));
    }
    return slot->value;
}

/* The row of `rows` for each of the table's columns. */
static int *match_columns(const struct table *table, const PGresult *rows, struct error *error) {
    CLEANUP(map_free) struct map names = {0};
    AUTO_FREE int *numbers = memory_zeroed((size_t)PQntuples(rows), sizeof *numbers);
    for (int row = 0; row < PQntuples(rows); row++) {
        const char *name = result_text(rows, row, "attname");
        numbers[row] = row;
        map_put(&names, name, strlen(name), &numbers[row]);
    }
    int *matches = memory_zeroed(table->column_count, sizeof *matches);
    for (size_t i = 0; i < table->column_count; i++) {
        const struct column *column = &table->columns[i];
        const int *row = map_find(&names, column->name, strlen(column->name));
        if (row == NULL) {
            AUTO_FREE char *remedy =
                sql_make("run ALTER TABLE %T ADD %I %s on the target", table->schema, table->name,
                         column->name, column->native_type);
            error_refuse(error, remedy, "target table %s.%s has no column %s", table->schema,
                         table->name, column->name);
            free(matches);
            return NULL;
        }
        matches[i] = *row;
    }
    return matches;
}

static struct route_column read_column(struct arena *arena, const PGresult *rows, int row) {
    const char *equality = result_text(rows, row, "equality");
    return (struct route_column){
        .base_type = arena_text(arena, result_text(rows, row, "base_type")),
        .full_type = arena_text(arena, result_text(rows, row, "full_type")),
        .equality = equality[0] != '\0' ? arena_text(arena, equality) : "pg_catalog",
        .written = !result_flag(rows, row, "generated"),
        .sequence = (Oid)result_number(rows, row, "sequence"),
        .domain = result_flag(rows, row, "domain"),
        .integer = result_flag(rows, row, "is_integer"),
        .fixed = result_flag(rows, row, "fixed"),
        .comparable = result_flag(rows, row, "comparable"),
        .indexed = result_flag(rows, row, "leads_index") && result_flag(rows, row, "attnotnull"),
    };
}

/* The source's key; or, where the whole old row comes along, any key that the target enforces. */
static void choose_key(struct route *route, struct arena *arena, const PGresult *rows,
                       const int *matches) {
    const struct table *table = route->table;
    uint16_t *key = arena_zeroed(arena, table->column_count, sizeof *key);
    size_t count = 0, enforced = 0;
    for (size_t i = 0; i < table->column_count; i++) {
        if (table->columns[i].key)
            key[count++] = (uint16_t)i;
        enforced += result_flag(rows, matches[i], "in_key");
    }
    bool borrow =
        count == 0 && table->full_before && enforced == (size_t)result_number(rows, 0, "key_count");
    for (size_t i = 0; borrow && i < table->column_count; i++)
        if (result_flag(rows, matches[i], "in_key"))
            key[count++] = (uint16_t)i;
    size_t shared = 0;
    for (size_t i = 0; i < count; i++) {
        route->columns[key[i]].key = true;
        shared += result_flag(rows, matches[key[i]], "in_key");
        if (!route->indexed && result_flag(rows, matches[key[i]], "leads_index")) {
            route->indexed = true;
            uint16_t leader = key[i];
            key[i] = key[0];
            key[0] = leader;
        }
    }
    bool same_key = shared == count && count == (size_t)result_number(rows, 0, "key_count");
    route->sole_key = count > 0 && result_number(rows, 0, "ties") == (same_key ? 1 : 0);
    route->fold = (struct fold){.table = table, .key = key, .key_count = count};
}

static const char *list_own_columns(struct arena *arena, const PGresult *rows, const int *matches,
                                    size_t count) {
    AUTO_FREE bool *matched = memory_zeroed((size_t)PQntuples(rows), sizeof *matched);
    for (size_t i = 0; i < count; i++)
        matched[matches[i]] = true;
    AUTO_BUFFER list = {0};
    for (int row = 0; row < PQntuples(rows); row++)
        if (!matched[row] && !result_flag(rows, row, "generated"))
            sql_put(&list, "%I, ", result_text(rows, row, "attname"));
    return arena_text(arena, buffer_text(&list));
}

static struct route *make_route(struct routes *routes, struct connection *connection,
                                const struct table *table, const PGresult *rows,
                                struct error *error) {
    if (!routes->replica && result_flag(rows, 0, "origin_triggers")) {
        error_refuse(error, "run GRANT SET ON PARAMETER session_replication_role TO the user",
                     "permission denied to set session_replication_role, so the triggers or "
                     "foreign keys of target table %s.%s would act a second time",
                     table->schema, table->name);
        return NULL;
    }
    AUTO_FREE int *matches = match_columns(table, rows, error);
    if (matches == NULL)
        return NULL;
    struct arena *arena = &routes->arena;
    AUTO_FREE char *name = sql_make("%T", table->schema, table->name);
    AUTO_BUFFER sandbox = {0};
    if (result_flag(rows, 0, "exposed") && !sandbox_prepare(connection, name, &sandbox, error))
        return NULL;
    struct route *route = arena_zeroed(arena, 1, sizeof *route);
    route->sandbox = sandbox.size > 0 ? arena_text(arena, buffer_text(&sandbox)) : NULL;
    route->table = table;
    route->destination = destination_of(routes, name);
    route->name = arena_text(arena, name);
    route->relation =
        result_flag(rows, 0, "partitioned") ? route->name : arena_printf(arena, "ONLY %s", name);
    route->triggers = result_flag(rows, 0, "triggers");
    route->columns = arena_zeroed(arena, table->column_count, sizeof *route->columns);
    for (size_t i = 0; i < table->column_count; i++)
        route->columns[i] = read_column(arena, rows, matches[i]);
    route->own_columns = list_own_columns(arena, rows, matches, table->column_count);
    choose_key(route, arena, rows, matches);
    route->whole_rows = table->full_before && route->fold.key_count > 0 &&
                        result_number(rows, 0, "key_count") > 0 &&
                        !result_flag(rows, 0, "partitioned");
    /* Deleting and inserting would lose what the target keeps in columns of its own. */
    route->fold.may_rekey = route->own_columns[0] == '\0';
    return remember(routes, table, route);
}

static struct route *refuse_missing(const struct table *table, struct error *error) {
    error_refuse(error, "create it on the target, or leave it out with MAPEXCLUDE",
                 "target table %s.%s does not exist", table->schema, table->name);
    return NULL;
}

static struct route *look_up_root(struct routes *routes, struct connection *connection,
                                  const struct table *partition, struct error *error) {
    struct table whole = *partition;
    whole.schema = partition->root_schema;
    whole.name = partition->root_name;
    whole.root_schema = whole.root_name = whole.bound = "";
    const struct table *root = catalog_add(routes->catalog, &whole);
    if (routes_known(routes, root) != NULL)
        return routes_known(routes, root);
    AUTO_RESULT *rows = describe(connection, root, error);
    if (rows == NULL)
        return NULL;
    return PQntuples(rows) > 0 ? make_route(routes, connection, root, rows, error)
                               : refuse_missing(partition, error);
}

struct route *routes_look_up(struct routes *routes, struct connection *connection,
                             const struct table *table, struct error *error) {
    AUTO_RESULT *rows = describe(connection, table, error);
    if (rows == NULL)
        return NULL;
    if (PQntuples(rows) > 0 && result_flag(rows, 0, "same_bound"))
        return make_route(routes, connection, table, rows, error);
    if (table->root_name[0] == '\0')
        return refuse_missing(table, error);
    return remember(routes, table, look_up_root(routes, connection, table, error));
}
