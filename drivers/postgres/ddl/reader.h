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

/* Takes an insert into strait.events. */
bool ddl_reader_take(struct ddl_reader *reader, const struct record *event, struct error *error);
