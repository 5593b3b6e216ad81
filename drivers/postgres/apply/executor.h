/* A thread that runs one script on the target while its owner builds the next. The owner may use
 * the connection itself while the executor is idle. */
#pragma once

#include "drivers/apply.h"
#include "drivers/postgres/apply/script.h"
#include "drivers/postgres/apply/turns.h"

struct executor;

/* Rings `bell` each time that it becomes idle. */
struct executor *executor_new(struct connection *connection, const struct apply_job *job,
                              struct turns *turns, int bell);
void executor_free(struct executor *executor);

bool executor_is_busy(struct executor *executor);
/* Waits until it is idle. Fails, until executor_recover, once a script has failed. One that
 * had a turn has then been rolled back. */
bool executor_wait(struct executor *executor, struct error *error);
/* Waits, then starts the script, and leaves an empty one in its place. */
bool executor_start(struct executor *executor, struct script *script, struct error *error);

/* Of the failed script's failed command, while idle; NULL if no script has failed. */
const struct blame *executor_blame(const struct executor *executor);
/* Forgets the failure. */
void executor_recover(struct executor *executor);
/* Waits, then drops all of the session's prepared statements. */
bool executor_deallocate(struct executor *executor, struct error *error);
