#include "drivers/postgres/peers/lineage.h"

#include "dataplane/base/log.h"
#include "dataplane/trail/note.h"

#define VERSION_SQL "(SELECT coalesce(sum(number), 0)::text FROM strait.unseen())"

/* What has become of a table. */
struct heir {
    const char *former_schema, *former_name;
    const char *relation, *quoted, *schema, *name; /* all but the first are "" if it was dropped */
};

/* Where one column of a translated change gets its value. */
struct bequest {
    int from; /* the change's column, or -1 */
    struct value fill;
    const char *conversion;
};

/* How the changes to one definition are translated. */
struct succession {
    const struct table *former;
    const struct table *table; /* NULL if it was dropped */
    struct bequest *bequests;  /* NULL if they need no translation */
};

void lineage_forget(struct lineage *lineage) {
    map_free(&lineage->heirs);
    map_free(&lineage->successions);
    arena_free(&lineage->arena);
    arena_free(&lineage->scratch);
    lineage->version = NULL;
    lineage->relied_on = false;
}

/* A name that has been given up more than once stands for its first table. */
static const char heirs_sql[] =
    "SELECT * FROM " VERSION_SQL
    " AS v (version) LEFT JOIN ("
    "  SELECT DISTINCT ON (1, 2) former ->> 'schema' AS former_schema, former ->> 'name' AS former_name,"
    "    format('%I.%I', former ->> 'schema', former ->> 'name') AS former, relation,"
    "    c.oid::regclass AS quoted, nspname, relname"
    "  FROM strait.unseen() LEFT JOIN pg_class c ON c.oid = relation"
    "  LEFT JOIN pg_namespace n ON n.oid = relnamespace ORDER BY 1, 2, number) AS h ON true";

static const char *keep(struct lineage *lineage, const PGresult *rows, int row,
                        const char *column) {
    return arena_text(&lineage->arena, result_text(rows, row, column));
}

static bool read_heirs(struct lineage *lineage, struct error *error) {
    AUTO_RESULT *rows = crew_wait(lineage->crew, error)
                            ? connection_query(lineage->connection, error, heirs_sql)
                            : NULL;
    if (rows == NULL)
        return false;
    lineage->version = keep(lineage, rows, 0, "version");
    for (int row = 0; row < PQntuples(rows) && result_number(rows, row, "relation") != 0; row++) {
        struct heir *heir = arena_take(&lineage->arena, sizeof *heir);
        *heir = (struct heir){.former_schema = keep(lineage, rows, row, "former_schema"),
                              .former_name = keep(lineage, rows, row, "former_name"),
                              .relation = keep(lineage, rows, row, "relation"),
                              .quoted = keep(lineage, rows, row, "quoted"),
                              .schema = keep(lineage, rows, row, "nspname"),
                              .name = keep(lineage, rows, row, "relname")};
        const char *former = keep(lineage, rows, row, "former");
        map_put(&lineage->heirs, former, strlen(former), heir);
    }
    return true;
}

static const struct heir *heir_of(const struct lineage *lineage, const struct table *table) {
    size_t place = 0;
    for (const struct heir *heir; (heir = map_next(&lineage->heirs, &place)) != NULL;)
        if (strcmp(heir->former_name, table->name) == 0 &&
            strcmp(heir->former_schema, table->schema) == 0)
            return heir;
    return NULL;
}

static int find_row(const PGresult *rows, const char *former) {
    for (int row = 0; row < PQntuples(rows); row++)
        if (strcmp(result_text(rows, row, "former"), former) == 0)
            return row;
    return -1;
}

static struct bequest bequest_of(struct lineage *lineage, const PGresult *rows, int row, int from) {
    struct bequest bequest = {.from = from, .fill = {.kind = VALUE_NULL}, .conversion = ""};
    if (row >= 0 && !PQgetisnull(rows, row, PQfnumber(rows, "fill")))
        bequest.fill = value_of_text(keep(lineage, rows, row, "fill"));
    if (row >= 0)
        bequest.conversion = keep(lineage, rows, row, "conversion");
    return bequest;
}

/* A column that the target did not have then has come by the source's own DDL since. A partition's
 * changes stay with it, wherever it has been attached or detached. */
