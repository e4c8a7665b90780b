/* The first part is a result.json. Each line of the second makes a run of it, with those members
 * replaced, for `llmdyno history`. Every text also goes through the picker, against Jansson. */
#include <stdio.h>
#include <sys/stat.h>

#include "base/json.h"
#include "cli/command.h"
#include "input/json_pick.h"

#include "fuzz.h"

enum { MOST_RUNS = 24 };

/* Numbers are compared as reals, since the picker makes an integer of 1e3. */
static json_t *normalized(const json_t *value) {
    char *text = value ? json_dumps(value, JSON_ENCODE_ANY) : NULL;
    json_t *again = text ? json_loads(text, JSON_DECODE_ANY | JSON_DECODE_INT_AS_REAL, NULL) : NULL;
    free(text);
    return again;
}

/* Returns what Jansson reads. Keys with escapes are not compared, as no shape has any. */
static json_t *load_and_pick(struct span text) {
    char *alone = fuzz_isolate(text);
    json_t *shape = json_shape_of("*.*.*"),
           *picked = json_pick((struct span){alone, text.len}, shape),
           *loaded = json_loadb(text.at, text.len, JSON_REJECT_DUPLICATES, NULL);
    if (picked && loaded && !memchr(text.at, '\\', text.len)) {
        json_t *ours = normalized(picked), *theirs = normalized(loaded);
        REQUIRE(json_equal(ours, theirs));
        json_decref(ours);
        json_decref(theirs);
    }
    json_decref(picked);
    json_decref(shape);
    free(alone);
    return loaded;
}

void fuzz_one(struct span input) {
    static char *const formats[] = {"table", "csv", "json"};
    struct span first = fuzz_next_part(&input), line;
    json_t *common = first.len ? load_and_pick(first) : NULL;
    struct text_store made = {0};
    while (json_is_object(common) && made.count / 2 < MOST_RUNS &&
           span_split(&input, "\n", &line)) {
        json_t *result = json_copy(common);
        json_object_update_new(result, load_and_pick(line));
        const char *folder =
                       text_store_keep(&made, format_text("%s/%zu", fuzz_folder(), made.count)),
                   *file = text_store_keep(&made, format_text("%s/result.json", folder));
        REQUIRE(!mkdir(folder, 0700) && !json_dump_file(result, file, JSON_COMPACT));
        json_decref(result);
    }
    for (size_t i = 0; i < COUNT_OF(formats); i++)
        FUZZ_COMMAND(history_command, fuzz_folder(), "--format", formats[i]);
    for (size_t i = made.count; i--;)
        REQUIRE(!remove(made.items[i]));
    text_store_fini(&made);
    json_decref(common);
}
