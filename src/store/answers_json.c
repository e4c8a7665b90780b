#include "store/answers_json.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/json.h"
#include "base/text.h"

/* A reply's tokens are one string, since `history` reads a thousand results at a time. It has a
 * word for each token: the hash, and then for each of the likeliest its hash and its negated
 * log-probability in hundredths, all in hexadecimal. */
enum { HASH_DIGITS = 4, LOGPROB_DIGITS = 3, CANDIDATE_DIGITS = HASH_DIGITS + LOGPROB_DIGITS };

static json_t *tokens_to_json(const struct answer *answer) {
    struct buf text = {0};
    for (size_t i = 0; i < answer->token_count; i++) {
        const struct answer_token *token = &answer->tokens[i];
        buf_printf(&text, "%s%04x", i ? " " : "", token->chosen);
        for (size_t j = 0; j < token->top_count; j++)
            buf_printf(&text, "%04x%03lx", token->top[j], lround(-100.0 * token->logprobs[j]));
    }
    json_t *json = text.len ? json_string(buf_text(&text)) : NULL;
    buf_fini(&text);
    return json;
}

static uint16_t take_hex(struct span *word, size_t digits) {
    char text[HASH_DIGITS + 1] = "";
    memcpy(text, word->at, digits);
    *word = span_after(*word, digits);
    return (uint16_t)strtoul(text, NULL, 16);
}

static bool read_tokens(struct answer *answer, const char *text) {
    if (text[strspn(text, "0123456789abcdef ")])
        return false;
    for (struct span rest = span_of(text), word; *text && span_split(&rest, " ", &word);) {
        if (word.len % CANDIDATE_DIGITS != HASH_DIGITS || word.len / CANDIDATE_DIGITS > TOP_TOKENS)
            return false;
        struct answer_token token = {.chosen = take_hex(&word, HASH_DIGITS)};
        for (; word.len; token.top_count++) {
            token.top[token.top_count] = take_hex(&word, HASH_DIGITS);
            token.logprobs[token.top_count] = (float)(take_hex(&word, LOGPROB_DIGITS) / -100.0);
        }
        APPEND(answer->tokens, answer->token_count) = token;
    }
    return true;
}

static json_t *rounded(double value) { return number_to_json(round(1e4 * value) / 1e4); }

static json_t *fingerprint_to_json(const struct answer_fingerprint *fingerprint) {
    json_t *noise = json_object(), *replies = json_object();
    for (enum answer_measure measure = 0; measure < ANSWER_MEASURES; measure++)
        json_object_set_new(noise, answer_measure_name(measure),
                            rounded(fingerprint->noise.of[measure]));
    for (size_t i = 0; i < fingerprint->replies.count; i++) {
        const struct answer *answer = &fingerprint->replies.items[i];
        json_object_set_new(replies, answer->prompt,
                            OBJECT_OF({"text", text_to_json(answer->text)},
                                      {"long", answer->has_long_prompt ? json_true() : NULL},
                                      {"tokens", tokens_to_json(answer)}));
    }
    return OBJECT_OF({"class", text_to_json(fingerprint->class_name)},
                     {"replica", json_integer((json_int_t)fingerprint->replica)},
                     {"api", text_to_json(fingerprint->api)}, {"noise", noise},
                     {"replies", replies});
}

json_t *answer_fingerprints_to_json(const struct answer_fingerprints *fingerprints) {
    json_t *list = fingerprints->count ? json_array() : NULL;
    for (size_t i = 0; i < fingerprints->count; i++)
        json_array_append_new(list, fingerprint_to_json(&fingerprints->items[i]));
    return list;
}

static char *clean_copy(const char *text) {
    struct buf clean = {0};
    text_add_clean(&clean, span_of(text), SIZE_MAX);
    return buf_text(&clean);
}

static bool read_fingerprint(struct answer_fingerprint *fingerprint, const json_t *json) {
    const char *class_name = json_text_at(json, "class"), *prompt;
    *fingerprint = (struct answer_fingerprint){
        .class_name = class_name ? clean_copy(class_name) : NULL,
        .api = clean_copy(json_text_or(json, "api", "")),
        .replica = (size_t)json_integer_value(json_at(json, "replica"))};
    for (enum answer_measure measure = 0; measure < ANSWER_MEASURES; measure++)
        fingerprint->noise.of[measure] =
            json_number_at(json_at(json, "noise"), answer_measure_name(measure));
    json_t *replies = json_object_get(json, "replies"), *reply;
    bool ok =
        *fingerprint->api && json_is_object(replies) && json_is_object(json_at(json, "noise"));
    json_object_foreach (replies, prompt, reply) {
        struct answer answer = {clean_copy(prompt), clean_copy(json_text_or(reply, "text", "")),
                                .has_long_prompt = json_is_true(json_at(reply, "long"))};
        ok &=
            json_text_at(reply, "text") && read_tokens(&answer, json_text_or(reply, "tokens", ""));
        APPEND(fingerprint->replies.items, fingerprint->replies.count) = answer;
    }
    return ok;
}

