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
