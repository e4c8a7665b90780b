#include "analysis/surrogate.h"

#include <math.h>
#include <stdlib.h>

#include "base/random.h"

enum { FITS = 12, STEPS_TO_FORGET = 100, STEPS_BETWEEN_FITS = 25 };

/* Each is a standard normal before any observation. The last sets the spread, and the others how
 * much each variable matters. */
struct traits {
    double normals[MOST_VARIABLES + 1];
};

struct process {
    const struct space *space;
    const struct observation *observations;
    size_t count;
    double noise, spread, centre;
    double *unlikeness; /* by setting, observation and variable; from 0 to 1 */
    /* Of the fit at hand. */
    double weights[MOST_VARIABLES], variance;
    double *root;     /* the lower Cholesky factor of the observations' covariance */
    double *whitened; /* the observations less the centre, divided by it */
};

/* Matérn's correlation of order 3/2, which allows the bends that a limit makes. */
static double unlikeness_at(double distance) {
    const double scaled = 1.5 * distance;
    return 1 - (1 + scaled) * exp(-scaled);
}

static void tabulate_unlikeness(struct process *process) {
    const struct space *space = process->space;
    size_t size = space_size(space), variables = space->variable_count;
    process->unlikeness = alloc_zeroed(size * process->count * variables + 1, sizeof(double));
    for (size_t setting = 0; setting < size; setting++)
        for (size_t i = 0; i < variables; i++)
            for (size_t j = 0, value = space_value(space, setting, i); j < process->count; j++)
                process->unlikeness[(setting * process->count + j) * variables + i] = unlikeness_at(
                    variable_distance(&space->variables[i], value,
                                      space_value(space, process->observations[j].setting, i)));
}

static double covariance(const struct process *process, size_t setting, size_t observation) {
    size_t variables = process->space->variable_count;
    const double *unlikeness =
        &process->unlikeness[(setting * process->count + observation) * variables];
    double product = process->variance;
    for (size_t i = 0; i < variables; i++)
        product *= 1 - process->weights[i] * unlikeness[i];
    return product;
}

static double dot(const double *one, const double *other, size_t count) {
    double sum = 0;
    for (size_t i = 0; i < count; i++)
        sum += one[i] * other[i];
    return sum;
}

/* The setting's covariances with the first `count` observations, divided by the root. */
static void project(const struct process *process, size_t setting, size_t count, double *out) {
    for (size_t j = 0; j < count; j++) {
        const double *row = &process->root[j * process->count];
        out[j] = (covariance(process, setting, j) - dot(out, row, j)) / row[j];
    }
}

/* Returns the logarithm of how plausible the traits are, given the observations. */
static double fit(struct process *process, const struct traits *traits) {
    size_t variables = process->space->variable_count;
    for (size_t i = 0; i < variables; i++)
        process->weights[i] = 1 / (1 + exp(1.5 * (1 - traits->normals[i])));
    process->variance = pow(process->spread * exp(0.8 * traits->normals[variables]), 2);
    double plausibility = -dot(traits->normals, traits->normals, variables + 1) / 2;
    for (size_t i = 0; i < process->count; i++) {
        double *row = &process->root[i * process->count];
        project(process, process->observations[i].setting, i, row);
        row[i] = sqrt(fmax(process->variance - dot(row, row, i), 0) + pow(process->noise, 2));
        process->whitened[i] =
            (process->observations[i].value - process->centre - dot(row, process->whitened, i)) /
            row[i];
        plausibility -= log(row[i]) + pow(process->whitened[i], 2) / 2;
    }
    return plausibility;
}

/* Metropolis's method. It leaves the process fitted to where it ends. */
static void wander(struct process *process, struct traits *traits, int steps,
                   struct random *random) {
    double plausibility = fit(process, traits);
    for (int step = 0; step < steps; step++) {
        struct traits tried = *traits;
        tried.normals[(size_t)step % (process->space->variable_count + 1)] += random_normal(random);
        double its = fit(process, &tried);
        if (log(random_unit(random)) < its - plausibility) {
            *traits = tried;
            plausibility = its;
        }
    }
    fit(process, traits);
}

struct guess *surrogate_guesses(const struct space *space, const struct observation *observations,
                                size_t count, double noise, double spread) {
    size_t size = space_size(space);
    struct process process = {space,
                              observations,
                              count,
                              noise,
                              spread,
                              .root = alloc_zeroed(count * count, sizeof(double)),
                              .whitened = alloc_zeroed(count, sizeof(double))};
    for (size_t i = 0; i < count; i++)
        process.centre += observations[i].value / (double)count;
    tabulate_unlikeness(&process);
    /* Until the end, a deviation holds the mean square. */
    struct guess *guesses = alloc_zeroed(size, sizeof *guesses);
    double *projection = alloc_zeroed(count, sizeof *projection);
    struct traits traits = {{0}};
    struct random random = random_keyed(1, count);
    for (int i = 0; i < FITS; i++) {
        wander(&process, &traits, i ? STEPS_BETWEEN_FITS : STEPS_TO_FORGET, &random);
        for (size_t setting = 0; setting < size; setting++) {
            project(&process, setting, count, projection);
            double mean = process.centre + dot(projection, process.whitened, count);
            guesses[setting].mean += mean / FITS;
            guesses[setting].deviation +=
                (mean * mean + process.variance - dot(projection, projection, count)) / FITS;
        }
    }
    for (struct guess *guess = guesses; guess < guesses + size; guess++)
        guess->deviation = sqrt(fmax(guess->deviation - guess->mean * guess->mean, 1e-12));
    free(projection);
    free(process.unlikeness);
    free(process.root);
    free(process.whitened);
    return guesses;
}

double guess_chance_above(struct guess guess, double bar) {
    return erfc((bar - guess.mean) / guess.deviation / M_SQRT2) / 2;
}

double guess_expected_excess(struct guess guess, double bar) {
    double excess = guess.mean - bar;
    return excess * guess_chance_above(guess, bar) +
           guess.deviation * exp(-pow(excess / guess.deviation, 2) / 2) / sqrt(2 * M_PI);
}
