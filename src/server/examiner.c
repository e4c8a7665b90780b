#include "server/examiner.h"

#include <inttypes.h>

#include "api/answer_reader.h"
#include "base/json.h"
#include "base/random.h"
#include "engines/request_fields.h"
#include "workload/questions.h"

#define CHECK_EVERY_NS (50 * NS_PER_MS)
/* A server that needs longer to read a short list gets no longer one. */
#define SLOW_LIST_NS (NS_PER_S / 2)

enum { FEWEST_TWINS = 4, MOST_FAILURES = 32, MOST_EVENTS = 1024 };

/* The requests to try, the best first. */
static const struct variant {
    int top_tokens;
    bool skips_caches, is_greedy;
} variants[] = {{TOP_TOKENS, true, true}, {TOP_TOKENS, false, true}, {1, true, true},
                {1, false, true},         {0, true, true},           {0, false, true},
                {0, false, false}};

bool examinee_is_greedy(const struct examinee *examinee) {
    return variants[examinee->variant % COUNT_OF(variants)].is_greedy;
}

/* The user's fields may pick a model, an adapter or a template. Those that narrow or sample the
 * reply are left out. */
static json_t *user_fields(const json_t *extra_body) {
    static const char replaced[] =
        "temperature top_p top_k min_p typical_p seed best_of use_beam_search min_tokens stop echo "
        "logprobs top_logprobs prompt_logprobs parallel_tool_calls tool_choice";
    json_t *fields = json_object(), *value;
    const char *key;
    json_object_foreach ((json_t *)extra_body, key, value) {
        json_t *alone = json_pack("{s:O}", key, value);
        if (!span_is_among(span_of(key), replaced) &&
            !(api_extra_body_traits(alone) & (HAS_GRAMMAR | HAS_TOOLS | ASKS_FOR_SEVERAL)))
            json_object_update(fields, alone);
        json_decref(alone);
    }
    return fields;
}

static json_t *fields_for(const struct server *server, const struct variant *variant) {
    const struct api *api = server->template.choices.api;
    json_t *fields = user_fields(server->settings.extra_body);
    if (variant->is_greedy)
        json_object_set_new(fields, "temperature", json_integer(0));
    if (variant->top_tokens && api->logprob_fields)
        json_object_update_new(fields, api->logprob_fields(variant->top_tokens));
    if (!variant->skips_caches)
        return fields;
    /* vLLM and SGLang read the first, and llama-server the second. */
    json_object_set_new(fields, "cache_salt", json_sprintf("%016" PRIx64, random_fresh_seed()));
    json_object_set_new(fields, "cache_prompt", json_false());
    if (server->engine->caches_replies)
        json_object_set_new(fields, "cache", json_pack("{s:b}", "no-cache", true));
    return fields;
}

struct task {
    size_t question;
    uint32_t tag;
    int failures;
};

/* A stream. */
struct lane {
    struct fetcher fetcher;
    struct buf body;
    struct transcript transcript;
    struct task task;
    bool is_busy, is_retired;
};

/* One round on one replica. */
struct sitting {
    struct examinee *examinee;
    struct api_template template;
    json_t *fields;
    struct task *tasks; /* that must be answered, in order */
    size_t task_count, next_task;
    struct lane *lanes;
    size_t lane_count, open_lanes;
    size_t fillers, failures;
    int64_t quickest_ns; /* to a first token */
    struct backoff backoff;
    enum round_kind kind;
};

static void make_template(struct sitting *sitting) {
    struct server *server = sitting->examinee->server;
    api_template_fini(&sitting->template);
    json_decref(sitting->fields);
    sitting->fields = fields_for(server, &variants[sitting->examinee->variant]);
    struct api_choices choices = server->template.choices;
    choices.extra_body = sitting->fields;
    choices.schema = NULL;
    choices.asks_for_several = choices.sends_whole_bodies = false;
    api_template_init(&sitting->template, &server->paths, &choices);
}

static struct question question_of(const struct sitting *sitting, struct task task) {
    return question_within(task.question, sitting->examinee->most_lockers);
}

static struct task twin_of(size_t question) {
    return (struct task){question, .tag = 1 + (uint32_t)(random_fresh_seed() % 899999)};
}

/* Those that take longest come first, so that the round ends sooner. */
static size_t nth_under_load(size_t place) {
    return place == 0 ? QUESTION_COUNT - 1 : (place - 1 + OPENING_QUESTIONS) % (QUESTION_COUNT - 1);
}

/* Twins fill every stream before the first prompt of the fingerprint is sent. Only the first of
 * them have long prompts, since many would make the round a long one. */
static void list_loaded_tasks(struct sitting *sitting) {
    size_t twins = sitting->lane_count > FEWEST_TWINS ? sitting->lane_count : FEWEST_TWINS;
    for (size_t i = 0; sitting->lane_count > 1 && sitting->task_count < twins; i++) {
        struct task twin = twin_of(nth_under_load(i % QUESTION_COUNT));
        struct question question = question_of(sitting, twin);
        if (question.text && (i < QUESTION_COUNT || !question.lockers))
            APPEND(sitting->tasks, sitting->task_count) = twin;
    }
    for (size_t i = 0; i < QUESTION_COUNT; i++)
        APPEND(sitting->tasks, sitting->task_count) = (struct task){.question = nth_under_load(i)};
}

