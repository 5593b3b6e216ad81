/* What an Extract remembers of its source between runs, in a versioned JSON file. */
#pragma once

#include "drivers/postgres/capture/tables.h"

#include <jansson.h>

enum load_reason {
    LOAD_FIRST,  /* part of the initial load */
    LOAD_ADDED,  /* found or selected later */
    LOAD_RELOAD, /* replaces the target's rows */
    LOAD_AGAIN,  /* after DDL: replaces them, if it has any */
    LOAD_GAP,    /* a reload, because it was out of the publication for a while */
};

/* A table whose load has not reached the trail in full. */
struct pending_load {
    Oid oid;
    enum load_reason reason;
    bool planned; /* its plan is in the trail */
    char schema[256], name[256];
    /* Not stored. */
    int64_t bytes;
    bool taken;       /* by a copier */
    bool ended;       /* its last note is on its way into the trail */
    bool interrupted; /* by DDL, and ended unless it is resumed */
    uint64_t attempt; /* parcels of any other attempt are void */
};

struct source_state {
    bool ready;          /* false while the first start may have left the source half set up */
    bool schema_pending; /* the initial load's plan is not in the trail yet */
    char system[24];
    int64_t timeline, database, publication;
    int64_t revision; /* of the publications, at the last look */
    uint64_t start;   /* where the slot began */
    Oid horizon;      /* tables with a higher OID are new since the last look */
    struct pending_load *loads;
    size_t load_count;
    /* Each table's row in pg_publication_rel, where no event trigger reports a new one. Both are
     * OIDs. It may be NULL. */
    json_t *entries;
};

/* A missing file gives a zeroed state. */
bool source_state_read(const char *path, struct source_state *state, struct error *error);
bool source_state_write(const char *path, const struct source_state *state, struct error *error);
struct pending_load *source_state_add_load(struct source_state *state, Oid oid,
                                           const struct table *table, enum load_reason reason);
/* Whether the table has been published anew since its entry was noted. */
bool source_state_has_gap(const struct source_state *state, const struct source_table *table);
/* Makes that so, until its entry is noted again. */
void source_state_note_gap(struct source_state *state, const struct source_table *table);
/* These two tell whether they have changed anything. */
bool source_state_note_entry(struct source_state *state, const struct source_table *table);
bool source_state_keep_entries(struct source_state *state, const struct source_tables *tables);
void source_state_free(struct source_state *state);
