#include "server/probe.h"

#include <inttypes.h>

#include "base/clock.h"
#include "base/json.h"
#include "base/memory.h"
#include "base/random.h"

/* A reply far past the length asked for shows that the server ignores that field. */
enum { PROBE_TOKENS = 4, OVERRUN_TOKENS = 2 * PROBE_TOKENS };

/* True if the server generated. So few tokens may well show no text, which is no fault here. */
static bool generate(struct server *server, const struct api_template *template, struct span prompt,
                     int32_t tokens, int64_t deadline_ns) {
    struct buf body = {0};
    api_begin_body(template, true, &body);
    buf_add(&body, prompt);
    api_end_body(template, true, tokens, &body);
    fetch_generation(&server->fetcher, template->path, buf_span(&body), 256, deadline_ns);
    buf_fini(&body);
    const struct reply *reply = &server->fetcher.reply;
    bool counted = reply->usage.output_tokens > 0;
    return reply->outcome == OUTCOME_OK || reply->outcome == OUTCOME_CANCELLED ||
           (reply->outcome == OUTCOME_EMPTY && (counted || reply->finish != FINISH_NONE)) ||
           (reply->outcome == OUTCOME_TRUNCATED && counted);
}

/* The prompt invites a long answer, so that only the length field can end it. */
static bool generate_anything(struct server *server, const struct api_template *template,
                              int64_t deadline_ns) {
    char prompt[64];
    snprintf(prompt, sizeof prompt, "%" PRIu64 " Count to fifty: 1 2 3",
             random_fresh_seed() % 1000000);
    return generate(server, template, span_of(prompt), PROBE_TOKENS, deadline_ns);
}

/* One pass through the requests that the server might take, the best first. */
struct search {
    struct server *server;
    int64_t deadline_ns;
    enum readiness state;
    bool found, overran;
    bool saw_fault; /* a failure that was not a plain refusal, and may pass */
    int refusal_status;
    struct error *err;
};

static void note_refusal(struct search *search) {
    struct server *server = search->server;
    int status = server->fetcher.status;
    search->saw_fault |= status == 200 || status >= 500;
    /* A missing route says less than any other refusal. */
    if (search->refusal_status && (search->refusal_status != 404 || status == 404))
        return;
    search->refusal_status = status;
    server->refusal.len = 0;
    buf_add_text(&server->refusal, fetch_problem(&server->fetcher));
}

/* True if the server generated. */
static bool try_request(struct search *search, const struct api_choices *choices) {
    struct server *server = search->server;
    struct api_template template;
    api_template_init(&template, &server->paths, choices);
    bool generated = generate_anything(server, &template, search->deadline_ns);
    bool overran = generated && reply_counts(&server->fetcher.reply).output_tokens > OVERRUN_TOKENS;
    if (generated && (!search->found || !overran)) {
        api_template_fini(&server->template);
        server->template = template;
        search->found = true;
        search->overran = overran;
        return true;
    }
    api_template_fini(&template);
    if (generated)
        return true;
    search->state = server_judge_failure(server, "a first generation", search->err);
    if (server->fetcher.status == 502)
        search->state = READY; /* a gateway says this of a route that it lacks, too */
    if (search->state == READY)
        note_refusal(search);
    return false;
}

static bool is_over(const struct search *search) {
    return search->state != READY || (search->found && !search->overran);
}

static bool refuses_the_route(int status) {
    return status == 401 || status == 403 || status == 404 || status == 405 || status == 502;
}

static void search_api(struct search *search, const struct api *api) {
    struct server *server = search->server;
    const struct server_settings *settings = &server->settings;
    struct api_choices choices = {api, server->model,    NULL,
                                  0,   settings->stream, settings->extra_body};
    unsigned offered = server->engine->fields &
                       (settings->stream || api == &apis[API_TRITON] ? ~0U : FIELD_IGNORE_EOS);
    for (size_t i = 0;
         i < (settings->length_field || api_embeds(api) ? 1 : COUNT_OF(api->length_fields)); i++) {
        choices.length_field =
            settings->length_field ? settings->length_field : api->length_fields[i];
        for (unsigned fields = offered + 1; fields--;) {
            bool is_senseless = fields & FIELD_CONTINUOUS_USAGE && !(fields & FIELD_INCLUDE_USAGE);
            if (fields & ~offered || is_senseless)
                continue;
            choices.fields = fields;
            bool generated = try_request(search, &choices);
            if (is_over(search) || refuses_the_route(server->fetcher.status))
                return;
            if (generated)
                break;
        }
    }
}