static void list_tasks(struct sitting *sitting) {
    static const size_t counts[] = {[ROUND_FIRST] = QUESTION_COUNT,
                                    [ROUND_AGAIN] = OPENING_QUESTIONS + 1,
                                    [ROUND_BATCH] = OPENING_QUESTIONS,
                                    [ROUND_TWINS] = OPENING_QUESTIONS,
                                    [ROUND_LOADED] = 0};
    if (sitting->kind == ROUND_LOADED)
        list_loaded_tasks(sitting);
    for (size_t i = 0; i < counts[sitting->kind]; i++)
        APPEND(sitting->tasks, sitting->task_count) =
            sitting->kind == ROUND_TWINS ? twin_of(i) : (struct task){.question = i};
}

static void sitting_init(struct sitting *sitting, struct examinee *examinee, struct round round,
                         bool *wakes) {
    struct server *server = examinee->server;
    *sitting = (struct sitting){.examinee = examinee, .quickest_ns = NEVER_NS, .kind = round.kind};
    examinee->most_streams = 0;
    if (round.kind == ROUND_FIRST)
        examinee->most_lockers = questions_most_lockers(server->context_tokens);
    else if (!examinee->has_answered)
        return;
    sitting->open_lanes = sitting->lane_count = (size_t)max_i64(round.streams, 1);
    sitting->lanes = alloc_zeroed(sitting->lane_count, sizeof *sitting->lanes);
    for (struct lane *lane = sitting->lanes; lane < sitting->lanes + sitting->lane_count; lane++) {
        fetcher_init(&lane->fetcher, server->fetcher.waiter, &server->endpoint,
                     server->settings.connect_timeout_ns);
        lane->fetcher.wakes = wakes;
        lane->fetcher.transcript = &lane->transcript;
    }
    make_template(sitting);
    list_tasks(sitting);
}

static void send_task(struct sitting *sitting, struct lane *lane, struct task task) {
    struct buf prompt = {0};
    struct question question = question_of(sitting, task);
    struct request request = {.max_tokens = (int32_t)max_i64(
                                  question.reply_tokens, sitting->examinee->server->probe_tokens)};
    question_add_prompt(&question, task.tag, &prompt);
    request_add_message(&request, SPEAKER_USER);
    request_add_text(&request, buf_span(&prompt));
    api_write_body(&sitting->template, &request, &lane->body);
    request_fini(&request);
    buf_fini(&prompt);
    lane->task = task;
    lane->is_busy = true;
    fetch_start_generation(&lane->fetcher, &sitting->template, buf_span(&lane->body), MOST_EVENTS);
}

static void put_back(struct sitting *sitting, struct task task) {
    if (sitting->next_task)
        sitting->tasks[--sitting->next_task] = task;
}

static void keep_answer(struct sitting *sitting, struct lane *lane) {
    struct examinee *examinee = sitting->examinee;
    struct answer_set *set = lane->task.tag ? &examinee->twins : &examinee->replies;
    struct question question = question_of(sitting, lane->task);
    struct answer answer = {.prompt = question_title(&question),
                            .has_long_prompt = question.lockers};
    int64_t wait_ns = lane->fetcher.reply.first_ns - lane->fetcher.client.sent_ns;
    sitting->quickest_ns =
        wait_ns > 0 ? min_i64(sitting->quickest_ns, wait_ns) : sitting->quickest_ns;
    if (sitting->kind == ROUND_FIRST && question.lockers == SOME_LOCKERS && wait_ns > 0 &&
        wait_ns - sitting->quickest_ns > SLOW_LIST_NS)
        examinee->most_lockers = SOME_LOCKERS;
    answer_read(sitting->template.choices.api, buf_span(&lane->fetcher.body), &lane->transcript,
                &answer);
    APPEND(set->items, set->count) = answer;
    examinee->has_answered = true;
    examinee->requests++;
    struct usage usage = lane->fetcher.reply.usage;
    examinee->output_tokens += max_i64(usage.output_tokens, 0);
    /* A chat template may be most of a short prompt, and is rightly cached. */
    examinee->was_cached |= sitting->kind == ROUND_LOADED && !lane->task.tag && question.lockers &&
                            usage.input_tokens > 0 &&
                            usage.cached_tokens > 0.9 * usage.input_tokens;
    backoff_note_success(&sitting->backoff);
}

