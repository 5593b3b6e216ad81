/* In the SQL, `u` is the change, with o1, o2... for its old row and n1, n2... for its new one.
 * `found` is the target's row if there is one: whether it is in conflict, and for each resolution
 * whether the change wins. */
#include "drivers/postgres/peers/resolve.h"

#include "drivers/postgres/sql.h"

static const char *const type_names[] = {"INSERTROWEXISTS", "UPDATEROWEXISTS", "UPDATEROWMISSING",
                                         "DELETEROWEXISTS", "DELETEROWMISSING"};

struct plan {
    const struct route *route;
    const struct table *table;
    const struct conflict_rules *rules;
    enum record_kind kind;
    enum conflict_type exists, missing; /* an insert has only the first */
    struct buffer sql;
};

#define EACH_COLUMN(column, plan)                                                                  \
    for (size_t column = 0; (column) < (plan)->table->column_count; (column)++)
#define EACH_RESOLUTION(plan)                                                                      \
    for (const struct resolution *each = (plan)->rules->resolutions;                               \
         each < (plan)->rules->resolutions + (plan)->rules->resolution_count; each++)

static bool lists(const struct column_list *list, const char *name) {
    for (size_t i = 0; i < list->count; i++)
        if (strcmp(list->items[i].name, name) == 0)
            return true;
    return false;
}

/* The table's count of columns if it has none of that name. */
static size_t column_named(const struct table *table, const char *name) {
    size_t column = 0;
    while (column < table->column_count && strcmp(table->columns[column].name, name) != 0)
        column++;
    return column;
}

/* The one for a column or, for NULL or failing that, the default; NULL if there is neither. */
static const struct resolution *find_resolution(const struct plan *plan, enum conflict_type type,
                                                const char *column) {
    const struct resolution *general = NULL;
    EACH_RESOLUTION(plan) {
        if (each->type == type && column != NULL && lists(&each->columns, column))
            return each;
        if (each->type == type && each->columns.count == 0)
            general = each;
    }
    return general;
}

static bool resolves(const struct plan *plan, enum conflict_type type) {
    EACH_RESOLUTION(plan) {
        if (each->type == type)
            return true;
    }
    return false;
}

static bool uses(const struct plan *plan, enum conflict_type type, enum conflict_method method) {
    const struct resolution *general = find_resolution(plan, type, NULL);
    return general != NULL && general->method == method;
}

static struct comparison comparison_of(const struct plan *plan) {
    struct comparison given =
        plan->kind == RECORD_UPDATE ? plan->rules->on_update : plan->rules->on_delete;
    if (!given.given && !resolves(plan, plan->exists))
        given.kind = COMPARE_KEY;
    return given;
}

/* Values are compared as text, since = is missing or loose for many types. */
static void put_difference(struct plan *plan) {
    struct comparison comparison = comparison_of(plan);
    sql_put(&plan->sql, plan->kind == RECORD_INSERT ? "true" : "false");
    EACH_COLUMN (column, plan) {
        const struct route_column *target = &plan->route->columns[column];
        const char *name = plan->table->columns[column].name;
        bool listed = lists(&comparison.columns, name);
        if (plan->kind == RECORD_INSERT || target->key || comparison.kind == COMPARE_KEY ||
            (comparison.kind == COMPARE_INCLUDING && !listed) ||
            (comparison.kind == COMPARE_EXCLUDING && listed))
            continue;
        sql_put(&plan->sql, " OR t.%I::text COLLATE \"C\" IS DISTINCT FROM o%u::%s::text", name,
                column, target->full_type);
        if (comparison.kind == COMPARE_MODIFIED && plan->kind == RECORD_UPDATE)
            sql_put(&plan->sql, " AND o%u::text IS DISTINCT FROM n%u::text", column, column);
    }
}

static void put_key_match(struct plan *plan) {
    for (size_t i = 0; i < plan->route->fold.key_count; i++) {
        size_t column = plan->route->fold.key[i];
        AUTO_FREE char *value = sql_make("u.%s%u", plan->kind == RECORD_INSERT ? "n" : "o", column);
        sql_put(&plan->sql, i == 0 ? " WHERE " : " AND ");
        route_put_match(&plan->sql, plan->route, column, value, MATCH_OR_NULL);
    }
}

/* A value beats NULL, so that both directions decide alike. */
static void put_verdict(struct plan *plan, const struct resolution *resolution) {
    static const char *const operators[] = {">", ">=", "<", "<="};
    if (resolution == NULL || resolution->method >= METHOD_DELTA) {
        bool loses = resolution != NULL && resolution->method >= METHOD_IGNORE;
        sql_put(&plan->sql, loses ? "false" : "true");
        return;
    }
    const char *name = resolution->decider.items[0].name;
    sql_put(&plan->sql, "coalesce(u.n%u %s t.%I, t.%I IS NULL)", column_named(plan->table, name),
            operators[resolution->method], name, name);
}

