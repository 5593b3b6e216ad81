/* Threads with connections of their own that write a load to the target: chunks of rows, each in
 * its own transaction, and then each table's indexes. One thread gives them work. */
#pragma once

#include "drivers/apply.h"
#include "drivers/postgres/apply/ledger.h"
#include "drivers/postgres/apply/route.h"

struct lanes;

struct chunk {
    const char *label, *sql; /* the table's name for messages, and its COPY statement */
    const struct record *rows;
    const struct route *route; /* NULL if the rows go to a staging table */
    /* Its name in strait.chunks, by which a chunk that comes again is skipped. */
    struct trail_position transaction;
    uint32_t part;
};

/* Rings `bell` each time that a piece of work ends. */
struct lanes *lanes_new(const struct apply_job *job, int bell);
/* Interrupts the work in hand. */
void lanes_free(struct lanes *lanes);

/* Copies the chunk, and waits for room. */
bool lanes_copy(struct lanes *lanes, const struct chunk *chunk, struct error *error);
/* Builds the table's indexes, on several lanes if it is `large`, and analyzes `relation`, unless
 * that is NULL. lanes_finished then gives `tag` back. */
void lanes_finish(struct lanes *lanes, const struct table *table, const char *relation, bool large,
                  void *tag);
void *lanes_finished(struct lanes *lanes);

bool lanes_have_chunks(struct lanes *lanes);
/* Waits for the chunks, and with `all` for the indexes too. */
bool lanes_wait(struct lanes *lanes, bool all, struct error *error);
/* Fails if a lane has. */
bool lanes_check(struct lanes *lanes, struct error *error);
