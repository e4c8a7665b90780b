#include "load/hang_up.h"

#include "base/clock.h"
#include "base/random.h"

/* One request from each run of 1 / share. A fixed step would keep meeting the same replica or turn.
 */
int32_t hang_up_tokens(double share, uint64_t seed, int64_t place,
                       const struct request_record *request) {
    const double earliest = 0.1, latest = 0.9; /* as a share of the reply */
    if (!(share > 0) || request->skipped_tokens || request->asked_output_tokens == 1)
        return 0;
    /* In millionths, so that no rounding moves a run's edges. */
    const int64_t whole = 1000000, parts = max_i64(llround(share * 1e6), 1);
    int64_t run = place * parts / whole, first = (run * whole + parts - 1) / parts,
            end = ((run + 1) * whole + parts - 1) / parts;
    struct random random = random_keyed(random_mix(seed, request->stage), ~(uint64_t)run);
    if (place != first + random_below(&random, (uint32_t)(end - first)))
        return 0;
    /* A reply of no set length might end before any later point, and only long ones would be cut.
     */
    double tokens =
        request->asked_output_tokens * (earliest + (latest - earliest) * random_unit(&random));
    return (int32_t)fmax(floor(tokens), 1);
}
