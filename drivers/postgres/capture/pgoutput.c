#include "drivers/postgres/capture/pgoutput.h"

#include "dataplane/base/map.h"
#include "drivers/postgres/capture/spool.h"
#include "drivers/postgres/lsn.h"
#include "drivers/postgres/peers/precedence.h"
#include "drivers/postgres/peers/versions.h"

#define PULSE_BYTES (4 * MIB)

struct relation {
    Oid oid;
    const struct table *table;
};

struct pgoutput {
    struct pgoutput_options options;
    struct arena arena, messages, stamps;
    struct map relations;    /* by OID */
    struct map descriptions; /* tables by their Relation message, which the server often repeats */

    struct transaction transaction;
    char origin[ORIGIN_NAME_SIZE];
    bool inside, left_out;

    struct spool **spools;
    size_t spool_count;
    struct spool *filling; /* between Stream Start and Stream Stop */
    size_t unpulsed;

    struct value before[TABLE_COLUMN_LIMIT], after[TABLE_COLUMN_LIMIT];
};

struct pgoutput *pgoutput_new(const struct pgoutput_options *options) {
    struct pgoutput *parser = memory_zeroed(1, sizeof *parser);
    parser->options = *options;
    return parser;
}

void pgoutput_restart(struct pgoutput *parser) {
    while (parser->spool_count > 0)
        spool_close(parser->spools[--parser->spool_count]);
    parser->filling = NULL;
}

void pgoutput_free(struct pgoutput *parser) {
    if (parser == NULL)
        return;
    pgoutput_restart(parser);
    free(parser->spools);
    map_free(&parser->relations);
    map_free(&parser->descriptions);
    arena_free(&parser->arena);
    arena_free(&parser->messages);
    arena_free(&parser->stamps);
    free(parser);
}

bool pgoutput_inside(const struct pgoutput *parser) {
    return parser->inside;
}

bool pgoutput_spooling(const struct pgoutput *parser) {
    return parser->spool_count > 0;
}

int64_t pgoutput_commit_time(const struct pgoutput *parser) {
    return parser->transaction.time;
}

static bool malformed(struct error *error) {
    return error_set(error, ERROR_DAMAGED, "the source sent a malformed pgoutput message");
}

static const struct table *describe(struct pgoutput *parser, struct scan message,
                                    struct error *error) {
    CLEANUP(arena_free) struct arena arena = {};
    Oid oid = (Oid)scan_big(&message, 4);
    struct table table = {};
    table.schema = scan_string(&message);
    table.name = scan_string(&message);
    table.full_before = scan_byte(&message) == 'f';
    size_t count = scan_big(&message, 2);
    struct column_facts *columns = arena_zeroed(&arena, count, sizeof *columns);
    for (size_t i = 0; i < count; i++) {
        /* Under full identity every column is flagged, yet rows may be equal. */
        columns[i].key = (scan_byte(&message) & 1) != 0 && !table.full_before;
        columns[i].name = scan_string(&message);
        columns[i].type = (Oid)scan_big(&message, 4);
        columns[i].modifier = (int32_t)scan_big(&message, 4);
    }
    if (message.failed || count > TABLE_COLUMN_LIMIT) {
        malformed(error);
        return NULL;
    }
    const struct pgoutput_options *options = &parser->options;
    if (!options->complete(options->context, &arena, oid, columns, count, &table, error))
        return NULL;
    return catalog_add(outlet_catalog(options->outlet), &table);
}

static bool take_relation(struct pgoutput *parser, struct scan *message, struct error *error) {
    size_t size = scan_left(message);
    const struct table *table = map_find(&parser->descriptions, message->at, size);
    if (table == NULL) {
        table = describe(parser, *message, error);
        if (table == NULL)
            return false;
        /* A partition's bound can move without a word from the server. */
        if (table->root_name[0] == '\0')
            map_put(&parser->descriptions, arena_copy(&parser->messages, message->at, size), size,
                    (void *)table);
    }
    Oid oid = (Oid)scan_big(message, 4);
    struct relation *relation = map_find(&parser->relations, &oid, sizeof oid);
    if (relation == NULL) {
        relation = arena_take(&parser->arena, sizeof *relation);
        relation->oid = oid;
        map_put(&parser->relations, &relation->oid, sizeof oid, relation);
    }
    relation->table = table;
    return true;
}

static const struct table *scan_table(const struct pgoutput *parser, struct scan *message) {
    Oid oid = (Oid)scan_big(message, 4);
    const struct relation *relation = map_find(&parser->relations, &oid, sizeof oid);
    return relation != NULL ? relation->table : NULL;
}