static void take_failure(struct sitting *sitting, struct lane *lane) {
    struct examinee *examinee = sitting->examinee;
    struct task task = lane->task;
    examinee->problem.len = 0;
    buf_add_text(&examinee->problem, fetch_problem(&lane->fetcher));
    if (lane->fetcher.outcome == OUTCOME_REFUSED) {
        /* The server takes fewer streams, or wants a pause. */
        lane->is_retired = sitting->open_lanes > 1;
        sitting->open_lanes -= lane->is_retired;
        if (!lane->is_retired)
            backoff_note_refusal(&sitting->backoff, client_retry_after_ns(&lane->fetcher.client),
                                 clock_now_ns());
        put_back(sitting, task);
    } else if (!task.failures++ && lane->fetcher.status / 100 != 4) {
        put_back(sitting, task);
    } else if (!examinee->has_answered) {
        if (++examinee->variant == COUNT_OF(variants)) {
            sitting->failures = MOST_FAILURES;
            return;
        }
        make_template(sitting);
        put_back(sitting, task);
    } else if (question_of(sitting, task).lockers && sitting->kind == ROUND_FIRST) {
        examinee->most_lockers = questions_fewer_lockers(question_of(sitting, task).lockers);
        put_back(sitting, task);
    } else {
        sitting->failures++;
    }
}

static void take_reply(struct sitting *sitting, struct lane *lane) {
    enum outcome outcome = lane->fetcher.outcome;
    lane->is_busy = false;
    if (outcome == OUTCOME_OK || outcome == OUTCOME_EMPTY || outcome == OUTCOME_CANCELLED)
        keep_answer(sitting, lane);
    else
        take_failure(sitting, lane);
    if (sitting->examinee->server->closes_after_reply)
        client_close(&lane->fetcher.client);
}

static bool awaits_own_prompt(const struct sitting *sitting) {
    for (size_t i = 0; i < sitting->lane_count; i++)
        if (sitting->lanes[i].is_busy && !sitting->lanes[i].task.tag)
            return true;
    return false;
}

static void fill_lane(struct sitting *sitting, struct lane *lane) {
    while (sitting->next_task < sitting->task_count &&
           !question_of(sitting, sitting->tasks[sitting->next_task]).text)
        sitting->next_task++;
    bool may_send = !lane->is_retired && sitting->failures < MOST_FAILURES &&
                    clock_now_ns() >= sitting->backoff.until_ns;
    if (may_send && sitting->next_task < sitting->task_count) {
        send_task(sitting, lane, sitting->tasks[sitting->next_task++]);
    } else if (may_send && sitting->kind == ROUND_LOADED && awaits_own_prompt(sitting)) {
        /* Brief ones, so that the round ends soon after the last reply that it waits for. */
        send_task(sitting, lane, twin_of(sitting->fillers++ % OPENING_QUESTIONS));
    } else {
        client_close(&lane->fetcher.client); /* some servers spend a thread on each connection */
    }
}

/* Returns whether the round goes on. */
static bool advance(struct sitting *sitting, int64_t deadline_ns) {
    int64_t busy = 0;
    size_t answers = sitting->examinee->replies.count + sitting->examinee->twins.count;
    for (struct lane *lane = sitting->lanes; lane < sitting->lanes + sitting->lane_count; lane++) {
        if (lane->is_busy && fetch_has_ended(&lane->fetcher))
            take_reply(sitting, lane);
        if (!lane->is_busy)
            fill_lane(sitting, lane);
        busy += lane->is_busy;
    }
    if (answers < sitting->examinee->replies.count + sitting->examinee->twins.count)
        sitting->examinee->most_streams = (int64_t)sitting->open_lanes;
    return busy || (sitting->next_task < sitting->task_count && sitting->failures < MOST_FAILURES &&
                    sitting->backoff.until_ns < deadline_ns);
}

static void sitting_fini(struct sitting *sitting) {
    for (struct lane *lane = sitting->lanes; lane < sitting->lanes + sitting->lane_count; lane++) {
        if (lane->is_busy) {
            sitting->examinee->left_work_behind = true;
            sitting->examinee->problem.len = 0;
            buf_add_text(&sitting->examinee->problem, "the check's time ran out");
        }
        fetcher_fini(&lane->fetcher);
        buf_fini(&lane->body);
        transcript_fini(&lane->transcript);
    }
    free(sitting->lanes);
    free(sitting->tasks);
    api_template_fini(&sitting->template);
    json_decref(sitting->fields);
}

void examine(struct examinee *examinees, size_t count, struct round round) {
    struct waiter *waiter = examinees->server->fetcher.waiter;
    struct sitting *sittings = alloc_zeroed(count, sizeof *sittings);
    bool has_news = false;
    for (size_t i = 0; i < count; i++)
        sitting_init(&sittings[i], &examinees[i], round, &has_news);
    while (!waiter->halted && clock_now_ns() < round.deadline_ns) {
        bool goes_on = has_news = false;
        for (size_t i = 0; i < count; i++)
            goes_on |= advance(&sittings[i], round.deadline_ns);
        if (!goes_on)
            break;
        waiter_wait(waiter, &has_news, min_i64(round.deadline_ns, clock_now_ns() + CHECK_EVERY_NS));
    }
    for (size_t i = 0; i < count; i++) {
        examinees[i].ran_out_of_time |= clock_now_ns() >= round.deadline_ns;
        sitting_fini(&sittings[i]);
    }
    free(sittings);
}

void examinee_fini(struct examinee *examinee) {
    answer_set_fini(&examinee->replies);
    answer_set_fini(&examinee->twins);
    buf_fini(&examinee->problem);
}
