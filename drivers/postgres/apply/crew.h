/* A Replicat's executors. That of the main session runs a script alone, after all before it. Under
 * a backlog, it and others with connections of their own run whole batches side by side, and
 * commit them in the order of their starts. One thread makes the calls, and may use the main
 * session itself while the crew is idle. */
#pragma once

#include "drivers/apply.h"
#include "drivers/postgres/peers/origin.h"

struct crew;

/* `origin` is the main session's, and is borrowed. Rings `bell` whenever a script ends. */
struct crew *crew_new(struct origin *origin, const struct apply_job *job, int bell);
void crew_free(struct crew *crew);

/* How many batches may run at once, for one that has the transaction which starts at `at`. */
size_t crew_width(struct crew *crew, struct trail_position at);

/* Where the next script to be started side by side will stand. */
struct standing {
    uint64_t turn;
    uint64_t ahead; /* how many of those just before it may be uncommitted when it starts */
};

struct standing crew_standing(struct crew *crew, size_t width);

/* Whether it has connections beside the main one. */
bool crew_is_hired(const struct crew *crew);
bool crew_is_busy(struct crew *crew);
/* Whether a script of that width would start at once. */
bool crew_has_room(struct crew *crew, size_t width);
/* Waits until it is idle. Fails, until crew_recover, with the error of the first failed script. */
bool crew_wait(struct crew *crew, struct error *error);
/* Starts the script, and leaves an empty one in its place. It first waits until fewer than `width`
 * are running. With a width above 1 the script is a whole transaction, and the main session has
 * none open. */
bool crew_start(struct crew *crew, struct script *script, size_t width, struct error *error);

/* The rest are for an idle crew. */

/* Of the failed command of a script that ran alone; NULL if it was one of several that failed. */
const struct blame *crew_blame(struct crew *crew);
/* Has scripts run alone until after `through`, and for a while. */
void crew_take_care(struct crew *crew, struct trail_position through);
/* Forgets the failure. */
void crew_recover(struct crew *crew);
/* The mark of the last commit. */
struct mark crew_committed(const struct crew *crew);
/* Whether that commit waited for its flush. One without rows always does. */
bool crew_is_flushed(const struct crew *crew);
/* Waits, then has all sessions drop their prepared statements. */
bool crew_deallocate(struct crew *crew, struct error *error);
/* Outside a transaction: closes the other connections, and gives up their origins. */
bool crew_dismiss(struct crew *crew, struct error *error);
/* The same, if they have long had nothing to do. */
bool crew_rest(struct crew *crew, struct error *error);
