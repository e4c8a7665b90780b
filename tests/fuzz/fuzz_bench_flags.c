/* The words of a command line of `bench serve`, one to a line, and perhaps its data set. */
#include <stdlib.h>

#include "compat/vllm_flags.h"

#include "fuzz.h"

void fuzz_one(struct span input) {
    struct text_store texts = {0};
    struct text_list words = {0};
    struct span line = fuzz_next_part(&input);
    bool names_a_file = false;
    for (struct span word; span_split(&line, "\n", &word);) {
        char *text = text_store_keep(&texts, span_copy(word));
        names_a_file |= strstr(text, "set-p") || strstr(text, "set_p");
        APPEND(words.items, words.count) = text;
    }
    if (input.at)
        APPEND(words.items, words.count) = text_store_keep(
            &texts, format_text("--dataset-path=%s", fuzz_file("rows.jsonl", input)));
    APPEND(words.items, words.count) = NULL;
    if (!names_a_file) {
        struct vllm_flags flags;
        struct error err = {0};
        REQUIRE(vllm_flags_read(&flags, words.items, &err) || *err.message);
        vllm_flags_fini(&flags);
    }
    free(words.items);
    text_store_fini(&texts);
}
