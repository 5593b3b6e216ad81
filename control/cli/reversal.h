/* Turns the home of `replicate` round. ESTRAIT and RSTRAIT give way to EBACK and RBACK, which have
 * the same parameters and trail name and each other's logins, or the reverse. */
#pragma once

#include "control/cli/cutover.h"

/* Refuses a set-up that cannot be turned round. */
bool reversal_check(struct course *course, struct error *error);
/* While the source is live: writes the new groups' parameters, and checks the target. */
bool reversal_plan(struct course *course, struct error *error);
/* While neither side takes writes: has the target keep its changes from now on. */
bool reversal_enrol(struct course *course, struct error *error);
/* Takes back what reversal_enrol has done, if anything. */
bool reversal_abandon(struct course *course, struct error *error);
/* From here on there is no way back, and reversal_complete finishes it after any crash. */
bool reversal_commit(struct course *course, struct error *error);
bool reversal_is_pending(struct home *home);
/* Replaces the groups if that is pending. It starts none. */
bool reversal_complete(struct home *home, struct error *error);

/* Whether the home runs from the target of its command line to the source. */
bool reversal_is_in_force(struct home *home);
