#include "drivers/postgres/apply/route.h"

#include "drivers/postgres/apply/layouts.h"
#include "drivers/postgres/apply/sandbox.h"
#include "drivers/postgres/sql.h"

struct routes {
    struct catalog *catalog;
    bool replica;
    struct arena arena;
    struct layouts layouts;
    struct route **by_table; /* by table number */
    size_t table_count;
    struct arena lasting;
    struct map destinations; /* by quoted name */
};

/* A domain over an enum has no = of its own. */
void route_put_match(struct buffer *sql, const struct route *route, size_t column,
                     const char *value, enum key_match match) {
    const struct route_column *target = &route->columns[column];
    const char *name = route->table->columns[column].name;
    sql_put(sql, "(t.%I%s%s OPERATOR(%s.=) %s", name, target->domain ? "::" : "",
            target->domain ? target->base_type : "", target->equality,
            match == MATCH_ANY ? "ANY (ARRAY[" : "");
    /* With false, varchar refuses to cut more than blanks, as it does in an assignment. */
    if (target->fitter[0] != '\0')
        sql_put(sql, "pg_catalog.%I(%s, %u%s)", target->fitter, value, (size_t)target->modifier,
                strcmp(target->fitter, "varchar") == 0 ? ", false" : "");
    else
        sql_put(sql, "%s", value);
    if (match == MATCH_OR_NULL && target->nullable)
        sql_put(sql, " OR t.%I IS NULL AND num_nulls(%s) = 1", name, value);
    sql_put(sql, match == MATCH_ANY ? "]))" : ")");
}

bool route_has_null_key(const struct route *route, const struct value *image) {
    for (size_t i = 0; i < route->fold.key_count; i++)
        if (image[route->fold.key[i]].kind == VALUE_NULL)
            return true;
    return false;
}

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
    layouts_forget(&routes->layouts);
    if (routes_known(routes, table) != NULL && routes_known(routes, table)->table == table)
        drop_route(&routes->by_table[table->number]);
}

void routes_forget(struct routes *routes) {
    for (size_t i = 0; i < routes->table_count; i++)
        drop_route(&routes->by_table[i]);
    routes->table_count = 0;
    layouts_forget(&routes->layouts);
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
    CLEANUP(map_free) struct map names = {};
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
        .fitter = arena_text(arena, result_text(rows, row, "fitter")),
        .modifier = (int32_t)result_number(rows, row, "modifier"),
        .type = (Oid)result_number(rows, row, "type"),
        .nullable = !result_flag(rows, row, "attnotnull"),
        .written = !result_flag(rows, row, "generated"),
        .sequence = (Oid)result_number(rows, row, "sequence"),
        .domain = result_flag(rows, row, "domain"),
        .binary = binary_type_of((Oid)result_number(rows, row, "base")),
        .fixed = result_flag(rows, row, "fixed"),
        .comparable = result_flag(rows, row, "comparable"),
        .indexed = result_flag(rows, row, "leads_index") && result_flag(rows, row, "attnotnull"),
    };
}

static bool pays_in_binary(const struct route *route) {
    bool costly = false;
    for (size_t i = 0; i < route->table->column_count; i++) {
        if (route->columns[i].binary == NULL)
            return false;
        costly |= route->columns[i].binary->costly;
    }
    return costly;
}

/* COPY in binary names no types, so it would misread a column whose type has been altered. */
static const char *guard_types(struct arena *arena, const struct route *route) {
    AUTO_BUFFER body = {};
    sql_put(&body, "BEGIN IF false");
    for (size_t i = 0; i < route->table->column_count; i++)
        sql_put(&body, " OR pg_typeof((NULL::%s).%I)::oid <> %u::oid", route->name,
                route->table->columns[i].name, (size_t)route->columns[i].type);
    sql_put(&body,
            " THEN RAISE serialization_failure USING MESSAGE ="
            " 'a column of ' || %L || ' has been given another type'; END IF; END",
            route->name);
    AUTO_FREE char *sql =
        sql_make("LOCK ONLY %s IN ROW EXCLUSIVE MODE; DO %L;", route->name, buffer_text(&body));
    return arena_text(arena, sql);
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
    AUTO_BUFFER list = {};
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
    AUTO_BUFFER sandbox = {};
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
    route->before_binary = pays_in_binary(route) ? guard_types(arena, route) : NULL;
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
    AUTO_RESULT *rows = layouts_take(&routes->layouts, connection, routes->catalog, root, error);
    if (rows == NULL)
        return NULL;
    return PQntuples(rows) > 0 ? make_route(routes, connection, root, rows, error)
                               : refuse_missing(partition, error);
}

struct route *routes_look_up(struct routes *routes, struct connection *connection,
                             const struct table *table, struct error *error) {
    AUTO_RESULT *rows = layouts_take(&routes->layouts, connection, routes->catalog, table, error);
    if (rows == NULL)
        return NULL;
    if (PQntuples(rows) > 0 && result_flag(rows, 0, "same_bound"))
        return make_route(routes, connection, table, rows, error);
    if (table->root_name[0] == '\0')
        return refuse_missing(table, error);
    return remember(routes, table, look_up_root(routes, connection, table, error));
}
