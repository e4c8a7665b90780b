#include "workload/script.h"

#include <stdlib.h>

size_t scripts_said_bytes(const struct scripts *scripts, const struct passage *passage) {
    enum { BYTES_OF_MEDIA = 4000 };
    if (!passage->said.message)
        return 0;
    const struct stored_message *message = scripts_message(scripts, passage);
    struct span parts = scripts_text(scripts, message->parts);
    bool has_media =
        parts.len > BYTES_OF_MEDIA && memmem(parts.at, parts.len, "base64", strlen("base64"));
    size_t bytes =
        message->text.len + message->members.len + (has_media ? BYTES_OF_MEDIA : parts.len);
    for (uint32_t i = 0; i < message->call_count; i++)
        bytes += scripts->calls[message->first_call + i].name.len +
                 scripts->calls[message->first_call + i].arguments.len;
    return bytes;
}

void scripts_fini(struct scripts *scripts) {
    free(scripts->items);
    free(scripts->steps);
    free(scripts->waits);
    free(scripts->passages);
    free(scripts->messages);
    free(scripts->calls);
    buf_fini(&scripts->text);
    json_decref(scripts->ignored);
    *scripts = (struct scripts){0};
}
