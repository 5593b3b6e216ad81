#include "drivers/postgres/apply/statement.h"

#include "drivers/postgres/ddl/lexer.h"
#include "drivers/postgres/sql.h"

#define KEPT_PER_ROUTE 32
#define SCAN_FILTERS 3

struct draft {
    const struct route *route;
    const uint8_t *known;
    bool set, binary, copies, few;
    size_t first_number; /* of the parameters */
    struct buffer sql;
    struct parameter *parameters;
    size_t count;
};

#define EACH_COLUMN(column, draft)                                                                 \
    for (size_t column = 0; (column) < (draft)->route->table->column_count; (column)++)

static const char *name_of(const struct draft *draft, size_t column) {
    return draft->route->table->columns[column].name;
}

static bool is_given(const struct draft *draft, size_t column) {
    return draft->route->columns[column].written && draft->known[column];
}

static size_t add_parameter(struct draft *draft, size_t column, bool old) {
    const struct binary_type *type = draft->binary ? draft->route->columns[column].binary : NULL;
    /* The server would hold all of an array's documents at once, in their parsed form. */
    if (type != NULL && !draft->copies && strcmp(type->name, "jsonb") == 0)
        type = NULL;
    ARRAY_PUSH(draft->parameters, draft->count) =
        (struct parameter){.type = type, .column = (uint16_t)column, .old = old};
    return draft->first_number + draft->count - 1;
}

static void put_value_in(struct buffer *sql, struct draft *draft, size_t column, bool old) {
    sql_put(sql, draft->set ? "u.c%u::%s" : "$%u::text::%s", add_parameter(draft, column, old),
            draft->route->columns[column].base_type);
}

static void put_value(struct draft *draft, size_t column, bool old) {
    put_value_in(&draft->sql, draft, column, old);
}

/* With ANY, which costs a little for each row, the planner can only look rows up in the index. */
static void put_match(struct draft *draft, size_t column, bool old) {
    AUTO_BUFFER value = {};
    put_value_in(&value, draft, column, old);
    enum key_match of_set = draft->few && old ? MATCH_ANY : MATCH_EQUAL;
    route_put_match(&draft->sql, draft->route, column, buffer_text(&value),
                    draft->set ? of_set : MATCH_OR_NULL);
}

static void put_key_match(struct draft *draft) {
    for (size_t i = 0; i < draft->route->fold.key_count; i++) {
        sql_put(&draft->sql, i == 0 ? " WHERE " : " AND ");
        put_match(draft, draft->route->fold.key[i], true);
    }
}

static void put_column_list(struct draft *draft) {
    bool first = true;
    EACH_COLUMN (column, draft) {
        if (is_given(draft, column)) {
            sql_put(&draft->sql, first ? " (%I" : ", %I", name_of(draft, column));
            first = false;
        }
    }
    sql_put(&draft->sql, first ? "" : ")");
}

static void write_insert(struct draft *draft) {
    sql_put(&draft->sql, "INSERT INTO %s", draft->route->name);
    put_column_list(draft);
    sql_put(&draft->sql, " OVERRIDING SYSTEM VALUE SELECT ");
    bool first = true;
    EACH_COLUMN (column, draft) {
        if (is_given(draft, column)) {
            sql_separate(&draft->sql, &first, ", ");
            put_value(draft, column, false);
        }
    }
    sql_put(&draft->sql, draft->set ? " FROM u" : "");
}

static void write_copy(struct draft *draft) {
    sql_put(&draft->sql, "%sCOPY %s", draft->binary ? draft->route->before_binary : "",
            draft->route->name);
    put_column_list(draft);
    sql_put(&draft->sql, draft->binary ? " FROM STDIN (FORMAT binary)" : " FROM STDIN");
    EACH_COLUMN (column, draft) {
        if (is_given(draft, column))
            add_parameter(draft, column, false);
    }
}

static bool is_assigned(const struct draft *draft, size_t column, bool keys) {
    const struct route_column *target = &draft->route->columns[column];
    return is_given(draft, column) && !target->fixed && (keys || !target->key);
}

static bool assigns_any(const struct draft *draft, bool keys) {
    EACH_COLUMN (column, draft) {
        if (is_assigned(draft, column, keys))
            return true;
    }
    return false;
}

static void put_assignments(struct draft *draft, bool keys) {
    sql_put(&draft->sql, "UPDATE %s AS t SET ", draft->route->relation);
    bool first = true;
    EACH_COLUMN (column, draft) {
        if (is_assigned(draft, column, keys)) {
            sql_separate(&draft->sql, &first, ", ");
            sql_put(&draft->sql, "%I = ", name_of(draft, column));
            put_value(draft, column, false);
        }
    }
}

