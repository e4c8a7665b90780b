/* A map from well-mixed 64-bit keys, such as hashes, to numbers above 0. Zeroed, it is empty. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct id_map {
    uint64_t *keys;
    uint32_t *values;
    size_t count, size;
};

/* 0 for a key that is absent. */
uint32_t id_map_get(const struct id_map *map, uint64_t key);
void id_map_set(struct id_map *map, uint64_t key, uint32_t value);
/* Leaves it empty, and ready for use. */
void id_map_fini(struct id_map *map);
