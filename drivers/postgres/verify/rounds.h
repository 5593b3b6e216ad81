/* Compares tables in rounds, each at a point of its own, until every table has its verdict. */
#pragma once

#include "drivers/postgres/verify/narrow.h"

struct trial {
    json_t *pair;
    const char *verdict; /* NULL while it is open */
    char reason[512];
    struct outcome outcome;
    int attempts;
    uint32_t laggard; /* of the last attempt's point */
    bool listed;      /* in the latest round */
};

/* Set the first two members and zero the rest. */
struct docket {
    const struct verify_job *job;
    struct sides *sides;
    struct trial *trials;
    size_t count;
    bool closed; /* to tables that it does not have */
};

/* Gives each table a verdict, apart from those that have been dropped meanwhile. */
bool rounds_run(struct docket *docket, struct error *error);
/* Has the next rounds compare it afresh. */
void rounds_reopen(struct trial *trial);
void rounds_free(struct docket *docket);