/* Of the target's row for NULL, or else of the change's old or new one. */
static void put_image(struct plan *plan, const char *side) {
    sql_put(&plan->sql, "jsonb_object(ARRAY[");
    EACH_COLUMN (column, plan) {
        const char *name = plan->table->columns[column].name;
        sql_put(&plan->sql, column > 0 ? ", %L, " : "%L, ", name);
        if (side == NULL)
            sql_put(&plan->sql, "t.%I::text", name);
        else
            sql_put(&plan->sql, "u.%s%u::text", side, column);
    }
    sql_put(&plan->sql, "])");
}

static void put_found(struct plan *plan) {
    sql_put(&plan->sql, ", found AS MATERIALIZED (SELECT ");
    put_difference(plan);
    sql_put(&plan->sql, " AS conflict, ");
    put_verdict(plan, find_resolution(plan, plan->exists, NULL));
    EACH_RESOLUTION(plan) {
        if (each->type == plan->exists && each->columns.count > 0) {
            sql_put(&plan->sql, " OR ");
            put_verdict(plan, each);
        }
    }
    sql_put(&plan->sql, " AS wins, ");
    put_image(plan, NULL);
    sql_put(&plan->sql, " AS image FROM u, %s AS t", plan->route->relation);
    put_key_match(plan);
    sql_put(&plan->sql, " FOR %sUPDATE OF t)", plan->kind == RECORD_DELETE ? "" : "NO KEY ");
}

static bool takes_delta(const struct plan *plan, const struct resolution *resolution,
                        size_t column) {
    enum column_type type = plan->table->columns[column].type;
    bool number = type == COLUMN_INTEGER || type == COLUMN_DECIMAL || type == COLUMN_FLOAT;
    return resolution != NULL && resolution->method == METHOD_DELTA &&
           (resolution->columns.count > 0 || (number && !plan->route->columns[column].key));
}

static void put_update(struct plan *plan) {
    bool first = true;
    EACH_COLUMN (column, plan) {
        const struct route_column *target = &plan->route->columns[column];
        const char *name = plan->table->columns[column].name;
        const struct resolution *resolution = find_resolution(plan, plan->exists, name);
        if (!target->written || target->fixed)
            continue;
        if (first)
            sql_put(&plan->sql, ", changed AS (UPDATE %s AS t SET ", plan->route->relation);
        sql_separate(&plan->sql, &first, ", ");
        if (takes_delta(plan, resolution, column)) {
            sql_put(&plan->sql, "%I = coalesce(t.%I + (u.n%u - u.o%u), u.n%u)", name, name, column,
                    column, column);
            continue;
        }
        sql_put(&plan->sql, "%I = CASE WHEN NOT found.conflict OR ", name);
        put_verdict(plan, resolution);
        sql_put(&plan->sql, " THEN u.n%u ELSE t.%I END", column, name);
    }
    if (first)
        return;
    sql_put(&plan->sql, " FROM u, found");
    put_key_match(plan);
    sql_put(&plan->sql, " AND (found.wins OR NOT found.conflict))");
}

static void put_delete(struct plan *plan) {
    sql_put(&plan->sql, ", changed AS (DELETE FROM %s AS t USING u, found", plan->route->relation);
    put_key_match(plan);
    sql_put(&plan->sql, " AND (found.wins OR NOT found.conflict))");
}

static void put_insert(struct plan *plan) {
    AUTO_BUFFER names = {};
    AUTO_BUFFER values = {};
    EACH_COLUMN (column, plan) {
        if (!plan->route->columns[column].written)
            continue;
        sql_put(&names, names.size > 0 ? ", %I" : "%I", plan->table->columns[column].name);
        sql_put(&values, values.size > 0 ? ", n%u" : "n%u", column);
    }
    sql_put(&plan->sql,
            ", added AS (INSERT INTO %s (%s) OVERRIDING SYSTEM VALUE"
            " SELECT %s FROM u WHERE NOT EXISTS (TABLE found))",
            plan->route->name, buffer_text(&names), buffer_text(&values));
}

static void put_record(struct plan *plan, bool overwrites) {
    sql_put(&plan->sql,
            ", recorded AS (INSERT INTO strait.conflicts"
            "  (table_name, type, resolution, local_row, remote_row)"
            " SELECT %L, CASE WHEN found.conflict THEN %L ELSE %L END,"
            "  CASE WHEN coalesce(found.wins, %s) THEN 'remote' ELSE 'local' END, found.image, ",
            plan->route->name, type_names[plan->exists], type_names[plan->missing],
            overwrites ? "true" : "false");
    put_image(plan, plan->kind == RECORD_DELETE ? "o" : "n");
    sql_put(&plan->sql, " FROM u LEFT JOIN found ON true WHERE coalesce(found.conflict, %s))",
            plan->kind == RECORD_INSERT ? "false" : "true");
}

