#include "report/gate_markdown.h"

#include <ctype.h>

#include "report/gate_words.h"

static void write_messages(const struct comparison *comparison, enum entry_kind kind,
                           struct buf *out) {
    for (size_t i = 0; i < comparison->entries[kind].count; i++) {
        char *line = gate_message(kind, &comparison->entries[kind].items[i]);
        write_text(out, STYLE_MARKDOWN, line);
        free(line);
    }
}

void gate_markdown_write(const struct comparison *comparison, struct buf *out) {
    buf_add_text(out, "### ");
    for (const char *at = verdict_name(comparison->verdict); *at; at++)
        buf_printf(out, "%c", toupper(*at));
    buf_add_text(out, "\n\n");
    gate_write_tables(&comparison->entries[ENTRY_ROW], STYLE_MARKDOWN, out);
    write_messages(comparison, ENTRY_WARNING, out);
    for (size_t i = 0; i < comparison->notes.count; i++)
        write_text(out, STYLE_MARKDOWN, comparison->notes.items[i]);
    write_messages(comparison, ENTRY_ERROR, out);
}
