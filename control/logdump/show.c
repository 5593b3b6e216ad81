#include "control/logdump/show.h"

#include "control/logdump/sieve.h"
#include "dataplane/base/clock.h"
#include "dataplane/base/request.h"
#include "drivers/driver.h"

#include <inttypes.h>
#include <stdio.h>

struct table_census {
    const char *name;
    uint64_t kinds[RECORD_NOTE + 1];
};

/* As the source writes it, and as ATCSN takes it. */
static struct position_text position_of(struct source_position position) {
    return driver_for("")->format_position(position);
}

static void print_json(json_t *object) {
    json_dumpf(object, stdout, JSON_COMPACT);
    putchar('\n');
    json_decref(object);
}

static void print_escaped(const char *text, size_t size) {
    AUTO_BUFFER out = {};
    buffer_put_escaped(&out, text, size);
    fputs(buffer_text(&out), stdout);
}

static void print_text(const char *text) {
    print_escaped(text, strlen(text));
}

static void print_table_name(const struct table *table) {
    print_text(table->schema);
    putchar('.');
    print_text(table->name);
}

static json_t *json_of_value(struct value value) {
    if (value.kind == VALUE_NULL)
        return json_null();
    AUTO_BUFFER text = {};
    buffer_append(&text, value.text, value.size);
    return request_text(buffer_text(&text));
}

static void set_member(json_t *object, const char *name, json_t *value) {
    json_t *key = request_text(name);
    json_object_set_new(object, json_string_value(key), value);
    json_decref(key);
}

static void add_row(json_t *object, const char *name, const struct table *table,
                    const struct value *row) {
    if (row == NULL)
        return;
    json_t *values = json_object(), *unchanged = json_array();
    for (size_t i = 0; i < table->column_count; i++) {
        if (value_is_known(row[i]))
            set_member(values, table->columns[i].name, json_of_value(row[i]));
        else if (row[i].kind == VALUE_UNCHANGED)
            json_array_append_new(unchanged, request_text(table->columns[i].name));
    }
    json_object_set_new(object, name, values);
    if (json_array_size(unchanged) > 0)
        json_object_set(object, "unchanged", unchanged);
    json_decref(unchanged);
}

static void show_json_record(const struct walk *walk) {
    const struct record *record = &walk->record;
    const struct transaction *transaction = walk->transaction;
    char operation[16];
    text_format(operation, sizeof operation, "%s", operation_name(record->kind));
    operation[0] += 'a' - 'A';
    json_t *object = json_pack("{ss sI sI}", "operation", operation, "seqno",
                               (json_int_t)walk->number, "rba", (json_int_t)walk->rba);
    if (transaction != NULL)
        json_object_update_new(object,
                               json_pack("{sI ss ss so}", "xid", (json_int_t)transaction->xid,
                                         "time", clock_format(transaction->time).text, "position",
                                         position_of(transaction->position).text, "origin",
                                         request_text(transaction->origin)));
    if (record->table != NULL) {
        set_member(object, "schema", request_text(record->table->schema));
        set_member(object, "table", request_text(record->table->name));
        add_row(object, "before", record->table, record->before);
        add_row(object, "after", record->table, record->after);
    }
    if (record->kind == RECORD_NOTE)
        set_member(object, "note", request_text(record->text));
    if (record->token_count > 0)
        set_member(object, "tokens", json_object());
    for (size_t i = 0; i < record->token_count; i++)
        set_member(json_object_get(object, "tokens"), record->tokens[i].name,
                   request_text(record->tokens[i].text));
    print_json(object);
}

static void print_value(const struct display *display, const char *text, size_t size) {
    size_t shown = display->value_limit > 0 ? MIN(size, display->value_limit) : size;
    while (shown > 0 && shown < size && (text[shown] & 0xc0) == 0x80)
        shown--;
    print_escaped(text, shown);
    if (shown < size)
        printf("... (%zu bytes)", size);
}