static void write_update(struct draft *draft, bool keys) {
    /* With nothing to set, the row must still be there. */
    if (assigns_any(draft, keys)) {
        put_assignments(draft, keys);
        sql_put(&draft->sql, draft->set ? " FROM u" : "");
    } else {
        sql_put(&draft->sql, "SELECT FROM %s AS t%s", draft->route->relation,
                draft->set ? ", u" : "");
    }
    put_key_match(draft);
    EACH_COLUMN (column, draft) {
        const struct route_column *target = &draft->route->columns[column];
        if (is_given(draft, column) && target->fixed && !target->key) {
            sql_put(&draft->sql, " AND ");
            put_match(draft, column, false);
        }
    }
}

static void write_delete(struct draft *draft) {
    sql_put(&draft->sql, "DELETE FROM %s AS t%s", draft->route->relation,
            draft->set ? " USING u" : "");
    put_key_match(draft);
}

static void write_replace(struct draft *draft) {
    const struct route *route = draft->route;
    sql_put(&draft->sql, "WITH old AS (");
    write_delete(draft);
    sql_put(&draft->sql, " RETURNING t.*) INSERT INTO %s (%s", route->name, route->own_columns);
    bool first = true;
    EACH_COLUMN (column, draft) {
        if (route->columns[column].written) {
            sql_separate(&draft->sql, &first, ", ");
            sql_put(&draft->sql, "%I", name_of(draft, column));
        }
    }
    sql_put(&draft->sql, ") OVERRIDING SYSTEM VALUE SELECT %s", route->own_columns);
    first = true;
    EACH_COLUMN (column, draft) {
        if (!route->columns[column].written)
            continue;
        sql_separate(&draft->sql, &first, ", ");
        if (draft->known[column])
            put_value(draft, column, false);
        else
            sql_put(&draft->sql, "%I", name_of(draft, column));
    }
    sql_put(&draft->sql, " FROM old");
}

/* Rows are matched by their text, since = is missing or loose for many types. */
static void put_image(struct draft *draft, bool stored) {
    size_t number = draft->first_number;
    sql_put(&draft->sql, "ROW(");
    EACH_COLUMN (column, draft) {
        if (!draft->route->columns[column].written)
            continue;
        sql_put(&draft->sql, number > draft->first_number ? ", " : "");
        if (stored)
            sql_put(&draft->sql, "t.%I", name_of(draft, column));
        else
            sql_put(&draft->sql, "c%u::%s", add_parameter(draft, column, true),
                    draft->route->columns[column].full_type);
        number++;
    }
    sql_put(&draft->sql, ")::text COLLATE \"C\" AS image");
}

/* Cheap tests spare most rows the making of their text, and an index spares the scan. */
static void put_filters(struct draft *draft) {
    size_t plain = 0;
    bool indexed = false;
    for (size_t i = 0; i < draft->count; i++) {
        size_t column = draft->parameters[i].column, number = draft->first_number + i;
        const struct route_column *target = &draft->route->columns[column];
        const char *name = name_of(draft, column);
        if (target->comparable && target->indexed && !indexed) {
            indexed = true;
            sql_put(&draft->sql, " AND t.%I = ANY (ARRAY(SELECT c%u::%s FROM o))", name, number,
                    target->full_type);
        } else if (target->comparable && plain++ < SCAN_FILTERS) {
            sql_put(&draft->sql,
                    " AND (t.%I IS NULL OR t.%I IN (SELECT c%u::%s FROM o WHERE c%u IS NOT NULL))",
                    name, name, number, target->full_type, number);
        }
    }
}

/* Equal rows are numbered on both sides, so that each change takes one of them. */
static void write_scan(struct draft *draft) {
    static const char numbered[] =
        "SELECT *, row_number() OVER (PARTITION BY image) AS copy FROM (SELECT";
    static const char same_row[] =
        "t.ctid = ANY (ARRAY(SELECT id FROM matched))"
        " AND t.ctid = m.id AND t.tableoid = m.relation";
    const char *relation = draft->route->relation;
    sql_put(&draft->sql, ", wanted AS MATERIALIZED (%s place, ", numbered);
    put_image(draft, false);
    sql_put(&draft->sql, " FROM o) s), found AS (%s t.tableoid AS relation, t.ctid AS id, ",
            numbered);
    put_image(draft, true);
    sql_put(&draft->sql, " FROM %s AS t WHERE true", relation);
    put_filters(draft);
    sql_put(&draft->sql,
            " OFFSET 0) s WHERE image IN (SELECT image FROM wanted)),"
            " matched AS MATERIALIZED (SELECT relation, id, place, place > $2::text::int AS gone"
            "   FROM found JOIN wanted USING (image, copy)),"
            " deleted AS (DELETE FROM %s AS t USING matched m WHERE m.gone AND %s RETURNING 1),"
            " updated AS (",
            relation, same_row);
    if (assigns_any(draft, true)) {
        put_assignments(draft, true);
        sql_put(&draft->sql, " FROM matched m JOIN u USING (place) WHERE %s RETURNING 1", same_row);
    } else {
        sql_put(&draft->sql, "SELECT FROM matched WHERE NOT gone");
    }
    sql_put(&draft->sql, ") SELECT FROM deleted UNION ALL SELECT FROM updated");
}

