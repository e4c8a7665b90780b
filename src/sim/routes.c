/* What the simulated engine answers on each route. */
#include <inttypes.h>
#include <math.h>

#include "base/clock.h"
#include "base/console.h"
#include "base/memory.h"
#include "sim/formats.h"
#include "sim/generation.h"

enum { DEFAULT_OUTPUT_TOKENS = 16, CHAT_TEMPLATE_TOKENS = 8 };

static void send_scratch(struct peer *peer) {
    connection_write(peer->connection, buf_span(&peer->sim->out));
    peer->sim->out.len = 0;
}

/* The body is in the scratch text. */
static void send_text(struct peer *peer, int status, const char *type) {
    struct sim *sim = peer->sim;
    buf_printf(&sim->out, "HTTP/1.1 %d %s\r\nContent-Type: %s\r\nContent-Length: %zu\r\n\r\n",
               status, http_reason(status), type, sim->text.len);
    buf_add(&sim->out, buf_span(&sim->text));
    sim->text.len = 0;
    send_scratch(peer);
}

static void send_document(struct peer *peer, int status) {
    send_text(peer, status, "application/json");
}

static void send_error(struct peer *peer, int status, const char *message) {
    buf_printf(&peer->sim->text, "{\"error\":{\"code\":%d,\"message\":\"%s\"}}", status, message);
    send_document(peer, status);
}

static void begin_object(const struct peer *peer, struct buf *text) {
    const char *chat_kind = peer->stream ? "chat.completion.chunk" : "chat.completion";
    const char *kind = peer->format->has_chat_template ? chat_kind : "text_completion";
    buf_printf(text,
               "%s{\"id\":\"sim-%" PRId64 "\",\"object\":\"%s\",\"model\":\"" SIM_MODEL
               "\",\"choices\":[",
               peer->stream ? "data: " : "", peer->id, kind);
}

static void add_choice(const struct peer *peer, int32_t tokens, struct buf *text) {
    const struct job *job = &peer->job;
    if (peer->format->has_chat_template)
        buf_printf(text, "{\"index\":0,\"%s\":{%s\"content\":\"",
                   peer->stream ? "delta" : "message",
                   job->generated == tokens ? "\"role\":\"assistant\"," : "");
    else
        buf_add_text(text, "{\"index\":0,\"text\":\"");
    format_add_text(peer, tokens, text);
    buf_printf(text, "\"%s,\"finish_reason\":%s}", peer->format->has_chat_template ? "}" : "",
               job->generated == job->output_tokens ? "\"length\"" : "null");
}

static void end_object(const struct peer *peer, bool with_usage, struct buf *text) {
    const struct job *job = &peer->job;
    buf_add_text(text, "]");
    if (with_usage)
        buf_printf(text,
                   ",\"usage\":{\"prompt_tokens\":%d,\"completion_tokens\":%d,\"total_tokens\":%d,"
                   "\"prompt_tokens_details\":{\"cached_tokens\":%d}}",
                   job->input_tokens, job->generated, job->input_tokens + job->generated,
                   job->cached_tokens);
    buf_add_text(text, peer->stream ? "}\n\n" : "}");
}

static void add_openai_whole(const struct peer *peer, struct buf *text) {
    begin_object(peer, text);
    add_choice(peer, peer->job.generated, text);
    end_object(peer, true, text);
}

static void add_openai_token(const struct peer *peer, struct buf *text) {
    begin_object(peer, text);
    add_choice(peer, 1, text);
    end_object(peer, peer->running_usage, text);
    if (!peer->generating && peer->usage) {
        begin_object(peer, text);
        end_object(peer, true, text);
    }
    buf_add_text(text, peer->generating ? "" : "data: [DONE]\n\n");
}

/* NULL for any other route. */
static const struct format *format_at(struct span path) {
    static const struct format completions = {"/v1/completions", "prompt",        false, NULL,
                                              add_openai_token,  add_openai_whole},
                               chat = {"/v1/chat/completions", "messages",      true, NULL,
                                       add_openai_token,       add_openai_whole};
    static const struct format *const formats[] = {&completions,         &chat,
                                                   &responses_format,    &messages_format,
                                                   &rerank_format,       &embeddings_format,
                                                   &transcription_format};
    if (span_is(path, "/rerank") || span_is(path, "/v2/rerank"))
        return &rerank_format;
    for (size_t i = 0; i < COUNT_OF(formats); i++)
        if (span_is(path, formats[i]->path))
            return formats[i];
    return NULL;
}

/* The events are in the scratch text. */
static void send_chunk(struct peer *peer) {
    struct buf *text = &peer->sim->text;
    buf_printf(&peer->sim->out, "%zx\r\n%s\r\n%s", text->len, buf_text(text),
               peer->generating ? "" : "0\r\n\r\n");
    text->len = 0;
    send_scratch(peer);
}

