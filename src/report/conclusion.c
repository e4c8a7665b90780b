#include "report/conclusion.h"

#include <stdio.h>

#include "analysis/phases.h"
#include "report/figure_cell.h"
#include "report/load_table.h"
#include "report/workload_text.h"

/* Loads whose throughput is less sure than this cannot place a knee. */
#define WIDEST_KNEE_MARGIN 0.1

static struct short_text load_text(const struct repeats *load) {
    static const char *const words[LOAD_KINDS][3] = {
        [LOAD_CONCURRENCY] = {"", " stream", " streams"},
        [LOAD_BATCH] = {"batch ", "", ""},
        [LOAD_RATE] = {"", " request per second", " requests per second"},
        [LOAD_TRACE] = {"trace speed ", "", ""}};
    const struct point_spec *spec = &load->points[0]->spec;
    struct short_text out;
    snprintf(out.text, sizeof out.text, "%s%.6g%s", words[spec->kind][0], spec->load,
             words[spec->kind][spec->load == 1 ? 1 : 2]);
    return out;
}

/* "812 output tokens per second (±1.2%)". */
static void add_mean(const struct repeats *load, enum figure figure, const char *unit,
                     struct buf *out) {
    double mean = repeats_mean(load, figure, STAT_MEAN);
    buf_printf(out, "%s %s (%s)", text_figure(mean).text, unit,
               margin_text(repeats_interval(load, figure, STAT_MEAN), mean).text);
}

static void add_throughput(const struct curve *curve, const struct repeats *load, struct buf *out) {
    add_mean(load, curve->throughput,
             curve->throughput == FIGURE_INPUT_TOKENS_PER_S ? "input tokens per second"
                                                            : "output tokens per second",
             out);
}

static void add_latency(const struct repeats *load, const char *lead, struct buf *out) {
    enum figure latency =
        isnan(repeats_mean(load, FIGURE_TTFT, STAT_MEAN)) ? FIGURE_E2E : FIGURE_TTFT;
    if (isnan(repeats_mean(load, latency, STAT_MEAN)))
        return;
    buf_printf(out, "%s a %s took ", lead, latency == FIGURE_TTFT ? "first token" : "reply");
    add_mean(load, latency, "ms on average", out);
}

static void add_one_load(const struct curve *curve, const struct repeats *load, struct buf *out) {
    buf_printf(out, "At %s, the server ", load_text(load).text);
    /* At a rate, throughput only repeats what was offered. */
    if (load_is_open(load->points[0]->spec.kind)) {
        bool is_doubtful = false;
        for (size_t i = 0; i < load->count; i++)
            is_doubtful |= load->points[i]->queue.may_be_overloaded;
        buf_add_text(out, is_doubtful ? "may have been overloaded" : "showed no overload");
    } else {
        buf_add_text(out, "gave ");
        add_throughput(curve, load, out);
    }
    add_latency(load, ", and", out);
    buf_add_text(out, ".");
}

/* The highest sound load below `end`, or NULL. */
static const struct repeats *sound_below(const struct curve *curve, const struct repeats *end) {
    while (end > curve->loads)
        if (repeats_are_sound(--end))
            return end;
    return NULL;
}

static struct interval throughput_interval(const struct curve *curve, const struct repeats *load) {
    return repeats_interval(load, curve->throughput, STAT_MEAN);
}

static bool is_sure(const struct curve *curve, const struct repeats *load) {
    return interval_relative_margin(throughput_interval(curve, load),
                                    repeats_mean(load, curve->throughput, STAT_MEAN)) <=
           WIDEST_KNEE_MARGIN;
}

/* Throughput levels off somewhere after the load below the knee. */
static void add_knee(const struct curve *curve, struct buf *out) {
    const struct repeats *knee = curve->knee, *below = sound_below(curve, knee);
    double below_load = below ? below->points[0]->spec.load : 0;
    if (knee->points[0]->spec.load - below_load <= 1)
        buf_printf(out, ". The knee is at %s", load_text(knee).text);
    else if (below)
        buf_printf(out, ". The knee is between %.6g and %s", below_load, load_text(knee).text);
    else
        buf_printf(out, ". The knee is at %s or below", load_text(knee).text);
    buf_add_text(out, ": beyond it, more load adds little but latency.");
}

/* A peak is one only if a load beyond the knee gained little, and the intervals can tell. */
static void add_peak(const struct curve *curve, const struct repeats *top, struct buf *out) {
    const struct repeats *peak = curve->peak, *knee = curve->knee;
    bool has_levelled =
        knee && knee < top && is_sure(curve, knee) && is_sure(curve, peak) && is_sure(curve, top);
    buf_add_text(out, has_levelled ? "Throughput peaks at " : "The highest throughput was ");
    add_throughput(curve, peak, out);
    buf_printf(out, ", at %s", load_text(peak).text);
    if (has_levelled) {
        add_knee(curve, out);
    } else if (peak == top && throughput_interval(curve, top).low >
                                  throughput_interval(curve, sound_below(curve, top)).high) {
        buf_add_text(out, ". It was still rising, so the peak may be at a higher load.");
    } else {
        buf_add_text(out, ". The figures are too uncertain to place the peak or the knee.");
    }
}