/* Set-returning functions in a select list advance together, and materialise nothing. */
static void put_arrays(struct buffer *out, const struct draft *draft, bool old, bool all) {
    bool first = all;
    for (size_t i = 0; i < draft->count; i++) {
        if (all || draft->parameters[i].old == old) {
            sql_separate(out, &first, ", ");
            sql_put(out, "unnest($%u::%s[]) AS c%u", draft->first_number + i,
                    draft->parameters[i].type != NULL ? draft->parameters[i].type->name : "text",
                    draft->first_number + i);
        }
    }
}

static void put_sources(struct buffer *out, const struct draft *draft, enum statement_form form) {
    if (form == FORM_SCAN) {
        sql_put(out, "WITH o AS MATERIALIZED (SELECT generate_series(1, $1::text::int) AS place");
        put_arrays(out, draft, true, false);
        sql_put(out, "), u AS (SELECT generate_series(1, $2::text::int) AS place");
        put_arrays(out, draft, false, false);
        sql_put(out, ")");
    } else if (draft->set && form != FORM_COPY) {
        sql_put(out, "WITH u AS (SELECT ");
        put_arrays(out, draft, false, true);
        sql_put(out, ") ");
    }
}

/* Rewrites each $n as an element of the sandbox's one parameter. */
static const char *confine(struct arena *arena, const struct draft *draft, const char *sql) {
    AUTO_BUFFER inner = {};
    struct sql_lexer lexer = {.at = sql};
    for (struct sql_token token; (token = sql_token_next(&lexer)).kind != SQL_END;) {
        if (!sql_token_is(token, "$"))
            continue;
        buffer_append(&inner, sql, (size_t)(token.start - sql));
        buffer_printf(&inner, "($1[%ld])", strtol(sql_token_next(&lexer).start, NULL, 10));
        sql = lexer.at;
    }
    buffer_put_text(&inner, sql);
    AUTO_BUFFER outer = {};
    sql_put(&outer, "SELECT FROM %s(%L, ARRAY[", draft->route->sandbox, buffer_text(&inner));
    for (size_t number = 1; number < draft->first_number + draft->count; number++)
        sql_put(&outer, "%s$%u%s::text", number > 1 ? ", " : "", number,
                draft->set && number >= draft->first_number ? "::text[]" : "");
    return arena_printf(arena, "%s]::text[])", buffer_text(&outer));
}

static struct statement *write_statement(struct arena *arena, struct draft *draft,
                                         enum statement_form form) {
    if (form == FORM_INSERT)
        write_insert(draft);
    else if (form == FORM_COPY)
        write_copy(draft);
    else if (form == FORM_DELETE)
        write_delete(draft);
    else if (form == FORM_REPLACE)
        write_replace(draft);
    else if (form == FORM_SCAN)
        write_scan(draft);
    else
        write_update(draft, form == FORM_REKEY);
    AUTO_BUFFER sources = {};
    put_sources(&sources, draft, form);
    struct statement *statement = arena_zeroed(arena, 1, sizeof *statement);
    statement->sql = arena_printf(arena, "%s%s", buffer_text(&sources), buffer_text(&draft->sql));
    if (draft->route->sandbox != NULL)
        statement->sql = confine(arena, draft, statement->sql);
    statement->parameters =
        (void *)arena_copy(arena, draft->parameters, draft->count * sizeof *draft->parameters);
    statement->parameter_count = draft->count;
    buffer_free(&draft->sql);
    free(draft->parameters);
    return statement;
}

struct statement *statement_for(struct routes *routes, struct route *route,
                                enum statement_form form, enum statement_binding binding,
                                const uint8_t *known, struct arena *passing) {
    uint8_t shape[1 + TABLE_COLUMN_LIMIT];
    size_t size = 1 + route->table->column_count;
    shape[0] = (uint8_t)(BINDING_COUNT * form + binding);
    memcpy(shape + 1, known, size - 1);
    struct statement *statement = map_find(&route->statements, shape, size);
    if (statement != NULL)
        return statement;

    bool keep = route->statements.count < KEPT_PER_ROUTE;
    struct arena *arena = keep ? routes_arena(routes) : passing;
    struct draft draft = {.route = route,
                          .known = known,
                          .set = binding != BINDING_ROW,
                          .binary = binding == BINDING_BINARY || binding == BINDING_FEW,
                          .few = binding == BINDING_FEW,

                          .copies = form == FORM_COPY,
                          .first_number = form == FORM_SCAN ? 3 : 1};
    statement = write_statement(arena, &draft, form);
    if (keep)
        map_put(&route->statements, arena_copy(arena, shape, size), size, statement);
    if (keep && (!draft.set || draft.few || form == FORM_INSERT))
        text_format(statement->name, sizeof statement->name, "s%p", (void *)statement);
    return statement;
}
