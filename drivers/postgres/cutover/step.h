/* One step of drivers/cutover.h, on a connection that lasts as long as the step. */
#pragma once

#include "drivers/cutover.h"
#include "drivers/postgres/connection.h"

/* The most data in one reply. Its text is twice that, and has to fit in a request over a link. */
#define PIECE_LIMIT (2 * MIB)
/* The member that holds it. */
#define STEP_DATA "data"

struct step {
    struct connection *connection;
    const struct endpoint *endpoint;
    json_t *arguments;
    const char *text; /* the arguments but the data, as JSON, for a query's parameter */
};

/* Returns the reply, or NULL. */
typedef json_t *step_function(const struct step *step, struct error *error);

/* The reply of a step that has nothing to say. */
json_t *step_done(bool success);
/* The JSON in a result's first cell. Takes over the result, which may be NULL. */
json_t *step_reply(PGresult *result, struct error *error);
/* Runs the statements in a result's first column, and takes it over likewise. */
bool step_run_each(const struct step *step, PGresult *statements, struct error *error);
/* A table without a root, which borrows from the entry's "schema" and "name". */
struct table step_table(const json_t *entry);
#define step_note(notes, ...) step_note_owned(notes, memory_printf(__VA_ARGS__))
void step_note_owned(json_t *notes, char *note);

extern const struct cutover_driver postgres_cutover;
