/* What a Replicat does for its administrator besides applying: it goes where it was told to, and
 * ends a one-time run. The applying thread makes the calls. */
#pragma once

#include "control/workers/worker.h"

/* Takes a special run's input from its parameters. Call it before the trail is opened. */
bool replicat_choose_input(struct worker *worker, struct error *error);
/* Carries out any order, by moving the target's checkpoint. Call it before the target is opened;
 * a stop ends it as ERROR_TRANSIENT. */
bool replicat_reposition(struct worker *worker, struct error *error);
/* With the trail dry at `read`: requests a stop if SPECIALRUN or END RUNTIME has run its course,
 * and otherwise shortens `*patience` to when it should be asked again. */
void replicat_stop_if_finished(struct worker *worker, const struct mark *read, int64_t *patience);
/* Refuses once the target has been promoted. */
bool replicat_may_run(struct worker *worker, struct error *error);
