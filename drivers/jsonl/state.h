/* A folder's checkpoint: the file .state, which is replaced once all that it counts is synced.
 * Whatever a file holds past the size recorded here is cut off at the next start. */
#pragma once

#include "dataplane/base/arena.h"
#include "drivers/driver.h"

#define EVENTS_PREFIX "events-"
#define LOAD_PREFIX ".load-"

/* A table being loaded. Its rows and changes wait in the file .load-NUMBER. */
struct pending_table {
    const char *schema, *name;
    uint64_t number; /* 0 until its rows begin */
    uint64_t size;
    struct buffer waiting; /* not stored: lines that are not yet in the file */
    bool unsynced;
};

/* A zeroed struct is empty. */
struct folder_state {
    struct arena arena;
    const char *folder;
    size_t file_limit;
    struct mark mark;
    uint64_t file, size; /* of the events */
    uint64_t last_load;
    struct pending_table *tables;
    size_t table_count;
};

/* Reads jsonl:FOLDER[?megabytes=N], and makes the folder. */
bool folder_open(struct folder_state *state, const char *connection, struct error *error);
/* Refuses the checkpoint of another group. Without one, the state stays empty. */
bool folder_read(struct folder_state *state, const struct endpoint *target, struct error *error);
bool folder_write(const struct folder_state *state, const struct endpoint *target,
                  struct error *error);
bool folder_has_events(const struct folder_state *state);
/* Removes the files of loads that the state does not list. */
void folder_sweep(const struct folder_state *state);
void folder_free(struct folder_state *state);
/* The caller frees it. */
char *folder_state_path(const struct folder_state *state);
