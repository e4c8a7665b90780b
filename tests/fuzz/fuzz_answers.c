/* A reply's body, read for the answer check in every dialect, or else stored fingerprints. */
#include "api/answer_reader.h"
#include "store/answers_json.h"

#include "fuzz.h"

static void judge_stored(const json_t *json, bool must_be_sound) {
    struct answer_fingerprints read;
    bool is_sound = answer_fingerprints_from_json(&read, json);
    REQUIRE(is_sound || !must_be_sound);
    if (is_sound && read.count) {
        struct answer_fingerprints last = {&read.items[read.count - 1], 1};
        REQUIRE(*answers_judge(&read, &last).reason && *answers_judge(&last, &read).reason);
    }
    answer_fingerprints_fini(&read);
}

static void fuzz_reply(const struct api *api, struct span body) {
    struct answer answer = {.prompt = copy_text("a prompt")};
    answer_read(api, body, &(struct transcript){0}, &answer);
    for (size_t i = 0; i < answer.token_count; i++)
        for (size_t j = 0; j < answer.tokens[i].top_count; j++)
            REQUIRE(j < TOP_TOKENS && answer.tokens[i].logprobs[j] <= 0 &&
                    answer.tokens[i].logprobs[j] >= LOWEST_LOGPROB);
    struct answer_fingerprint fingerprint = {.api = copy_text(api->name)};
    APPEND(fingerprint.replies.items, fingerprint.replies.count) = answer;
    struct answer_fingerprints made = {0};
    APPEND(made.items, made.count) = fingerprint;
    json_t *stored = answer_fingerprints_to_json(&made);
    judge_stored(stored, true);
    json_decref(stored);
    answer_fingerprints_fini(&made);
}

void fuzz_one(struct span input) {
    for (const struct api *const *api = apis; *api; api++)
        fuzz_reply(*api, input);
    json_t *json = json_loadb(input.at, input.len, 0, NULL);
    judge_stored(json, false);
    json_decref(json);
}
