#include "drivers/postgres/capture/tables.h"

#include "dataplane/flow/mapper.h"
#include "drivers/postgres/apply/checkpoint_table.h"
#include "drivers/postgres/peers/watch.h"

/* pgoutput leaves generated columns out before version 18, so a key that has one is of no use. */
static const char list_sql[] =
    "SELECT c.oid, n.nspname AS schema, c.relname AS name, c.relkind AS kind,"
    "  c.relreplident AS identity, c.reltoastrelid <> 0 AS toasts,"
    "  rn.nspname AS root_schema, r.relname AS root_name, c.relpersistence = 'p' AS logged,"
    "  c.oid IN (SELECT objid FROM pg_depend"
    "             WHERE classid = 'pg_class'::regclass AND deptype = 'e') AS of_extension,"
    "  pg_has_role(c.relowner, 'USAGE') AS owned,"
    "  (SELECT proname FROM pg_trigger JOIN pg_proc f ON f.oid = tgfoid"
    "    WHERE tgrelid = c.oid AND tgname = '" STAMP_TRIGGER
    "') AS stamper,"
    "  has_schema_privilege(n.oid, 'USAGE') AND has_table_privilege(c.oid, 'SELECT') AS readable,"
    "  c.relrowsecurity AND NOT (SELECT rolsuper OR rolbypassrls FROM pg_roles"
    "                             WHERE rolname = current_user)"
    "    AND (c.relforcerowsecurity OR NOT pg_has_role(c.relowner, 'USAGE')) AS hides_rows,"
    "  c.relreplident = 'f' OR EXISTS ("
    "    SELECT FROM pg_index i WHERE i.indrelid = c.oid AND i.indisvalid AND i.indimmediate"
    "       AND CASE c.relreplident WHEN 'd' THEN i.indisprimary WHEN 'i' THEN i.indisreplident END"
    "       AND NOT EXISTS (SELECT FROM pg_attribute a WHERE a.attrelid = c.oid"
    "                          AND a.attnum = ANY (i.indkey) AND a.attgenerated <> '')"
    "  ) AS identified,"
    "  c.oid NOT IN (SELECT attrelid FROM pg_attribute WHERE attgenerated = 'v'"
    "                   AND current_setting('server_version_num')::int >= 180000) AS may_be_full,"
    "  (SELECT min(e.oid) FROM pg_publication_rel e JOIN pg_publication p ON p.oid = prpubid"
    "    WHERE prrelid = c.oid AND pubname IN ($1::text, $1 || '_i')) AS entry,"
    "  EXISTS (SELECT FROM pg_publication_rel JOIN pg_publication p ON p.oid = prpubid"
    "    WHERE pubname = $1 || '_i' AND prrelid::regclass::text = 'strait.events') AS followed"
    " FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace"
    " LEFT JOIN pg_class r ON r.oid = CASE WHEN c.relispartition THEN pg_partition_root(c.oid) END"
    " LEFT JOIN pg_namespace rn ON rn.oid = r.relnamespace"
    " WHERE c.relkind IN ('r', 'f', 'm') AND c.relpersistence <> 't' AND c.oid >= 16384"
    "   AND n.nspname NOT IN ('strait', 'information_schema', 'pg_catalog')"
    "   AND c.oid NOT IN (SELECT objoid FROM pg_description WHERE classoid = 'pg_class'::regclass"
    "                        AND starts_with(description, '" CHECKPOINT_TABLE_MARK
    "'))"
    "   AND ($2::oid = 0 OR c.oid = $2)"
    " ORDER BY n.nspname, c.relname";

static const char *keep(struct arena *arena, const PGresult *result, int row, const char *column) {
    return arena_text(arena, result_text(result, row, column));
}

static bool has_clauses(const struct selection *selection, const struct table *table) {
    for (const struct table_rule *rule = selection->rules;
         rule < selection->rules + selection->rule_count; rule++)
        if ((rule->clauses != NULL || rule->switches.update_befores) &&
            selection_rule_takes(selection, rule, table))
            return true;
    return false;
}

/* A TABLE line that needs whole old rows makes a key too little to identify a change. */
static bool examine_mapping(struct connection *connection, const struct endpoint *source,
                            struct source_table *item, struct error *error) {
    if (!has_clauses(&source->selection, &item->table))
        return true;
    CLEANUP(arena_free) struct arena arena = {};
    struct table table = {};
    if (!source_table_describe(connection, &arena, item->oid, &table, error))
        return error->code == ERROR_MISSING;
    table.full_before |= !item->identified;
    if (item->may_be_full && !table.full_before &&
        (selection_needs_before(&source->selection, &table) ||
         (item->toasts && selection_needs_unchanged(&source->selection, &table))))
        item->identified = false;
    return selection_fits(&source->selection, &table, error);
}

bool source_tables_list(struct connection *connection, const struct endpoint *source,
                        struct source_tables *tables, struct error *error) {
    return source_tables_find(connection, source, 0, tables, error);
}

