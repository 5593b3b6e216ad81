/* The target transaction being built: changes go into their routes' folds, folds into a script,
 * and scripts to the crew. */
#pragma once

#include "drivers/postgres/apply/commands.h"
#include "drivers/postgres/apply/crew.h"
#include "drivers/postgres/peers/lineage.h"

struct batch;

struct batch *batch_new(struct connection *connection, struct crew *crew,
                        const struct apply_job *job, bool replica);
/* The crew must be idle. */
void batch_free(struct batch *batch);

/* For an empty batch: how many may run at once. */
void batch_set_width(struct batch *batch, size_t width);
/* The same for this batch, which is 1 once it holds or has done something that needs all before it
 * to be committed. */
size_t batch_width(const struct batch *batch);
void batch_go_alone(struct batch *batch);

/* An insert, update, delete or truncate of the transaction that starts at `start`. */
bool batch_add(struct batch *batch, const struct record *change, const struct mark *start,
               struct error *error);
/* With LATESTWINS, records go through it first. It is forgotten with the routes. */
struct lineage *batch_lineage(struct batch *batch);
/* With LATESTWINS, is shown each record of the trail next, and takes stamps and truncates. */
bool batch_contest(struct batch *batch, const struct record *record, bool *taken,
                   struct error *error);
/* Ends a source transaction. */
void batch_end_transaction(struct batch *batch);
struct route *batch_route(struct batch *batch, const struct table *table, struct error *error);
/* SQL that deletes the rows of a table from where its route leads. The caller frees it. */
char *batch_delete_sql(struct batch *batch, const struct table *table, struct error *error);
/* For commands that need not be in order with the folded changes. */
struct script *batch_script(struct batch *batch);

bool batch_is_empty(const struct batch *batch);
/* Whether it has its size, or the changes that GROUPTRANSOPS asks for. */
bool batch_is_full(const struct batch *batch);
/* Whether it is worth a connection of its own before it is full. */
bool batch_is_worth_sharing(const struct batch *batch);
/* The memory that it holds. */
size_t batch_size(const struct batch *batch);
/* Starts all that it holds, and leaves the transaction open. */
bool batch_send(struct batch *batch, struct error *error);
/* Sends and waits. The caller may then use the connection, inside the transaction. */
bool batch_settle(struct batch *batch, struct error *error);
/* Starts all that it holds, and then the commit; beside earlier batches if it may. */
bool batch_commit(struct batch *batch, const struct mark *mark, bool loading, struct error *error);
/* What is added between these two is applied under a savepoint; see apply_driver. */
bool batch_start_attempt(struct batch *batch, struct error *error);
bool batch_end_attempt(struct batch *batch, bool keep, struct error *error);
/* Drops all since the last commit. The crew must be idle. */
bool batch_roll_back(struct batch *batch, struct error *error);
/* After the target's catalog has changed, when the batch holds no changes. */
bool batch_forget_routes(struct batch *batch, struct error *error);
/* The same for one table, after its indexes have changed. */
void batch_forget_table(struct batch *batch, const struct table *table);
