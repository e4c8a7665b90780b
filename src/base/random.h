/* Seeded random numbers (SplitMix64): the same on every machine, and cheap to start anywhere. */
#pragma once

#include <stdint.h>

#include "base/buf.h"

struct random {
    uint64_t state;
};

static inline uint64_t random_next(struct random *random) {
    uint64_t z = random->state += UINT64_C(0x9e3779b97f4a7c15);
    z = (z ^ (z >> 30)) * UINT64_C(0xbf58476d1ce4e5b9);
    z = (z ^ (z >> 27)) * UINT64_C(0x94d049bb133111eb);
    return z ^ (z >> 31);
}

/* From 0 to bound - 1. */
static inline uint32_t random_below(struct random *random, uint32_t bound) {
    return (uint32_t)((random_next(random) >> 32) * bound >> 32);
}

/* One of many independent generators that a seed gives. */
struct random random_keyed(uint64_t seed, uint64_t stream);
/* Above 0 and below 1. */
double random_unit(struct random *random);
/* A hash of two numbers. */
static inline uint64_t random_mix(uint64_t hash, uint64_t value) {
    return random_keyed(hash, value).state;
}

double random_normal(struct random *random);
/* With mean 1. A shape of 1 is the exponential distribution. */
double random_gamma(struct random *random, double shape);
uint64_t random_hash(uint64_t seed, struct span bytes);
/* Different on every call and in every process. */
uint64_t random_fresh_seed(void);
