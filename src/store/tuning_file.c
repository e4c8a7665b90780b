#include "store/tuning_file.h"

#include "base/clock.h"
#include "base/json.h"

enum { MOST_TRIALS = 100000 };

char *trial_folder_name(size_t number) { return format_text("trials/%03zu", number); }

json_t *space_to_json(const struct space *space) {
    json_t *json = json_object();
    for (size_t i = 0; i < space->variable_count; i++)
        json_object_set_new(json, space->variables[i].name,
                            texts_to_json(space->variables[i].values));
    return json;
}

json_t *setting_values_to_json(const struct space *space, size_t setting) {
    json_t *json = json_object();
    for (size_t i = 0; i < space->variable_count; i++)
        json_object_set_new(json, space->variables[i].name,
                            text_to_json(space_value_text(space, setting, i)));
    return json;
}

#define MEMBER(key, field) \
    { key, offsetof(struct trial, field) }

static const struct member {
    const char *key;
    size_t offset;
} numbers[] = {MEMBER("score", score),
               MEMBER("load", load),
               MEMBER("gpus", gpus),
               MEMBER("output_tokens_per_s", output_tokens_per_s),
               MEMBER("speed_per_user", speed_per_user),
               MEMBER("output_tokens", output_tokens)},
  times[] = {MEMBER("launch_s", launch_ns), MEMBER("answers_s", answers_ns),
             MEMBER("took_s", took_ns)},
  switches[] = {MEMBER("left_early", was_left_early), MEMBER("misses_slo", misses_slo),
                MEMBER("short_outputs", has_short_outputs), MEMBER("reference", is_reference),
                MEMBER("stuck_replies", has_stuck_replies)},
  texts[] = {MEMBER("label", label), MEMBER("cause", cause), MEMBER("command", command)};

#define FOR_EACH_MEMBER(table) \
    for (const struct member *member = (table); member < (table) + COUNT_OF(table); member++)
#define FIELD(type) (*(type *)((char *)trial + member->offset))

static json_t *trial_to_json(const struct tuning *tuning, const struct trial *trial) {
    char *folder = trial_folder_name(trial->number);
    json_t *json = OBJECT_OF({"number", json_integer((json_int_t)trial->number)},
                             {"setting", json_integer((json_int_t)trial->setting)},
                             {"values", setting_values_to_json(&tuning->space, trial->setting)},
                             {"round", json_integer((json_int_t)trial->round)},
                             {"outcome", json_string(trial_outcome_name(trial->outcome))},
                             {"value", number_to_json(trial_value(tuning, trial))},
                             {"answers", json_string(trial_answers_name(trial->answers))},
                             {"folder", json_string(folder)});
    FOR_EACH_MEMBER (texts)
        json_object_set_new(json, member->key, text_to_json(FIELD(char *)));
    FOR_EACH_MEMBER (numbers)
        json_object_set_new(json, member->key, number_to_json(FIELD(double)));
    FOR_EACH_MEMBER (times)
        json_object_set_new(json, member->key, number_to_json(ns_to_s(FIELD(int64_t))));
    FOR_EACH_MEMBER (switches)
        json_object_set_new(json, member->key, json_boolean(FIELD(bool)));
    free(folder);
    return json;
}

json_t *tuning_to_json(const struct tuning *tuning) {
    const struct figure_spec *spec = &figure_specs[tuning->objective];
    json_t *trials = json_array();
    for (size_t i = 0; i < tuning->trial_count; i++)
        json_array_append_new(trials, trial_to_json(tuning, &tuning->trials[i]));
    return OBJECT_OF(
        {"objective",
         OBJECT_OF({"metric", json_string(spec->key)}, {"unit", json_string(spec->unit)},
                   {"per_gpu", tuning->is_settled ? json_boolean(tuning->is_per_gpu) : json_null()},
                   {"searches_load", json_boolean(tuning->searches_load)})},
        {"simulated", json_boolean(tuning->is_simulated)}, {"trials", trials});
}

static bool read_index(const json_t *json, const char *key, size_t count, size_t *index) {
    double value = json_number_at(json, key);
    bool is_sound = value >= 0 && value < (double)count;
    *index = is_sound ? (size_t)value : 0;
    return is_sound;
}

static bool read_trial(const struct tuning *tuning, const json_t *json, struct trial *trial) {
    const double longest_s = 1e7, highest = 1e15;
    bool ok = read_index(json, "number", MOST_TRIALS, &trial->number) &&
              read_index(json, "setting", space_size(&tuning->space), &trial->setting) &&
              read_index(json, "round", MOST_TRIALS, &trial->round);
    for (trial->outcome = 0; trial->outcome < TRIAL_OUTCOMES; trial->outcome++)
        if (json_is_text(json_at(json, "outcome"), trial_outcome_name(trial->outcome)))
            break;
    for (trial->answers = 0; trial->answers < TRIAL_ANSWERS; trial->answers++)
        if (json_is_text(json_at(json, "answers"), trial_answers_name(trial->answers)))
            break;
    FOR_EACH_MEMBER (texts) {
        const char *text = json_text_at(json, member->key);
        FIELD(char *) = text ? copy_text(text) : NULL;
    }
    FOR_EACH_MEMBER (numbers) {
        FIELD(double) = json_number_at(json, member->key);
        ok &= !(FIELD(double) < 0 || FIELD(double) > highest);
    }
    FOR_EACH_MEMBER (times) {
        double time_s = json_number_at(json, member->key);
        ok &= time_s >= 0 && time_s < longest_s;
        FIELD(int64_t) = ok ? llround(time_s * 1e9) : 0;
    }
    FOR_EACH_MEMBER (switches)
        FIELD(bool) = json_is_true(json_at(json, member->key));
    return ok && trial->outcome < TRIAL_OUTCOMES && trial->answers < TRIAL_ANSWERS &&
           trial->command && trial->score >= 0 &&
           (trial->outcome == TRIAL_MEASURED
                ? trial->score > 1 / highest && trial->load > 0 && trial->label
                : trial->cause != NULL);
}

bool tuning_from_json(struct tuning *tuning, const json_t *json) {
    const json_t *trials = json_at(json, "trials"), *per_gpu = json_at(json, "objective.per_gpu");
    enum figure objective = 0;
    while (objective < FIGURE_COUNT &&
           !json_is_text(json_at(json, "objective.metric"), figure_specs[objective].key))
        objective++;
    bool ok = json_is_array(trials) && objective < FIGURE_COUNT;
    tuning->objective = ok ? objective : tuning->objective;
    tuning->is_settled = json_is_boolean(per_gpu);
    tuning->is_per_gpu = json_is_true(per_gpu);
    tuning->is_simulated = json_is_true(json_at(json, "simulated"));
    for (size_t i = 0; ok && i < json_array_size(trials); i++) {
        struct trial trial = {0};
        ok = read_trial(tuning, json_array_get(trials, i), &trial);
        APPEND(tuning->trials, tuning->trial_count) = trial;
    }
    return ok;
}