static const struct repeats *lowest_overloaded(const struct curve *curve) {
    for (size_t i = 0; i < curve->load_count; i++)
        if (repeats_are_overloaded(&curve->loads[i]))
            return &curve->loads[i];
    return NULL;
}

static bool lacks_requests(const struct curve *curve, const struct point_rules *rules) {
    for (const struct repeats *load = curve->loads; load < curve->loads + curve->load_count; load++)
        if (repeats_are_sound(load) && repeats_verdict(load, rules) == SLO_UNKNOWN)
            return true;
    return false;
}

/* The share within every limit is the least that can be within some of them. */
static bool confirms_slo(double least_share, const struct point_rules *rules) {
    struct slo_clauses clauses = slo_clauses_of(&rules->slo, rules->attainment);
    for (size_t i = 0; i < clauses.count; i++)
        if (!(least_share >= clauses.items[i].share))
            return false;
    return true;
}

static void add_slo(const struct curve *curve, const struct point_rules *rules, struct buf *out) {
    const struct repeats *load = curve->highest_within_slo;
    bool is_alone = curve->load_count == 1;
    if (!load) {
        if (lacks_requests(curve, rules))
            buf_add_text(out, " Too few requests were measured for the SLO's percentiles.");
        else
            buf_add_text(out,
                         is_alone ? " That load missed the SLO." : " No valid load met the SLO.");
        return;
    }
    if (is_alone)
        buf_add_text(out, " That load met the SLO");
    else
        buf_printf(out, " The highest load that met the SLO is %s", load_text(load).text);
    double least = repeats_interval(load, FIGURE_ATTAINMENT, STAT_MEAN).low;
    if (!confirms_slo(least, rules))
        buf_printf(out,
                   ", though its true share of requests within the SLO may be as low as %.0f%%",
                   floor(100 * fmax(least, 0)));
    buf_add_text(out, ".");
}

static void add_curve(const struct result *result, const struct curve *curve, struct buf *out) {
    const struct repeats *top = sound_below(curve, curve->loads + curve->load_count),
                         *overloaded = lowest_overloaded(curve);

    bool is_open = load_is_open(curve->loads->points[0]->spec.kind);
    if (top && !is_open && curve->peak && repeats_are_sound(curve->peak) && sound_below(curve, top))
        add_peak(curve, top, out);
    else if (top)
        add_one_load(curve, top, out);
    else if (!overloaded)
        buf_add_text(out, "No point is both complete and valid, so there is no conclusion.");
    if (overloaded)
        buf_printf(out, "%s could not keep up with %s.", top ? " It" : "The server",
                   load_text(overloaded).text);
    else if (top && top < curve->loads + curve->load_count - 1)
        buf_printf(out, " From %s on, the points are invalid or partial.", load_text(top + 1).text);
    if (top && slo_is_set(&result->rules.slo))
        add_slo(curve, &result->rules, out);
}

static void add_curves(const struct result *result, struct buf *out) {
    struct curves curves = curves_of(result);
    for (const struct curve *curve = curves.items; curve < curves.items + curves.count; curve++) {
        if (curves.count > 1) {
            buf_add_text(out, curve > curves.items ? "\n" : "");
            load_table_add_lengths(curve->lengths, out);
            buf_add_text(out, ": ");
        }
        add_curve(result, curve, out);
    }
    curves_fini(&curves);
}

static void add_phases(const struct result *result, struct buf *out) {
    struct phases phases;
    phases_init(&phases, result->points, result->point_count);
    const struct prefill_cell *longest =
        phases.prefill_count ? &phases.prefill[phases.prefill_count - 1] : NULL;
    const struct decode_cell *alone = phases.headline;
    bool has_prefill = longest && !isnan(longest->ms),
         has_decode = alone && !isnan(alone->ms_per_token);
    if (result_is_invalid(result) || !(has_prefill || has_decode)) {
        buf_add_text(out, "Some points are invalid or missing, so there is no conclusion.");
    } else {
        if (has_prefill)
            buf_printf(out, "A prompt of %.0f tokens takes %s ms to its first token.%s",
                       longest->input_tokens, text_figure(longest->ms).text, has_decode ? " " : "");
        if (has_decode)
            buf_printf(out, "One request alone decodes at %s ms per token.",
                       text_figure(alone->ms_per_token).text);
    }
    phases_fini(&phases);
}

void conclusion_add(const struct result *result, struct buf *out) {
    if (!result->point_count)
        buf_add_text(out, "No point finished, so there is no conclusion.");
    else if (result->profiles_phases)
        add_phases(result, out);
    else if (result_is_search(result))
        workload_text_add_max_load(result, out);
    else
        add_curves(result, out);
    for (size_t i = 0; i < result->stops.count; i++)
        buf_printf(out, "\n%s", result->stops.items[i]);
}

const struct summary *conclusion_best_point(const struct result *result) {
    struct curves curves = curves_of(result);
    const struct summary *best = curves.count && curves.items->choice < CHOICE_NEAREST_SLO
                                     ? curves.items->headline->points[0]
                                     : NULL;
    curves_fini(&curves);
    return best;
}
