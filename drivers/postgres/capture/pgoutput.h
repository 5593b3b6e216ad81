/* Turns pgoutput's messages (protocol 2, text values) into an outlet's records. */
#pragma once

#include "dataplane/flow/outlet.h"
#include "drivers/postgres/capture/tables.h"

struct pgoutput_options {
    const struct endpoint *source;
    struct outlet *outlet;
    const char *spool_folder;
    void *context;
    /* Does what source_table_complete does. */
    bool (*complete)(void *context, struct arena *arena, Oid oid,
                     const struct column_facts *columns, size_t count, struct table *table,
                     struct error *error);
    /* Takes a row that Strait's triggers have written. */
    bool (*take_event)(void *context, const struct record *event, struct error *error);
    /* Called before each transaction, while none is open in the outlet. */
    bool (*admit)(void *context, uint32_t xid, struct error *error);
    /* Called now and then while a spooled transaction is written out; false gives up. */
    bool (*pulse)(void *context, struct error *error);
};

struct pgoutput;

struct pgoutput *pgoutput_new(const struct pgoutput_options *options);
void pgoutput_free(struct pgoutput *parser);

bool pgoutput_take(struct pgoutput *parser, struct scan message, struct error *error);
/* Whether a transaction is open in the outlet. */
bool pgoutput_inside(const struct pgoutput *parser);
/* Whether a streamed transaction is unfinished. */
bool pgoutput_spooling(const struct pgoutput *parser);
/* Drops unfinished streamed transactions: a new decoding session sends them again. */
void pgoutput_restart(struct pgoutput *parser);
/* Of the last transaction begun, by the source's clock. */
int64_t pgoutput_commit_time(const struct pgoutput *parser);
