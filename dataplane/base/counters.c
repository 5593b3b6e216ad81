/* The file is a fixed head and an array of tables that only grows. Every process maps room for the
 * largest array at once, so entries never move, and the writer allocates disk blocks before it
 * touches a page, so a full disk cannot fault it.
 *
 * The status has two copies. The writer fills the one that readers are not using and then raises
 * `sequence`, so a writer killed at any instant leaves a whole status behind. */
#include "dataplane/base/counters.h"

#include "dataplane/base/arena.h"
#include "dataplane/base/clock.h"
#include "dataplane/base/file.h"
#include "dataplane/base/map.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#define COUNTERS_VERSION 1
#define TABLE_LIMIT ((size_t)256 * 1024)
#define TABLES_PER_GROWTH 64
#define PLACE_LIMIT 16

/* clang-format off */
const int64_t histogram_bounds[HISTOGRAM_BUCKETS] = {
    100, 250, 500, 1000, 2500, 5000, 10000, 25000, 50000, 100000, 250000, 500000,
    SECOND, 5 * SECOND, 15 * SECOND, MINUTE, 5 * MINUTE, 15 * MINUTE, HOUR, INT64_MAX,
};
/* clang-format on */

struct layout {
    [[gnu::nonstring]] char magic[8];
    uint32_t version, head_size, table_size, counter_count;
};

struct shared {
    struct layout layout;
    _Atomic uint64_t sequence, table_count;
    _Atomic uint64_t values[COUNTER_COUNT];
    _Atomic int64_t settings[SETTING_COUNT]; /* each plus one, so that a new file has none */
    struct {
        _Atomic uint64_t counts[HISTOGRAM_BUCKETS], sum;
    } histograms[HISTOGRAM_COUNT];
    _Atomic uint32_t places_taken;
    struct {
        _Atomic int32_t thread;
        char reason[160];
    } places[PLACE_LIMIT]; /* the latest, in a ring */
    struct group_status status[2];
    struct table_counters tables[];
};

static const struct layout current_layout = {"STRAITCT", COUNTERS_VERSION, sizeof(struct shared),
                                             sizeof(struct table_counters), COUNTER_COUNT};

struct counters {
    struct shared *shared;
    int file;
    pthread_mutex_t status_lock, table_lock;
    struct group_status draft;
    struct map tables; /* by both names, as stored */
    struct arena keys;
    struct table_counters overflow; /* unpublished; for tables that the file has no room for */
};

static size_t size_for(size_t tables) {
    return sizeof(struct shared) + tables * sizeof(struct table_counters);
}

static bool is_current(int file) {
    struct shared head;
    struct stat facts;
    return pread(file, &head, sizeof head, 0) == sizeof head && fstat(file, &facts) == 0 &&
           memcmp(&head.layout, &current_layout, sizeof current_layout) == 0 &&
           head.table_count <= TABLE_LIMIT && (size_t)facts.st_size >= size_for(head.table_count);
}

static struct counters *map_file(const char *path, bool writing, struct error *error) {
    AUTO_CLOSE int file = open(path, (writing ? O_RDWR : O_RDONLY) | O_CLOEXEC);
    if (file < 0) {
        error_system(error, "cannot open %s", path);
        return NULL;
    }
    if (!is_current(file)) {
        error_set(error, ERROR_MISSING, "%s holds no counters of this version", path);
        return NULL;
    }
    void *shared = mmap(NULL, size_for(TABLE_LIMIT), PROT_READ | (writing ? PROT_WRITE : 0),
                        MAP_SHARED, file, 0);
    if (shared == MAP_FAILED) {
        error_system(error, "cannot map %s", path);
        return NULL;
    }
    struct counters *counters = memory_zeroed(1, sizeof *counters);
    counters->shared = shared;
    counters->file = writing ? fcntl(file, F_DUPFD_CLOEXEC, 0) : -1;
    pthread_mutex_init(&counters->status_lock, NULL);
    pthread_mutex_init(&counters->table_lock, NULL);
    return counters;
}