static const struct value *scan_tuple(struct scan *message, const struct table *table,
                                      bool keys_only, struct value *row) {
    message->failed |= scan_big(message, 2) != table->column_count;
    for (size_t i = 0; i < table->column_count; i++) {
        uint8_t kind = scan_byte(message);
        if (kind == 't') {
            size_t size = scan_big(message, 4);
            row[i] = value_of((const char *)scan_bytes(message, size), size);
        } else if (kind == 'n') {
            bool absent = keys_only && !table->columns[i].key;
            row[i] = (struct value){.kind = absent ? VALUE_ABSENT : VALUE_NULL};
        } else {
            row[i] = (struct value){.kind = VALUE_UNCHANGED};
            message->failed |= kind != 'u';
        }
    }
    return row;
}

static bool take_stamp(struct pgoutput *parser, const struct record *change, struct error *error) {
    arena_reset(&parser->stamps);
    struct record note = versions_note(change, &parser->stamps);
    bool corrects = strcmp(change->table->name, CORRECTIONS_TABLE) == 0;
    const char *milestone = corrects ? precedence_announced(&note) : NULL;
    if (milestone == NULL)
        return outlet_add(parser->options.outlet, &note, error);
    return (!parser->left_out && precedence_is_of_ddl(&note)) ||
           precedence_add_note(parser->options.outlet, milestone, error);
}

static bool take_change(struct pgoutput *parser, enum record_kind kind, struct scan *message,
                        struct error *error) {
    struct record change = {.kind = kind, .table = scan_table(parser, message)};
    if (change.table == NULL || !parser->inside)
        return malformed(error);
    uint8_t part = scan_byte(message);
    if (kind != RECORD_INSERT && (part == 'K' || part == 'O')) {
        change.before = scan_tuple(message, change.table, part == 'K', parser->before);
        part = kind == RECORD_UPDATE ? scan_byte(message) : 0;
    }
    if (kind != RECORD_DELETE && part == 'N')
        change.after = scan_tuple(message, change.table, false, parser->after);
    if (message->failed || (kind == RECORD_DELETE ? change.before : change.after) == NULL)
        return malformed(error);
    if (strcmp(change.table->schema, "strait") != 0)
        return parser->left_out || outlet_add(parser->options.outlet, &change, error);
    if (strcmp(change.table->name, VERSIONS_TABLE) == 0)
        return kind == RECORD_DELETE || parser->left_out || take_stamp(parser, &change, error);
    if (strcmp(change.table->name, CORRECTIONS_TABLE) == 0)
        return kind != RECORD_INSERT || take_stamp(parser, &change, error);
    /* DDL can move a table under another root without changing its Relation message. */
    map_free(&parser->descriptions);
    arena_reset(&parser->messages);
    return kind != RECORD_INSERT || parser->left_out ||
           parser->options.take_event(parser->options.context, &change, error);
}

static bool take_truncate(struct pgoutput *parser, struct scan *message, struct error *error) {
    size_t count = scan_big(message, 4);
    /* CASCADE has listed its tables already, and sequences are followed on their own. */
    scan_byte(message);
    for (size_t i = 0; i < count; i++) {
        struct record truncate = {.kind = RECORD_TRUNCATE, .table = scan_table(parser, message)};
        if (truncate.table == NULL || !parser->inside)
            return malformed(error);
        if (strcmp(truncate.table->schema, "strait") != 0 && !parser->left_out &&
            !outlet_add(parser->options.outlet, &truncate, error))
            return false;
    }
    return true;
}

static int64_t scan_time(struct scan *message) {
    return (int64_t)(scan_big(message, 8) + POSTGRES_EPOCH);
}

static bool begin(struct pgoutput *parser, uint32_t xid, uint64_t lsn, int64_t time,
                  struct error *error) {
    if (parser->inside || xid == 0)
        return malformed(error);
    if (!parser->options.admit(parser->options.context, xid, error))
        return false;
    parser->inside = true;
    parser->origin[0] = '\0';
    parser->left_out = false;
    parser->transaction = (struct transaction){
        .xid = xid, .origin = parser->origin, .position = lsn_position(lsn), .time = time};
    outlet_begin(parser->options.outlet, &parser->transaction);
    return true;
}

static bool commit(struct pgoutput *parser, uint64_t end, struct error *error) {
    if (!parser->inside)
        return malformed(error);
    parser->inside = false;
    return outlet_commit(parser->options.outlet, lsn_position(end), error);
}

