#include "input/gpu_columns.h"

#include "base/clock.h"
#include "base/memory.h"
#include "input/timestamp.h"

int gpu_index_in(const char *label) {
    static const char *const prefixes[] = {"gpu", "cuda", "card", "nvidia"};
    for (size_t i = 0; i < COUNT_OF(prefixes); i++)
        if (!strncasecmp(label, prefixes[i], strlen(prefixes[i]))) {
            label += strlen(prefixes[i]);
            label += strspn(label, " :_-#");
        }
    double number;
    struct span rest;
    bool is_index = csv_number(span_of(label), &number, &rest) == NUMBER_READ && !rest.len &&
                    number >= 0 && number < MOST_LOG_DEVICES && number == floor(number);
    return is_index ? (int)number : -1;
}

static size_t count_indices(const struct label_column *column) {
    size_t count = 0;
    for (size_t i = 0; i < column->text_count; i++)
        count += gpu_index_in(column->texts[i]) >= 0;
    return count;
}

/* A data frame's "index" numbers rows or ticks, so each of its labels lasts only a moment. */
static bool is_row_counter(const struct power_rows *rows, const struct label_column *column) {
    if (column->overflowed)
        return true;
    struct time_span {
        int64_t first_ns, last_ns;
    } *spans = alloc_zeroed(column->text_count + 1, sizeof *spans), all = {NEVER_NS, 0};
    for (size_t row = 0; row < rows->count; row++) {
        struct time_span *span = &spans[label_in(column, row)];
        int64_t at_ns = rows->items[row].sample.at_ns;
        *span = (struct time_span){span->last_ns ? min_i64(span->first_ns, at_ns) : at_ns,
                                   max_i64(span->last_ns, at_ns)};
        all = (struct time_span){min_i64(all.first_ns, at_ns), max_i64(all.last_ns, at_ns)};
    }
    size_t brief = 0;
    for (size_t row = 0; row < rows->count; row++) {
        const struct time_span *span = &spans[label_in(column, row)];
        brief += span->last_ns - span->first_ns < NS_PER_S / 2;
    }
    free(spans);
    return brief * 2 > rows->count && all.last_ns - all.first_ns >= NS_PER_S;
}

/* Beside "cpu", a column called "gpu" may be a utilisation. Real indices have few gaps. */
static bool is_percentage(const struct label_column *column) {
    int highest = 0;
    for (size_t i = 0; i < column->text_count; i++)
        highest = (int)max_i64(highest, gpu_index_in(column->texts[i]));
    return highest >= 64 && highest <= 100 && (size_t)highest >= 2 * column->text_count;
}

/* What the column's cells show it to be, whatever it is called. */
static enum label_role true_role(const struct power_rows *rows, const struct label_column *column) {
    enum label_role role = column->role;
    if (role == LABEL_DEVICE)
        role = count_indices(column) == column->text_count ? LABEL_INDEX : LABEL_UNKNOWN;
    if (role == LABEL_INDEX && column->text_count &&
        (is_percentage(column) || is_row_counter(rows, column)))
        return LABEL_UNKNOWN;
    return column->text_count ? role : LABEL_UNKNOWN;
}

static bool refuse_so_many(struct error *err) {
    return fail(err, "there are over %d devices; check the index or uuid column", MOST_LOG_DEVICES);
}

static bool choose_keys(struct logged_gpus *gpus, bool by_model, struct error *err) {
    for (size_t i = 0; i < gpus->rows->column_count; i++) {
        const struct label_column *column = &gpus->rows->columns[i];
        enum label_role role = true_role(gpus->rows, column);
        if (role == LABEL_UNKNOWN)
            continue;
        if (!gpus->best[role] || column->text_count > gpus->best[role]->text_count)
            gpus->best[role] = column;
        if (role == LABEL_SOURCE || (role == LABEL_MODEL && !by_model))
            continue;
        if (column->overflowed)
            return refuse_so_many(err);
        APPEND(gpus->keys, gpus->key_count) = i;
    }
    return true;
}

/* Whether two rows have the same labels. With `may_lack`, `row` may lack some of them. */
static bool agree(const struct logged_gpus *gpus, size_t row, size_t other, bool may_lack) {
    for (size_t i = 0; i < gpus->key_count; i++) {
        const struct label_column *column = &gpus->rows->columns[gpus->keys[i]];
        unsigned label = label_in(column, row);
        if (label != label_in(column, other) && !(may_lack && label == NO_LABEL))
            return false;
    }
    return true;
}

static void add_row(struct logged_gpu *gpu, size_t row) {
    const struct sample *sample = &gpu->list.rows->items[row].sample;
    APPEND(gpu->list.numbers, gpu->list.count) = row;
    gpu->first_ns = min_i64(gpu->first_ns, sample->at_ns);
    gpu->last_ns = max_i64(gpu->last_ns, sample->at_ns);
    gpu->has_meter |= sample_has_meter(sample);
}

static bool group_rows(struct logged_gpus *gpus, struct error *err) {
    for (size_t row = 0; row < gpus->rows->count; row++) {
        size_t at = 0;
        while (at < gpus->count && !agree(gpus, row, gpus->items[at].named_in, false))
            at++;
        if (at == MOST_LOG_DEVICES)
            return refuse_so_many(err);
        if (at == gpus->count)
            APPEND(gpus->items, gpus->count) =
                (struct logged_gpu){{.rows = gpus->rows}, row, .first_ns = NEVER_NS};
        add_row(&gpus->items[at], row);
    }
    return true;
}

static void drop(struct logged_gpus *gpus, size_t at) {
    free(gpus->items[at].list.numbers);
    memmove(gpus->items + at, gpus->items + at + 1, (--gpus->count - at) * sizeof *gpus->items);
}

