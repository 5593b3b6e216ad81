/* Finds a source partition's rows in a target that is laid out differently. */
#pragma once

#include "dataplane/trail/record.h"

/* Goes before a bound that may have moved since the change was made. */
#define BOUND_IN_DOUBT "doubtful: "

/* A PL/pgSQL statement that runs `sql` with a WHERE clause for them. The caller frees it. */
char *bound_restrict_sql(const char *sql, const struct table *partition);
