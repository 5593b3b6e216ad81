/* The checks on a source that precede a first start. They change nothing. */
#pragma once

#include "drivers/postgres/capture/tables.h"

/* `loading`: the tables will be read as well as followed. */
bool source_check(struct connection *connection, const struct endpoint *source,
                  const struct source_tables *tables, bool loading, struct findings *findings,
                  struct error *error);
void source_check_table(const struct source_table *item, const char *user, bool loading,
                        struct findings *findings);
/* Fails if the server would let commits wait for Strait, as for a synchronous standby. */
bool source_check_synchronous(struct connection *connection, struct error *error);
/* What target_check needs to know of the source, as JSON text that the caller frees. */
char *source_manifest(struct connection *connection, struct source_tables *tables,
                      struct error *error);
/* Fails, with the cause, for a wanted table that the Extract cannot take up. */
bool source_check_taken(const struct source_table *table, const char *user, struct error *error);