bool source_tables_find(struct connection *connection, const struct endpoint *source, Oid oid,
                        struct source_tables *tables, struct error *error) {
    AUTO_RESULT *rows = connection_query(connection, error, list_sql, owner_name(source).text,
                                         number_text(oid).text);
    if (rows == NULL)
        return false;
    struct arena *arena = &tables->arena;
    tables->count = (size_t)PQntuples(rows);
    tables->items = arena_zeroed(arena, tables->count, sizeof *tables->items);
    for (int row = 0; row < PQntuples(rows); row++) {
        struct source_table *item = &tables->items[row];
        *item = (struct source_table){
            .oid = (Oid)result_number(rows, row, "oid"),
            .table = {.schema = keep(arena, rows, row, "schema"),
                      .name = keep(arena, rows, row, "name"),
                      .root_schema = keep(arena, rows, row, "root_schema"),
                      .root_name = keep(arena, rows, row, "root_name"),
                      .encoding = connection_encoding(connection)},
            .kind = result_text(rows, row, "kind")[0],
            .identity = result_text(rows, row, "identity")[0],
            .logged = result_flag(rows, row, "logged"),
            .of_extension = result_flag(rows, row, "of_extension"),
            .owned = result_flag(rows, row, "owned"),
            .readable = result_flag(rows, row, "readable"),
            .hides_rows = result_flag(rows, row, "hides_rows"),
            .identified = result_flag(rows, row, "identified"),
            .may_be_full = result_flag(rows, row, "may_be_full"),
            .toasts = result_flag(rows, row, "toasts"),
            .entry = (Oid)result_number(rows, row, "entry"),
            .followed = source->ddl.enabled && result_flag(rows, row, "followed"),
        };
        item->published = item->entry != 0;
        item->selected = selection_takes(&source->selection, &item->table);
        /* A winning change brings its whole row, since the loser's may differ anywhere. */
        if (source->peering.latest_wins) {
            item->identified &= item->identity == 'f' || !item->may_be_full;
            item->peer = source;
            item->held = strcmp(result_text(rows, row, "stamper"), "held") == 0;
            item->watched = !item->held && result_text(rows, row, "stamper")[0] != '\0';
        }
        item->copied = item->selected && selection_copies(&source->selection, &item->table);
        if (source_table_is_wanted(item) && !examine_mapping(connection, source, item, error))
            return false;
    }
    return true;
}

void source_tables_free(struct source_tables *tables) {
    arena_free(&tables->arena);
}

bool source_table_is_wanted(const struct source_table *table) {
    return table->selected && table->kind == 'r' && table->logged && !table->of_extension;
}

static const char *list_oids(struct source_tables *tables, bool only_copied) {
    AUTO_BUFFER list = {};
    for (size_t i = 0; i < tables->count; i++)
        if (source_table_is_wanted(&tables->items[i]) && (tables->items[i].copied || !only_copied))
            buffer_printf(&list, "%s%u", list.size > 0 ? "," : "", tables->items[i].oid);
    return arena_printf(&tables->arena, "{%s}", buffer_text(&list));
}

const char *source_tables_oids(struct source_tables *tables) {
    return list_oids(tables, false);
}

const char *source_tables_copied_oids(struct source_tables *tables) {
    return list_oids(tables, true);
}

static enum column_type neutral_type(const char *name) {
    static const struct {
        const char *name;
        enum column_type type;
    } known[] = {
        {"text", COLUMN_TEXT},           {"varchar", COLUMN_TEXT},
        {"bpchar", COLUMN_TEXT},         {"name", COLUMN_TEXT},
        {"bool", COLUMN_BOOLEAN},        {"int2", COLUMN_INTEGER},
        {"int4", COLUMN_INTEGER},        {"int8", COLUMN_INTEGER},
        {"numeric", COLUMN_DECIMAL},     {"float4", COLUMN_FLOAT},
        {"float8", COLUMN_FLOAT},        {"bytea", COLUMN_BYTES},
        {"date", COLUMN_DATE},           {"time", COLUMN_TIME},
        {"json", COLUMN_JSON},           {"jsonb", COLUMN_JSON},
        {"timestamp", COLUMN_TIMESTAMP}, {"uuid", COLUMN_UUID},
        {"timestamptz", COLUMN_INSTANT},
    };
    for (size_t i = 0; i < COUNT_OF(known); i++)
        if (strcmp(name, known[i].name) == 0)
            return known[i].type;
    return COLUMN_OTHER;
}

/* Reading a bound locks the partition and then its parent, and DDL locks them the other way round.
 * Inside a transaction, it is for the caller to let go and try again. */
