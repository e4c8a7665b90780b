#include "report/findings_text.h"

#include <stdlib.h>

#include "base/memory.h"
#include "base/text.h"

const char *findings_text_mark(const struct findings *findings) {
    if (findings_first_invalid(findings))
        return " !";
    return findings->count ? " *" : "";
}

void findings_text_write(const struct findings *findings, const char *where, enum text_style style,
                         struct buf *out) {
    for (const struct finding *finding = findings->items;
         finding < findings->items + findings->count; finding++) {
        if (style == STYLE_MARKDOWN) {
            char *text =
                format_text("%s%s: %s", where ? ", at " : "", where ? where : "", finding->message);
            buf_printf(out, "- **%s** `%s`", level_name(finding->level), finding->name);
            write_text(out, style, text);
            free(text);
            continue;
        }
        buf_printf(out, "%s %s: %s", finding->level == INVALID ? "!" : "*",
                   level_name(finding->level), finding->name);
        if (where) {
            buf_add_text(out, ", at ");
            text_add_clean(out, span_of(where), 200);
        }
        buf_add_text(out, "\n");
        write_paragraph(out, "  ", 2, finding->message);
    }
}