/* The messages that stand inside a transaction. */
static bool take_content(struct pgoutput *parser, uint8_t kind, struct scan *message,
                         struct error *error) {
    switch (kind) {
    case 'I':
        return take_change(parser, RECORD_INSERT, message, error);
    case 'U':
        return take_change(parser, RECORD_UPDATE, message, error);
    case 'D':
        return take_change(parser, RECORD_DELETE, message, error);
    case 'T':
        return take_truncate(parser, message, error);
    case 'R':
        return take_relation(parser, message, error);
    case 'O':
        /* It comes before the first record, and so before the BEGIN is written. */
        scan_big(message, 8);
        parser->left_out =
            !origin_read(parser->options.source, scan_string(message), parser->origin);
        return true;
    case 'Y':
        return true;
    default:
        return malformed(error);
    }
}

static bool take_spooled(void *context, struct scan message, struct error *error) {
    struct pgoutput *parser = context;
    parser->unpulsed += scan_left(&message);
    if (parser->unpulsed >= PULSE_BYTES) {
        parser->unpulsed = 0;
        if (!parser->options.pulse(parser->options.context, error))
            return false;
    }
    uint8_t kind = scan_byte(&message);
    if (kind != 'O')
        scan_big(&message, 4);
    return take_content(parser, kind, &message, error);
}

static struct spool **find_spool(struct pgoutput *parser, uint32_t xid) {
    for (size_t i = 0; i < parser->spool_count; i++)
        if (spool_xid(parser->spools[i]) == xid)
            return &parser->spools[i];
    return NULL;
}

static void drop_spool(struct pgoutput *parser, struct spool **spool) {
    spool_close(*spool);
    *spool = parser->spools[--parser->spool_count];
}

static bool start_stream(struct pgoutput *parser, struct scan *message, struct error *error) {
    uint32_t xid = (uint32_t)scan_big(message, 4);
    struct spool **spool = find_spool(parser, xid);
    if ((scan_byte(message) != 0) != (spool == NULL))
        return malformed(error);
    parser->filling = spool != NULL ? *spool : spool_open(parser->options.spool_folder, xid, error);
    if (spool == NULL && parser->filling != NULL)
        ARRAY_PUSH(parser->spools, parser->spool_count) = parser->filling;
    return parser->filling != NULL;
}

static bool commit_stream(struct pgoutput *parser, struct scan *message, struct error *error) {
    uint32_t xid = (uint32_t)scan_big(message, 4);
    struct spool **spool = find_spool(parser, xid);
    scan_byte(message);
    uint64_t lsn = scan_big(message, 8);
    uint64_t end = scan_big(message, 8);
    int64_t time = scan_time(message);
    if (spool == NULL || message->failed)
        return malformed(error);
    if (!begin(parser, xid, lsn, time, error) || !spool_replay(*spool, take_spooled, parser, error))
        return false;
    drop_spool(parser, spool);
    return commit(parser, end, error);
}

static bool abort_stream(struct pgoutput *parser, struct scan *message, struct error *error) {
    uint32_t xid = (uint32_t)scan_big(message, 4);
    uint32_t aborted = (uint32_t)scan_big(message, 4);
    struct spool **spool = find_spool(parser, xid);
    if (spool != NULL && aborted != xid)
        return spool_roll_back(*spool, aborted, error);
    if (spool != NULL)
        drop_spool(parser, spool);
    return true;
}

static bool take_streamed(struct pgoutput *parser, struct scan message, struct error *error) {
    struct scan head = message;
    uint8_t kind = scan_byte(&head);
    if (kind == 'E') {
        parser->filling = NULL;
        return true;
    }
    uint32_t xid = kind == 'O' ? spool_xid(parser->filling) : (uint32_t)scan_big(&head, 4);
    if (head.failed)
        return malformed(error);
    return spool_add(parser->filling, xid, message.at, scan_left(&message), error);
}

bool pgoutput_take(struct pgoutput *parser, struct scan message, struct error *error) {
    if (parser->filling != NULL)
        return take_streamed(parser, message, error);
    uint8_t kind = scan_byte(&message);
    switch (kind) {
    case 'B': {
        uint64_t lsn = scan_big(&message, 8);
        int64_t time = scan_time(&message);
        return begin(parser, (uint32_t)scan_big(&message, 4), lsn, time, error);
    }
    case 'C': {
        scan_bytes(&message, 1 + 8);
        uint64_t end = scan_big(&message, 8);
        return message.failed ? malformed(error) : commit(parser, end, error);
    }
    case 'S':
        return start_stream(parser, &message, error);
    case 'c':
        return commit_stream(parser, &message, error);
    case 'A':
        return abort_stream(parser, &message, error);
    default:
        return take_content(parser, kind, &message, error);
    }
}
