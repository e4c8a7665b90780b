#include "api/transcribe.h"

#include "base/memory.h"

enum { MOST_CALLS = 128 };

static void read_piece(struct json_scan *scan, struct call_piece *piece) {
    struct span key;
    for (bool entered = json_scan_enter(scan, '{'); entered && json_scan_member(scan, &key);) {
        if (span_is(key, "function")) {
            read_piece(scan, piece);
        } else if (span_is(key, "index")) {
            event_read_count(scan, &piece->index);
        } else if (span_is(key, "id") || span_is(key, "name")) {
            json_scan_string(scan, span_is(key, "id") ? &piece->id : &piece->name);
        } else if (span_is(key, "arguments") && json_scan_peek(scan) == '{') {
            piece->arguments = json_scan_raw(scan);
            piece->arguments_are_json = true;
        } else if (span_is(key, "arguments")) {
            json_scan_string(scan, &piece->arguments);
        } else {
            json_scan_skip(scan);
        }
    }
}

static bool continues(const struct call_piece *piece, const struct transcribed_call *call) {
    return call->index == piece->index && piece->id.len && call->id.len == piece->id.len &&
           !memcmp(call->id.at, piece->id.at, piece->id.len);
}

/* Some servers give every call the index 0, or none, so a new id also begins a call. */
static struct transcribed_call *call_for(struct transcript *transcript,
                                         const struct call_piece *piece) {
    for (size_t i = transcript->call_count; i--;)
        if (continues(piece, &transcript->calls[i]))
            return &transcript->calls[i];
    for (size_t i = transcript->call_count; i--;) {
        struct transcribed_call *call = &transcript->calls[i];
        if (call->index != piece->index)
            continue;
        if (!piece->name.len || !call->name.len ||
            (!piece->id.len && piece->index != UNKNOWN_COUNT))
            return call;
        break;
    }
    if (transcript->call_count == MOST_CALLS)
        return NULL;
    APPEND(transcript->calls, transcript->call_count) =
        (struct transcribed_call){.index = piece->index};
    return &transcript->calls[transcript->call_count - 1];
}

static void add_escaped(struct buf *out, struct span json) {
    for (const char *at = json.at; at < json.at + json.len; at++) {
        buf_add_text(out, *at == '"' || *at == '\\' ? "\\" : "");
        buf_add(out, (unsigned char)*at < ' ' ? span_of(" ") : (struct span){at, 1});
    }
}

void transcribe_call(struct transcript *transcript, const struct call_piece *piece) {
    struct transcribed_call *call = call_for(transcript, piece);
    if (!call)
        return;
    buf_add(&call->id, call->id.len ? span_of("") : piece->id);
    buf_add(&call->name, call->name.len ? span_of("") : piece->name);
    if (piece->is_whole && piece->arguments.len)
        call->arguments.len = 0;
    (piece->arguments_are_json ? add_escaped : buf_add)(&call->arguments, piece->arguments);
}

static void add_piece(struct transcript *transcript, struct json_scan *scan) {
    struct call_piece piece = {UNKNOWN_COUNT, span_of(""), span_of(""), .arguments = span_of("")};
    read_piece(scan, &piece);
    transcribe_call(transcript, &piece);
}

void transcribe_text_parts(struct transcript *transcript, struct span parts) {
    struct json_scan scan = json_scan_of(parts);
    struct span key, text;
    for (bool is_list = json_scan_enter(&scan, '['); is_list && json_scan_element(&scan);)
        for (bool entered = json_scan_enter(&scan, '{'); entered && json_scan_member(&scan, &key);)
            if (!span_is(key, "text"))
                json_scan_skip(&scan);
            else if (json_scan_string(&scan, &text))
                buf_add(&transcript->text, text);
}

void transcribe(struct transcript *transcript, const struct api *api,
                const struct content *content) {
    transcript->has_reasoning |= content->reasoning.pieces > 0;
    transcript->bytes += content->text.len + content->parts.len + content->calls.len;
    buf_add(&transcript->text, content->text);
    if (content->parts.len)
        transcribe_text_parts(transcript, content->parts);
    if (!content->calls.len)
        return;
    struct json_scan scan = json_scan_of(content->calls);
    if (api->transcribe_calls)
        api->transcribe_calls(transcript, content->calls);
    else if (json_scan_peek(&scan) == '{')
        add_piece(transcript, &scan);
    else
        for (bool entered = json_scan_enter(&scan, '['); entered && json_scan_element(&scan);)
            add_piece(transcript, &scan);
}

void transcribe_final_copy(struct transcript *transcript, const struct api *api,
                           const struct content *content) {
    if (!content->calls.len || !content->answer.pieces)
        return;
    struct transcript copy = {.has_reasoning = transcript->has_reasoning};
    transcribe(&copy, api, content);
    bool knows_more = copy.call_count > transcript->call_count;
    for (size_t i = 0; i < transcript->call_count; i++)
        knows_more |= !transcript->calls[i].arguments.len;
    transcript_fini(knows_more ? transcript : &copy);
    if (knows_more)
        *transcript = copy;
}
