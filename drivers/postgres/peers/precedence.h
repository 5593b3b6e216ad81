/* Keeps DDL in its place among the changes of three or more peers, which reach each by several
 * trails. A NOTE_AFTER names a position in another peer's log, and its transaction waits until the
 * target has all before that. An Extract writes one in three places:
 *
 *   before its own database's DDL, for all that the Replicats there had applied (triggers.sql);
 *   where a Replicat there has applied DDL, which that announces in strait.corrections;
 *   where it opens a table that a load has brought, likewise (watch.sql).
 *
 * The waits form no cycle: each is for transactions that committed before the note's did, and a
 * Replicat commits all that precedes a transaction before it waits for it. */
#pragma once

#include "dataplane/flow/outlet.h"
#include "drivers/postgres/apply/ledger.h"

/* For a Replicat, after a transaction with DDL, which the ledger has passed. */
void precedence_announce(const struct ledger *ledger, struct script *script);

/* For an Extract: the milestone that a row of strait.corrections announces, or NULL. The row is
 * given as a stamp's note. */
const char *precedence_announced(const struct record *row);
/* Such a milestone is needless in a transaction that is not left out, which carries the DDL. */
bool precedence_is_of_ddl(const struct record *row);
/* A milestone is a hop, a space and a position. */
bool precedence_add_note(struct outlet *outlet, const char *milestone, struct error *error);

struct laggard {
    char name[64]; /* empty if there is none */
};

/* For a Replicat at the note: finds the one that has yet to bring what it names. A transaction may
 * be open. */
bool precedence_find_laggard(struct connection *connection, const struct record *note,
                             struct laggard *laggard, struct error *error);
