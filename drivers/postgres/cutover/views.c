#include "drivers/postgres/cutover/views.h"

/* Each comes after those that it reads, also through plain views. */
static const char list_sql[] =
    "WITH RECURSIVE reads (view, relation, depth) AS ("
    "  SELECT oid, oid, 0 FROM pg_class WHERE relkind = 'm' AND relispopulated"
    "  UNION SELECT view, d.refobjid, depth + 1 FROM reads JOIN pg_rewrite r ON ev_class = relation"
    "  JOIN pg_depend d ON d.classid = r.tableoid AND d.objid = r.oid"
    "   AND d.refclassid = 'pg_class'::regclass AND d.refobjid <> relation WHERE depth < 100)"
    " SELECT json_build_object('views', coalesce(json_agg(json_build_object("
    "    'name', view::regclass::text, 'unlogged', unlogged) ORDER BY depth, view), '[]'))"
    " FROM (SELECT view, max(depth) AS depth, bool_or(relpersistence = 'u') AS unlogged"
    "         FROM reads JOIN pg_class c ON c.oid = relation GROUP BY view) AS v";

/* A view's functions may count on the database's own search path. A refresh runs as the owner. */
static const char refresh_sql[] =
    "SELECT format('SET search_path TO DEFAULT; SET row_security TO DEFAULT;"
    " REFRESH MATERIALIZED VIEW %1$s; SET search_path = pg_catalog, pg_temp; ANALYZE %1$s',"
    "              c.oid::regclass)"
    " FROM ROWS FROM (json_to_recordset($1::json -> 'views') AS (name text, unlogged boolean))"
    "   WITH ORDINALITY AS v JOIN pg_class c ON c.oid = to_regclass(name) AND relkind = 'm'"
    " WHERE ($1 ->> 'all')::boolean OR NOT relispopulated OR unlogged AND ($1 ->> 'final')::boolean"
    " ORDER BY ordinality";

json_t *views_list(const struct step *step, struct error *error) {
    return step_reply(connection_query(step->connection, error, list_sql), error);
}

json_t *views_refresh(const struct step *step, struct error *error) {
    PGresult *statements = connection_query(step->connection, error, refresh_sql, step->text);
    int count = PQntuples(statements);
    return step_run_each(step, statements, error) ? json_pack("{s:i}", "count", count) : NULL;
}

bool views_carry(const struct passage *passage, enum carry_phase phase, struct carried *carried,
                 struct error *error) {
    json_auto_t *list = passage_source(passage, STEP_VIEWS_LIST, NULL, error);
    if (json_array_size(json_object_get(list, "views")) == 0)
        return list != NULL;
    json_object_set_new(list, "all", json_boolean(phase == CARRY_PREPARE));
    json_object_set_new(list, "final", json_boolean(phase == CARRY_FINAL));
    json_auto_t *reply = passage_target(passage, STEP_VIEWS_REFRESH, json_incref(list), error);
    carried->views += request_number(reply, "count");
    return reply != NULL || error_wrap(error, "cannot refresh the materialized views");
}