static bool find_root(struct connection *connection, struct arena *arena, Oid oid,
                      struct table *table, struct error *error) {
    AUTO_RESULT *root = NULL;
    do {
        root = connection_query_often(
            connection, error,
            "SELECT n.nspname, r.relname, CASE WHEN set_config('lock_timeout', $2, true) <> ''"
            "  THEN pg_get_partition_constraintdef(c.oid) END AS bound"
            " FROM pg_class c JOIN pg_class r ON r.oid = pg_partition_root(c.oid)"
            " JOIN pg_namespace n ON n.oid = r.relnamespace WHERE c.oid = $1 AND c.relispartition",
            number_text(oid).text, number_text(LOCK_PATIENCE).text);
    } while (root == NULL && error_has_state(error, "55P03") &&
             PQtransactionStatus(connection->pg) == PQTRANS_IDLE);
    if (PQntuples(root) > 0) {
        table->root_schema = keep(arena, root, 0, "nspname");
        table->root_name = keep(arena, root, 0, "relname");
        table->bound = keep(arena, root, 0, "bound");
    }
    return root != NULL;
}

bool source_table_complete(struct connection *connection, struct arena *arena, Oid oid,
                           const struct column_facts *columns, size_t count, struct table *table,
                           struct error *error) {
    AUTO_BUFFER types = {};
    for (size_t i = 0; i < count; i++)
        buffer_printf(&types, "%s%u %d", i > 0 ? "," : "", columns[i].type, columns[i].modifier);
    AUTO_RESULT *rows = connection_query_often(
        connection, error,
        "SELECT format_type(c.type, c.modifier) AS native,"
        "  (SELECT b.typname FROM pg_type t, pg_type b WHERE t.oid = c.type AND b.oid < 16384"
        "      AND b.oid = coalesce(nullif(t.typbasetype, 0), t.oid)) AS base,"
        "  EXISTS (SELECT FROM pg_class WHERE oid = $2 AND relispartition) AS partition"
        " FROM (SELECT split_part(item, ' ', 1)::oid, split_part(item, ' ', 2)::int"
        "         FROM string_to_table($1, ',') AS item) AS c (type, modifier)",
        buffer_text(&types), number_text(oid).text);
    if (rows == NULL)
        return false;
    struct column *described = arena_zeroed(arena, count, sizeof *described);
    for (int i = 0; i < PQntuples(rows); i++)
        described[i] = (struct column){.name = arena_text(arena, columns[i].name),
                                       .native_type = keep(arena, rows, i, "native"),
                                       .type = neutral_type(result_text(rows, i, "base")),
                                       .key = columns[i].key};
    table->columns = described;
    table->column_count = count;
    table->encoding = connection_encoding(connection);
    table->root_schema = table->root_name = table->bound = "";
    return count == 0 || !result_flag(rows, 0, "partition") ||
           find_root(connection, arena, oid, table, error);
}

static bool describe(struct connection *connection, struct arena *arena, Oid oid,
                     bool with_generated, struct table *table, struct error *error) {
    AUTO_RESULT *rows = connection_query_often(
        connection, error,
        "SELECT n.nspname, c.relname, c.relreplident = 'f' AS whole, a.attname, a.atttypid, a.atttypmod,"
        "  EXISTS (SELECT FROM pg_index i WHERE i.indrelid = c.oid AND i.indimmediate"
        "    AND CASE c.relreplident WHEN 'i' THEN i.indisreplident ELSE i.indisprimary END"
        "    AND a.attnum = ANY (i.indkey[:i.indnkeyatts - 1])) AS key"
        " FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace"
        " LEFT JOIN pg_attribute a ON a.attrelid = c.oid AND a.attnum > 0"
        "   AND NOT a.attisdropped AND a.attgenerated::text IN ('', $2)"
        " WHERE c.oid = $1 ORDER BY a.attnum",
        number_text(oid).text, with_generated ? "s" : "");
    if (rows == NULL)
        return false;
    if (PQntuples(rows) == 0)
        return error_set(error, ERROR_MISSING, "the table has been dropped");
    size_t count = result_text(rows, 0, "attname")[0] != '\0' ? (size_t)PQntuples(rows) : 0;
    struct column_facts *columns = arena_zeroed(arena, count, sizeof *columns);
    for (int i = 0; i < (int)count; i++)
        columns[i] = (struct column_facts){.name = result_text(rows, i, "attname"),
                                           .type = (Oid)result_number(rows, i, "atttypid"),
                                           .modifier = (int32_t)result_number(rows, i, "atttypmod"),
                                           .key = result_flag(rows, i, "key")};
    *table = (struct table){.schema = keep(arena, rows, 0, "nspname"),
                            .name = keep(arena, rows, 0, "relname"),
                            .full_before = result_flag(rows, 0, "whole")};
    return source_table_complete(connection, arena, oid, columns, count, table, error);
}

bool source_table_describe(struct connection *connection, struct arena *arena, Oid oid,
                           struct table *table, struct error *error) {
    return describe(connection, arena, oid, false, table, error);
}

bool source_table_foresee(struct connection *connection, struct arena *arena,
                          const struct source_table *item, struct table *table,
                          struct error *error) {
    if (!describe(connection, arena, item->oid, PQserverVersion(connection->pg) >= 180000, table,
                  error))
        return false;
    table->full_before |= !item->identified && item->may_be_full;
    return true;
}