bool answer_fingerprints_from_json(struct answer_fingerprints *fingerprints, const json_t *json) {
    *fingerprints = (struct answer_fingerprints){0};
    bool ok = !json || json_is_array(json);
    for (size_t i = 0; i < json_array_size(json); i++)
        ok &= read_fingerprint(&APPEND(fingerprints->items, fingerprints->count),
                               json_array_get(json, i));
    return ok;
}

json_t *answers_verdict_to_json(const struct answers_verdict *verdict) {
    bool is_known = verdict->state != ANSWERS_UNKNOWN;
    if (!*verdict->reason)
        return json_null();
    return OBJECT_OF(
        {"verdict", json_string(answers_state_name(verdict->state))},
        {"measure", text_to_json(is_known ? answer_measure_name(verdict->measure) : NULL)},
        {"distance", rounded(is_known ? verdict->distance : NAN)},
        {"limit", rounded(is_known ? verdict->limit : NAN)},
        {"reason", text_to_json(verdict->reason)},
        {"example", text_to_json(*verdict->example ? verdict->example : NULL)});
}

static void copy_sentence(char *to, size_t size, const char *text) {
    struct buf clean = {0};
    text_add_clean(&clean, span_of(text), size - 8);
    snprintf(to, size, "%s", buf_text(&clean));
    buf_fini(&clean);
}

static struct answers_verdict verdict_from_json(const json_t *json) {
    struct answers_verdict verdict = {
        .state = span_index_by(span_of(json_text_or(json, "verdict", "")), answers_state_name,
                               ANSWERS_STATES) %
                 ANSWERS_STATES,
        .measure = span_index_by(span_of(json_text_or(json, "measure", "")), answer_measure_name,
                                 ANSWER_MEASURES) %
                   ANSWER_MEASURES,
        .distance = json_number_at(json, "distance"),
        .limit = json_number_at(json, "limit")};
    copy_sentence(verdict.reason, sizeof verdict.reason, json_text_or(json, "reason", ""));
    copy_sentence(verdict.example, sizeof verdict.example, json_text_or(json, "example", ""));
    return verdict;
}

json_t *answers_to_json(const struct answer_check *answers) {
    if (!answers->was_asked)
        return NULL;
    json_t *fingerprints = answer_fingerprints_to_json(&answers->fingerprints);
    return OBJECT_OF(
        {"under_load", answers_verdict_to_json(&answers->under_load)},
        {"against_baseline", answers_verdict_to_json(&answers->against_baseline)},
        {"point", text_to_json(answers->point)}, {"streams", json_integer(answers->streams)},
        {"duration_s", rounded(answers->duration_s)},
        {"notes", texts_to_json((struct text_list){answers->notes.items, answers->notes.count})},
        {"fingerprints", fingerprints ? fingerprints : json_array()});
}

void answers_from_json(struct answer_check *answers, const json_t *json) {
    const char *point = json_text_at(json, "point");
    *answers = (struct answer_check){.was_asked = json_is_object(json),
                                     .under_load = verdict_from_json(json_at(json, "under_load")),
                                     .against_baseline =
                                         verdict_from_json(json_at(json, "against_baseline")),
                                     .streams = json_integer_value(json_at(json, "streams")),
                                     .point = point ? clean_copy(point) : NULL,
                                     .duration_s = json_number_value(json_at(json, "duration_s"))};
    size_t index;
    json_t *note;
    json_array_foreach (json_at(json, "notes"), index, note)
        if (json_is_string(note))
            answers_add_note(answers, "%s", json_string_value(note));
    if (!answer_fingerprints_from_json(&answers->fingerprints, json_at(json, "fingerprints"))) {
        answer_fingerprints_fini(&answers->fingerprints);
        answers_add_note(answers, "The saved fingerprint is damaged, and was left out.");
    }
}
