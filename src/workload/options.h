/* What the user says about what is sent. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "base/range.h"
#include "recording/records.h"

struct range_list {
    struct range *items;
    size_t count;
};

struct lengths_list {
    struct lengths *items;
    size_t count;
};

struct image_size {
    int32_t width, height;
};

/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): it is laid out to be read */
struct workload_options {
    struct range_list input_tokens, output_tokens;
    struct lengths_list lengths; /* once checked, every pair to be run; 0 for the data's own */
    int64_t seed;
    const char *salt;
    const char *dataset, *repeat_word;
    bool no_salt, shuffle, template_on_top;
    struct lengths_list longest_row;
    int64_t dataset_mib, shared_prefix_tokens, prefix_groups, inputs;
    struct range images; /* in each request */
    struct image_size image_size;
    struct time_range audio_length;
    struct range turns, first_turn_tokens;
    struct time_range think;
    bool think_is_given; /* so it replaces a file's pauses, even if it is 0 */
    const char *sessions;
    int64_t max_pause_ns;
    enum scenario scenario;
    const char *trace, *trace_unit;
    int64_t trace_from_ns, trace_to_ns, block_tokens;
};

/* Whether requests come in sessions. */
static inline bool options_have_sessions(const struct workload_options *options) {
    return options->sessions || options->turns.max > 1;
}

/* The length of a prompt that has no history. */
static inline struct range options_first_turn(const struct workload_options *options,
                                              struct range input) {
    return options->first_turn_tokens.max ? options->first_turn_tokens : input;
}
