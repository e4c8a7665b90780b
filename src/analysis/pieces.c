#include "analysis/pieces.h"

#include <math.h>
#include <stdlib.h>

#include "base/memory.h"

struct series_sums series_sums_of(const double *values, size_t count) {
    struct series_sums sums = {count, alloc_zeroed(count + 1, sizeof(double)),
                               alloc_zeroed(count + 1, sizeof(double))};
    for (size_t i = 0; i < count; i++) {
        sums.plain[i + 1] = sums.plain[i] + values[i];
        sums.by_place[i + 1] = sums.by_place[i] + (double)i * values[i];
    }
    return sums;
}

void series_sums_fini(struct series_sums *sums) {
    free(sums->plain);
    free(sums->by_place);
}

static double middle_of(size_t first, size_t end) { return (double)(long)(first + end - 1) / 2; }

/* The sum of the squared distances of `length` places from their middle. */
static double spread_of(double length) { return length * (length * length - 1) / 12; }

static double total_of(const struct series_sums *sums, size_t first, size_t end) {
    return sums->plain[end] - sums->plain[first];
}

static double moment_about(const struct series_sums *sums, size_t first, size_t end, double place) {
    return sums->by_place[end] - sums->by_place[first] - place * total_of(sums, first, end);
}

static double length_of(const struct piece *piece) { return (double)(piece->end - piece->first); }

struct piece piece_fit(const struct series_sums *sums, size_t first, size_t end, bool is_sloped) {
    double length = (double)(end - first),
           moment = moment_about(sums, first, end, middle_of(first, end));
    return (struct piece){first, end, total_of(sums, first, end) / length,
                          is_sloped ? moment / spread_of(length) : 0, is_sloped};
}

double piece_at(const struct piece *piece, double place) {
    return piece->mean + piece->slope * (place - middle_of(piece->first, piece->end));
}

double piece_slope_variance(const struct piece *piece) {
    return piece->is_sloped ? 1 / spread_of(length_of(piece)) : 0;
}

double piece_variance_at(const struct piece *piece, double place) {
    return 1 / length_of(piece) +
           pow(place - middle_of(piece->first, piece->end), 2) * piece_slope_variance(piece);
}

double piece_explained(const struct piece *piece) {
    return pow(piece->mean, 2) * length_of(piece) +
           pow(piece->slope, 2) * spread_of(length_of(piece));
}

/* The best fit of the values up to some place. */
struct prefix {
    double score; /* the squares explained, less the penalties */
    size_t first; /* of its last piece */
    bool is_sloped;
};

/* By a piece's length, so that the search divides nothing. A slope that is not allowed has 0. */
struct weights {
    double mean, slope;
};

static struct prefix best_prefix(const struct series_sums *sums, const struct prefix *prefixes,
                                 const struct weights *weights, size_t end, size_t shortest,
                                 double penalty) {
    struct prefix best = {-INFINITY, 0, false};
    for (size_t first = 0; first + shortest <= end; first++) {
        double total = total_of(sums, first, end),
               moment = moment_about(sums, first, end, middle_of(first, end));
        double flat = prefixes[first].score + total * total * weights[end - first].mean - penalty,
               sloped = flat + moment * moment * weights[end - first].slope - penalty;
        if (flat > best.score || sloped > best.score)
            best = (struct prefix){fmax(flat, sloped), first, sloped > flat};
    }
    return best;
}

struct pieces pieces_fit(const struct series_sums *sums, size_t shortest, double penalty) {
    struct prefix *prefixes = alloc_zeroed(sums->count + 1, sizeof *prefixes);
    struct weights *weights = alloc_zeroed(sums->count + 1, sizeof *weights);
    for (size_t end = 1; end <= sums->count; end++) {
        weights[end] =
            (struct weights){1 / (double)end, end < 2 * shortest ? 0 : 1 / spread_of((double)end)};
        prefixes[end] = best_prefix(sums, prefixes, weights, end, shortest, penalty);
    }
    struct pieces pieces = {0};
    for (size_t end = sums->count; end; end = prefixes[end].first)
        pieces.count++;
    pieces.items = alloc_zeroed(pieces.count + 1, sizeof *pieces.items);
    for (size_t end = sums->count, i = pieces.count; end; end = prefixes[end].first)
        pieces.items[--i] = piece_fit(sums, prefixes[end].first, end, prefixes[end].is_sloped);
    free(prefixes);
    free(weights);
    return pieces;
}

/* A regression on a shape that goes from 0 at `from` to 1 at `to`. */
static struct ramp ramp_at(const struct series_sums *sums, size_t first, size_t end, size_t from,
                           size_t to) {
    double length = (double)(end - first), width = (double)(to - from), high = (double)(end - to);
    double shape = (width - 1) / 2 + high,
           squares = (width - 1) * (2 * width - 1) / (6 * width) + high;
    double mean = total_of(sums, first, end) / length;
    double product =
        moment_about(sums, from, to, (double)from) / width + total_of(sums, to, end) - shape * mean;
    double rise = product / (squares - shape * shape / length),
           before = mean - rise * shape / length;
    return (struct ramp){from, to, before, before + rise, mean * mean * length + rise * product};
}

struct ramp ramp_fit(const struct series_sums *sums, size_t first, size_t end, size_t shortest) {
    enum { MOST_PLACES = 100 };
    size_t stride = (end - first) / MOST_PLACES + 1;
    struct ramp best = {.explained = -INFINITY};
    for (size_t from = first; from < end; from += stride) {
        for (size_t to = from + shortest; to < end; to += stride) {
            struct ramp ramp = ramp_at(sums, first, end, from, to);
            best = ramp.explained > best.explained ? ramp : best;
        }
    }
    return best;
}
