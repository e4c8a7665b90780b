#include "base/spelling.h"

#include "base/clock.h"

enum { LONGEST_NAME = 40 };

static int64_t edit_distance(struct span from, struct span to) {
    int64_t row[LONGEST_NAME + 1];
    if (from.len > LONGEST_NAME || to.len > LONGEST_NAME)
        return LONGEST_NAME;
    for (size_t j = 0; j <= to.len; j++)
        row[j] = (int64_t)j;
    for (size_t i = 0; i < from.len; i++) {
        int64_t diagonal = row[0]++;
        for (size_t j = 0; j < to.len; j++) {
            int64_t replaced = diagonal + ((from.at[i] | ' ') != (to.at[j] | ' '));
            diagonal = row[j + 1];
            row[j + 1] = min_i64(replaced, min_i64(row[j], row[j + 1]) + 1);
        }
    }
    return row[to.len];
}

const char *spelling_nearest(struct span wrong, const char *const *names, size_t count) {
    const char *nearest = NULL;
    int64_t least = (int64_t)wrong.len / 3 + 2;
    for (size_t i = 0; i < count; i++) {
        struct span name = span_of(names[i]);
        bool is_part = wrong.len > 2 && memmem(name.at, name.len, wrong.at, wrong.len);
        int64_t distance = min_i64(edit_distance(wrong, name), is_part ? 2 : LONGEST_NAME);
        if (distance < least) {
            least = distance;
            nearest = names[i];
        }
    }
    return nearest;
}
