#include "fuzz.h"

#include <ctype.h>
#include <fcntl.h>
#include <sanitizer/common_interface_defs.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/files.h"
#include "base/random.h"

int LLVMFuzzerTestOneInput(const char *data, size_t len);
size_t LLVMFuzzerCustomMutator(char *data, size_t len, size_t most, unsigned seed);
size_t LLVMFuzzerMutate(char *data, size_t len, size_t most);

static char *folder;
static struct text_store paths;

int LLVMFuzzerTestOneInput(const char *data, size_t len) {
    fuzz_one((struct span){data, len});
    return 0;
}

static bool is_in_number(char byte) { return isdigit((unsigned char)byte) || byte == '.'; }

/* The first number, or string after a colon, from `at` on. */
static struct span next_value(const char *at, const char *end) {
    bool after_colon = false;
    for (; at < end && !isdigit((unsigned char)*at) && !(after_colon && *at == '"'); at++)
        after_colon = *at == ':' || (after_colon && *at == ' ');
    const char *stop = at < end && *at == '"' ? memchr(at + 1, '"', (size_t)(end - at - 1)) : NULL;
    if (stop)
        return (struct span){at, (size_t)(stop + 1 - at)};
    for (stop = at; stop < end && is_in_number(*stop);)
        stop++;
    return (struct span){at, (size_t)(stop - at)};
}

/* Most changes of bytes only break the syntax. Half the time, swap a value for an awkward one. */
size_t LLVMFuzzerCustomMutator(char *data, size_t len, size_t most, unsigned seed) {
    static const char *const values[] = {
        "0",      "1",    "-1",   "0.5",  "65535",      "1e-9",       "1e-320",
        "3e7",    "6e9",  "3e10", "9e17", "2147483647", "4294967296", "9223372036854775807",
        "-1e308", "1e30", "null", "true", "1.7e308",    "\"\"",       "\"x\"",
        "[]",     "{}",   "[0]",  "NaN",  "-3e10",      "Infinity",   "-9223372036854775808"};
    struct random random = random_keyed(seed, 0);
    if (!len || random_below(&random, 2))
        return LLVMFuzzerMutate(data, len, most);
    size_t from = random_below(&random, (uint32_t)len);
    while (from && is_in_number(data[from - 1]))
        from--;
    struct span old = next_value(data + from, data + len),
                value = span_of(values[random_below(&random, COUNT_OF(values))]);
    if (!old.len || len - old.len + value.len > most)
        return LLVMFuzzerMutate(data, len, most);
    size_t start = (size_t)(old.at - data);
    memmove(data + start + value.len, old.at + old.len, len - start - old.len);
    memcpy(data + start, value.at, value.len);
    return len - old.len + value.len;
}

/* Through the sanitizer, which still has a standard error when the commands' is closed. */
void fuzz_fail(const char *condition, const char *file, int line) {
    __sanitizer_report_error_summary(format_text("%s:%d: not true: %s", file, line, condition));
    abort();
}

char *fuzz_isolate(struct span bytes) {
    return memcpy(resize(NULL, bytes.len, 1), bytes.at, bytes.len);
}

static void remove_folder(void) {
    for (size_t i = 0; i < paths.count; i++)
        unlink(paths.items[i]);
    rmdir(folder);
}

char *fuzz_folder(void) {
    if (!folder) {
        const char *parent = getenv("TMPDIR");
        folder = format_text("%s/llmdyno-fuzz-XXXXXX", parent ? parent : "/dev/shm");
        REQUIRE(mkdtemp(folder));
        atexit(remove_folder);
    }
    return folder;
}

static char *path_of(const char *name) {
    for (size_t i = 0; i < paths.count; i++)
        if (!strcmp(strrchr(paths.items[i], '/') + 1, name))
            return paths.items[i];
    return text_store_keep(&paths, format_text("%s/%s", fuzz_folder(), name));
}

char *fuzz_file(const char *name, struct span bytes) {
    char *path = path_of(name);
    unlink(path);
    if (bytes.len) {
        int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
        REQUIRE(fd >= 0 && files_write_all(fd, bytes));
        close(fd);
    }
    return path;
}

struct span fuzz_next_part(struct span *rest) {
    struct span part = span_of("");
    span_split(rest, FUZZ_SEPARATOR, &part);
    return part;
}
