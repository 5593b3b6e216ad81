/* What the threads of a load share: the tables that wait, and the parcels on their way to the
 * capturing thread. `lock` guards everything after it, and `changed` announces any change. */
#pragma once

#include "drivers/capture.h"
#include "drivers/postgres/capture/state.h"
#include "drivers/postgres/load/parcel.h"

#include <pthread.h>

struct board {
    const struct capture_job *job;
    struct stop *halt; /* ends the threads, and their waits for the source */
    int bell;          /* wakes the capturing thread */

    pthread_mutex_t lock;
    pthread_cond_t changed;
    struct source_state state;
    struct parcel *queue;
    size_t queued_rows;
    struct share *shares; /* tables whose ranges other copiers may take */
    uint64_t attempts;
    int64_t rate_clock; /* when the rate limit next lets a copier go on */
    size_t copying;     /* copiers at work */
    struct error failure;
};

/* Takes over `state`. */
void board_open(struct board *board, const struct capture_job *job, struct source_state *state);
void board_close(struct board *board);
void board_halt(struct board *board);
/* How many copiers may work at once, which can change at any time. */
size_t board_parallelism(const struct board *board);
/* Records the first failure, which ends the capture. */
void board_fail(struct board *board, const struct error *failure);

/* Takes over the parcel. Rows wait for room in the queue; with `wait`, any parcel waits until it
 * has been written. Fails once halted. */
bool board_post(struct board *board, struct parcel *parcel, bool wait, struct error *error);
/* The next parcel, or NULL. Without `rows`, rows stay queued, with the end notes behind them. */
struct parcel *board_collect(struct board *board, bool rows);
/* Wakes the threads that wait for room, and the one that waits on `written` unless it is NULL. */
void board_written(struct board *board, bool *written);

/* Whether that attempt at a table's load is still the one that counts. */
bool board_is_current(struct board *board, Oid oid, uint64_t attempt);

/* These need the lock. */
struct pending_load *board_find(struct board *board, Oid oid);
bool board_save(struct board *board, struct error *error);
