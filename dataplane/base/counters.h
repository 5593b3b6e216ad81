/* A group's counters and status, in a mapped file that outlives the process. The group's threads
 * write; any process may read, at no cost to the writer. */
#pragma once

#include "dataplane/base/mark.h"

/* X(identifier, name, is a running total rather than a level, meaning) */
#define COUNTER_LIST(X)                                                                            \
    X(TRANSACTIONS, "transactions", true, "Source transactions handled")                           \
    X(ROWS, "rows", true, "Row changes handled")                                                   \
    X(CHANGE_BYTES, "change_bytes", true, "Bytes of change records, before compression")           \
    X(TRAIL_BYTES, "trail_bytes", true, "Trail bytes written, sent or read")                       \
    X(BATCHES, "batches", true, "Target transactions committed")                                   \
    X(APPLIED_ROWS, "applied_rows", true, "Rows written to the target after folding")              \
    X(REPLAYS, "replays", true, "Batches rolled back and applied again in source order")           \
    X(SYNCS, "syncs", true, "Trail fsync calls")                                                   \
    X(SYNC_TIME, "sync_microseconds", true, "Time spent writing and syncing the trail")            \
    X(RECONNECTS, "reconnects", true, "Times a connection was lost")                               \
    X(LAG, "lag_microseconds", false, "Age of the last transaction when this stage finished it")   \
    X(SOURCE_HELD, "source_held_bytes", false, "Log bytes that the source keeps for this group")   \
    X(LOAD_TABLES, "load_tables", false, "Tables in the current load")                             \
    X(LOAD_TABLES_DONE, "load_tables_done", false, "Tables of the load that are finished")         \
    X(LOAD_BYTES, "load_bytes", false, "Size of the load's tables on the source")                  \
    X(LOAD_BYTES_DONE, "load_bytes_done", false, "The part of load_bytes that is copied")          \
    X(LOAD_ROWS, "load_rows", true, "Rows copied by loads")

enum counter {
#define X(identifier, name, total, meaning) COUNTER_##identifier,
    COUNTER_LIST(X)
#undef X
    COUNTER_COUNT
};

enum table_counter {
    TABLE_INSERTS,
    TABLE_UPDATES,
    TABLE_DELETES,
    TABLE_TRUNCATES,
    TABLE_DISCARDS,
    TABLE_LOADED_ROWS,
    TABLE_LOADING, /* 1 while the table is being loaded or reloaded */
    TABLE_COUNTER_COUNT,
};

struct table_counters {
    char source[132], target[132];
    _Atomic uint64_t values[TABLE_COUNTER_COUNT];
};

enum group_phase {
    GROUP_STOPPED,
    GROUP_STARTING, /* alive, and not yet connected */
    GROUP_RUNNING,
    GROUP_RETRYING, /* alive, and waiting out the lost connection or full disk in `error` */
    GROUP_ABENDED,  /* stopped by `error` */
};

/* How far the targets behind a trail have come. */
struct progress {
    struct mark applied;  /* committed and flushed by the slowest target */
    bool loading;         /* a load is unfinished at `applied`, its indexes included */
    struct error failure; /* why a group on the way has abended, if one has */
};

struct group_status {
    enum group_phase phase;
    int32_t pid;
    int64_t started, updated; /* wall clock */
    bool has_run;             /* it has been GROUP_RUNNING since `started` */
    /* This stage's own work: fsynced by an Extract or collector, acknowledged to a pump,
     * committed by a Replicat. */
    struct mark done;
    struct mark first; /* `done` as this run began */
    /* A Replicat's own progress, or what a pump last heard from its collector. An Extract sets
     * only `loading`. */
    struct progress progress;
    char activity[256]; /* what it is doing or waiting for, if that is worth a line */
    struct error error;
};

struct counters;

/* For the group itself, which holds the group's lock. Earlier values are kept. */
struct counters *counters_create(const char *path, struct error *error);
/* For readers. ERROR_MISSING if the group has never run. */
struct counters *counters_attach(const char *path, struct error *error);
void counters_close(struct counters *counters);

/* These two accept NULL and then do nothing. */
void counters_add(struct counters *counters, enum counter counter, uint64_t amount);
void counters_set(struct counters *counters, enum counter counter, uint64_t value);
/* Zeroes the progress of a load, as a new one starts. */
void counters_reset_load(struct counters *counters);
uint64_t counters_get(const struct counters *counters, enum counter counter);

/* Finds or adds a table's counters, which stay in place until counters_close. Never NULL. */
struct table_counters *counters_table(struct counters *counters, const char *source,
                                      const char *target);
/* NULL past the last table. */
const struct table_counters *counters_table_at(const struct counters *counters, size_t place);

/* A draft of the status, locked against this process's other threads until counters_publish
 * stamps `updated` and shows it to readers at once. */
struct group_status *counters_edit(struct counters *counters);
void counters_publish(struct counters *counters);
void counters_status(const struct counters *counters, struct group_status *status);
/* Sets `activity` alone; "%s" with "" clears it. */
void counters_activity(struct counters *counters, const char *format, ...) PRINTF_LIKE(2, 3);
