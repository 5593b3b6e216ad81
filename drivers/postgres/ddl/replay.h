/* Applies a NOTE_DDL in the Replicat's open transaction. */
#pragma once

#include "drivers/postgres/load/intake.h"

struct ddl_replay {
    const struct apply_job *job;
    struct connection *connection;
    struct batch *batch;
    struct intake *intake;
    const struct mark *start; /* of the transaction */
};

bool ddl_replay(const struct ddl_replay *replay, const struct record *note, struct error *error);
