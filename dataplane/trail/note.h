/* The names of notes. docs/trail-format.md lists each one's tokens. */
#pragma once

#include "dataplane/trail/record.h"

/* The note's table will be loaded; until its NOTE_LOAD_BEGIN, its changes mean nothing. */
#define NOTE_LOAD_PLAN "load.plan"
/* One object of the schema, as SQL. */
#define NOTE_LOAD_STEP "load.step"
/* Rows follow. Changes from here on may or may not be in them. It voids an earlier attempt. */
#define NOTE_LOAD_BEGIN "load.begin"
/* The rows are complete, and no later change is in them. The tokens say which earlier ones are. */
#define NOTE_LOAD_END "load.end"
/* The target here equals a snapshot of the source, which a running comparison holds. */
#define NOTE_VERIFY_POINT "verify.point"

/* The time and node of a change, for LATESTWINS. It follows the statement's changes. */
#define NOTE_STAMP "stamp"
/* Its transaction and those that follow come after a position in another peer's log. */
#define NOTE_AFTER "after"
/* Begins a trail that has no load, so that the target learns its source before any change. */
#define NOTE_SOURCE "source"
/* The load with that id is void, because the DDL that follows changes or drops its table. */
#define NOTE_LOAD_CANCEL "load.cancel"
/* One DDL statement in the source's dialect, with its table if it has one. */
#define NOTE_DDL "ddl"
/* Where the source's sequences stand. */
#define NOTE_SEQUENCES "sequences"

/* On a truncate that is no user's: the inserts after it are the table's rows after DDL. */
#define TOKEN_REFILL "refill"

static inline struct record note_make(const char *name, const struct table *table,
                                      const struct token *tokens, size_t token_count) {
    return (struct record){.kind = RECORD_NOTE,
                           .table = table,
                           .tokens = tokens,
                           .token_count = token_count,
                           .text = name,
                           .size = strlen(name)};
}

static inline bool note_is(const struct record *record, const char *name) {
    return record->kind == RECORD_NOTE && strcmp(record->text, name) == 0;
}
