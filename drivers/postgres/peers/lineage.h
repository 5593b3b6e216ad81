/* Changes that a peer made before it had run DDL that the target has run.
 *
 * Each peer records what DDL does to its tables (lineage.sql), and acknowledges in its own trail
 * each command of another's that it has run. Until that comes, a Replicat gives its source's
 * changes the form that the DDL will give them there. Where it cannot be exact, the outcome here is
 * sent back (corrections.sql), and where it cannot know, it stops and asks. */
#pragma once

#include "dataplane/trail/catalog.h"
#include "drivers/postgres/apply/crew.h"

/* For the thread that builds batches. Zero it, and set the first three. */
struct lineage {
    struct connection *connection;
    struct crew *crew;
    struct catalog *catalog;

    struct arena arena;
    const char *version;    /* of what has been read from the target, or NULL */
    bool relied_on;         /* since it was last confirmed */
    struct map heirs;       /* by a table's former name, as a stamp gives it */
    struct map successions; /* by a definition's number */
    struct arena scratch;   /* for one record */
    struct record translated;
};

/* Frees what has been read, which is read again when it is needed. */
void lineage_forget(struct lineage *lineage);
/* May point `*record` at a translation, which lasts until the next call, or at NULL if its table
 * has been dropped. */
bool lineage_translate(struct lineage *lineage, const struct record **record, struct error *error);
/* Adds a statement that makes the Replicat give way if DDL has run since the target was read. It
 * must follow the writes, whose locks hold off any more. */
void lineage_confirm(struct lineage *lineage, struct script *script);
/* Whether such DDL may be why a statement has failed. Rolls the transaction back. */
bool lineage_is_outdated(struct lineage *lineage);

/* After a DDL note has been dealt with. Reports it if it has crossed other DDL on a table. */
bool lineage_record(struct connection *connection, const struct record *note, struct error *error);
/* At the end of its transaction, after precedence_announce. */
void lineage_acknowledge(struct script *script);
/* For an Extract that has just made its slot: acknowledges what came before. */
bool lineage_introduce(struct connection *connection, const struct endpoint *source,
                       struct error *error);

/* Both are for a stamp's note. */
bool lineage_is_acknowledgement(const struct record *note);
void lineage_take_acknowledgement(struct script *script, const struct record *note);
