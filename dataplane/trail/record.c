#include "dataplane/trail/record.h"

const char *record_token(const struct record *record, const char *name) {
    for (size_t i = 0; i < record->token_count; i++)
        if (strcmp(record->tokens[i].name, name) == 0)
            return record->tokens[i].text;
    return "";
}

enum table_counter record_counter(const struct record *record) {
    switch (record->kind) {
    case RECORD_INSERT:
        return TABLE_INSERTS;
    case RECORD_UPDATE:
        return TABLE_UPDATES;
    case RECORD_DELETE:
        return TABLE_DELETES;
    case RECORD_TRUNCATE:
        return TABLE_TRUNCATES;
    case RECORD_ROWS:
        return TABLE_LOADED_ROWS;
    default:
        return TABLE_COUNTER_COUNT;
    }
}

static const struct value *copy_row(struct arena *arena, const struct table *table,
                                    const struct value *row) {
    if (row == NULL)
        return NULL;
    struct value *copy = arena_take(arena, (table->column_count + 1) * sizeof *copy);
    for (size_t i = 0; i < table->column_count; i++) {
        copy[i] = row[i];
        if (row[i].kind == VALUE_TEXT)
            copy[i].text = arena_copy(arena, row[i].text, row[i].size);
    }
    return copy;
}

struct record record_copy(struct arena *arena, const struct record *record) {
    struct record copy = *record;
    struct token *tokens = arena_take(arena, record->token_count * sizeof *tokens);
    for (size_t i = 0; i < record->token_count; i++)
        tokens[i] = (struct token){.name = arena_text(arena, record->tokens[i].name),
                                   .text = arena_text(arena, record->tokens[i].text)};
    copy.tokens = tokens;
    copy.before = copy_row(arena, record->table, record->before);
    copy.after = copy_row(arena, record->table, record->after);
    return copy;
}

size_t image_size(const struct table *table, const struct value *row) {
    size_t size = 0;
    for (size_t i = 0; row != NULL && i < table->column_count; i++)
        size += row[i].size;
    return size;
}

size_t record_size(const struct record *record) {
    return (record->kind == RECORD_ROWS ? record->size : 0) +
           image_size(record->table, record->before) + image_size(record->table, record->after);
}
