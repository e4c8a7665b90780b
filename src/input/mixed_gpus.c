#include "input/mixed_gpus.h"

#include "base/clock.h"
#include "base/memory.h"

static int64_t time_at(const struct row_list *list, size_t place) {
    return row_list_at(list, place)->sample.at_ns;
}

static int64_t gap_before(const struct row_list *list, size_t place) {
    return time_at(list, place) - time_at(list, place - 1);
}

bool rows_cover_times_twice(const struct row_list *list) {
    enum { LONG_STRETCH = 8 };
    int64_t earliest_ns = NEVER_NS, latest_ns = 0;
    size_t stretch = 0, steps_back = 0, longest = 0, run_start = 0;
    for (size_t i = 0; i < list->count; i++) {
        int64_t at_ns = time_at(list, i);
        stretch = at_ns > earliest_ns && at_ns < latest_ns ? stretch + 1 : 0;
        longest = stretch > longest ? stretch : longest;
        if (i + 1 == list->count || time_at(list, i + 1) >= at_ns)
            continue;
        /* An ascending run of times ends here. Later runs are checked for overlap with it. */
        earliest_ns = min_i64(earliest_ns, time_at(list, run_start));
        latest_ns = max_i64(latest_ns, at_ns);
        run_start = i + 1;
        steps_back++;
    }
    /* A file that is mostly out of order has been shuffled, not joined. */
    return longest >= LONG_STRETCH && steps_back < list->count / LONG_STRETCH;
}

bool labels_take_turns(const struct row_list *list, const struct label_column *column) {
    enum { MOST_LABELS = 256, FEWEST_ROWS = 6 };
    if (column->text_count < 2 || column->text_count > MOST_LABELS)
        return false;
    struct turn {
        size_t seen, place, rows_apart;
        int64_t gap_ns;
    } turns[MOST_LABELS + 1] = {0};
    size_t judged = 0, steady = 0, interrupted = 0;
    for (size_t i = 0; i < list->count; i++) {
        struct turn *last = &turns[label_in(column, list->numbers[i])];
        struct turn now = {last->seen + 1, i, i - last->place,
                           time_at(list, i) - time_at(list, last->place)};
        if (now.seen > 2 && last != &turns[NO_LABEL]) {
            judged++;
            interrupted += now.rows_apart > 1 && label_in(column, list->numbers[i - 1]) != NO_LABEL;
            steady += (now.rows_apart > 1 && now.rows_apart == last->rows_apart) ||
                      llabs(now.gap_ns - last->gap_ns) < last->gap_ns / 4;
        }
        *last = now;
    }
    /* A reading that flickers is interrupted or steady, but not both. */
    return judged >= FEWEST_ROWS && judged * 2 >= list->count && interrupted * 4 >= judged &&
           steady * 20 >= judged * 17;
}

static int64_t mean_gap_ns(const struct row_list *list) {
    const int64_t pause_ns = 3 * NS_PER_S; /* longer gaps would drown the rest */
    int64_t total_ns = 0;
    for (size_t i = 1; i < list->count; i++)
        total_ns += min_i64(gap_before(list, i), pause_ns);
    return total_ns / max_i64((int64_t)list->count - 1, 1);
}

static bool many_rows_are_close(const struct row_list *list) {
    int64_t close_ns = mean_gap_ns(list) / 4;
    size_t close = 0;
    for (size_t i = 1; i < list->count; i++)
        close += gap_before(list, i) <= close_ns;
    return close * 3 > list->count;
}

static int64_t resolution_ns(const struct row_list *list) {
    int64_t unit_ns = NS_PER_S;
    for (size_t i = 0; i < list->count; i++)
        while (time_at(list, i) % unit_ns)
            unit_ns /= 10;
    return unit_ns;
}

/* Rounding alone makes an even logger's gaps differ by one unit. */
static bool is_clearly_longer(int64_t gap_ns, int64_t other_ns, int64_t unit_ns) {
    return other_ns ? gap_ns - other_ns > max_i64(other_ns / 3, unit_ns) : gap_ns > 0;
}

/* Whether a longer gap comes after every so many rows, tick after tick. This also finds rows that
 * fill most of a tick, and GPUs that are mixed in only a part of the log. */
static bool gaps_have_a_beat(const struct row_list *list) {
    enum { MOST_GPUS = 64, SURE_TICKS = 12, FEWEST_TICKS = 3 };
    struct beat {
        size_t rows, ticks;
    } recent[MOST_GPUS + 1] = {0};
    int64_t unit_ns = resolution_ns(list);
    for (size_t i = 1; i < list->count; i++) {
        size_t rows = 1;
        while (rows < i && rows < MOST_GPUS &&
               is_clearly_longer(gap_before(list, i), gap_before(list, i - rows), unit_ns))
            rows++;
        struct beat before = recent[(i - rows) % COUNT_OF(recent)];
        size_t ticks = before.rows == rows ? before.ticks + 1 : 1;
        recent[i % COUNT_OF(recent)] = (struct beat){rows, ticks};
        if (rows > 1 &&
            (ticks >= SURE_TICKS || (ticks >= FEWEST_TICKS && ticks * rows * 3 >= list->count * 2)))
            return true;
    }
    return false;
}

