#include "sim/formats.h"

#include <inttypes.h>

void format_add_text(const struct peer *peer, int32_t count, struct buf *text) {
    const struct job *job = &peer->job;
    if (peer->has_schema && count == job->generated)
        buf_add_text(text, "{\\\"text\\\":\\\"");
    for (int32_t i = 0; i < count; i++)
        buf_add_text(text, TOKEN_TEXT);
    if (peer->has_schema && job->generated == job->output_tokens)
        buf_add_text(text, "\\\"}");
}

static void begin_event(const char *type, struct buf *text) {
    buf_printf(text, "event: %s\ndata: {\"type\":\"%s\"", type, type);
}

static void end_event(struct buf *text) { buf_add_text(text, "}\n\n"); }

/* OpenAI's Responses */

static void add_part(const struct peer *peer, bool is_done, struct buf *text) {
    buf_add_text(text, "{\"type\":\"output_text\",\"annotations\":[],\"text\":\"");
    if (is_done)
        format_add_text(peer, peer->job.generated, text);
    buf_add_text(text, "\"}");
}

static void add_item(const struct peer *peer, bool is_done, struct buf *text) {
    buf_printf(text,
               "{\"id\":\"msg_%" PRId64 "\",\"type\":\"message\",\"role\":\"assistant\","
               "\"status\":\"%s\",\"content\":[",
               peer->id, is_done ? "incomplete" : "in_progress");
    if (is_done)
        add_part(peer, true, text);
    buf_add_text(text, "]}");
}

static void add_response(const struct peer *peer, struct buf *text) {
    const struct job *job = &peer->job;
    buf_printf(text,
               "{\"id\":\"resp_%" PRId64 "\",\"object\":\"response\",\"created_at\":0,"
               "\"model\":\"" SIM_MODEL "\",\"parallel_tool_calls\":true,\"tool_choice\":\"auto\","
               "\"tools\":[],\"output\":[",
               peer->id);
    if (peer->generating) {
        buf_add_text(text, "],\"status\":\"in_progress\"}");
        return;
    }
    add_item(peer, true, text);
    buf_printf(text,
               "],\"status\":\"incomplete\",\"incomplete_details\":{\"reason\":"
               "\"max_output_tokens\"},\"usage\":{\"input_tokens\":%d,\"output_tokens\":%d,"
               "\"total_tokens\":%d,\"input_tokens_details\":{\"cached_tokens\":%d,"
               "\"cache_write_tokens\":0},\"output_tokens_details\":{\"reasoning_tokens\":0}}}",
               job->input_tokens, job->generated, job->input_tokens + job->generated,
               job->cached_tokens);
}

/* `place` counts from the latest token's event. Three events open the stream. */
static void begin_numbered(const struct peer *peer, const char *type, int place, struct buf *text) {
    begin_event(type, text);
    buf_printf(text, ",\"sequence_number\":%d", 2 + peer->job.generated + place);
}

static void begin_of_part(const struct peer *peer, const char *type, int place, struct buf *text) {
    begin_numbered(peer, type, place, text);
    buf_printf(text, ",\"item_id\":\"msg_%" PRId64 "\",\"output_index\":0,\"content_index\":0",
               peer->id);
}

static void add_response_event(const struct peer *peer, bool is_done, struct buf *text) {
    begin_numbered(peer, is_done ? "response.incomplete" : "response.created", is_done ? 4 : -2,
                   text);
    buf_add_text(text, ",\"response\":");
    add_response(peer, text);
    end_event(text);
}

static void add_item_event(const struct peer *peer, bool is_done, struct buf *text) {
    begin_numbered(peer, is_done ? "response.output_item.done" : "response.output_item.added",
                   is_done ? 3 : -1, text);
    buf_add_text(text, ",\"output_index\":0,\"item\":");
    add_item(peer, is_done, text);
    end_event(text);
}

static void add_part_event(const struct peer *peer, bool is_done, struct buf *text) {
    begin_of_part(peer, is_done ? "response.content_part.done" : "response.content_part.added",
                  is_done ? 2 : 0, text);
    buf_add_text(text, ",\"part\":");
    add_part(peer, is_done, text);
    end_event(text);
}

static void add_text_event(const struct peer *peer, bool is_done, struct buf *text) {
    begin_of_part(peer, is_done ? "response.output_text.done" : "response.output_text.delta",
                  is_done ? 1 : 0, text);
    buf_add_text(text, is_done ? ",\"text\":\"" : ",\"delta\":\"");
    format_add_text(peer, is_done ? peer->job.generated : 1, text);
    buf_add_text(text, "\",\"logprobs\":[]");
    end_event(text);
}

static void open_response(const struct peer *peer, struct buf *text) {
    add_response_event(peer, false, text);
    add_item_event(peer, false, text);
    add_part_event(peer, false, text);
}

