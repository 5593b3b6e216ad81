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
    X(PARALLEL_BATCHES, "parallel_batches", true, "Those of them that APPLY_PARALLELISM has run")  \
    X(APPLIED_ROWS, "applied_rows", true, "Rows written to the target after folding")              \
    X(REPLAYS, "replays", true, "Batches rolled back and applied again in source order")           \
    X(SYNCS, "syncs", true, "Trail fsync calls")                                                   \
    X(SYNC_TIME, "sync_microseconds", true, "Time spent writing and syncing the trail")            \
    X(RECONNECTS, "reconnects", true, "Times a connection was lost")                               \
    X(LAG, "lag_microseconds", false, "Age of the last transaction when this stage finished it")   \
    X(SOURCE_HELD, "source_held_bytes", false, "Log bytes that the source keeps for this group")   \
    X(SOURCE_TIME, "source_time_microseconds", false, "Source clock at the last finished work")    \
    X(CLOCK_OFFSET, "clock_offset_microseconds", false, "This host's clock less the source's")     \
    X(TARGET_TIME, "target_microseconds", true, "Time spent waiting for the target's statements")  \
    X(TARGET_SINCE, "target_since_microseconds", false, "When the batch in hand was sent, or 0")   \
    X(LOOP_TIME, "loop_microseconds", true, "CPU time of the group's loop")                        \
    X(CYCLES, "cycles", true, "CPU cycles of the loop, where the CPU counts them")                 \
    X(INSTRUCTIONS, "instructions", true, "Instructions of the loop, where the CPU counts them")   \
    X(PACKETS_SENT, "packets_sent", true, "Packets sent on the link")                              \
    X(PACKETS_RECEIVED, "packets_received", true, "Packets received on the link")                  \
    X(LOSSES, "losses", true, "TCP segments sent again, or episodes of loss on QUIC")              \
    X(ROUND_TRIP, "round_trip_microseconds", false, "The link's smoothed round trip")              \
    X(BANDWIDTH, "bandwidth_cap_bytes", false, "What a pump may send in a second, or 0")           \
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

enum histogram {
    HISTOGRAM_LAG,  /* COUNTER_LAG, each time that it is set */
    HISTOGRAM_SYNC, /* each write and fsync of the trail */
    HISTOGRAM_COUNT,
};

#define HISTOGRAM_BUCKETS 20
/* Each bucket's greatest duration. The last is INT64_MAX. */
extern const int64_t histogram_bounds[HISTOGRAM_BUCKETS];

struct histogram_values {
    uint64_t counts[HISTOGRAM_BUCKETS];
    uint64_t sum;
};

/* What `strait tune` can overrule while a group runs; control/workers/tuning.c declares them. */
enum setting {
    SETTING_BATCH,
    SETTING_APPLIERS,
    SETTING_COMPRESSION,
    SETTING_READERS,
    SETTING_WRITERS,
    SETTING_LOAD_RATE,
    SETTING_LOAD_BUDGET,
    SETTING_SOURCE_POLL,
    SETTING_BANDWIDTH,
    SETTING_PORT_POLL,
    SETTING_COUNT,
};

#define SETTING_UNSET (-1)

enum table_counter {
    TABLE_INSERTS,
    TABLE_UPDATES,
    TABLE_DELETES,
    TABLE_TRUNCATES,
    TABLE_DISCARDS,
    TABLE_LOADED_ROWS,
    TABLE_TRANSACTIONS, /* that changed it */
    TABLE_BYTES,        /* of the values in its changes */
    TABLE_LOADING,      /* 1 while the table is being loaded or reloaded */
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
    struct mark applied; /* committed and flushed by the slowest target */
    bool loading;        /* a load is unfinished at `applied`, its indexes included */
    /* Why a group on the way has abended; or else, with ERROR_TRANSIENT, that one is retrying or
     * stopped. */
    struct error failure;
};

static inline bool progress_has_abend(const struct progress *progress) {
    return progress->failure.code != ERROR_NONE && progress->failure.code != ERROR_TRANSIENT;
}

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
    bool disk_full;     /* its trail's writer waits for room, on a thread of its own */
    struct error error;
};

/* Turns a copy of a status with `disk_full` into GROUP_RETRYING with its cause, and tells whether
 * it has. */
bool group_status_show_full_disk(struct group_status *status);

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

/* Those that follow accept NULL, except for the readers of what is in the file. */
void counters_observe(struct counters *counters, enum histogram histogram, int64_t duration);
void counters_histogram(const struct counters *counters, enum histogram histogram,
                        struct histogram_values *values);

/* The source's clock read `source` at some moment between `before` and `after` on this host's. */
void counters_compare_clocks(struct counters *counters, int64_t before, int64_t source,
                             int64_t after);
/* What the source's clock reads now. */
int64_t counters_source_clock(const struct counters *counters);
/* The stage has finished all up to `time` on the source's clock, unless that is 0. */
void counters_note_lag(struct counters *counters, int64_t time);

void counters_tune(struct counters *counters, enum setting setting, int64_t value);
/* The tuned value, or `configured` if there is none. Cheap enough for each row. */
int64_t counters_setting(const struct counters *counters, enum setting setting, int64_t configured);

/* Records why the calling thread runs where it does. */
void counters_place(struct counters *counters, const char *reason);
/* Copies the reason that a thread has recorded; false if it has none. */
bool counters_placement(const struct counters *counters, int thread, char *reason, size_t size);
