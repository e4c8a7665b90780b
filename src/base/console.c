#include "base/console.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/files.h"
#include "base/random.h"
#include "base/text.h"

#define REPEAT_IN_PIPE_NS (15 * NS_PER_S)
#define ERASE_LINE "\r\033[K"

static bool status_is_shown, is_mute, is_quiet;

void console_set_quiet(bool quiet) { is_quiet = quiet; }

void console_set_mute(bool mute) { is_mute = mute; }

/* 0 unless standard error is a terminal that can rewrite a line. */
static size_t terminal_columns(void) {
    const char *terminal = getenv("TERM");
    struct winsize size;
    if (ioctl(STDERR_FILENO, TIOCGWINSZ, &size) || (terminal && !strcmp(terminal, "dumb")))
        return 0;
    return size.ws_col > 8 ? size.ws_col : 80;
}

static void show(const char *text, size_t max_bytes, bool stays) {
    if (is_mute)
        return;
    struct buf line = {0};
    buf_add_text(&line, status_is_shown ? ERASE_LINE : "");
    text_add_clean(&line, span_of(text), max_bytes);
    buf_add_text(&line, stays ? "\n" : "");
    files_write_all(STDERR_FILENO, buf_span(&line));
    status_is_shown = !stays && *text;
    buf_fini(&line);
}

__attribute__((format(printf, 1, 0))) static void say(const char *format, va_list args) {
    char text[4096];
    vsnprintf(text, sizeof text, format, args);
    show(text, SIZE_MAX, true);
}

void console_say(const char *format, ...) {
    va_list args;
    va_start(args, format);
    say(format, args);
    va_end(args);
}

void console_progress(const char *format, ...) {
    va_list args;
    va_start(args, format);
    if (!is_quiet)
        say(format, args);
    va_end(args);
}

void console_status(const char *topic, const char *text) {
    static uint64_t shown_topic;
    static int64_t shown_ns;
    if (is_quiet)
        return;
    size_t columns = terminal_columns();
    if (columns) {
        show(text, columns - sizeof "...", false);
        return;
    }
    uint64_t topic_hash = random_hash(0, span_of(topic));
    if (topic_hash == shown_topic && clock_now_ns() - shown_ns < REPEAT_IN_PIPE_NS)
        return;
    shown_topic = topic_hash;
    shown_ns = clock_now_ns();
    show(text, SIZE_MAX, true);
}

void console_clear_status(void) { show("", SIZE_MAX, false); }
