/* Runs a statement on the target as the role that ran it on the source, so that nobody gains the
 * Replicat's privileges by it. A security definer function does that, because code that the
 * statement calls could undo a SET ROLE. */
#pragma once

#include "drivers/postgres/connection.h"

/* `facts` are a NOTE_DDL's. With `insist`, after a refusal: the role is lent the right to create
 * where the source let it create, and a source superuser's statement runs as the Replicat. The
 * caller has a savepoint to go back to on failure. */
bool guise_run(struct connection *connection, const char *statement, const char *facts, bool insist,
               struct error *error);
