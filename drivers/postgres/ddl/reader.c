#include "drivers/postgres/ddl/reader.h"

#include "dataplane/trail/note.h"
#include "drivers/postgres/ddl/follower.h"
#include "drivers/postgres/ddl/glance.h"
#include "drivers/postgres/ddl/lexer.h"
#include "drivers/postgres/lsn.h"
#include "drivers/postgres/peers/precedence.h"

#define STACK_ENTRY "SQL statement \""

/* The columns of strait.events. */
enum field {
    FIELD_OWNER,
    FIELD_KIND,
    FIELD_RELATION,
    FIELD_SCHEMA,
    FIELD_TABLE,
    FIELD_ROOT_SCHEMA,
    FIELD_ROOT,
    FIELD_OBJECT,
    FIELD_TAG,
    FIELD_PLACE,
    FIELD_FACTS,
    FIELD_BODY,
    FIELD_COUNT,
};

struct ddl_reader {
    const struct capture_job *job;
    struct connection *catalog;
    struct loader *loader;
    struct owner_name owner;
    struct bounds_place place;
    struct glance glance;
    bool asked; /* whether the source records bounds */

    struct buffer query;
    /* How far `query` has been split, so that its commands cost one pass in all. */
    struct sql_lexer resume;
    long resume_place;

    const struct table *filling; /* the table of the next rows */
    struct arena arena;          /* for one event */
    char *fields[FIELD_COUNT];
};

struct ddl_reader *ddl_reader_new(const struct capture_job *job, struct connection *catalog,
                                  struct loader *loader) {
    struct ddl_reader *reader = memory_zeroed(1, sizeof *reader);
    *reader = (struct ddl_reader){
        .job = job, .catalog = catalog, .loader = loader, .owner = owner_name(job->source)};
    return reader;
}

void ddl_reader_free(struct ddl_reader *reader) {
    if (reader == NULL)
        return;
    glance_free(&reader->glance);
    buffer_free(&reader->query);
    arena_free(&reader->arena);
    free(reader);
}

void ddl_reader_begin(struct ddl_reader *reader, uint32_t xid) {
    reader->place.xid = xid;
    reader->place.reached = 0;
}

bool ddl_reader_complete(struct ddl_reader *reader, struct arena *arena, Oid oid,
                         const struct column_facts *columns, size_t count, struct table *table,
                         struct error *error) {
    struct connection *catalog = reader->catalog;
    reader->asked = reader->asked || follower_is_served(catalog, reader->job->source,
                                                        &reader->place.recorded, error);
    reader->place.after = lsn_of(outlet_position(reader->job->outlet));
    return reader->asked && glance_complete(&reader->glance, catalog, &reader->place, arena, oid,
                                            columns, count, table, error);
}

static struct table names_of(const struct ddl_reader *reader) {
    return (struct table){.schema = reader->fields[FIELD_SCHEMA],
                          .name = reader->fields[FIELD_TABLE],
                          .root_schema = reader->fields[FIELD_ROOT_SCHEMA],
                          .root_name = reader->fields[FIELD_ROOT],
                          .encoding = connection_encoding(reader->catalog)};
}

static Oid relation_of(const struct ddl_reader *reader) {
    return (Oid)strtoul(reader->fields[FIELD_RELATION], NULL, 10);
}

/* Finds the command numbered `place` from 0, or with a negative `place` the statement so numbered
 * from -1. A function can run one string again and again, so the count starts over at its end. */
static bool find_statement(struct sql_lexer *lexer, long place, struct sql_span *found) {
    struct sql_lexer start = *lexer;
    long wanted = place < 0 ? -place - 1 : place, seen = 0;
    while (sql_next_statement(lexer, found))
        if ((place < 0 || found->defines) && seen++ == wanted)
            return true;
    *lexer = start;
    return lexer->quoted && seen > 0 && find_statement(lexer, place % seen, found);
}

/* NULL if the statement cannot be told. */
static const char *statement_of(struct ddl_reader *reader) {
    const char *body = reader->fields[FIELD_BODY], *tag = reader->fields[FIELD_TAG];
    if (reader->fields[FIELD_PLACE][0] == '\0')
        return body;
    long place = strtol(reader->fields[FIELD_PLACE], NULL, 10);
    bool outer = body[0] == '\0' && place >= 0;
    bool quoted = strncmp(body, STACK_ENTRY, strlen(STACK_ENTRY)) == 0;
    if (outer && (reader->resume.at == NULL || place < reader->resume_place)) {
        reader->resume.at = buffer_text(&reader->query);
        reader->resume_place = 0;
    }
    struct sql_lexer lexer = {
        .at = outer ? reader->resume.at : body + (quoted ? strlen(STACK_ENTRY) : 0),
        .backslashes =
            strstr(reader->fields[FIELD_FACTS], "\"standard_conforming_strings\": \"off\"") != NULL,
        .quoted = quoted};
    struct sql_span found;
    if (!find_statement(&lexer, outer ? place - reader->resume_place : place, &found) ||
        strncasecmp(found.start, tag, strcspn(tag, " ")) != 0)
        return NULL;
    if (outer) {
        reader->resume = lexer;
        reader->resume_place = place + 1;
    }
    return arena_copy(&reader->arena, found.start, (size_t)(found.end - found.start));
}

