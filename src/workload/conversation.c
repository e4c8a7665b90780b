#include "workload/conversation.h"

static void end_message(struct conversation *conversation, enum speaker speaker) {
    size_t len = conversation->text.len - conversation->history_bytes;
    request_add_message(&conversation->history, speaker);
    request_add_text(&conversation->history, (struct span){.len = len});
    conversation->history_bytes += len;
}

static void add_turn(struct conversation *conversation, const struct request *turn) {
    if (conversation->turn > 1) {
        end_message(conversation, SPEAKER_MODEL);
    } else {
        conversation->history.message_count = conversation->history.part_count = 0;
        conversation->text.len = conversation->history_bytes = 0;
    }
    for (size_t i = 0; i < turn->message_count; i++) {
        request_write_message(turn, &turn->messages[i], &conversation->text);
        end_message(conversation, turn->messages[i].speaker);
    }
    conversation->has_turn = true;
}

const struct request *conversation_with_turn(struct conversation *conversation,
                                             const struct request *turn) {
    struct request *history = &conversation->history;
    if (!conversation->has_turn)
        add_turn(conversation, turn);
    /* The text moves as it grows. */
    const char *at = buf_span(&conversation->text).at;
    for (size_t i = 0; i < history->part_count; i++) {
        history->parts[i].bytes.at = at;
        at += history->parts[i].bytes.len;
    }
    history->max_tokens = turn->max_tokens;
    history->fields = turn->fields;
    history->traits = turn->traits;
    return history;
}

void conversation_fini(struct conversation *conversation) {
    buf_fini(&conversation->text);
    request_fini(&conversation->history);
}
