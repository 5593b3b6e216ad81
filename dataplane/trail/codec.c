#include "dataplane/trail/codec.h"

enum {
    HAS_BEFORE = 1,
    HAS_AFTER = 2,
    HAS_TOKENS = 4,
    HAS_TEXT = 8
};

/* Most records are short, so one byte is set aside for the length and the rest move if need be. */
static size_t open_record(struct buffer *out, enum record_kind kind) {
    buffer_put_byte(out, 0);
    buffer_put_byte(out, (uint8_t)kind);
    return out->size - 1;
}

static void close_record(struct buffer *out, size_t start) {
    size_t size = out->size - start;
    size_t extra = (size_t)(63 - __builtin_clzll(size)) / 7;
    if (extra > 0) {
        buffer_reserve(out, extra);
        memmove(out->data + start + extra, out->data + start, size);
    }
    out->size = start - 1;
    buffer_put_varint(out, size);
    out->size += size;
}

static void put_difference(struct buffer *out, uint64_t number, uint64_t base) {
    uint64_t difference = number - base;
    buffer_put_varint(out, difference << 1 ^ -(difference >> 63));
}

static uint64_t scan_difference(struct scan *scan, uint64_t base) {
    uint64_t zigzag = scan_varint(scan);
    return base + (zigzag >> 1 ^ -(zigzag & 1));
}

static uint64_t position_half(const struct source_position *position, size_t half) {
    struct scan scan = scan_over(position->bytes + 8 * half, 8);
    return scan_big(&scan, 8);
}

void record_encode_begin(struct buffer *out, const struct transaction *transaction,
                         const struct transaction *previous) {
    size_t start = open_record(out, RECORD_BEGIN);
    put_difference(out, transaction->xid, previous->xid);
    put_difference(out, (uint64_t)transaction->time, (uint64_t)previous->time);
    for (size_t half = 0; half < 2; half++)
        put_difference(out, position_half(&transaction->position, half),
                       position_half(&previous->position, half));
    buffer_put_string(out, transaction->origin);
    buffer_put_string(out, transaction->source != NULL ? transaction->source : "");
    close_record(out, start);
}

static void decode_begin(struct record_codec *codec, struct scan *scan) {
    struct transaction *transaction = &codec->transaction;
    transaction->xid = scan_difference(scan, transaction->xid);
    transaction->time = (int64_t)scan_difference(scan, (uint64_t)transaction->time);
    for (size_t half = 0; half < 2; half++) {
        uint64_t big = htobe64(scan_difference(scan, position_half(&transaction->position, half)));
        memcpy(transaction->position.bytes + 8 * half, &big, sizeof big);
    }
    codec->origin.size = 0;
    buffer_put_string(&codec->origin, scan_string(scan));
    size_t origin_size = codec->origin.size;
    buffer_put_text(&codec->origin, scan_string(scan));
    transaction->origin = buffer_text(&codec->origin);
    transaction->source = transaction->origin + origin_size;
}

static void put_row(struct buffer *out, const struct value *row, size_t count) {
    for (size_t i = 0; i < count; i++) {
        struct value value = row[i];
        if (value.kind == VALUE_TEXT && value.size < 0x80 - VALUE_TEXT) {
            uint8_t *at = buffer_reserve(out, 1 + value.size);
            out->size += 1 + value.size;
            *at = (uint8_t)(VALUE_TEXT + value.size);
            copy_bytes(at + 1, value.text, value.size);
        } else if (value.kind == VALUE_TEXT) {
            buffer_put_varint(out, VALUE_TEXT + (uint64_t)value.size);
            buffer_append(out, value.text, value.size);
        } else {
            buffer_put_byte(out, (uint8_t)value.kind);
        }
    }
}

/* The copy of the scan stays in registers. */
static const struct value *scan_row(struct scan *from, struct value *row, size_t count) {
    struct scan scan = *from;
    for (size_t i = 0; i < count; i++) {
        uint64_t tag = scan_varint(&scan);
        if (tag < VALUE_TEXT)
            row[i] = (struct value){.kind = (enum value_kind)tag};
        else
            row[i] = value_of((const char *)scan_bytes(&scan, tag - VALUE_TEXT), tag - VALUE_TEXT);
    }
    *from = scan;
    return row;
}

