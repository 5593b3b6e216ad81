/* GoldenGate's checkpoint table, for people and scripts to read. A Replicat copies its checkpoint
 * there in the transaction that moves it, and never reads it back, so dropping it loses nothing. */
#pragma once

#include "drivers/admin.h"
#include "drivers/postgres/apply/script.h"
#include "drivers/postgres/connection.h"

/* The comment by which such a table is told from a user's. */
#define CHECKPOINT_TABLE_MARK "Strait checkpoint table, version 1"

/* A zeroed struct has no table. */
struct checkpoint_table {
    const struct endpoint *target;
    char sql[1024];
};

/* The admin driver's checkpoint_table. */
bool checkpoint_table_manage(const struct endpoint *target, enum checkpoint_table_action action,
                             char created[CREATION_TIME_SIZE], struct error *error);

/* A table that the endpoint names and the target lacks is only warned of. */
bool checkpoint_table_open(struct checkpoint_table *copy, struct connection *connection,
                           const struct endpoint *target, struct error *error);
void checkpoint_table_save(const struct checkpoint_table *copy, struct script *script,
                           const struct mark *mark);
/* Deletes the group's row. */
bool checkpoint_table_forget(struct connection *connection, const struct endpoint *target,
                             struct error *error);
