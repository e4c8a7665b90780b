#include "telemetry/scraper.h"

#include <math.h>

#include "base/clock.h"
#include "base/json.h"
#include "telemetry/metrics_text.h"

#define CATCH_UP_STEP_NS (50 * NS_PER_MS)

enum { CATCH_UP_STEPS = 6 };

struct replica {
    struct replica *next;
    struct metrics_endpoint metrics;
    struct page_metrics latest;
    double last_known[METRIC_KINDS];
    bool counter_reset; /* since the last scrape that was kept */
};

bool scraper_add_endpoint(struct scraper *scraper, const struct endpoint_settings *settings,
                          struct error *err) {
    struct replica **last = &scraper->replicas;
    while (*last)
        last = &(*last)->next;
    *last = alloc_zeroed(1, sizeof **last);
    return metrics_endpoint_open(&(*last)->metrics, settings, err);
}

static bool read_replica(struct replica *replica, const char *model, struct error *err) {
    struct span text;
    if (!metrics_endpoint_fetch(&replica->metrics, &text, &(int64_t){0}, err))
        return false;
    metrics_text_read(text, model, &replica->latest);
    for (enum metric metric = 0; metric < METRIC_KINDS; metric++) {
        double value = replica->latest.values[metric];
        if (metric_specs[metric].kind != COUNTER || isnan(value))
            continue;
        /* Summing series in another order can move the last digits. */
        replica->counter_reset |= value < replica->last_known[metric] * (1 - 1e-9);
        replica->last_known[metric] = value;
    }
    return replica->latest.has_any ||
           fail(err, "%s has none of the metrics that llmdyno knows", replica->metrics.shown_url);
}

bool scraper_try(struct scraper *scraper, bool guessed, struct error *err) {
    for (struct replica *replica = scraper->replicas; replica; replica = replica->next)
        if (!read_replica(replica, scraper->model, err) ||
            (guessed && replica->latest.is_for_other_models))
            return false;
    return true;
}

bool scraper_sees_turns(struct scraper *scraper) {
    enum { LOOKS = 5 };
    for (int look = 0; look < LOOKS && scraper_try(scraper, false, &scraper->problem); look++)
        for (const struct replica *replica = scraper->replicas; replica; replica = replica->next)
            if (replica->counter_reset)
                return true;
    return false;
}

json_t *scraper_addresses(const struct scraper *scraper) {
    json_t *addresses = json_array();
    for (const struct replica *replica = scraper->replicas; replica; replica = replica->next)
        json_array_append_new(addresses, text_to_json(replica->metrics.shown_url));
    return addresses;
}

static double combine(const struct scraper *scraper, enum metric metric) {
    double total = 0, count = 0;
    for (const struct replica *replica = scraper->replicas; replica; replica = replica->next) {
        if (!replica->latest.names[metric])
            continue;
        scraper->scrapes->names[metric] = replica->latest.names[metric];
        total += replica->latest.values[metric];
        count++;
    }
    if (count == 0)
        return NAN;
    return metric_specs[metric].kind == AVERAGED_GAUGE ? total / count : total;
}

/* A sum that lacks a replica would look like a counter reset, so every replica must answer. */
static void scrape(struct scraper *scraper) {
    struct scrape scrape = {.at_ns = clock_now_ns() / NS_PER_US * NS_PER_US /* as it is saved */};
    scraper->latest_worked = scraper_try(scraper, false, &scraper->problem);
    if (!scraper->latest_worked)
        return;
    for (enum metric metric = 0; metric < METRIC_KINDS; metric++)
        scrape.values[metric] = combine(scraper, metric);
    for (struct replica *replica = scraper->replicas; replica; replica = replica->next) {
        scrape.went_back |= replica->counter_reset;
        replica->counter_reset = false;
    }
    APPEND(scraper->scrapes->items, scraper->scrapes->count) = scrape;
}

#define SLOW_SCRAPE_NS (25 * NS_PER_MS)

static void scrape_under_load(void *context) {
    struct scraper *scraper = context;
    if (scraper->only_when_idle)
        return;
    struct scrape_gaps gaps = {.usual_ns = scraper->gap_watch.usual_ns,
                               .longest_before_ns = gap_watch_take(&scraper->gap_watch)};
    int64_t start_ns = clock_now_ns();
    scrape(scraper);
    gaps.scrape_ns = clock_now_ns() - start_ns;
    if (!scraper->latest_worked)
        return;
    /* Without streaming, a stall cannot be seen, so two slow scrapes in a row are enough to stop.
     */
    if (scraper->sees_no_gaps) {
        scraper->slow_scrapes = gaps.scrape_ns > SLOW_SCRAPE_NS ? scraper->slow_scrapes + 1 : 0;
        scraper->only_when_idle = scraper->slow_scrapes >= 2;
        return;
    }
    /* A gap is known only once the next token has come. */
    if (gaps.longest_before_ns && gaps.scrape_ns > NS_PER_MS)
        clock_sleep_ns(min_i64(2 * gaps.usual_ns + 5 * NS_PER_MS, NS_PER_S / 4));
    gaps.longest_during_ns = gap_watch_take(&scraper->gap_watch);
    scraper->scrapes->items[scraper->scrapes->count - 1].stalled_streams =
        scrape_stalls_add(&scraper->stalls, gaps);
    scraper->only_when_idle = scrape_stalls_are_proven(&scraper->stalls);
}

void scraper_begin(struct scraper *scraper, struct scrapes *scrapes, bool streams) {
    if (!scraper->replicas)
        return;
    scraper->scrapes = scrapes;
    scraper->sees_no_gaps = !streams;
    int64_t start_ns = clock_now_ns();
    scrape(scraper);
    scraper->slow_scrapes = clock_now_ns() - start_ns > SLOW_SCRAPE_NS;
    scrapes->has_before = scraper->latest_worked;
    gap_watch_take(&scraper->gap_watch);
    scraper->ticker = (struct ticker){.period_ns = NS_PER_S,
                                      .tick = scrape_under_load,
                                      .leave = connection_release_thread,
                                      .context = scraper};
    ticker_start(&scraper->ticker, &(struct error){0});
}

static bool is_behind(const struct scrapes *scrapes, enum metric metric, double expected) {
    return scrapes->items[scrapes->count - 1].values[metric] -
               fmax(scrapes->items[0].values[metric], 0) <
           expected;
}

void scraper_end(struct scraper *scraper, double requests, double output_tokens) {
    struct scrapes *scrapes = scraper->scrapes;
    if (!scraper->ticker.running)
        return;
    /* The ticker's last tick must not wait for tokens, since none will come. */
    gap_watch_take(&scraper->gap_watch);
    ticker_stop(&scraper->ticker);
    if (scraper->only_when_idle)
        scrape(scraper);
    for (int step = 0; step < CATCH_UP_STEPS && scraper->latest_worked &&
                       (is_behind(scrapes, METRIC_E2E_COUNT, requests) ||
                        is_behind(scrapes, METRIC_OUTPUT_TOKENS, output_tokens));
         step++) {
        clock_sleep_ns(CATCH_UP_STEP_NS);
        scrape(scraper);
    }
    scrapes->has_after = scraper->latest_worked;
}

void scraper_drop_endpoints(struct scraper *scraper) {
    while (scraper->replicas) {
        struct replica *replica = scraper->replicas;
        scraper->replicas = replica->next;
        metrics_endpoint_close(&replica->metrics);
        free(replica);
    }
}
