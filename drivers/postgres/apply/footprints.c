/* A stamp holds the low bits of the last turn to touch a row or table, and whether that turn has
 * had to wait for it. Nothing is ever removed, since a stamp means nothing once its turn has
 * committed.
 *
 * Rows that merely shared a stamp would give nearly every table a second set of statements, so a
 * row's goes by a tag in its bucket. */
#include "drivers/postgres/apply/footprints.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#define BUCKETS ((size_t)1 << 18)
#define BUCKET_SIZE 15
#define TABLES ((size_t)1 << 16)
#define FETCHED_TOGETHER 32
#define WAITS 0x8000
#define TURN_MASK 0x7fff

struct bucket {
    uint16_t tags[BUCKET_SIZE], stamps[BUCKET_SIZE];
    uint16_t overflow; /* shared by the rows that found no room */
};

struct stamps {
    struct bucket buckets[BUCKETS];
    struct {
        uint16_t touched, altered;
    } tables[TABLES];
};

void footprints_free(struct footprints *footprints) {
    free(footprints->stamps);
}

static struct stamps *stamps_of(struct footprints *footprints) {
    if (footprints->stamps == NULL)
        footprints->stamps = memory_zeroed(1, sizeof *footprints->stamps);
    return footprints->stamps;
}

static uint64_t age_of(const struct footprints *footprints, uint16_t stamp) {
    return (footprints->standing.turn - stamp) & TURN_MASK;
}

static bool is_held(const struct footprints *footprints, uint16_t stamp) {
    uint64_t age = age_of(footprints, stamp);
    return age == 0 ? (stamp & WAITS) != 0 : age <= footprints->standing.ahead;
}

static uint16_t make_stamp(const struct footprints *footprints, bool waits) {
    return (uint16_t)((footprints->standing.turn & TURN_MASK) | (waits ? WAITS : 0));
}

static uint16_t *find_stamp(struct footprints *footprints, uint64_t hash) {
    struct bucket *bucket = &stamps_of(footprints)->buckets[hash % BUCKETS];
    uint16_t tag = (uint16_t)(hash >> 48);
    for (size_t i = 0; i < BUCKET_SIZE; i++)
        if (bucket->tags[i] == tag)
            return &bucket->stamps[i];
    for (size_t i = 0; i < BUCKET_SIZE; i++) {
        if (age_of(footprints, bucket->stamps[i]) > footprints->standing.ahead) {
            bucket->tags[i] = tag;
            bucket->stamps[i] = bucket->overflow;
            return &bucket->stamps[i];
        }
    }
    return &bucket->overflow;
}

static uint64_t hash_row(const struct route *route, const struct value *image,
                         const struct value *fallback) {
    uint64_t hash = (uintptr_t)route->destination;
    for (size_t i = 0; i < route->fold.key_count; i++) {
        size_t column = route->fold.key[i];
        struct value value = value_is_known(image[column]) ? image[column] : fallback[column];
        hash = XXH3_64bits_withSeed(value.text, value.kind == VALUE_TEXT ? value.size : 0, hash);
    }
    return hash;
}

static bool add_row(struct footprints *footprints, uint64_t hash, bool waits) {
    uint16_t *stamp = find_stamp(footprints, hash);
    waits |= is_held(footprints, *stamp);
    *stamp = make_stamp(footprints, waits);
    return waits;
}

/* For a table whose rows depend on each other. Inserts do not depend on inserts, unless the target
 * fills columns of its own, as from a sequence. */
static bool add_table(struct footprints *footprints, const struct route *route, bool inserts) {
    size_t place = XXH3_64bits(route->name, strlen(route->name)) % TABLES;
    uint16_t *touched = &stamps_of(footprints)->tables[place].touched;
    uint16_t *altered = &stamps_of(footprints)->tables[place].altered;
    bool commutes = inserts && route->own_columns[0] == '\0';
    bool waits = is_held(footprints, *altered) || (!commutes && is_held(footprints, *touched));
    *touched = make_stamp(footprints, waits || is_held(footprints, *touched));
    if (!commutes)
        *altered = make_stamp(footprints, waits);
    return waits;
}

static bool goes_by_row(const struct route *route) {
    return route->sole_key && route->own_columns[0] == '\0';
}

bool footprints_add_change(struct footprints *footprints, const struct route *route,
                           const struct record *change) {
    if (!goes_by_row(route))
        return add_table(footprints, route, change->kind == RECORD_INSERT);
    const struct value *old = change_old_image(change);
    uint64_t from = hash_row(route, old, old);
    uint64_t to = change->after != NULL ? hash_row(route, change->after, old) : from;
    bool waits = add_row(footprints, from, false);
    return to == from ? waits : add_row(footprints, from, add_row(footprints, to, waits));
}

/* Each bucket misses the cache, so several are asked for at once. */
static void fetch_buckets(struct footprints *footprints, const struct route *route,
                          const struct net_change *changes, size_t left, uint64_t *hashes) {
    size_t count = MIN(left, FETCHED_TOGETHER);
    for (size_t i = 0; i < count; i++) {
        net_changes_prefetch(changes, left, i);
        const struct value *image =
            changes[i].before != NULL ? changes[i].before : changes[i].after;
        hashes[i] = hash_row(route, image, image);
    }
    for (size_t i = 0; i < count; i++)
        __builtin_prefetch(&stamps_of(footprints)->buckets[hashes[i] % BUCKETS], 1);
}

static struct net_change *sift(struct footprints *footprints, const struct route *route,
                               struct net_change *changes, size_t *count, size_t *waiting_count,
                               struct arena *arena) {
    struct net_change *waiting = NULL;
    size_t kept = 0;
    uint64_t hashes[FETCHED_TOGETHER];
    for (size_t i = 0; i < *count; i++) {
        if (i % FETCHED_TOGETHER == 0)
            fetch_buckets(footprints, route, changes + i, *count - i, hashes);
        bool waits = add_row(footprints, hashes[i % FETCHED_TOGETHER], false);
        if (waits && waiting == NULL)
            waiting = arena_take(arena, (*count - i) * sizeof *waiting);
        if (waits)
            waiting[(*waiting_count)++] = changes[i];
        else
            changes[kept++] = changes[i];
    }
    *count = kept;
    return waiting;
}

struct net_changes footprints_add_net(struct footprints *footprints, const struct route *route,
                                      struct net_changes *net, struct arena *arena) {
    struct net_changes late = {};
    if (goes_by_row(route)) {
        late.deletes =
            sift(footprints, route, net->deletes, &net->delete_count, &late.delete_count, arena);
        late.updates =
            sift(footprints, route, net->updates, &net->update_count, &late.update_count, arena);
        late.inserts =
            sift(footprints, route, net->inserts, &net->insert_count, &late.insert_count, arena);
    } else if (add_table(footprints, route, net->delete_count + net->update_count == 0)) {
        late = *net;
        *net = (struct net_changes){};
    }
    return late;
}
