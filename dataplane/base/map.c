#include "dataplane/base/map.h"

#include "dataplane/base/memory.h"

#include <string.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

static struct map_slot *probe(const struct map *map, const void *key, size_t size, uint32_t hash) {
    for (size_t place = hash;; place++) {
        struct map_slot *slot = &map->slots[place & (map->capacity - 1)];
        if (slot->key == NULL ||
            (slot->hash == hash && slot->size == size && memcmp(slot->key, key, size) == 0))
            return slot;
    }
}

static void grow(struct map *map) {
    struct map old = *map;
    map->capacity = MAX(16, 2 * old.capacity);
    map->slots = memory_zeroed(map->capacity, sizeof *map->slots);
    for (size_t i = 0; i < old.capacity; i++)
        if (old.slots[i].key != NULL)
            *probe(map, old.slots[i].key, old.slots[i].size, old.slots[i].hash) = old.slots[i];
    free(old.slots);
}

void *map_find(const struct map *map, const void *key, size_t size) {
    return map->count == 0 ? NULL : probe(map, key, size, (uint32_t)XXH3_64bits(key, size))->value;
}

struct map_slot *map_claim(struct map *map, const void *key, size_t size) {
    if (2 * map->count >= map->capacity)
        grow(map);
    uint32_t hash = (uint32_t)XXH3_64bits(key, size);
    struct map_slot *slot = probe(map, key, size, hash);
    if (slot->key == NULL) {
        *slot = (struct map_slot){.key = key, .size = (uint32_t)size, .hash = hash};
        map->count++;
    }
    return slot;
}

void map_put(struct map *map, const void *key, size_t size, void *value) {
    struct map_slot *slot = map_claim(map, key, size);
    slot->key = key;
    slot->value = value;
}

void *map_next(const struct map *map, size_t *place) {
    while (*place < map->capacity) {
        void *value = map->slots[(*place)++].value;
        if (value != NULL)
            return value;
    }
    return NULL;
}

void map_free(struct map *map) {
    free(map->slots);
    *map = (struct map){};
}
