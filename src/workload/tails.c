#include "workload/tails.h"

#include <math.h>

#include "base/memory.h"
#include "workload/workload.h"

struct workload_options tails_copy_options(const struct workload_options *options) {
    struct workload_options copy = *options;
    copy.lengths = (struct lengths_list){0};
    for (size_t i = 0; i < options->lengths.count; i++)
        APPEND(copy.lengths.items, copy.lengths.count) = options->lengths.items[i];
    return copy;
}

int64_t tails_turns(const struct workload_options *options, struct lengths pair) {
    return pair.input.max ? max_i64(options->turns.max, 1) : 1;
}

/* The longest length, if it keeps this share of its tail. */
static int64_t longest(struct range range, double share) {
    int32_t needed = range_narrowest(range).max;
    return needed + (int64_t)(share * (range.max - needed));
}

static int64_t context_for(const struct workload_options *options, struct lengths pair,
                           double share) {
    int64_t reply = longest(pair.output, share);
    return longest(options_first_turn(options, pair.input), share) + reply +
           (tails_turns(options, pair) - 1) *
               (longest(pair.input, share) + reply + TEMPLATE_TOKENS_PER_MESSAGE);
}

int64_t tails_least_context(const struct workload_options *options, struct lengths pair) {
    return context_for(options, pair, 0);
}

void tails_fit_context(struct workload_options *options, int32_t context_tokens) {
    /* Some servers keep a few tokens for themselves, and a template may come on top. */
    const int64_t spare_tokens = options->template_on_top ? 64 : 8;
    const struct workload_options asked = *options;
    for (size_t i = 0; context_tokens && i < options->lengths.count; i++) {
        struct lengths *pair = &options->lengths.items[i];
        int64_t least = context_for(&asked, *pair, 0), most = context_for(&asked, *pair, 1);
        int64_t room = context_tokens - spare_tokens;
        if (most <= room || most == least)
            continue;
        double share = fmax((double)(room - least) / (double)(most - least), 0);
        /* A data set's rows need the other half. */
        if (!pair->input.max)
            share /= 2;
        options->first_turn_tokens =
            range_within(options->first_turn_tokens, 0, longest(asked.first_turn_tokens, share));
        *pair = (struct lengths){range_within(pair->input, 0, longest(pair->input, share)),
                                 range_within(pair->output, 0, longest(pair->output, share))};
    }
}

static void raise_floor(struct range *range, int64_t least) {
    *range = range_within(*range, min_i64(least, range_narrowest(*range).min), range->max);
}

void tails_fit_template(struct workload_options *options, const struct calibration *costs) {
    double overhead =
        options->template_on_top ? 0 : fmax(costs->overhead_tokens, costs->turn_overhead_tokens);
    int64_t least = (int64_t)ceil(overhead) + PROMPT_UNIQUE_WORDS;
    raise_floor(&options->first_turn_tokens, least + options->shared_prefix_tokens);
    least += options->first_turn_tokens.max ? 0 : options->shared_prefix_tokens;
    for (size_t i = 0; i < options->lengths.count; i++)
        raise_floor(&options->lengths.items[i].input, least);
}
