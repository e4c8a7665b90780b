/* What one request says, in no dialect: messages, each made of parts. api/ encodes it. */
#pragma once

#include <stdint.h>

#include "base/buf.h"

/* Between two texts that are joined into one, such as a system prompt and a question. */
#define PARAGRAPH_BREAK "\\n\\n"

enum speaker { SPEAKER_OTHER, SPEAKER_SYSTEM, SPEAKER_USER, SPEAKER_MODEL, SPEAKER_TOOL };

enum part_kind {
    PART_TEXT,    /* the inside of a JSON string; neighbouring parts continue the same text */
    PART_RAW,     /* JSON members that a data set's row has in place of messages, sent verbatim */
    PART_CONTENT, /* recorded content that is not one text: JSON values, with commas between */
    PART_IMAGE,   /* opens a file, and holds its media type, such as image/png */
    PART_AUDIO,   /* the same, such as audio/wav */
    PART_DATA, /* the next stretch of that file, in base64 unless the API takes files as they are */
};

/* A generated part is made in one go and may then wait in memory, so a longer text is several. */
enum { MOST_PART_TOKENS = 8192 };

/* Either borrowed bytes, or text that `generate` appends, the same each time that it is called. */
struct part {
    enum part_kind kind;
    struct span bytes;
    void (*generate)(const struct part *part, struct buf *out);
    /* The arguments of `generate`. */
    const void *source;
    uint64_t number;
    double tokens;
};

/* Each is the inside of a JSON string. */
struct tool_call {
    struct span id, name, arguments;
};

struct message {
    enum speaker speaker;
    size_t first_part, part_count;
    size_t first_call, call_count; /* of the model's */
    struct span call_id;           /* that a tool's message answers */
    struct span members;           /* such as a name, as JSON, each after a comma */
};

/* Zeroed, it is empty. Several of the user's messages in a row are separate inputs. */
struct request {
    struct message *messages;
    struct part *parts;
    struct tool_call *calls;
    size_t message_count, part_count, call_count;
    int64_t session;    /* the number that its session header carries; 0 for no header */
    int32_t max_tokens; /* below 1 for no limit */
    struct span fields; /* a row's own members, each after a comma */
    unsigned traits;    /* of those members: enum request_trait */
};

void request_add_message(struct request *request, enum speaker speaker);
/* These three add to the last message. */
void request_add_part(struct request *request, struct part part);
void request_add_text(struct request *request, struct span text);
void request_add_call(struct request *request, struct tool_call call);
/* Appends the bytes of the message's parts. */
void request_write_message(const struct request *request, const struct message *message,
                           struct buf *out);

/* One element of a list of content: a text, a file, or recorded content. */
struct content_item {
    enum part_kind kind;    /* never PART_DATA */
    struct span media_type; /* of a file */
    struct message parts;   /* that hold its bytes */
};

/* Whether the message is one text, which may be empty, and so needs no list of content. */
bool message_is_text(const struct request *request, const struct message *message);
bool message_is_empty(const struct request *request, const struct message *message);
/* Takes the first item off `rest`, which starts as a copy of a message. False if none is left. */
bool message_take_item(const struct request *request, struct message *rest,
                       struct content_item *item);
void request_fini(struct request *request);

/* Whether its one message is a row's verbatim members, with any salt between the raw parts. */
static inline bool request_is_raw(const struct request *request) {
    return request->part_count && request->parts->kind == PART_RAW;
}

/* "system", "user", "assistant" or "tool". */
const char *speaker_role(enum speaker speaker);