static struct map_slot *claim_names(struct counters *counters, const struct table_counters *table) {
    char key[sizeof table->source + sizeof table->target + 1];
    int size = snprintf(key, sizeof key, "%.*s%c%.*s", (int)sizeof table->source, table->source, 0,
                        (int)sizeof table->target - 1, table->target);
    struct map_slot *slot = map_claim(&counters->tables, key, (size_t)size);
    if (slot->key == key)
        slot->key = arena_copy(&counters->keys, key, (size_t)size);
    return slot;
}

struct counters *counters_create(const char *path, struct error *error) {
    struct counters *counters = map_file(path, true, error);
    if (counters == NULL && error->code == ERROR_MISSING) {
        struct shared empty = {.layout = current_layout};
        if (file_replace(path, &empty, sizeof empty, error))
            counters = map_file(path, true, error);
    }
    if (counters == NULL)
        return NULL;
    counters_status(counters, &counters->draft);
    for (size_t i = 0; i < counters->shared->table_count; i++)
        claim_names(counters, &counters->shared->tables[i])->value = &counters->shared->tables[i];
    return counters;
}

struct counters *counters_attach(const char *path, struct error *error) {
    return map_file(path, false, error);
}

void counters_close(struct counters *counters) {
    if (counters == NULL)
        return;
    munmap(counters->shared, size_for(TABLE_LIMIT));
    file_close(&counters->file);
    pthread_mutex_destroy(&counters->status_lock);
    pthread_mutex_destroy(&counters->table_lock);
    map_free(&counters->tables);
    arena_free(&counters->keys);
    free(counters);
}

void counters_add(struct counters *counters, enum counter counter, uint64_t amount) {
    if (counters != NULL)
        atomic_fetch_add_explicit(&counters->shared->values[counter], amount, memory_order_relaxed);
}

void counters_set(struct counters *counters, enum counter counter, uint64_t value) {
    if (counters != NULL)
        atomic_store_explicit(&counters->shared->values[counter], value, memory_order_relaxed);
}

void counters_reset_load(struct counters *counters) {
    for (enum counter counter = COUNTER_LOAD_TABLES; counter <= COUNTER_LOAD_BYTES_DONE; counter++)
        counters_set(counters, counter, 0);
}

uint64_t counters_get(const struct counters *counters, enum counter counter) {
    return atomic_load_explicit(&counters->shared->values[counter], memory_order_relaxed);
}

static struct table_counters *add_table(struct counters *counters,
                                        const struct table_counters *named) {
    size_t count = counters->shared->table_count;
    if (count == TABLE_LIMIT ||
        (count % TABLES_PER_GROWTH == 0 &&
         posix_fallocate(counters->file, 0, (off_t)size_for(count + TABLES_PER_GROWTH)) != 0))
        return &counters->overflow;
    counters->shared->tables[count] = *named;
    /* Pairs with the acquire in counters_table_at. */
    atomic_store_explicit(&counters->shared->table_count, count + 1, memory_order_release);
    return &counters->shared->tables[count];
}

struct table_counters *counters_table(struct counters *counters, const char *source,
                                      const char *target) {
    struct table_counters named = {};
    text_format(named.source, sizeof named.source, "%s", source);
    text_format(named.target, sizeof named.target, "%s", target);
    pthread_mutex_lock(&counters->table_lock);
    struct map_slot *slot = claim_names(counters, &named);
    if (slot->value == NULL)
        slot->value = add_table(counters, &named);
    struct table_counters *table = slot->value;
    pthread_mutex_unlock(&counters->table_lock);
    return table;
}

const struct table_counters *counters_table_at(const struct counters *counters, size_t place) {
    /* Pairs with the release in add_table. */
    size_t count = atomic_load_explicit(&counters->shared->table_count, memory_order_acquire);
    return place < count ? &counters->shared->tables[place] : NULL;
}

struct group_status *counters_edit(struct counters *counters) {
    pthread_mutex_lock(&counters->status_lock);
    return &counters->draft;
}

void counters_publish(struct counters *counters) {
    struct shared *shared = counters->shared;
    uint64_t next = atomic_load_explicit(&shared->sequence, memory_order_relaxed) + 1;
    counters->draft.updated = clock_wall();
    /* Pairs with the fence in counters_status: a reader that sees any of these bytes also sees
     * that its sequence is out of date. */
    atomic_thread_fence(memory_order_release);
    shared->status[next % 2] = counters->draft;
    /* Pairs with the acquire in counters_status. */
    atomic_store_explicit(&shared->sequence, next, memory_order_release);
    pthread_mutex_unlock(&counters->status_lock);
}

