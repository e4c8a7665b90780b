#include "base/random.h"

#include <math.h>
#include <uv.h>

#include "base/clock.h"

struct random random_keyed(uint64_t seed, uint64_t stream) {
    struct random mixer = {seed};
    mixer.state = random_next(&mixer) ^ stream;
    return (struct random){random_next(&mixer)};
}

/* Never 0, so that its logarithm is finite. */
double random_unit(struct random *random) {
    return (double)((random_next(random) >> 11) + 1) * 0x1p-53;
}

double random_normal(struct random *random) {
    double radius = sqrt(-2 * log(random_unit(random)));
    return radius * cos(2 * M_PI * random_unit(random));
}

/* Marsaglia and Tsang's method, which needs a shape of 1 or more. */
static double standard_gamma(struct random *random, double shape) {
    double d = shape - 1.0 / 3, c = 1 / sqrt(9 * d);
    for (;;) {
        double x = random_normal(random), v = pow(1 + c * x, 3);
        if (v > 0 && log(random_unit(random)) < x * x / 2 + d - d * v + d * log(v))
            return d * v;
    }
}

double random_gamma(struct random *random, double shape) {
    if (shape == 1)
        return -log(random_unit(random));
    if (shape > 1)
        return standard_gamma(random, shape) / shape;
    double boosted = standard_gamma(random, shape + 1);
    return boosted * pow(random_unit(random), 1 / shape) / shape;
}

uint64_t random_hash(uint64_t seed, struct span bytes) {
    for (size_t i = 0; i < bytes.len; i++)
        seed = (seed ^ (unsigned char)bytes.at[i]) * UINT64_C(0x100000001b3);
    return random_keyed(seed, bytes.len).state;
}

uint64_t random_fresh_seed(void) {
    uint64_t seed = (uint64_t)clock_now_ns();
    uv_random(NULL, NULL, &seed, sizeof seed, 0, NULL);
    return seed;
}
