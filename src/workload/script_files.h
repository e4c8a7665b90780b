/* Reads recorded sessions. Each format has a reader, and is recognised by its content. */
#pragma once

#include "workload/script.h"

struct script_settings {
    size_t most_text_bytes;
    int32_t most_turns;            /* of a chat log's conversation; 0 for all */
    int32_t block_tokens;          /* 0 for the format's own */
    const json_t *replaced_fields; /* its keys are the request fields that the run sets itself */
    bool follows_agentx;           /* in what a request waits for, and for how long */
};

/* `path` is a file, or a folder of them. Call scripts_fini whatever it returns. */
bool scripts_read(struct scripts *scripts, const char *path, const struct script_settings *settings,
                  struct error *err);
