/* What a Replicat keeps in the target: its checkpoint, and the state of its loads. Every row
 * belongs to one owner. */
#pragma once

#include "drivers/apply.h"
#include "drivers/postgres/apply/checkpoint_table.h"
#include "drivers/postgres/apply/script.h"
#include "drivers/postgres/peers/origin.h"

struct ledger {
    struct owner_name owner;
    bool installed; /* nothing is added to the target until there is something to apply */
    struct mark checkpoint;
    struct portion portion;
    /* For precedence.h: the trail's Extract, and a position just after the last of its source's
     * transactions or loads, which heartbeats do not move. Where empty, the stored ones stand. */
    struct hop hop;
    struct position_text passed;
    char encoding[16];
    struct checkpoint_table copy;
};

/* Connects for applying changes or, with `bulk`, for loading. Sets `*replica` unless the user may
 * not take the replica role. */
struct connection *target_connect(const struct endpoint *target, const struct stop *stop, bool bulk,
                                  bool *replica, struct error *error);
/* Connects for loading beside a Replicat's main session, so that what it writes has an origin. */
struct connection *target_connect_helper(const struct endpoint *target, const struct stop *stop,
                                         struct error *error);

/* Waits until no earlier session of this owner is left that could still commit, then reads. */
bool ledger_open(struct ledger *ledger, struct connection *connection,
                 const struct endpoint *target, struct error *error);
bool ledger_install(struct ledger *ledger, struct connection *connection, struct error *error);
/* After a rollback: forgets what was not committed. */
bool ledger_roll_back(struct ledger *ledger, struct connection *connection, struct error *error);
/* After a transaction that came by `path`, and ends at `end`. */
void ledger_pass(struct ledger *ledger, const char *path, uint64_t xid, const struct mark *end);
/* After one that ends a table's load. */
void ledger_pass_load(struct ledger *ledger, const struct mark *end);
/* Adds the statement that moves the checkpoint, and stores the portion. */
void ledger_save(struct ledger *ledger, struct script *script, const struct mark *mark);
/* Moves it at once. */
bool ledger_move(struct ledger *ledger, struct connection *connection, const struct mark *mark,
                 struct error *error);
bool ledger_remove(const struct endpoint *target, struct error *error);
