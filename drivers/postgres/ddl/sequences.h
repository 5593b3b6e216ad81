/* Sequences, which logical decoding does not report. The source's are read every few seconds and
 * sent as notes, and the target's also keep ahead of the keys in each batch. */
#pragma once

#include "drivers/driver.h"
#include "drivers/postgres/apply/script.h"
#include "drivers/postgres/load/parcel.h"

/* Each sequence `s`, with its relation `c` in `n`, and the table `t` in `tn` that owns it, if any.
 */
#define SEQUENCES_WITH_TABLES                                                                          \
    " FROM pg_sequence s JOIN pg_class c ON c.oid = s.seqrelid"                                        \
    " JOIN pg_namespace n ON n.oid = c.relnamespace"                                                   \
    " LEFT JOIN pg_depend d ON d.classid = 'pg_class'::regclass AND d.objid = c.oid"                   \
    "   AND d.refclassid = 'pg_class'::regclass AND d.deptype IN ('a', 'i')"                           \
    " LEFT JOIN pg_class t ON t.oid = d.refobjid LEFT JOIN pg_namespace tn ON tn.oid = t.relnamespace" \
    " WHERE c.relpersistence <> 't' AND n.nspname <> 'strait'"

/* For a row of such a query that has "table_schema" and "table_name". */
bool sequence_is_followed(const struct endpoint *source, const PGresult *rows, int row);

/* The values that were last sent. A zeroed struct is empty. */
struct sequence_watch {
    PGresult *last;
};

/* Gives a NOTE_SEQUENCES of those that have moved, or with `all` of every one; NULL for none. */
bool sequences_read(struct sequence_watch *watch, struct connection *connection,
                    const struct endpoint *source, bool all, struct parcel **parcel,
                    struct error *error);
void sequence_watch_free(struct sequence_watch *watch);

/* Adds the statement that applies a NOTE_SEQUENCES. */
void sequences_apply(struct script *script, const struct record *note);
/* Adds one that moves the sequences behind the route's columns past the keys of these inserts. */
void sequences_pass(struct script *script, const struct route *route,
                    const struct net_change *inserts, size_t count);
