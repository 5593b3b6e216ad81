/* What a trail says, as drivers and flow see it: tables, transactions and the records in them.
 * Values are text. Whoever hands out one of these structs owns all that it points to. */
#pragma once

#include "dataplane/base/arena.h"
#include "dataplane/base/counters.h"

#define TABLE_COLUMN_LIMIT 4096

/* Stored in trails: numbers never change. */
enum column_type {
    COLUMN_OTHER = 0,
    COLUMN_TEXT = 1,
    COLUMN_BOOLEAN = 2,
    COLUMN_INTEGER = 3,
    COLUMN_DECIMAL = 4,
    COLUMN_FLOAT = 5,
    COLUMN_BYTES = 6, /* \x and hexadecimal digits */
    COLUMN_DATE = 7,
    COLUMN_TIME = 8,
    COLUMN_TIMESTAMP = 9,
    COLUMN_INSTANT = 10, /* a timestamp with its zone */
    COLUMN_JSON = 11,
    COLUMN_UUID = 12,
};

struct column {
    const char *name, *native_type;
    enum column_type type;
    bool key; /* identifies the row */
};

struct table {
    const char *schema, *name;
    /* For a partition: its topmost parent, and the condition on its rows in the source's
     * dialect. Otherwise empty. */
    const char *root_schema, *root_name, *bound;
    const char *encoding; /* of the values: UTF8, or SQL_ASCII for bytes of unknown meaning */
    bool full_before;     /* updates and deletes carry the whole old row */
    size_t column_count;
    const struct column *columns;
    uint32_t number; /* its place in the catalog that holds it, for arrays beside the catalog */
};

/* Stored in trails. */
enum value_kind {
    VALUE_ABSENT = 0, /* not captured */
    VALUE_NULL = 1,
    VALUE_UNCHANGED = 2, /* not sent, because the update left it alone */
    VALUE_TEXT = 3,
};

struct value {
    const char *text; /* with no NUL after it */
    uint32_t size;
    enum value_kind kind;
};

struct token {
    const char *name, *text;
};

struct transaction {
    uint64_t xid; /* 0 for Strait's own: loads and notes */
    /* The Extracts that it passed before it reached the source, first to last and with commas
     * between; "" if it first ran there. */
    const char *origin;
    const char *source; /* the Extract that wrote it here, in the same form; NULL is "" */
    struct source_position position;
    int64_t time; /* of the original commit */
};

/* Stored in trails. */
enum record_kind {
    RECORD_BEGIN = 1,
    RECORD_COMMIT = 2,
    RECORD_INSERT = 3,
    RECORD_UPDATE = 4,
    RECORD_DELETE = 5,
    RECORD_TRUNCATE = 6, /* one per table; neighbours were truncated together */
    RECORD_ROWS = 7,     /* rows of a load */
    RECORD_NOTE = 8,     /* anything else, named, with its facts as tokens; see note.h */
};

struct record {
    enum record_kind kind;
    const struct table *table; /* NULL for BEGIN, COMMIT and some notes */
    /* One value per column, or NULL. An update has `before` if its key changed or the table has
     * full_before; without full_before, only key columns are in it. */
    const struct value *before, *after;
    const struct token *tokens;
    size_t token_count;
    /* ROWS: `row_count` lines of tab-separated values, with backslash escapes and \N for NULL.
     * NOTE: the note's name, with a NUL after it. */
    const char *text;
    size_t size, row_count;
};

static inline struct value value_of(const char *text, size_t size) {
    return (struct value){.text = text, .size = (uint32_t)size, .kind = VALUE_TEXT};
}

static inline bool value_is_known(struct value value) {
    return value.kind == VALUE_TEXT || value.kind == VALUE_NULL;
}

static inline bool value_equal(struct value a, struct value b) {
    return a.kind == b.kind &&
           (a.kind != VALUE_TEXT || (a.size == b.size && memcmp(a.text, b.text, a.size) == 0));
}

static inline bool table_has_key(const struct table *table) {
    for (size_t i = 0; i < table->column_count; i++)
        if (table->columns[i].key)
            return true;
    return false;
}

static inline bool record_changes_key(const struct record *record) {
    for (size_t i = 0; record->before != NULL && i < record->table->column_count; i++)
        if (record->table->columns[i].key && value_is_known(record->after[i]) &&
            !value_equal(record->before[i], record->after[i]))
            return true;
    return false;
}

/* A copy whose values and tokens are in the arena. Its table and `text` are the original's. */
struct record record_copy(struct arena *arena, const struct record *record);
/* The text of the record's token of that name, or "". */
const char *record_token(const struct record *record, const char *name);
/* The bytes of a row's values; 0 for NULL. */
size_t image_size(const struct table *table, const struct value *row);
/* The bytes of a change's values, or of a record's rows. */
size_t record_size(const struct record *record);
/* The table counter that the record adds to, or TABLE_COUNTER_COUNT. */
enum table_counter record_counter(const struct record *record);