/* The mean difference between gaps that are `rows_apart` apart, each capped at `most_ns`. */
static int64_t gap_change_ns(const struct row_list *list, size_t rows_apart, int64_t most_ns) {
    /* A long log is sampled, at a step that falls on each logger in turn. */
    size_t step = 1 + 12 * (list->count / 20000);
    int64_t total_ns = 0, count = 0;
    for (size_t i = rows_apart + 1; i < list->count; i += step, count++)
        total_ns += min_i64(llabs(gap_before(list, i) - gap_before(list, i - rows_apart)), most_ns);
    return total_ns / max_i64(count, 1);
}

/* Loggers that share a tick almost evenly leave gaps that differ little, but in a fixed order. */
static bool gaps_take_turns(const struct row_list *list) {
    enum { MOST_LOGGERS = 4, FEWEST_TICKS = 10 };
    const int64_t coarsest_timer_ns = 16 * NS_PER_MS; /* Windows' */
    if (list->count / 2 < FEWEST_TICKS)
        return false;
    int64_t between_neighbours = gap_change_ns(list, 1, NS_PER_S);
    if (between_neighbours <= coarsest_timer_ns || between_neighbours <= resolution_ns(list))
        return false;
    for (size_t loggers = 2; loggers <= MOST_LOGGERS && loggers * FEWEST_TICKS <= list->count;
         loggers++)
        if (gap_change_ns(list, loggers, NS_PER_S) * 3 < between_neighbours)
            return true;
    return false;
}

bool rows_come_in_bunches(const struct row_list *list) {
    return many_rows_are_close(list) || gaps_have_a_beat(list) || gaps_take_turns(list);
}

/* The mean change in a reading between rows that are `rows_apart` apart; NaN if there is none. */
static double change_over(const struct row_list *list, enum reading reading, size_t rows_apart) {
    double total = 0, count = 0;
    for (size_t i = rows_apart; i < list->count; i++) {
        double now = row_list_at(list, i)->sample.values[reading];
        double before = row_list_at(list, i - rows_apart)->sample.values[reading];
        total += now > 0 && before > 0 ? fabs(now - before) : 0;
        count += now > 0 && before > 0;
    }
    return count > 0 ? total / count : NAN;
}

/* Whether power jumps at every row of a long stretch, always in the same direction as one tick
 * before. A single GPU's bursts last for several rows, or drift against the logger. */
static bool power_leaps_in_step(const struct row_list *list, size_t most_gpus) {
    enum { MOST_GPUS = 4, FEWEST_ROWS = 24, SURE_ROWS = 120 };
    const double least_leap = 1.15;
    size_t runs[MOST_GPUS + 1] = {0};
    int leaps[MOST_GPUS] = {0}; /* the latest first: 1 is up, -1 down and 0 neither */
    for (size_t i = 1; i < list->count; i++) {
        double now = row_list_at(list, i)->sample.values[READING_POWER_W];
        double before = row_list_at(list, i - 1)->sample.values[READING_POWER_W];
        if (!(now > 0 && before > 0))
            continue;
        int leap = (now > before * least_leap) - (before > now * least_leap);
        for (size_t gpus = 2; gpus <= most_gpus && gpus <= MOST_GPUS; gpus++) {
            runs[gpus] = leap && leap == leaps[gpus - 1] ? runs[gpus] + 1 : 0;
            if (runs[gpus] >= SURE_ROWS ||
                (runs[gpus] >= FEWEST_ROWS && runs[gpus] * 3 >= list->count))
                return true;
        }
        memmove(leaps + 1, leaps, sizeof leaps - sizeof *leaps);
        leaps[0] = leap;
    }
    return false;
}

bool readings_take_turns(const struct row_list *list, size_t most_gpus) {
    enum { FEWEST_TICKS = 4 };
    static const enum reading readings[] = {READING_POWER_W, READING_MEMORY_MIB,
                                            READING_TEMPERATURE_C};
    /* With rows this far apart, one GPU's own load can swing as much, so use the stricter test. */
    if (mean_gap_ns(list) > 600 * NS_PER_MS)
        return power_leaps_in_step(list, most_gpus);
    for (size_t i = 0; i < COUNT_OF(readings); i++) {
        double between_neighbours = change_over(list, readings[i], 1);
        for (size_t gpus = 2;
             between_neighbours > 0 && gpus <= most_gpus && gpus * FEWEST_TICKS <= list->count;
             gpus++)
            if (change_over(list, readings[i], gpus) * 4 < between_neighbours)
                return true;
    }
    return false;
}