static int ascending(const void *left, const void *right) {
    size_t a = *(const size_t *)left, b = *(const size_t *)right;
    return (a > b) - (a < b);
}

static void join(struct logged_gpus *gpus, size_t from, size_t into) {
    const struct row_list *list = &gpus->items[from].list;
    struct logged_gpu *gpu = &gpus->items[into];
    for (size_t i = 0; i < list->count; i++)
        add_row(gpu, list->numbers[i]);
    qsort(gpu->list.numbers, gpu->list.count, sizeof *gpu->list.numbers, ascending);
    drop(gpus, from);
}

/* Such as "Total", "all_gpus" or "GPU sum:", but not the host "sum-node1". */
static bool is_total_label(const char *label) {
    static const char totals[] =
        "total totals subtotal all sum overall combined aggregate mean avg average min max";
    bool found = false;
    for (struct span words = span_of(label), word; span_split(&words, " _-:*()", &word);)
        if (span_is_among(word, totals))
            found = true;
        else if (word.len && !span_is_among(word, "gpu gpus power grand of"))
            return false;
    return found;
}

static bool is_total(const struct logged_gpus *gpus, const struct logged_gpu *gpu) {
    for (enum label_role role = 0; role < LABEL_SOURCE; role++) {
        /* Every row must have such a label, since a "name" column may hold the names of stages. */
        size_t rows = 0;
        while (rows < gpu->list.count &&
               is_total_label(label_text(gpus->best[role], gpu->list.numbers[rows])))
            rows++;
        if (rows == gpu->list.count)
            return true;
    }
    return false;
}

/* Whether the GPUs that a total sums up have rows too. If not, the total must be kept. */
static bool has_parts(const struct logged_gpus *gpus, const struct logged_gpu *total) {
    const char *host = gpu_label(gpus, total, LABEL_HOST);
    for (const struct logged_gpu *gpu = gpus->items; gpu < gpus->items + gpus->count; gpu++)
        if ((!*host || is_total_label(host) || !strcmp(host, gpu_label(gpus, gpu, LABEL_HOST))) &&
            !is_total(gpus, gpu))
            return true;
    return false;
}

/* A total would count its GPUs' energy twice. Any row with a word for its index may be a total. */
static bool drop_totals(struct logged_gpus *gpus, struct error *err) {
    const struct label_column *column = gpus->best[LABEL_INDEX];
    bool is_numbered = column && count_indices(column);
    for (size_t at = gpus->count; at--;) {
        const char *label = gpu_label(gpus, &gpus->items[at], LABEL_INDEX);
        if (is_total(gpus, &gpus->items[at]) && has_parts(gpus, &gpus->items[at]))
            drop(gpus, at);
        else if (is_numbered && *label && gpu_index_in(label) < 0)
            return fail(err, "'%.60s' in the column '%.60s' is no GPU's index; remove those rows",
                        label, column->name);
    }
    return true;
}

/* A row that lacks a label, as when the driver failed to answer, belongs to the GPU that has the
 * rest of its labels. */
static bool place_partly_labelled(struct logged_gpus *gpus, struct error *err) {
    for (size_t at = gpus->count; at--;) {
        size_t row = gpus->items[at].named_in, owner = at;
        for (size_t other = 0; other < gpus->count; other++)
            if (agree(gpus, gpus->items[owner].named_in, gpus->items[other].named_in, true))
                owner = other;
        bool has_rival = false;
        for (size_t other = 0; owner != at && other < gpus->count; other++)
            has_rival |=
                agree(gpus, row, gpus->items[other].named_in, true) &&
                !agree(gpus, gpus->items[other].named_in, gpus->items[owner].named_in, true);
        if (has_rival && gpus->items[at].has_meter)
            return fail(
                err,
                "rows such as one at %s lack the index, host or uuid that would tell whose they "
                "are; fill those cells, or remove the rows",
                timestamp_text(gpus->items[at].first_ns).text);
        if (has_rival)
            drop(gpus, at);
        else if (owner != at)
            join(gpus, at, owner);
    }
    return true;
}

/* A GPU keeps its UUID when its index or its host's name changes. */
static bool join_by_uuid(struct logged_gpus *gpus, struct error *err) {
    for (size_t at = gpus->count; at--;) {
        const struct logged_gpu *gpu = &gpus->items[at];
        const char *uuid = gpu_label(gpus, gpu, LABEL_UUID);
        for (size_t other = 0; is_gpu_uuid(uuid) && other < at; other++) {
            const struct logged_gpu *twin = &gpus->items[other];
            if (strcmp(uuid, gpu_label(gpus, twin, LABEL_UUID)) != 0)
                continue;
            if (gpu->first_ns < twin->last_ns && twin->first_ns < gpu->last_ns)
                return fail(err,
                            "the uuid %.60s has two indices or hosts at once, so it is unclear how "
                            "many GPUs there are; remove the column that is wrong",
                            uuid);
            join(gpus, at, other);
            break;
        }
    }
    return true;
}

bool logged_gpus_init(struct logged_gpus *gpus, const struct power_rows *rows, bool by_model,
                      struct error *err) {
    *gpus = (struct logged_gpus){.rows = rows};
    return choose_keys(gpus, by_model, err) && group_rows(gpus, err) && drop_totals(gpus, err) &&
           place_partly_labelled(gpus, err) && join_by_uuid(gpus, err);
}

void logged_gpus_fini(struct logged_gpus *gpus) {
    for (size_t i = 0; i < gpus->count; i++)
        free(gpus->items[i].list.numbers);
    free(gpus->items);
    free(gpus->keys);
}
