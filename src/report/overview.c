#include "report/overview.h"

#include "report/load_table.h"
#include "report/ranking_text.h"

/* Rows of one point stand together, in the order in which the points first appear. */
static void insert_row(struct load_row **rows, size_t *count, struct load_row row) {
    size_t place = *count;
    for (size_t i = 0; i < *count; i++)
        if (!strcmp((*rows)[i].load->points[0]->spec.label, row.load->points[0]->spec.label))
            place = i + 1;
    APPEND(*rows, *count) = row;
    memmove(*rows + place + 1, *rows + place, (*count - 1 - place) * sizeof row);
    (*rows)[place] = row;
}

void overview_write(struct reports reports, enum text_style style, bool verbose, struct buf *out) {
    if (reports.count < 2)
        return;
    struct rankings rankings = rankings_of(reports);
    const struct curves *runs = rankings.curves;
    struct load_row *rows = NULL;
    size_t count = 0;
    bool simulated = false;
    for (size_t run = 0; run < reports.count; run++) {
        const struct result *result = &reports.items[run].result;
        simulated |= result->setup.server.simulated;
        for (size_t i = 0; i < runs[run].count; i++) {
            const struct curve *curve = &runs[run].items[i];
            for (const struct repeats *load = curve->loads; load < curve->loads + curve->load_count;
                 load++)
                if (!result_is_search(result) ||
                    (curve->choice == CHOICE_HELD && load == curve->headline))
                    insert_row(&rows, &count,
                               (struct load_row){reports.items[run].name, result, load});
        }
    }
    buf_add_text(out, out->len && count ? "\n" : "");
    load_table_write(rows, count, simulated ? "SIMULATED: Side by side" : "Side by side", style,
                     out);
    free(rows);
    rankings_text_write(&rankings, verbose, style, out);
    rankings_fini(&rankings);
}
