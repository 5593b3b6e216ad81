/* Turns the rows of strait.events, which triggers.sql describes, into the records of the
 * transaction that wrote them. The capturing thread uses it. */
#pragma once

#include "drivers/postgres/capture/tables.h"
#include "drivers/postgres/load/loader.h"

struct ddl_reader;

/* Borrows all three. */
struct ddl_reader *ddl_reader_new(const struct capture_job *job, struct connection *catalog,
                                  struct loader *loader);
void ddl_reader_free(struct ddl_reader *reader);

/* At the start of each transaction. */
void ddl_reader_begin(struct ddl_reader *reader, uint32_t xid);
/* source_table_complete, for a table as it was at this point of the transaction. */
bool ddl_reader_complete(struct ddl_reader *reader, struct arena *arena, Oid oid,
                         const struct column_facts *columns, size_t count, struct table *table,
                         struct error *error);
/* Takes an insert into strait.events. */
bool ddl_reader_take(struct ddl_reader *reader, const struct record *event, struct error *error);
