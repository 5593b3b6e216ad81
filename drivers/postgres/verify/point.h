/* A point is a place in the trail at which the target holds what a snapshot of the source does.
 *
 * The Extract takes the snapshot, and writes NOTE_VERIFY_POINT before the first transaction that
 * the snapshot lacks. The Replicat commits there and asks for an advisory lock, which the
 * comparison's session took beforehand and lets go once it has a snapshot of its own. If that
 * session is gone, the Replicat goes straight on.
 *
 * Transactions do not always become visible in the order of their commit records. A point is
 * exact if its snapshot holds all transactions before the note and none after it. */
#pragma once

#include "dataplane/flow/outlet.h"
#include "drivers/postgres/connection.h"

#define POINT_NAME_SIZE 64
#define POINT_SAVEPOINT "point" /* rolling back to it frees locks and keeps the snapshot */

/* The Extract's side. */
struct point;

struct point *point_new(struct outlet *outlet);
/* Fails what waits in point_finish, now and later. */
void point_halt(struct point *point);
void point_free(struct point *point);

/* On the capturing thread: before each source transaction, and between transactions. */
bool point_admit(struct point *point, uint32_t xid, struct error *error);
bool point_advance(struct point *point, struct error *error);

/* Opens a transaction with the snapshot. ERROR_TRANSIENT with STATE_BUSY while another point is
 * being placed. The caller then makes the stream move on, and calls point_finish. */
bool point_start(struct point *point, struct connection *connection, const char *name,
                 struct error *error);
/* Waits until the stream has passed all that the snapshot holds. `*laggard` is 0 if the point is
 * exact, and otherwise the first transaction that became visible late. */
bool point_finish(struct point *point, uint32_t *laggard, struct error *error);

/* The Replicat's side. `owner` and `name` together name the lock. */

/* By the Replicat, with all before the note committed. */
bool point_pause(struct connection *connection, const char *owner, const char *name,
                 struct error *error);
/* By the comparison's session, outside a transaction. It gives up any earlier point. */
bool point_arm(struct connection *connection, const char *owner, const char *name,
               struct error *error);
/* Waits a second at most for the Replicat to pause. If it has, a transaction is open: with `hold`
 * one for writing, and the pause lasts until point_arm or the session's end; otherwise one with a
 * snapshot, and the pause is over. `after` is a source position past the point. */
bool point_await(struct connection *connection, const char *owner, const char *after, bool hold,
                 bool *arrived, struct error *error);
