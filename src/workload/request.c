#include "workload/request.h"

#include <stdlib.h>

#include "base/memory.h"

void request_add_message(struct request *request, enum speaker speaker) {
    APPEND(request->messages, request->message_count) = (struct message){
        .speaker = speaker, .first_part = request->part_count, .first_call = request->call_count};
}

void request_add_part(struct request *request, struct part part) {
    APPEND(request->parts, request->part_count) = part;
    request->messages[request->message_count - 1].part_count++;
}

void request_add_text(struct request *request, struct span text) {
    request_add_part(request, (struct part){.kind = PART_TEXT, .bytes = text});
}

void request_add_call(struct request *request, struct tool_call call) {
    APPEND(request->calls, request->call_count) = call;
    request->messages[request->message_count - 1].call_count++;
}

void request_write_message(const struct request *request, const struct message *message,
                           struct buf *out) {
    for (size_t i = 0; i < message->part_count; i++) {
        const struct part *part = &request->parts[message->first_part + i];
        if (part->generate)
            part->generate(part, out);
        else
            buf_add(out, part->bytes);
    }
}

bool message_is_text(const struct request *request, const struct message *message) {
    for (size_t i = 0; i < message->part_count; i++)
        if (request->parts[message->first_part + i].kind != PART_TEXT)
            return false;
    return true;
}

bool message_is_empty(const struct request *request, const struct message *message) {
    for (size_t i = message->first_part; i < message->first_part + message->part_count; i++)
        if (request->parts[i].generate || request->parts[i].bytes.len)
            return false;
    return true;
}

bool message_take_item(const struct request *request, struct message *rest,
                       struct content_item *item) {
    if (!rest->part_count)
        return false;
    const struct part *parts = &request->parts[rest->first_part];
    bool is_file = parts->kind == PART_IMAGE || parts->kind == PART_AUDIO;
    size_t count = 1;
    while (count < rest->part_count && parts[count].kind == (is_file ? PART_DATA : parts->kind))
        count++;
    *item = (struct content_item){
        .kind = parts->kind,
        .media_type = is_file ? parts->bytes : span_of(""),
        .parts = {.first_part = rest->first_part + is_file, .part_count = count - is_file}};
    rest->first_part += count;
    rest->part_count -= count;
    return true;
}

void request_fini(struct request *request) {
    free(request->messages);
    free(request->parts);
    free(request->calls);
}

const char *speaker_role(enum speaker speaker) {
    static const char *const roles[] = {[SPEAKER_SYSTEM] = "system",
                                        [SPEAKER_USER] = "user",
                                        [SPEAKER_MODEL] = "assistant",
                                        [SPEAKER_TOOL] = "tool"};
    return roles[speaker];
}