static struct search search_all(struct server *server, int64_t deadline_ns, struct error *err) {
    struct search search = {
        .server = server, .deadline_ns = deadline_ns, .state = READY, .err = err};
    server->refusal.len = 0;
    const struct server_settings *settings = &server->settings;
    size_t first = settings->prefers_chat ? API_CHAT : API_COMPLETIONS;
    if (settings->api || server->engine->speaks_triton)
        search_api(&search, settings->api ? settings->api : &apis[API_TRITON]);
    else
        for (size_t i = 0; i < 2 && search.state == READY && !search.found; i++)
            search_api(&search, &apis[i ? API_CHAT + API_COMPLETIONS - first : first]);
    return search;
}

static const char *remedy_for(const struct server *server, int status) {
    if (status / 100 == 3)
        return "redirects are not followed, so give the final address as --url";
    if (status == 401 || status == 403)
        return "set OPENAI_API_KEY, or send its key with --header";
    if (status == 404)
        return "check --url, --api and --model";
    return server->model ? "check --model, --api, --no-stream and --extra-body"
                         : "it lists no models, so it may need --model";
}

enum readiness probe_requests(struct server *server, int64_t deadline_ns, struct error *err) {
    struct search search = search_all(server, deadline_ns, err);
    /* The server may have come up between two tries, and the first was not refused for its fields.
     */
    if (search.found && search.refusal_status)
        search = search_all(server, deadline_ns, err);
    if (!search.found && search.state == READY && server->settings.stream &&
        server->settings.can_do_without_stream) {
        server->settings.stream = false;
        search = search_all(server, deadline_ns, err);
        server->settings.stream = true;
    }
    if (search.found || search.state != READY)
        return search.found ? READY : search.state;
    if (search.saw_fault && search.refusal_status != 401 && search.refusal_status != 403)
        return server_await(server, "a first generation", buf_text(&server->refusal));
    error_set(err, ERROR_INPUT, "the server refused to generate (%s); %s",
              buf_text(&server->refusal), remedy_for(server, search.refusal_status));
    return NEVER_READY;
}

void probe_until_drained(struct server *server) {
    generate_anything(server, &server->template,
                      clock_now_ns() + server->settings.request_timeout_ns);
    server_disconnect(server);
}

bool probe_count_prompt(void *context, struct span text, int32_t *tokens, struct error *err) {
    enum { ATTEMPTS = 4 };
    struct server *server = context;
    struct fetcher *fetcher = &server->fetcher;
    for (int attempt = 1;; attempt++) {
        if (generate(server, &server->template, text, 1,
                     clock_now_ns() + server->settings.request_timeout_ns)) {
            *tokens = fetcher->reply.usage.input_tokens;
            return true;
        }
        bool refused =
            fetcher->status / 100 == 4 && fetcher->status != 429 && fetcher->status != 408;
        /* Some engines report a bad request inside a 200. */
        if (refused || (attempt == ATTEMPTS && fetcher->outcome == OUTCOME_SERVER_ERROR))
            return fail(err, "%s; lower --input-tokens or give the server a longer context",
                        fetch_problem(fetcher));
        if (attempt == ATTEMPTS || fetcher->outcome == OUTCOME_TIMEOUT)
            return fail_run(err, "%s", fetch_problem(fetcher));
    }
}

bool probe_count_text(void *context, struct span text, int32_t *tokens, struct error *err) {
    (void)err;
    struct server *server = context;
    *tokens = UNKNOWN_COUNT;
    if (!server->engine->tokenize_field)
        return true;
    struct buf body = {0};
    json_add_text(
        &body, json_pack("{s:s*,s:s}", "model", server->model, server->engine->tokenize_field, ""),
        JSON_COMPACT);
    body.len -= strlen("\"}");
    buf_add(&body, text);
    buf_add_text(&body, "\"}");
    struct span body_bytes = buf_span(&body);
    if (server_fetch(server, "/tokenize", &body_bytes, clock_now_ns() + 30 * NS_PER_S)) {
        json_t *page = fetch_json(&server->fetcher);
        const json_t *ids = json_is_array(page) ? page : json_object_get(page, "tokens");
        if (json_array_size(ids))
            *tokens = (int32_t)json_array_size(ids);
        json_decref(page);
    }
    buf_fini(&body);
    return true;
}
