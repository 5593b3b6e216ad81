/* What surrounds a DDL statement on the target: looks taken before it, and the checks and repairs
 * that follow it. `facts` are a NOTE_DDL's. */
#pragma once

#include "drivers/postgres/connection.h"

/* Gives what effects_complete needs. */
PGresult *effects_foresee(struct connection *connection, const char *facts, bool cascades,
                          struct error *error);
/* Fails if the statement has dropped something that only the target had. Otherwise gives new
 * columns the source's computed default, and tables the source's replica identity. */
bool effects_complete(struct connection *connection, const char *facts, const PGresult *foreseen,
                      struct error *error);
/* Fills the materialized views that a load has left empty, for a statement that reads one. */
bool effects_populate_views(struct connection *connection, struct error *error);
/* Describes the session that most likely holds the lock that the statement needs. */
PGresult *effects_find_blocker(struct connection *connection, const char *facts,
                               struct error *error);