static bool plan(struct lineage *lineage, const struct heir *heir, struct succession *succession,
                 struct error *error) {
    AUTO_RESULT *rows = crew_wait(lineage->crew, error)
                            ? connection_query(lineage->connection, error,
                                               "SELECT * FROM strait.heirs($1)", heir->relation)
                            : NULL;
    if (rows == NULL)
        return false;
    const struct table *former = succession->former;
    size_t most = former->column_count + (size_t)PQntuples(rows), count = 0;
    struct column *columns = arena_zeroed(&lineage->scratch, most, sizeof *columns);
    succession->bequests = arena_zeroed(&lineage->arena, most, sizeof(struct bequest));
    for (size_t i = 0; i < former->column_count; i++) {
        int row = find_row(rows, former->columns[i].name);
        columns[count] = former->columns[i];
        if (row >= 0)
            columns[count].name = result_text(rows, row, "name");
        if (columns[count].name[0] != '\0')
            succession->bequests[count++] = bequest_of(lineage, rows, row, (int)i);
    }
    for (int row = 0; row < PQntuples(rows); row++) {
        if (result_text(rows, row, "former")[0] != '\0')
            continue;
        columns[count] = (struct column){.name = result_text(rows, row, "name"), .native_type = ""};
        succession->bequests[count++] = bequest_of(lineage, rows, row, -1);
    }
    succession->table =
        catalog_add(lineage->catalog, &(struct table){.schema = heir->schema,
                                                      .name = heir->name,
                                                      .root_schema = "",
                                                      .root_name = "",
                                                      .bound = "",
                                                      .encoding = former->encoding,
                                                      .full_before = former->full_before,
                                                      .column_count = count,
                                                      .columns = columns});
    return true;
}

static const struct succession *succession_of(struct lineage *lineage, const struct table *table,
                                              struct error *error) {
    struct succession *succession =
        map_find(&lineage->successions, &table->number, sizeof table->number);
    if (succession != NULL)
        return succession;
    const struct heir *heir = heir_of(lineage, table);
    succession = arena_take(&lineage->arena, sizeof *succession);
    *succession = (struct succession){.former = table, .table = heir == NULL ? table : NULL};
    if (heir != NULL && heir->name[0] == '\0')
        log_warning(EVENT_TARGET,
                    "a peer has changed rows of %s.%s before it had the DDL that "
                    "dropped it, so they go with it",
                    table->schema, table->name);
    else if (heir != NULL && !plan(lineage, heir, succession, error))
        return NULL;
    map_put(&lineage->successions, &table->number, sizeof table->number, succession);
    return succession;
}

static bool convert(struct lineage *lineage, const struct table *table, size_t column,
                    const char *conversion, struct value *value, struct error *error) {
    bool null = value->kind == VALUE_NULL;
    AUTO_RESULT *row =
        crew_wait(lineage->crew, error)
            ? connection_query_often(
                  lineage->connection, error, "SELECT strait.converted($1, $2)", conversion,
                  null ? NULL : arena_copy(&lineage->scratch, value->text, value->size))
            : NULL;
    if (row == NULL)
        return error_wrap(error, "cannot convert a value for column %s of %s.%s by %s",
                          table->columns[column].name, table->schema, table->name, conversion);
    *value = PQgetisnull(row, 0, 0)
                 ? (struct value){.kind = VALUE_NULL}
                 : value_of_text(arena_text(&lineage->scratch, PQgetvalue(row, 0, 0)));
    return true;
}

static bool translate_row(struct lineage *lineage, const struct succession *succession,
                          const struct value **row, struct error *error) {
    if (*row == NULL)
        return true;
    const struct table *table = succession->table;
    struct value *values = arena_zeroed(&lineage->scratch, table->column_count, sizeof *values);
    for (size_t i = 0; i < table->column_count; i++) {
        const struct bequest *bequest = &succession->bequests[i];
        values[i] = bequest->from >= 0 ? (*row)[bequest->from] : bequest->fill;
        if (bequest->conversion[0] != '\0' && value_is_known(values[i]) &&
            !convert(lineage, table, i, bequest->conversion, &values[i], error))
            return false;
    }
    *row = values;
    return true;
}

