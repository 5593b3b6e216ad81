/* What a comparison runs on a table. Both sides write the same SQL, each from its own shape:
 *
 *   relations  oid, schema, name, partitioned
 *   columns    name, key, and the built-in type and modifier to print it as, if not its own
 *   convert    whether text is hashed as UTF-8 and not as it is stored
 *
 * A row's place is the 64-bit hash of its key, so that ranges of keys mean the same under any
 * collation, and hold about as many rows each. A range is the first bits of a place. A request
 * with "ranges" and "known" (their number of bits) is about the rows in those ranges; "seek" may
 * list the values that their first key column has, for an index to find them by. */
#pragma once

#include "dataplane/base/request.h"
#include "drivers/postgres/connection.h"

#define PLACE_BITS 64
#define SHOWN_KEY_LENGTH 120

/* For each of "shapes", in the snapshot: {"sums": [[range, rows, checksum]]} by ranges of "bits"
 * bits, and at PLACE_BITS also the key and its first column; or {"fault": why}; or {"moved": true}
 * if the table was truncated or rewritten after the snapshot, which then sees it empty. */
json_t *queries_sum(struct connection *connection, json_t *request, struct error *error);
/* The rows of "shape", as a member for queries_patch. Fails if they are too large for a request. */
json_t *queries_read(struct connection *connection, json_t *request, struct error *error);
/* Replaces the rows of "shape" with "rows", and commits. */
json_t *queries_patch(struct connection *connection, json_t *request, struct error *error);
