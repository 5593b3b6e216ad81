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
