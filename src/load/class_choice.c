#include "load/class_choice.h"

static double share_of_requests(const struct point_spec *spec, size_t index) {
    return spec->classes[index].share;
}

double class_share_of_sessions(const struct point_spec *spec, size_t index) {
    struct class_spec own = point_spec_class(spec, index);
    return own.share * fmax(spec->session_requests, 1) / fmax(own.session_requests, 1);
}

static size_t choose(const struct point_spec *spec, uint64_t seed, uint64_t place,
                     double (*share_of)(const struct point_spec *spec, size_t index)) {
    const uint64_t golden_step = UINT64_C(0x9e3779b97f4a7c15);
    double left = (double)(random_mix(seed, golden_step) + place * golden_step) * 0x1p-64;
    size_t index = 0;
    for (; index + 1 < spec->class_count && left >= share_of(spec, index); index++)
        left -= share_of(spec, index);
    return index;
}

size_t class_of_request(const struct point_spec *spec, uint64_t seed, uint64_t place) {
    return choose(spec, seed, place, share_of_requests);
}

size_t class_of_session(const struct point_spec *spec, uint64_t seed, uint64_t place) {
    return choose(spec, seed, place, class_share_of_sessions);
}
