/* A Replicat's unfinished loads: its rows of strait.loads, and the same in memory. Changes are
 * made on the connection at once, in its open transaction. */
#pragma once

#include "drivers/postgres/load/held.h"

/* See intake.h. */
enum load_state {
    LOAD_WAITING,
    LOAD_COPYING,
    LOAD_COPIED,
    LOAD_LIVE,
};

struct load {
    int64_t number;
    const struct table *table;
    enum load_state state;
    bool staged;
    int64_t bytes;  /* on the source */
    char stage[40]; /* the table that it is staged in */
    const char *source_id, *snapshot;
    struct table_counters *counters;
    struct held held;
};

/* Set the first three members and zero the rest. Loads live until roster_free. */
struct roster {
    const struct apply_job *job;
    struct connection *connection;
    const char *owner;

    struct arena arena;
    struct map loads;
    struct buffer scratch;
    size_t count; /* of those that are not live */
};

bool roster_read(struct roster *roster, struct error *error);
/* Leaves it empty and usable. */
void roster_free(struct roster *roster);

/* By the table's names; NULL if it is live. */
struct load *roster_find(struct roster *roster, const struct table *table);
struct load *roster_next(const struct roster *roster, size_t *place);

/* Makes a note's table, which is live, a waiting one. */
struct load *roster_enter(struct roster *roster, const struct record *note, bool staged,
                          struct error *error);
bool roster_move(struct roster *roster, struct load *load, enum load_state state,
                 const struct table *table, const char *snapshot, struct error *error);
bool roster_remove(struct roster *roster, struct load *load, struct error *error);
/* Makes the table a waiting, staged one, whatever it was. */
bool roster_suspend(struct roster *roster, const struct record *note, struct error *error);