/* With no statement, the Replicat stops here and says why. */
static bool add_ddl(struct ddl_reader *reader, const char *statement, const char *problem,
                    struct error *error) {
    struct outlet *outlet = reader->job->outlet;
    struct table names = names_of(reader);
    struct token tokens[] = {
        {"tag", reader->fields[FIELD_TAG]},
        {"sql", statement != NULL ? statement : ""},
        {"problem", statement != NULL ? "" : problem},
        {"schema", names.schema},
        {"table", names.name},
        {"object", reader->fields[FIELD_OBJECT]},
        {"encoding", names.encoding},
        {"facts", reader->fields[FIELD_FACTS]},
    };
    /* The triggers have chosen already, and a table that was just renamed may match no rule. */
    bool selected =
        names.name[0] != '\0' && selection_takes(&reader->job->source->selection, &names);
    struct record note =
        note_make(NOTE_DDL, selected ? catalog_add(outlet_catalog(outlet), &names) : NULL, tokens,
                  COUNT_OF(tokens));
    return !ddl_filter_takes(&reader->job->source->ddl.filter, &note) ||
           outlet_add(outlet, &note, error);
}

/* Unquotes the fields of a record literal in place. */
static bool parse_record(char **text, struct value *values, size_t count) {
    char *at = *text;
    for (size_t i = 0; i < MAX(count, 1); i++) {
        if (*at++ != (i == 0 ? '(' : ','))
            return false;
        char *start = at, *out = at;
        for (bool quoted = false; *at != '\0' && (quoted || (*at != ',' && *at != ')')); at++) {
            if (*at == '"' && !(quoted && at[1] == '"'))
                quoted = !quoted;
            else
                *out++ = *(at += (*at == '"' || *at == '\\') && at[1] != '\0');
        }
        if (i < count)
            values[i] = at == start ? (struct value){.kind = VALUE_NULL}
                                    : value_of(start, (size_t)(out - start));
    }
    *text = at + 1;
    return *at == ')';
}

static bool refuse_malformed(struct error *error) {
    return error_set(error, ERROR_DAMAGED, "a row of strait.events on the source is malformed");
}

static bool take_empty(struct ddl_reader *reader, struct error *error) {
    struct column_facts *columns = NULL;
    size_t count = 0;
    for (char *at = reader->fields[FIELD_BODY]; *at != '\0';) {
        struct value facts[3];
        if (!parse_record(&at, facts, COUNT_OF(facts)) || facts[1].text == NULL ||
            facts[2].text == NULL)
            return refuse_malformed(error);
        *(struct column_facts *)ARENA_PUSH(&reader->arena, columns, count) =
            (struct column_facts){.name = arena_copy(&reader->arena, facts[0].text, facts[0].size),
                                  .type = (Oid)strtoul(facts[1].text, NULL, 10),
                                  .modifier = (int32_t)strtol(facts[2].text, NULL, 10)};
    }
    struct table table = names_of(reader);
    table.full_before = true; /* which holds, since only inserts follow */
    if (!ddl_reader_complete(reader, &reader->arena, relation_of(reader), columns, count, &table,
                             error))
        return false;
    struct outlet *outlet = reader->job->outlet;
    reader->filling = catalog_add(outlet_catalog(outlet), &table);
    struct record empty = {.kind = RECORD_TRUNCATE,
                           .table = reader->filling,
                           .tokens = &(struct token){TOKEN_REFILL, "t"},
                           .token_count = 1};
    return outlet_add(outlet, &empty, error);
}

static bool take_rows(struct ddl_reader *reader, struct error *error) {
    if (reader->filling == NULL)
        return refuse_malformed(error);
    size_t count = reader->filling->column_count;
    struct value *values = arena_zeroed(&reader->arena, count, sizeof *values);
    struct record insert = {.kind = RECORD_INSERT, .table = reader->filling, .after = values};
    for (char *at = reader->fields[FIELD_BODY]; *at != '\0';) {
        if (!parse_record(&at, values, count))
            return refuse_malformed(error);
        if (!outlet_add(reader->job->outlet, &insert, error))
            return false;
    }
    return true;
}

bool ddl_reader_take(struct ddl_reader *reader, const struct record *event, struct error *error) {
    if (event->table->column_count != FIELD_COUNT)
        return refuse_malformed(error);
    arena_reset(&reader->arena);
    for (size_t i = 0; i < FIELD_COUNT; i++)
        reader->fields[i] = arena_copy(&reader->arena, event->after[i].text, event->after[i].size);
    const char *owner = reader->fields[FIELD_OWNER], *kind = reader->fields[FIELD_KIND];
    const char *body = reader->fields[FIELD_BODY];
    if (owner[0] != '\0' && strcmp(owner, reader->owner.text) != 0)
        return true;

    if (strcmp(kind, "query") == 0) {
        buffer_reset(&reader->query, MIB);
        buffer_put_text(&reader->query, body);
        reader->resume.at = NULL;
        return true;
    }
    if (strcmp(kind, "bounds") == 0) {
        reader->place.reached = strtoll(body, NULL, 10);
        return true;
    }
    if (strcmp(kind, "applied") == 0)
        return precedence_add_note(reader->job->outlet, body, error);
    if (strcmp(kind, "before") == 0)
        return loader_interrupt(reader->loader, relation_of(reader), error);
    if (strcmp(kind, "after") == 0) {
        struct table names = names_of(reader);
        return loader_resume(reader->loader, relation_of(reader), &names, body[0] != '\0', error);
    }
    if (strcmp(kind, "ddl") == 0)
        return add_ddl(reader, statement_of(reader),
                       "its statement could not be found in the query", error);
    if (strcmp(kind, "lost") == 0)
        return add_ddl(reader, NULL, body, error);
    return strcmp(kind, "empty") == 0 ? take_empty(reader, error) : take_rows(reader, error);
}
