/* Rows and tables are hashed to stamps, which they may share. A stamp holds the low bits of the
 * last turn to touch it, and whether that turn has had to wait for it. Nothing is ever removed,
 * since a stamp means nothing once its turn has committed. */
#include "drivers/postgres/apply/footprints.h"

#include <xxhash.h>

#define ROW_STAMPS ((size_t)1 << 22)
#define TABLE_STAMPS ((size_t)1 << 16)
#define WAITS 0x8000
#define TURN_MASK 0x7fff

void footprints_free(struct footprints *footprints) {
    free(footprints->stamps);
}

static uint16_t *stamps_of(struct footprints *footprints) {
    if (footprints->stamps == NULL)
        footprints->stamps = memory_zeroed(ROW_STAMPS + 2 * TABLE_STAMPS, sizeof(uint16_t));
    return footprints->stamps;
}

static bool is_held(const struct footprints *footprints, uint16_t stamp) {
    uint64_t age = (footprints->standing.turn - stamp) & TURN_MASK;
    return age == 0 ? (stamp & WAITS) != 0 : age <= footprints->standing.ahead;
}

static uint16_t make_stamp(const struct footprints *footprints, bool waits) {
    return (uint16_t)((footprints->standing.turn & TURN_MASK) | (waits ? WAITS : 0));
}

static uint64_t hash_table(const struct route *route) {
    return XXH3_64bits(route->name, strlen(route->name));
}

static uint16_t *row_stamp(struct footprints *footprints, const struct route *route,
                           const struct value *image, const struct value *fallback) {
    uint64_t hash = (uintptr_t)route->destination;
    for (size_t i = 0; i < route->fold.key_count; i++) {
        size_t column = route->fold.key[i];
        struct value value = value_is_known(image[column]) ? image[column] : fallback[column];
        hash = XXH3_64bits_withSeed(value.text, value.kind == VALUE_TEXT ? value.size : 0, hash);
    }
    return &stamps_of(footprints)[hash % ROW_STAMPS];
}

/* For a table whose rows depend on each other. Inserts do not depend on inserts, unless the target
 * fills columns of its own, as from a sequence. */
static bool add_table(struct footprints *footprints, const struct route *route, bool inserts) {
    uint16_t *touched = &stamps_of(footprints)[ROW_STAMPS + 2 * (hash_table(route) % TABLE_STAMPS)];
    uint16_t *altered = touched + 1;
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
    uint16_t *from = row_stamp(footprints, route, old, old);
    uint16_t *to = change->after != NULL && change->after != old
                       ? row_stamp(footprints, route, change->after, old)
                       : from;
    bool waits = is_held(footprints, *from) || is_held(footprints, *to);
    *from = *to = make_stamp(footprints, waits);
    return waits;
}

static struct net_change *sift(struct footprints *footprints, const struct route *route,
                               struct net_change *changes, size_t *count, size_t *waiting_count,
                               struct arena *arena) {
    struct net_change *waiting = NULL;
    size_t kept = 0;
    for (size_t i = 0; i < *count; i++) {
        const struct value *image =
            changes[i].before != NULL ? changes[i].before : changes[i].after;
        uint16_t *stamp = row_stamp(footprints, route, image, image);
        bool waits = is_held(footprints, *stamp);
        *stamp = make_stamp(footprints, waits);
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
    struct net_changes late = {0};
    if (goes_by_row(route)) {
        late.deletes =
            sift(footprints, route, net->deletes, &net->delete_count, &late.delete_count, arena);
        late.updates =
            sift(footprints, route, net->updates, &net->update_count, &late.update_count, arena);
        late.inserts =
            sift(footprints, route, net->inserts, &net->insert_count, &late.insert_count, arena);
    } else if (add_table(footprints, route, net->delete_count + net->update_count == 0)) {
        late = *net;
        *net = (struct net_changes){0};
    }
    return late;
}
