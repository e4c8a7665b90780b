#include "base/id_map.h"

#include <stdlib.h>

#include "base/memory.h"

static size_t place_of(const struct id_map *map, uint64_t key) {
    size_t place = key & (map->size - 1);
    while (map->values[place] && map->keys[place] != key)
        place = (place + 1) & (map->size - 1);
    return place;
}

static void put(struct id_map *map, uint64_t key, uint32_t value) {
    size_t place = place_of(map, key);
    map->count += !map->values[place];
    map->keys[place] = key;
    map->values[place] = value;
}

static void grow(struct id_map *map) {
    struct id_map old = *map;
    size_t size = old.size ? 2 * old.size : 16;
    *map = (struct id_map){alloc_zeroed(size, sizeof *map->keys),
                           alloc_zeroed(size, sizeof *map->values), .size = size};
    for (size_t i = 0; i < old.size; i++)
        if (old.values[i])
            put(map, old.keys[i], old.values[i]);
    id_map_fini(&old);
}

uint32_t id_map_get(const struct id_map *map, uint64_t key) {
    return map->size ? map->values[place_of(map, key)] : 0;
}

void id_map_set(struct id_map *map, uint64_t key, uint32_t value) {
    if (4 * map->count >= 3 * map->size)
        grow(map);
    put(map, key, value);
}

void id_map_fini(struct id_map *map) {
    free(map->keys);
    free(map->values);
    *map = (struct id_map){0};
}