static void show_row(const struct display *display, const char *title, const struct table *table,
                     const struct value *row) {
    if (row == NULL || display->detail == DETAIL_OFF)
        return;
    printf("%s Image:\n", title);
    for (size_t i = 0; i < table->column_count; i++) {
        if (row[i].kind == VALUE_ABSENT)
            continue;
        printf("Column %4zu  Len %6" PRIu32 "  ", i, row[i].kind == VALUE_TEXT ? row[i].size : 0);
        print_text(table->columns[i].name);
        if (row[i].kind != VALUE_TEXT) {
            fputs(row[i].kind == VALUE_NULL ? " is NULL" : " is unchanged", stdout);
        } else if (display->detail == DETAIL_DATA) {
            fputs(" = ", stdout);
            print_value(display, row[i].text, row[i].size);
        }
        putchar('\n');
    }
}

static void show_header(const struct walk *walk) {
    const struct transaction *transaction = walk->transaction;
    printf(
        "___________________________________________________________________\n"
        "IOType     : %s\nSeqno      : %" PRIu32 "\nFrame      : RBA %" PRIu32 ", %" PRIu32
        " bytes stored, %" PRIu32 " raw\n",
        operation_name(walk->record.kind), walk->number, walk->frame.offset,
        walk->frame.stored_size, walk->frame.raw_size);
    if (transaction == NULL) {
        puts("XID        : unknown; the transaction began before this point\n");
        return;
    }
    printf("XID        : %" PRIu64 "\nRecord     : %" PRIu64
           " of its transaction\n"
           "Position   : %s\nOrigin     : ",
           transaction->xid, walk->sequence, position_of(transaction->position).text);
    print_text(transaction->origin[0] != '\0' ? transaction->origin : "the source");
    puts("\n");
}

void show_record(const struct display *display, const struct walk *walk) {
    if (display->json) {
        show_json_record(walk);
        return;
    }
    const struct record *record = &walk->record;
    if (display->header)
        show_header(walk);
    printf(
        "%s %-20s Len %5zu RBA %" PRIu32 "\n",
        clock_format(walk->transaction != NULL ? walk->transaction->time : walk->frame.time).text,
        operation_name(record->kind),
        image_size(record->table, record->before) + image_size(record->table, record->after),
        walk->rba);
    if (record->kind == RECORD_NOTE) {
        fputs("Note: ", stdout);
        print_text(record->text);
        putchar('\n');
    }
    if (record->table != NULL) {
        fputs("Name: ", stdout);
        print_table_name(record->table);
        putchar('\n');
        show_row(display, "Before", record->table, record->before);
        show_row(display, "After", record->table, record->after);
    }
    for (size_t i = 0; display->tokens && i < record->token_count; i++) {
        fputs(i == 0 ? "User tokens:\n  " : "  ", stdout);
        print_text(record->tokens[i].name);
        fputs(" : ", stdout);
        print_value(display, record->tokens[i].text, strlen(record->tokens[i].text));
        putchar('\n');
    }
    putchar('\n');
}

void show_file_header(const struct display *display, const struct walk *walk) {
    const struct file_header *header = &walk->header;
    if (header->identity == 0 || !display->file_header)
        return;
    printf("%s %-20s Len %5" PRIu32
           " RBA 0\nName: *FileHeader*\nFormat     : %d\n"
           "Trail      : %016" PRIx64 "\nEpoch      : %" PRIu32 "\nSeqno      : %" PRIu32
           "\nPosition   : %s\nPrevious   : %" PRIu32 " bytes\n\n",
           clock_format(walk->first_frame.time).text, "FileHeader", walk->first_frame.stored_size,
           TRAIL_FORMAT_VERSION, header->identity, header->epoch, walk->number,
           position_of(walk->first_frame.source).text, header->previous_size);
}

static void show_definition(const struct table *table) {
    fputs("Definition for table ", stdout);
    print_table_name(table);
    if (table->root_name[0] != '\0') {
        fputs("\nPartition of ", stdout);
        print_table_name(&(struct table){.schema = table->root_schema, .name = table->root_name});
    }
    printf("\nBefore images: %s\nColumns: %zu\n", table->full_before ? "whole rows" : "keys",
           table->column_count);
    for (size_t i = 0; i < table->column_count; i++) {
        printf("Column %4zu  %s  ", i, table->columns[i].key ? "key" : "   ");
        print_text(table->columns[i].name);
        fputs("  ", stdout);
        print_text(table->columns[i].native_type);
        putchar('\n');
    }
    puts("End of definition\n");
}

