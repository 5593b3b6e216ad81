/* A load's schema steps on the target. They wait in strait.steps, and each leaves that table in
 * the transaction that runs it. */
#pragma once

#include "drivers/postgres/apply/script.h"

/* Stores a NOTE_LOAD_STEP of the plan whose transaction starts at `plan`. */
void agenda_add(struct script *script, const char *owner, const struct record *note,
                struct trail_position plan);
/* Runs a phase's steps; those of the phase "index" belong to one table. What the target has
 * already is used as it stands, and its parts are skipped. */
bool agenda_run(struct connection *connection, const char *owner, const char *phase,
                const char *schema, const char *table, struct error *error);
/* Adds a step of the phase "validate" for the newest foreign key that is NOT VALID. An optional
 * one that fails is only logged. */
bool agenda_validate_later(struct connection *connection, const char *owner, bool optional,
                           struct error *error);
