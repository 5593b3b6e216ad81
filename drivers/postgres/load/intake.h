/* The target's side of loads. A table goes through these states, kept in strait.loads:
 *
 *   waiting  planned; its changes are dropped, since its snapshot will hold them
 *   copying  its rows go to the lanes, and its changes are held
 *   copied   a lane builds its indexes, and its changes are held
 *
 * It then gets the held changes that its snapshot lacked, and is live. A table that has rows
 * already is staged: copied beside itself, and swapped in with those changes. */
#pragma once

#include "drivers/postgres/apply/batch.h"
#include "drivers/postgres/apply/ledger.h"

struct intake_options {
    const struct apply_job *job;
    struct connection *connection;
    struct batch *batch;
    struct ledger *ledger;
    int bell; /* rung when intake_advance has something to do */
};

struct intake;

/* Reads the owner's loads, outside a transaction. */
struct intake *intake_open(const struct intake_options *options, struct error *error);
void intake_close(struct intake *intake);

/* Takes a note or rows, and a change if its table is not live; `*taken` says whether it did. */
bool intake_add(struct intake *intake, const struct record *record, uint64_t xid,
                const struct mark *start, bool *taken, struct error *error);
/* Between transactions: makes finished tables live. */
bool intake_advance(struct intake *intake, const struct mark *mark, struct error *error);

/* Before DDL: waits until the lanes have nothing in hand. */
bool intake_quiesce(struct intake *intake, const struct mark *mark, struct error *error);
/* Then, with the batch settled: builds now what would be built after the rows. */
bool intake_hurry(struct intake *intake, struct error *error);

bool intake_is_loading(const struct intake *intake);
/* Whether it would take a change to the table. */
bool intake_holds(struct intake *intake, const struct table *table);
/* Whether the batch must commit, and intake_committed run, before the next transaction. */
bool intake_needs_commit(const struct intake *intake);
/* Whether that can wait for more of Strait's own transactions, so that small tables share commits.
 */
bool intake_can_wait(const struct intake *intake);
/* Whether rows are on their way that a commit would have to wait for. */
bool intake_has_chunks(const struct intake *intake);
/* Waits for those rows, and adds what belongs with the checkpoint to the batch. */
bool intake_prepare_commit(struct intake *intake, const struct mark *mark, struct error *error);
/* With nothing uncommitted: does what the committed notes ask for. */
bool intake_committed(struct intake *intake, struct error *error);

/* Outside a transaction: drops the table's changes from the checkpoint on, until its next load. */
bool intake_suspend(struct intake *intake, const struct record *plan, struct error *error);
