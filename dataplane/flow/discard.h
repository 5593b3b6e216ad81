/* A discard file: the changes that a group has set aside, and why, for a person to read.
 * Entries gather in memory, and are written before the commit that passes over them, so a crash can
 * repeat an entry but not lose one. One thread uses it. */
#pragma once

#include "dataplane/trail/record.h"

#define DISCARD_FILES_KEPT 10

/* Set the first two members and zero the rest. */
struct discards {
    const char *path; /* NULL if discarded changes are not to be kept */
    size_t limit;
    struct buffer waiting;
};

/* Begins a new file, and keeps the old ones as PATH.1, PATH.2 and so on. */
bool discards_rotate(struct discards *discards, struct error *error);
/* `position` is that of the change's transaction. */
void discards_add(struct discards *discards, const struct record *change,
                  struct trail_position position, const struct error *cause);
/* Writes and syncs what waits, or fails and writes nothing if that would pass the limit. */
bool discards_flush(struct discards *discards, struct error *error);

/* Appends, say, "update public.orders (id=7)". */
void change_describe(struct buffer *out, const struct record *change);
