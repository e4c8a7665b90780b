/* Packed records come back as they went in. */
#include "base/random.h"
#include "recording/records.h"

#include "unit.h"

enum { RECORDS = 5000, PARTS = 3 };

/* Half of its words are as in the one before. */
static void mutate(struct request_record *record, struct random *random) {
    int64_t *times[] = {&record->start_ns, &record->sent_ns, &record->first_ns, &record->last_ns,
                        &record->lag_ns};
    for (size_t i = 0; i < COUNT_OF(times); i++)
        if (random_below(random, 2))
            *times[i] = random_below(random, 5)
                            ? (int64_t)(random_next(random) >> (3 + random_below(random, 60)))
                            : 0;
    record->sent_ns = random_below(random, 9) ? record->sent_ns : record->start_ns;
    record->done_ns += random_below(random, 1000) + 1;
    record->id += (int64_t)random_below(random, 3);
    record->request_class = (uint8_t)random_below(random, 2);
    record->overlapped = random_below(random, 2); /* in the last word */
    record->output_tokens = (int32_t)random_below(random, 300) - 1;
    record->window_tokens = random_below(random, 2) ? random_normal(random) : 0;
    record->timings.values[TIMING_DECODE_MS] =
        random_below(random, 2) ? NAN : (float)random_normal(random);
}

TEST(parts_merge_in_the_order_of_finishing_with_every_bit_kept) {
    struct point_recording *point = point_recording_new(&(struct point_spec){0});
    struct request_log parts[PARTS] = {0};
    struct request_record *records = alloc_zeroed(RECORDS, sizeof *records);
    struct random random = random_keyed(1, 0);
    for (size_t i = 0; i < RECORDS; i++) {
        memcpy(&records[i], &records[i - (i > 0)], sizeof *records);
        mutate(&records[i], &random);
        request_log_add(&parts[random_below(&random, PARTS)], &records[i]);
    }
    request_log_merge(&point->requests, parts, PARTS);
    size_t count = 0;
    FOR_EACH_REQUEST (request, point)
        assert_memory_equal(request, &records[count++], sizeof *request);
    assert_int_equal(count, RECORDS);
    free(records);
    point_recording_free(point);
}

RUN_TESTS(CASE(parts_merge_in_the_order_of_finishing_with_every_bit_kept))
