/* Chooses the part of a dump that some tables need, and turns it into a load's steps. */
#pragma once

#include "dataplane/base/map.h"
#include "drivers/postgres/load/dump.h"
#include "drivers/postgres/load/parcel.h"

/* Adds NOTE_LOAD_STEPs for the tables in `loaded` (source_tables by OID), what they depend on and
 * what belongs to them. With `whole`, also for all else in the schemas that it takes whole.
 * The other tables in `published` are taken to be on the target. */
void steps_add(struct parcel *parcel, const struct dump *dump, const struct map *loaded,
               const struct map *published, const struct selection *whole);
/* Adds a step that comes before the rows. */
void steps_add_statement(struct parcel *parcel, const char *label, const char *sql);
