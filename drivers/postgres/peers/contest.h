/* LATESTWINS in a batch. Changes and their stamps go to the session's own tables (contest.sql,
 * corrections.sql), and are decided together, a table at a time, before the commit. */
#pragma once

#include "drivers/driver.h"
#include "drivers/postgres/apply/script.h"

/* Zero it, and set `script`. */
struct contest {
    struct script *script;
    struct arena arena; /* holds the entrants */
    struct entrant *entrants;
    size_t entrant_count;
    struct arena waiting; /* holds the stamps that are not in the script yet */
    struct net_change *stamps;
    size_t stamp_count;
    bool stamped; /* since the last decision */
    int64_t purged_at;
};

/* Prepares a Replicat's main session, or mends it once DDL has been replayed in it. */
bool contest_install(struct connection *connection, struct error *error);
/* Gives the remedy for a conflict that has stopped a Replicat. Returns false. */
bool contest_advise(const struct endpoint *target, struct error *error);
/* With LATESTWINS, puts the rows that other peers have changed last into a reload's stage, so that
 * they stay. */
bool contest_spare(struct connection *connection, const struct route *route, const char *stage,
                   struct error *error);
void contest_free(struct contest *contest);
/* Forgets what is undecided, after a rollback. */
void contest_reset(struct contest *contest);

/* Adds what a note other than a stamp calls for, before the note itself is acted on. */
void contest_heed(struct script *script, const struct record *note);
void contest_add_stamp(struct contest *contest, const struct record *note);
/* Changes with whole rows. A delete takes their old rows, and the others their new ones. They
 * arrive by their `order`, since the last one counts where keys are spelt in several ways. */
void contest_add_rows(struct contest *contest, const struct route *route, struct net_changes net);
void contest_add_truncate(struct contest *contest, const struct route *route);
/* Moves the waiting stamps into the script. */
void contest_flush(struct contest *contest);
/* Applies the winners. No source statement may be under way. */
void contest_decide(struct contest *contest);