void routes_send_token(struct job *job, int64_t at_ns) {
    struct peer *peer = job->owner;
    sim_metrics_count(&peer->sim->metrics, job, at_ns);
    peer->sim->metrics.output_tokens -= !peer->format->add_token; /* a score is not a token */
    peer->generating = job->generated < job->output_tokens;
    if (peer->stream && peer->format->add_token) {
        peer->format->add_token(peer, &peer->sim->text);
        send_chunk(peer);
    } else if (!peer->generating) {
        peer->format->add_whole(peer, &peer->sim->text);
        send_document(peer, 200);
    }
}

/* The reply joins the cache with its prompt, so that the next turn finds both. */
static int32_t use_cache(struct sim *sim, struct buf *prompt, int32_t words, int32_t output) {
    for (int32_t i = 0; i < output && i < sim->settings.cache_tokens; i++)
        buf_add_text(prompt, TOKEN_TEXT);
    return (int32_t)min_i64(prefix_cache_use(&sim->cache, buf_span(prompt)),
                            words - words % CACHE_BLOCK_TOKENS);
}

static void start_generation(struct peer *peer, struct generation *asked) {
    struct sim *sim = peer->sim;
    double output = isnan(asked->output_tokens) ? DEFAULT_OUTPUT_TOKENS : asked->output_tokens;
    bool generates = peer->format->add_token;
    output = generates ? output : 1; /* the step that ends its prefill */
    int32_t words = sim_count_tokens(buf_span(&asked->prompt)),
            input = words + (peer->format->has_chat_template ? CHAT_TEMPLATE_TOKENS : 0);
    if (!words || output < 1) {
        send_error(peer, 400, "a request needs a prompt, and max_tokens of 1 or more");
        return;
    }
    int64_t longest_input = generates ? input : input / asked->inputs;
    if (output > (double)(sim->settings.context_tokens - longest_input)) {
        send_error(peer, 400, "the prompt and the reply are over the simulated context limit");
        return;
    }
    peer->stream = asked->stream && generates;
    peer->has_schema = asked->has_schema;
    peer->inputs = asked->inputs;
    peer->usage = asked->usage;
    peer->running_usage = asked->running_usage;
    peer->id = ++sim->requests;
    peer->generating = true;
    peer->job =
        (struct job){.input_tokens = input,
                     .cached_tokens = use_cache(sim, &asked->prompt, words, (int32_t)output),
                     .output_tokens = (int32_t)output,
                     .owner = peer};
    batcher_add(&sim->batcher, &peer->job, peer->arrived_ns);
    if (peer->stream)
        connection_write(peer->connection,
                         span_of("HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\n"
                                 "Transfer-Encoding: chunked\r\n\r\n"));
    if (peer->stream && peer->format->add_opening) {
        peer->format->add_opening(peer, &sim->text);
        send_chunk(peer);
    }
}

static void serve_generation(struct peer *peer, const struct format *format) {
    struct span body = buf_span(&peer->body);
    struct generation asked =
        format->prompt_key ? generation_read(body, format->prompt_key) : generation_read_form(body);
    peer->format = format;
    start_generation(peer, &asked);
    buf_fini(&asked.prompt);
}

void routes_serve(struct peer *peer) {
    struct sim *sim = peer->sim;
    struct span query = buf_span(&peer->target), path;
    span_split(&query, "?", &path);
    if (span_is(path, "/dcgm/metrics")) {
        power_meter_write_page(&sim->meter, &sim->batcher, clock_now_ns(), &sim->text);
        send_text(peer, 200, "text/plain");
    } else if (clock_now_ns() < sim->ready_ns) {
        send_error(peer, 503, "Loading simulated model");
    } else if (format_at(path)) {
        serve_generation(peer, format_at(path));
    } else if (span_is(path, "/metrics")) {
        if (sim->settings.triton_metrics)
            sim_metrics_write_triton(&sim->metrics, &sim->text);
        else
            sim_metrics_write_vllm(&sim->metrics, &sim->batcher, sim->settings.context_tokens,
                                   &sim->text);
        send_text(peer, 200, "text/plain");
    } else if (span_is(path, "/v1/models")) {
        buf_printf(&sim->text,
                   "{\"object\":\"list\",\"data\":[{\"id\":\"" SIM_MODEL
                   "\",\"object\":\"model\",\"owned_by\":\"llmdyno-sim\",\"max_model_len\":%" PRId64
                   "}]}",
                   sim->settings.context_tokens);
        send_document(peer, 200);
    } else if (span_is(path, "/reset_prefix_cache")) {
        prefix_cache_fini(&sim->cache);
        prefix_cache_init(&sim->cache, sim->settings.cache_tokens);
        buf_add_text(&sim->text, "{\"success\":true}");
        send_document(peer, 200);
    } else if (span_is(path, "/start_profile") || span_is(path, "/stop_profile")) {
        console_say("simulated profiler %s, after %lld requests",
                    span_is(path, "/start_profile") ? "started" : "stopped",
                    (long long)sim->requests);
        send_text(peer, 200, "text/plain");
    } else if (span_is(path, "/health") || span_is(path, "/version")) {
        buf_add_text(&sim->text, "{\"simulated\":true,\"version\":\"" LLMDYNO_VERSION "\"}");
        send_document(peer, 200);
    } else {
        send_error(peer, 404, "the simulated engine has no such route");
    }
}
