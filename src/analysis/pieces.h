/* Least-squares fits to a series of evenly spaced values, by pieces that are flat or straight. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Running sums, from which any stretch is fitted in constant time. */
struct series_sums {
    size_t count;
    double *plain, *by_place; /* of the first N values, and of each times its index */
};

struct piece {
    size_t first, end;
    double mean, slope; /* the slope is per value, and 0 in a flat piece */
    bool is_sloped;
};

struct pieces {
    struct piece *items;
    size_t count;
};

struct series_sums series_sums_of(const double *values, size_t count);
void series_sums_fini(struct series_sums *sums);

/* The best fit, where each break and each slope must save `penalty` of the squared errors. The
 * series has `shortest` values or more, and so has every piece; a sloped one has twice that. */
struct pieces pieces_fit(const struct series_sums *sums, size_t shortest, double penalty);
struct piece piece_fit(const struct series_sums *sums, size_t first, size_t end, bool is_sloped);
double piece_at(const struct piece *piece, double place);
/* The variance of piece_at and of the slope, for independent values of variance 1. */
double piece_variance_at(const struct piece *piece, double place);
double piece_slope_variance(const struct piece *piece);
/* What the piece takes off the sum of its values' squares. */
double piece_explained(const struct piece *piece);

/* Flat up to `from`, then straight, and flat again from `to` on. */
struct ramp {
    size_t from, to;
    double before, after, explained;
};

/* The best of those within a stretch that take `shortest` values or more to rise or fall. */
struct ramp ramp_fit(const struct series_sums *sums, size_t first, size_t end, size_t shortest);