static void show_json_definition(const struct table *table) {
    json_t *columns = json_array();
    for (const struct column *column = table->columns;
         column < table->columns + table->column_count; column++)
        json_array_append_new(columns,
                              json_pack("{so so sb}", "name", request_text(column->name), "type",
                                        request_text(column->native_type), "key", column->key));
    print_json(json_pack("{so so sb so}", "schema", request_text(table->schema), "table",
                         request_text(table->name), "full_before", table->full_before, "columns",
                         columns));
}

void show_definitions(const struct display *display, const struct walk *walk, struct map *shown) {
    for (size_t i = 0; i < trail_decoder_table_count(walk->decoder); i++) {
        const struct table *table = trail_decoder_table(walk->decoder, i);
        if (table == NULL || map_find(shown, &table->number, sizeof table->number) != NULL)
            continue;
        map_put(shown, &table->number, sizeof table->number, shown);
        (display->json ? show_json_definition : show_definition)(table);
    }
}

void show_damage(const struct display *display, const struct walk *walk) {
    fflush(stdout);
    if (display->json)
        print_json(json_pack("{so sI}", "damage", request_text(walk->damage.message), "seqno",
                             (json_int_t)walk->number));
    else
        fprintf(stderr, "Damaged: %s\n", walk->damage.message);
}

static struct table_census *census_of(struct census *census, const struct table *table) {
    struct table_census *found = map_find(&census->by_number, &table->number, sizeof table->number);
    if (found != NULL)
        return found;
    /* A table that was altered has several definitions, and one count. */
    const char *name = arena_printf(&census->arena, "%s.%s", table->schema, table->name);
    struct map_slot *slot = map_claim(&census->by_name, name, strlen(name));
    if (slot->value == NULL) {
        found = slot->value = arena_zeroed(&census->arena, 1, sizeof *found);
        found->name = name;
        *(struct table_census **)ARENA_PUSH(&census->arena, census->tables, census->table_count) =
            found;
    }
    found = slot->value;
    map_put(&census->by_number, &table->number, sizeof table->number, found);
    return found;
}

void census_add(struct census *census, const struct walk *walk) {
    const struct record *record = &walk->record;
    census->records++;
    census->kinds[record->kind]++;
    census->transactions += census->last_transaction != walk->transactions;
    census->last_transaction = walk->transactions;
    if (record->table != NULL)
        census_of(census, record->table)->kinds[record->kind]++;
}

static json_t *json_of_counts(const uint64_t *kinds) {
    static const char *const names[] = {"inserts",   "updates", "deletes",
                                        "truncates", "loaded",  "notes"};
    json_t *counts = json_object();
    for (size_t i = 0; i < COUNT_OF(names); i++)
        set_member(counts, names[i], json_integer((json_int_t)kinds[RECORD_INSERT + i]));
    return counts;
}

static void print_counts(const uint64_t *kinds) {
    for (int kind = RECORD_INSERT; kind <= RECORD_NOTE; kind++)
        if (kinds[kind] > 0)
            printf("%-20s %12" PRIu64 "\n", operation_name(kind), kinds[kind]);
}

void census_show(const struct census *census, const struct display *display, const char *name,
                 bool by_table) {
    if (display->json) {
        json_t *totals = json_of_counts(census->kinds), *tables = json_object();
        for (size_t i = 0; i < census->table_count; i++)
            set_member(tables, census->tables[i]->name, json_of_counts(census->tables[i]->kinds));
        json_object_update_new(totals,
                               json_pack("{so sI sI sI so}", "trail", request_text(name), "records",
                                         (json_int_t)census->records, "transactions",
                                         (json_int_t)census->transactions, "damaged",
                                         (json_int_t)census->damaged, "tables", tables));
        print_json(totals);
        return;
    }
    printf("LogTrail %s has %" PRIu64 " records\n", name, census->records);
    print_counts(census->kinds);
    printf("%-20s %12" PRIu64 "\n%-20s %12" PRIu64 "\n", "Transactions", census->transactions,
           "Damaged places", census->damaged);
    for (size_t i = 0; by_table && i < census->table_count; i++) {
        putchar('\n');
        print_text(census->tables[i]->name);
        putchar('\n');
        print_counts(census->tables[i]->kinds);
    }
}

void census_free(struct census *census) {
    arena_free(&census->arena);
    map_free(&census->by_name);
    map_free(&census->by_number);
}
