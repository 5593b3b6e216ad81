/* Decides what is compared with what. A pair is a target table and the source tables whose rows go
 * to it, as a JSON object:
 *
 *   table             the target's name, for people
 *   origins           the source's tables: oid, schema, name, root_schema, root_name
 *   skipped, fault    why it is not to be, or cannot be, compared; then nothing below is set
 *   loading, bytes    whether it is being loaded, and about how large it is
 *   key               the names of the columns that tell its rows apart
 *   source, target    each side's shape; see queries.h
 */
#pragma once

#include "drivers/postgres/schema.h"

/* On the source: {"offer": ...} with its replicated tables and their columns. */
json_t *pairs_offer(struct connection *connection, const struct endpoint *source,
                    struct error *error);
/* On the target: {"pairs": [...]} for the request's "offer". */
json_t *pairs_make(struct connection *connection, const struct endpoint *target, json_t *request,
                   struct error *error);