void counters_status(const struct counters *counters, struct group_status *status) {
    const struct shared *shared = counters->shared;
    uint64_t sequence;
    do {
        sequence = atomic_load_explicit(&shared->sequence, memory_order_acquire);
        *status = shared->status[sequence % 2];
        atomic_thread_fence(memory_order_acquire);
    } while (sequence != atomic_load_explicit(&shared->sequence, memory_order_relaxed));
}

bool group_status_show_full_disk(struct group_status *status) {
    if (status->phase != GROUP_RUNNING || !status->disk_full)
        return false;
    status->phase = GROUP_RETRYING;
    error_set(&status->error, ERROR_NO_SPACE, "waiting for disk space");
    error_hint(&status->error, "Free some, and writing resumes by itself.");
    return true;
}

void counters_activity(struct counters *counters, const char *format, ...) {
    struct group_status *status = counters_edit(counters);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(status->activity, sizeof status->activity, format, arguments);
    va_end(arguments);
    counters_publish(counters);
}

void counters_observe(struct counters *counters, enum histogram histogram, int64_t duration) {
    if (counters == NULL)
        return;
    size_t bucket = 0;
    while (duration > histogram_bounds[bucket])
        bucket++;
    struct shared *shared = counters->shared;
    shared->histograms[histogram].counts[bucket]++;
    shared->histograms[histogram].sum += (uint64_t)duration;
}

void counters_histogram(const struct counters *counters, enum histogram histogram,
                        struct histogram_values *values) {
    for (size_t i = 0; i < HISTOGRAM_BUCKETS; i++)
        values->counts[i] = counters->shared->histograms[histogram].counts[i];
    values->sum = counters->shared->histograms[histogram].sum;
}

/* The offset moves only as far as a reading proves it wrong, so a slow answer adds no noise, and
 * clocks that agree keep an offset of exactly 0. */
void counters_compare_clocks(struct counters *counters, int64_t before, int64_t source,
                             int64_t after) {
    if (counters == NULL)
        return;
    int64_t offset = (int64_t)counters_get(counters, COUNTER_CLOCK_OFFSET);
    counters_set(counters, COUNTER_CLOCK_OFFSET,
                 (uint64_t)MIN(MAX(offset, before - source), after - source));
}

int64_t counters_source_clock(const struct counters *counters) {
    return clock_wall() - (int64_t)counters_get(counters, COUNTER_CLOCK_OFFSET);
}

void counters_note_lag(struct counters *counters, int64_t time) {
    if (counters == NULL || time == 0 ||
        (uint64_t)time == counters_get(counters, COUNTER_SOURCE_TIME))
        return;
    int64_t age = counters_source_clock(counters) - time, lag = MAX(age, 0);
    counters_set(counters, COUNTER_LAG, (uint64_t)lag);
    counters_set(counters, COUNTER_SOURCE_TIME, (uint64_t)time);
    counters_observe(counters, HISTOGRAM_LAG, lag);
}

void counters_tune(struct counters *counters, enum setting setting, int64_t value) {
    if (counters != NULL)
        counters->shared->settings[setting] = value + 1;
}

int64_t counters_setting(const struct counters *counters, enum setting setting,
                         int64_t configured) {
    int64_t stored = counters != NULL ? counters->shared->settings[setting] : 0;
    return stored != 0 ? stored - 1 : configured;
}

void counters_place(struct counters *counters, const char *reason) {
    if (counters == NULL)
        return;
    struct shared *shared = counters->shared;
    size_t place = shared->places_taken++ % PLACE_LIMIT;
    text_format(shared->places[place].reason, sizeof shared->places[place].reason, "%s", reason);
    shared->places[place].thread = gettid();
}

bool counters_placement(const struct counters *counters, int thread, char *reason, size_t size) {
    const struct shared *shared = counters->shared;
    for (size_t i = 0; i < PLACE_LIMIT; i++) {
        if (shared->places[i].thread == thread) {
            text_format(reason, size, "%.*s", (int)sizeof shared->places[i].reason,
                        shared->places[i].reason);
            return true;
        }
    }
    return false;
}
