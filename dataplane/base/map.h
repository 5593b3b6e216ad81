/* A hash map from byte strings to pointers, for one thread. A zeroed struct is empty.
 * It copies no key: a key must stay in place while it is in the map. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct map_slot {
    const void *key; /* NULL in a free slot */
    void *value;
    uint32_t size, hash;
};

struct map {
    struct map_slot *slots;
    size_t count, capacity;
};

void *map_find(const struct map *map, const void *key, size_t size);
/* The key's slot, added with a NULL value if it is new; valid until the next call. The caller
 * may point `key` at a lasting copy. */
struct map_slot *map_claim(struct map *map, const void *key, size_t size);
void map_put(struct map *map, const void *key, size_t size, void *value);
/* Yields the values that are not NULL, then NULL. Start `*place` at 0. */
void *map_next(const struct map *map, size_t *place);
/* Empties the map, which may be used again. */
void map_free(struct map *map);
