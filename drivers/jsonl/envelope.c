#include "drivers/jsonl/envelope.h"

#include "dataplane/base/clock.h"

#include <ctype.h>
#include <inttypes.h>

#define UNAVAILABLE_VALUE "\"__debezium_unavailable_value\""

/* Bytes of unknown meaning are written as the characters with their numbers. */
static void put_string(struct buffer *out, const char *text, size_t size, bool is_utf8) {
    size_t start = 0;
    buffer_put_byte(out, '"');
    for (size_t i = 0; i < size; i++) {
        uint8_t byte = (uint8_t)text[i];
        if (byte >= ' ' && byte != '"' && byte != '\\' && (byte < 0x80 || is_utf8))
            continue;
        buffer_append(out, text + start, i - start);
        buffer_printf(out, byte == '"' || byte == '\\' ? "\\%c" : "\\u%04x", byte);
        start = i + 1;
    }
    buffer_append(out, text + start, size - start);
    buffer_put_byte(out, '"');
}

static void put_value(struct buffer *out, enum column_type type, struct value value, bool is_utf8) {
    bool is_number = type == COLUMN_INTEGER || type == COLUMN_FLOAT;
    if (value.kind != VALUE_TEXT)
        buffer_put_text(out, value.kind == VALUE_UNCHANGED ? UNAVAILABLE_VALUE : "null");
    else if (type == COLUMN_BOOLEAN && value.size == 1)
        buffer_put_text(out, value.text[0] == 't' ? "true" : "false");
    else if (is_number && value.size > 0 && isdigit((unsigned char)value.text[value.size - 1]))
        buffer_append(out, value.text, value.size);
    else if (type == COLUMN_BYTES && value.size >= strlen("\\x"))
        put_string(out, value.text + strlen("\\x"), value.size - strlen("\\x"), is_utf8);
    else
        put_string(out, value.text, value.size, is_utf8);
}

static void put_name(struct buffer *out, const char *before, const char *name, bool is_utf8) {
    buffer_put_text(out, before);
    put_string(out, name, strlen(name), is_utf8);
}

/* `old` supplies what an update did not send. */
static void put_row(struct buffer *out, const struct table *table, const struct value *row,
                    const struct value *old, bool is_utf8) {
    buffer_put_text(out, row != NULL ? "{" : "null");
    for (size_t i = 0; row != NULL && i < table->column_count; i++) {
        bool kept = row[i].kind == VALUE_UNCHANGED && old != NULL && value_is_known(old[i]);
        put_name(out, i > 0 ? "," : "", table->columns[i].name, is_utf8);
        buffer_put_byte(out, ':');
        put_value(out, table->columns[i].type, kept ? old[i] : row[i], is_utf8);
    }
    buffer_put_text(out, row != NULL ? "}" : "");
}

void envelope_put(struct buffer *out, const struct event_source *source,
                  const struct record *change) {
    static const char letters[] = {[RECORD_INSERT] = 'c',
                                   [RECORD_UPDATE] = 'u',
                                   [RECORD_DELETE] = 'd',
                                   [RECORD_TRUNCATE] = 't',
                                   [RECORD_ROWS] = 'r'};
    const struct table *table = change->table;
    const struct transaction *transaction = source->transaction;
    bool is_utf8 = strcmp(table->encoding, "UTF8") == 0;
    buffer_put_text(out, "{\"before\":");
    put_row(out, table, change->before, NULL, is_utf8);
    buffer_put_text(out, ",\"after\":");
    put_row(out, table, change->after, change->before, is_utf8);
    put_name(out,
             ",\"source\":{\"version\":\"" STRAIT_VERSION "\",\"connector\":\"strait\",\"name\":",
             source->group, true);
    put_name(out, ",\"schema\":", table->schema, is_utf8);
    put_name(out, ",\"table\":", table->name, is_utf8);
    buffer_printf(out,
                  ",\"ts_ms\":%" PRId64 ",\"snapshot\":\"%s\",\"txId\":%" PRIu64 ",\"lsn\":%" PRIu64
                  ",\"sequence\":\"%" PRIu64 "\"},\"op\":\"%c\",\"ts_ms\":%" PRId64 "}\n",
                  transaction->time / MILLISECOND, change->kind == RECORD_ROWS ? "true" : "false",
                  transaction->xid, source_position_offset(transaction->position), source->sequence,
                  letters[change->kind], clock_wall() / MILLISECOND);
}