void record_encode(struct buffer *out, const struct record *record, uint32_t table_number) {
    size_t start = open_record(out, record->kind);
    if (record->kind != RECORD_COMMIT) {
        size_t columns = record->table != NULL ? record->table->column_count : 0;
        buffer_put_varint(out, record->table != NULL ? table_number + 1 : 0);
        buffer_put_byte(out, (record->before != NULL ? HAS_BEFORE : 0) |
                                 (record->after != NULL ? HAS_AFTER : 0) |
                                 (record->token_count > 0 ? HAS_TOKENS : 0) |
                                 (record->text != NULL ? HAS_TEXT : 0));
        if (record->before != NULL)
            put_row(out, record->before, columns);
        if (record->after != NULL)
            put_row(out, record->after, columns);
        if (record->token_count > 0)
            buffer_put_varint(out, record->token_count);
        for (size_t i = 0; i < record->token_count; i++) {
            buffer_put_string(out, record->tokens[i].name);
            buffer_put_string(out, record->tokens[i].text);
        }
        if (record->text != NULL) {
            buffer_put_varint(out, record->row_count);
            buffer_append(out, record->text, record->size);
            buffer_put_byte(out, 0);
        }
    }
    close_record(out, start);
}

static void scan_tokens(struct record_codec *codec, struct scan *scan, struct record *record) {
    codec->tokens.size = 0;
    for (uint64_t left = scan_varint(scan); left > 0 && !scan->failed; left--) {
        struct token token;
        token.name = scan_string(scan);
        token.text = scan_string(scan);
        buffer_append(&codec->tokens, &token, sizeof token);
        record->token_count++;
    }
    record->tokens = (const struct token *)codec->tokens.data;
}

static bool has_its_parts(const struct record *record) {
    switch (record->kind) {
    case RECORD_INSERT:
        return record->after != NULL;
    case RECORD_UPDATE:
        return record->after != NULL && (record->before != NULL || !record->table->full_before);
    case RECORD_DELETE:
        return record->before != NULL;
    case RECORD_TRUNCATE:
        return record->table != NULL;
    case RECORD_ROWS:
        return record->table != NULL && record->text != NULL;
    case RECORD_NOTE:
        return record->text != NULL;
    default:
        return false;
    }
}

static bool decode_fields(struct record_codec *codec, struct scan *scan, struct record *record) {
    uint64_t number = scan_varint(scan);
    unsigned parts = scan_byte(scan);
    if (number > 0) {
        if (number > codec->table_count || codec->tables[number - 1] == NULL)
            return false;
        record->table = codec->tables[number - 1];
        size_t count = record->table->column_count;
        struct value *values = (void *)buffer_reserve(&codec->values, 2 * count * sizeof *values);
        if (parts & HAS_BEFORE)
            record->before = scan_row(scan, values, count);
        if (parts & HAS_AFTER)
            record->after = scan_row(scan, values + count, count);
    }
    if (parts & HAS_TOKENS)
        scan_tokens(codec, scan, record);
    if (parts & HAS_TEXT) {
        record->row_count = scan_varint(scan);
        if (scan_left(scan) == 0 || scan->end[-1] != 0)
            return false;
        record->size = scan_left(scan) - 1;
        record->text = (const char *)scan_bytes(scan, record->size + 1);
    }
    return has_its_parts(record);
}

bool record_decode(struct record_codec *codec, struct scan body, struct record *record) {
    *record = (struct record){.kind = scan_byte(&body)};
    if (record->kind == RECORD_BEGIN)
        decode_begin(codec, &body);
    else if (record->kind != RECORD_COMMIT && !decode_fields(codec, &body, record))
        return false;
    return !body.failed && scan_left(&body) == 0;
}

void record_codec_free(struct record_codec *codec) {
    buffer_free(&codec->origin);
    buffer_free(&codec->values);
    buffer_free(&codec->tokens);
}