static void add_response_token(const struct peer *peer, struct buf *text) {
    add_text_event(peer, false, text);
    if (peer->generating)
        return;
    add_text_event(peer, true, text);
    add_part_event(peer, true, text);
    add_item_event(peer, true, text);
    add_response_event(peer, true, text);
}

const struct format responses_format = {"/v1/responses",    "input",     true, open_response,
                                        add_response_token, add_response};

/* Anthropic's Messages */

static void add_message(const struct peer *peer, struct buf *text) {
    const struct job *job = &peer->job;
    buf_printf(text,
               "{\"id\":\"msg_%" PRId64 "\",\"type\":\"message\",\"role\":\"assistant\","
               "\"model\":\"" SIM_MODEL "\",\"content\":[",
               peer->id);
    if (!peer->generating) {
        buf_add_text(text, "{\"type\":\"text\",\"text\":\"");
        format_add_text(peer, job->generated, text);
        buf_add_text(text, "\"}");
    }
    buf_printf(text,
               "],\"stop_reason\":%s,\"stop_sequence\":null,\"usage\":{\"input_tokens\":%d,"
               "\"cache_read_input_tokens\":%d,\"output_tokens\":%d}}",
               peer->generating ? "null" : "\"max_tokens\"", job->input_tokens - job->cached_tokens,
               job->cached_tokens, job->generated);
}

static void open_message(const struct peer *peer, struct buf *text) {
    begin_event("message_start", text);
    buf_add_text(text, ",\"message\":");
    add_message(peer, text);
    end_event(text);
    begin_event("content_block_start", text);
    buf_add_text(text, ",\"index\":0,\"content_block\":{\"type\":\"text\",\"text\":\"\"}");
    end_event(text);
}

static void add_message_token(const struct peer *peer, struct buf *text) {
    begin_event("content_block_delta", text);
    buf_add_text(text, ",\"index\":0,\"delta\":{\"type\":\"text_delta\",\"text\":\"");
    format_add_text(peer, 1, text);
    buf_add_text(text, "\"}");
    end_event(text);
    if (peer->generating)
        return;
    begin_event("content_block_stop", text);
    buf_add_text(text, ",\"index\":0");
    end_event(text);
    begin_event("message_delta", text);
    buf_printf(text,
               ",\"delta\":{\"stop_reason\":\"max_tokens\",\"stop_sequence\":null},"
               "\"usage\":{\"output_tokens\":%d}",
               peer->job.generated);
    end_event(text);
    begin_event("message_stop", text);
    end_event(text);
}

const struct format messages_format = {"/v1/messages", "messages",        true,
                                       open_message,   add_message_token, add_message};

/* Rerank and embeddings */

static void add_results(const struct peer *peer, const char *key, const char *members,
                        struct buf *text) {
    buf_printf(text, "{\"object\":\"list\",\"model\":\"" SIM_MODEL "\",\"%s\":[", key);
    for (int32_t i = 0; i < peer->inputs; i++)
        buf_printf(text, "%s{\"index\":%d,%s}", i ? "," : "", i, members);
    buf_printf(text, "],\"usage\":{\"prompt_tokens\":%d,\"total_tokens\":%d}}",
               peer->job.input_tokens, peer->job.input_tokens);
}

static void add_scores(const struct peer *peer, struct buf *text) {
    add_results(peer, "results", "\"relevance_score\":0.5", text);
}

static void add_vectors(const struct peer *peer, struct buf *text) {
    add_results(peer, "data", "\"object\":\"embedding\",\"embedding\":[0.6,0.8]", text);
}

const struct format rerank_format = {"/v1/rerank", "documents", .add_whole = add_scores},
                    embeddings_format = {"/v1/embeddings", "input", .add_whole = add_vectors};

/* Transcription */

static void add_transcript(const struct peer *peer, const char *opening, struct buf *text) {
    const struct job *job = &peer->job;
    buf_printf(text, "%s\"text\":\"", opening);
    format_add_text(peer, job->generated, text);
    buf_printf(text,
               "\",\"usage\":{\"type\":\"tokens\",\"input_tokens\":%d,\"output_tokens\":%d,"
               "\"total_tokens\":%d}}",
               job->input_tokens, job->generated, job->input_tokens + job->generated);
}

static void add_transcript_token(const struct peer *peer, struct buf *text) {
    buf_add_text(text,
                 "data: {\"type\":\"transcript.text.delta\",\"delta\":\"" TOKEN_TEXT "\"}\n\n");
    if (peer->generating)
        return;
    add_transcript(peer, "data: {\"type\":\"transcript.text.done\",", text);
    buf_add_text(text, "\n\n");
}

static void add_whole_transcript(const struct peer *peer, struct buf *text) {
    add_transcript(peer, "{", text);
}

const struct format transcription_format = {"/v1/audio/transcriptions",
                                            .add_token = add_transcript_token,
                                            .add_whole = add_whole_transcript};