static const struct record *translate_stamp(struct lineage *lineage, const struct record *note) {
    const char *former = record_token(note, "relation");
    const struct heir *heir = map_find(&lineage->heirs, former, strlen(former));
    if (heir == NULL)
        return note;
    struct token *tokens = arena_take(&lineage->scratch, note->token_count * sizeof *tokens);
    for (size_t i = 0; i < note->token_count; i++) {
        tokens[i] = note->tokens[i];
        if (strcmp(tokens[i].name, "relation") == 0)
            tokens[i].text = heir->quoted;
    }
    lineage->translated = *note;
    lineage->translated.tokens = tokens;
    return heir->name[0] != '\0' ? &lineage->translated : NULL;
}

bool lineage_translate(struct lineage *lineage, const struct record **record, struct error *error) {
    bool stamp = note_is(*record, NOTE_STAMP);
    if (!stamp && ((*record)->kind == RECORD_NOTE || (*record)->kind == RECORD_ROWS))
        return true;
    if (lineage->version == NULL && !read_heirs(lineage, error))
        return false;
    lineage->relied_on = true;
    if (lineage->heirs.count == 0)
        return true;
    arena_reset(&lineage->scratch);
    if (stamp) {
        *record = translate_stamp(lineage, *record);
        return true;
    }
    const struct succession *succession = succession_of(lineage, (*record)->table, error);
    if (succession == NULL || succession->table == NULL)
        *record = NULL;
    if (*record == NULL || succession->bequests == NULL)
        return succession != NULL;
    struct record *change = &lineage->translated;
    *change = **record;
    change->table = succession->table;
    *record = change;
    return translate_row(lineage, succession, &change->before, error) &&
           translate_row(lineage, succession, &change->after, error);
}

void lineage_confirm(struct lineage *lineage, struct script *script) {
    if (!lineage->relied_on)
        return;
    struct value version = value_of_text(lineage->version);
    script_add_prepared(
        script, "lineage",
        "SELECT strait.refuse('55P03', 'DDL has run meanwhile') WHERE $1::text <> " VERSION_SQL,
        &version, 1);
    lineage->relied_on = false;
}

bool lineage_is_outdated(struct lineage *lineage) {
    if (lineage->version == NULL)
        return false;
    struct error ignored;
    connection_roll_back(lineage->connection);
    AUTO_RESULT *row =
        connection_query(lineage->connection, &ignored, "SELECT " VERSION_SQL " AS version");
    return row != NULL && strcmp(result_text(row, 0, "version"), lineage->version) != 0;
}

bool lineage_record(struct connection *connection, const struct record *note, struct error *error) {
    AUTO_RESULT *rows = connection_query(
        connection, error,
        "SELECT (SELECT string_agg(name, ', ') FROM strait.redefine(facts) AS name) AS crossed,"
        "  set_config('strait.commands',"
        "  concat(current_setting('strait.commands', true), ' ', facts #>> '{redefinition, id}'), true)"
        " FROM (SELECT nullif($1, '')::jsonb) AS f (facts) WHERE facts ? 'redefinition'",
        record_token(note, "facts"));
    if (PQntuples(rows) > 0 && result_text(rows, 0, "crossed")[0] != '\0')
        log_warning(EVENT_TARGET,
                    "a peer's %s has crossed other DDL on %s, so the peers ran them in a different "
                    "order. Compare the definitions, run the DDL that you want on one peer, and "
                    "then run `strait verify`",
                    record_token(note, "tag"), result_text(rows, 0, "crossed"));
    return rows != NULL;
}

void lineage_acknowledge(struct script *script) {
    script_add_sql(
        script,
        "SELECT strait.acknowledge(string_to_array(trim(current_setting('strait.commands', true)), ' ')::uuid[])",
        NULL, 0);
}

bool lineage_introduce(struct connection *connection, const struct endpoint *source,
                       struct error *error) {
    return !source->peering.latest_wins ||
           connection_run(
               connection, error,
               "BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT strait.announce_applied();"
               "SELECT strait.acknowledge(ARRAY(SELECT id FROM strait.redefinitions)); COMMIT");
}

bool lineage_is_acknowledgement(const struct record *note) {
    return strcmp(record_token(note, "correction"), "\"seen\"") == 0;
}

void lineage_take_acknowledgement(struct script *script, const struct record *note) {
    struct value id = value_of_text(record_token(note, "key"));
    script_add_sql(
        script,
        "UPDATE strait.redefinitions SET seen_by = seen_by || current_setting('strait.peer')"
        " WHERE id = $1::text::uuid AND current_setting('strait.peer') <> ALL (seen_by)",
        &id, 1);
}
