#include "drivers/postgres/load/berth.h"

#include "drivers/postgres/sql.h"

bool berth_is_filled(struct connection *connection, const struct table *table, bool by_root,
                     bool *filled, struct error *error) {
    AUTO_FREE char *name = sql_make("%T", table->schema, table->name);
    AUTO_FREE char *root = sql_make("%T", table->root_schema, table->root_name);
    AUTO_RESULT *found = connection_query(
        connection, error,
        "SELECT format('SELECT FROM %s %s LIMIT 1', CASE relkind WHEN 'r' THEN 'ONLY' END,"
        "              oid::regclass) AS probe"
        " FROM pg_class WHERE oid = coalesce(to_regclass($1), to_regclass($2))",
        name, by_root && table->root_name[0] != '\0' ? root : name);
    *filled = false;
    if (PQntuples(found) == 0)
        return found != NULL;
    AUTO_RESULT *rows = connection_query(connection, error, result_text(found, 0, "probe"));
    *filled = PQntuples(rows) > 0;
    return rows != NULL;
}

static char *column_list(const struct table *table) {
    struct buffer list = {};
    for (size_t i = 0; i < table->column_count; i++)
        sql_put(&list, i > 0 ? ", %I" : "%I", table->columns[i].name);
    return buffer_text(&list);
}

bool berth_prepare(struct connection *connection, const struct load *load,
                   const struct route *route, const struct table *table, struct error *error) {
    AUTO_FREE char *columns = column_list(table);
    AUTO_BUFFER sql = {};
    sql_put(&sql, "DELETE FROM strait.held WHERE load = %u;", (size_t)load->number);
    if (load->staged)
        sql_put(&sql, "DROP TABLE IF EXISTS %s; CREATE TABLE %s AS SELECT %s FROM %s WITH NO DATA",
                load->stage, load->stage, columns, route->name);
    return connection_run(connection, error, buffer_text(&sql));
}

char *berth_copy_sql(const struct load *load, const struct route *route,
                     const struct table *table) {
    AUTO_FREE char *columns = column_list(table);
    return sql_make(columns[0] != '\0' ? "COPY %s (%s) FROM STDIN" : "COPY %s FROM STDIN",
                    load->staged ? load->stage : route->name, columns);
}

bool berth_swap_in(struct connection *connection, struct batch *batch, const struct load *load,
                   struct error *error) {
    AUTO_FREE char *delete = batch_delete_sql(batch, load->table, error);
    if (delete == NULL ||
        !contest_spare(connection, batch_route(batch, load->table, error), load->stage, error))
        return false;
    AUTO_FREE char *columns = column_list(load->table);
    AUTO_FREE char *list = memory_printf(columns[0] != '\0' ? "(%s)" : "%s", columns);
    AUTO_FREE char *body =
        sql_make("BEGIN %s; INSERT INTO %s %s OVERRIDING SYSTEM VALUE TABLE %s; END", delete,
                 batch_route(batch, load->table, error)->name, list, load->stage);
    AUTO_FREE char *sql = sql_make("DO %L", body);
    return connection_run(connection, error, sql) ||
           error_wrap(error, "cannot replace the rows of %s.%s", load->table->schema,
                      load->table->name);
}