/* A conflict without a resolution fails as it would without rules, for REPERROR to handle. */
static void put_refusal(struct plan *plan, enum conflict_type type, const char *condition) {
    bool discards = uses(plan, type, METHOD_DISCARD);
    if (resolves(plan, type) && !discards)
        return;
    const char *state = type == INSERT_ROW_EXISTS ? STATE_DUPLICATE : STATE_NO_ROW;
    sql_put(&plan->sql, " UNION ALL SELECT strait.refuse(%L, %L || %L) WHERE %s",
            discards ? STATE_DISCARDED : state, type_names[type],
            discards ? " is resolved by DISCARD" : " has no RESOLVECONFLICT", condition);
}

static struct statement *write_statement(struct plan *plan, struct arena *arena) {
    struct statement *statement = arena_zeroed(arena, 1, sizeof *statement);
    sql_put(&plan->sql, "WITH u AS (SELECT ");
    for (int old = plan->kind == RECORD_DELETE; old <= (plan->kind != RECORD_INSERT); old++) {
        EACH_COLUMN (column, plan) {
            *(struct parameter *)ARENA_PUSH(arena, statement->parameters,
                                            statement->parameter_count) =
                (struct parameter){.column = (uint16_t)column, .old = old};
            sql_put(&plan->sql, "%s$%u::text::%s AS %s%u",
                    statement->parameter_count > 1 ? ", " : "", statement->parameter_count,
                    plan->route->columns[column].base_type, old ? "o" : "n", column);
        }
    }
    sql_put(&plan->sql, ")");
    put_found(plan);
    (plan->kind == RECORD_DELETE ? put_delete : put_update)(plan);
    bool inserts = plan->kind == RECORD_INSERT || uses(plan, plan->missing, METHOD_OVERWRITE);
    if (inserts)
        put_insert(plan);
    put_record(plan, inserts);
    sql_put(&plan->sql, " SELECT true");
    put_refusal(plan, plan->exists, "(SELECT conflict FROM found)");
    if (plan->kind != RECORD_INSERT)
        put_refusal(plan, plan->missing, "NOT EXISTS (TABLE found)");
    statement->sql = arena_text(arena, buffer_text(&plan->sql));
    text_format(statement->name, sizeof statement->name, "s%p", (void *)statement);
    buffer_free(&plan->sql);
    return statement;
}

static bool check_plan(const struct plan *plan, struct error *error) {
    const struct table *table = plan->table;
    const char *place = plan->rules->place;
    if (plan->route->fold.key_count == 0)
        return error_refuse(error, "Give it a primary key, or add KEYCOLS.",
                            "%s: conflicts are found by key, and %s.%s has none", place,
                            table->schema, table->name);
    if (plan->route->sandbox != NULL)
        return error_refuse(error, "Log the Replicat in as the table's owner.",
                            "%s: RESOLVECONFLICT would run an ordinary user's code in %s.%s as a "
                            "superuser",
                            place, table->schema, table->name);
    bool needs_old = comparison_of(plan).kind != COMPARE_KEY || resolves(plan, plan->exists) ||
                     plan->kind == RECORD_UPDATE;
    if (plan->kind != RECORD_INSERT && needs_old && !table->full_before)
        return error_refuse(error,
                            "Add GETBEFORECOLS to the Extract's TABLE line, or run ADD TRANDATA "
                            "with ALLCOLS, and reload the table.",
                            "%s: conflicts are found by the old row, which changes to %s.%s lack",
                            place, table->schema, table->name);
    return true;
}

struct statement *resolve_statement(struct routes *routes, struct route *route,
                                    const struct conflict_rules *rules, enum record_kind kind,
                                    struct error *error) {
    /* No other statement's name starts with such a byte. */
    uintptr_t name[] = {UINTPTR_MAX, kind, (uintptr_t)rules};
    struct statement *statement = map_find(&route->statements, name, sizeof name);
    if (statement != NULL)
        return statement;
    struct plan plan = {.route = route, .table = route->table, .rules = rules, .kind = kind};
    if (kind != RECORD_INSERT) {
        plan.exists = kind == RECORD_UPDATE ? UPDATE_ROW_EXISTS : DELETE_ROW_EXISTS;
        plan.missing = kind == RECORD_UPDATE ? UPDATE_ROW_MISSING : DELETE_ROW_MISSING;
    }
    if (!check_plan(&plan, error))
        return NULL;
    struct arena *arena = routes_arena(routes);
    statement = write_statement(&plan, arena);
    map_put(&route->statements, arena_copy(arena, name, sizeof name), sizeof name, statement);
    return statement;
}
