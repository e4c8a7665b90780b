#include "workload/conversation.h"

#include <stdlib.h>

#include "base/memory.h"

static void end_message(struct conversation *conversation, enum speaker speaker) {
    APPEND(conversation->messages, conversation->message_count) =
        (struct past_message){speaker, conversation->text.len};
}

void conversation_add_turn(struct conversation *conversation, const struct request *turn) {
    if (conversation->turn > 1)
        end_message(conversation, SPEAKER_MODEL);
    else
        conversation->text.len = conversation->message_count = 0;
    for (size_t i = 0; i < turn->message_count; i++) {
        request_write_message(turn, &turn->messages[i], &conversation->text);
        end_message(conversation, turn->messages[i].speaker);
    }
    conversation->has_turn = true;
}

void conversation_recall(const struct conversation *conversation, struct request *request) {
    size_t start = 0;
    for (size_t i = 0; i < conversation->message_count; i++) {
        struct past_message message = conversation->messages[i];
        request_add_message(request, message.speaker);
        request_add_text(request,
                         (struct span){conversation->text.at + start, message.end - start});
        start = message.end;
    }
}

void conversation_fini(struct conversation *conversation) {
    buf_fini(&conversation->text);
    free(conversation->messages);
}
