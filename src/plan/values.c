#include "plan/values.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <strings.h>

#include "base/memory.h"

static const double longest_duration_ns = 365 * 86400e9;

/* Takes a plain decimal number, with no sign, off the front of `text`. */
static bool take_number(struct span *text, double *value) {
    char digits[64], *end;
    *text = span_trim(*text);
    snprintf(digits, sizeof digits, "%.*s", (int)text->len, text->at);
    digits[strspn(digits, "0123456789.eE+-")] = '\0';
    if (!isdigit((unsigned char)digits[0]) && digits[0] != '.')
        return false;
    *value = strtod(digits, &end);
    *text = span_trim(span_after(*text, (size_t)(end - digits)));
    return end > digits && isfinite(*value);
}

static bool read_number(struct span text, double least, double most, double *value) {
    return take_number(&text, value) && !text.len && *value >= least && *value <= most;
}

static bool read_whole(struct span text, double least, double most, int64_t *value) {
    double number;
    if (!read_number(text, least, most, &number) || number != floor(number))
        return false;
    *value = (int64_t)number;
    return true;
}

static bool read_duration(struct span text, double bare_unit_ns, int64_t *duration_ns) {
    const struct {
        const char *name;
        double ns;
    } units[] = {{"", bare_unit_ns}, {"us", 1e3},   {"ms", 1e6},  {"s", 1e9},
                 {"m", 60e9},        {"min", 60e9}, {"h", 3600e9}};
    double number;
    if (!take_number(&text, &number))
        return false;
    for (size_t i = 0; i < COUNT_OF(units); i++) {
        if (span_is(text, units[i].name) && (units[i].ns > 0 || number == 0)) {
            *duration_ns = llround(fmin(number * units[i].ns, longest_duration_ns));
            return true;
        }
    }
    return false;
}

bool parse_switch(const char *text, void *field, struct error *err) {
    static const char *const words[] = {"false", "true", "no", "yes", "off", "on", "0", "1"};
    for (size_t i = 0; i < COUNT_OF(words); i++) {
        if (!strcasecmp(text, words[i])) {
            *(bool *)field = i % 2;
            return true;
        }
    }
    return fail(err, "it takes no value, or true or false");
}

bool parse_text(const char *text, void *field, struct error *err) {
    json_t *checked = json_string(text);
    json_decref(checked);
    *(const char **)field = text;
    return (*text && checked) || fail(err, "give it some text, in UTF-8");
}

bool parse_texts(const char *text, void *field, struct error *err) {
    (void)err;
    struct text_list *list = field;
    APPEND(list->items, list->count) = (char *)text;
    return true;
}

bool parse_path(const char *text, void *field, struct error *err) {
    *(const char **)field = text;
    return *text || fail(err, "give a file");
}

bool parse_assignments(const char *text, void *field, struct error *err) {
    return (strchr(text, '=') && *text != '=') ? parse_texts(text, field, err)
                                               : fail(err, "give NAME=VALUE");
}

bool parse_count(const char *text, void *field, struct error *err) {
    return read_whole(span_of(text), 1, 1e9, field) ||
           fail(err, "give a whole number from 1 to 1e9");
}

bool parse_whole_number(const char *text, void *field, struct error *err) {
    return read_whole(span_of(text), 0, 1e15, field) ||
           fail(err, "give a whole number from 0 to 1e15");
}

bool parse_port(const char *text, void *field, struct error *err) {
    return read_whole(span_of(text), 0, 65535, field) || fail(err, "give a port from 0 to 65535");
}

bool parse_share(const char *text, void *field, struct error *err) {
    struct span rest = span_of(text);
    double *share = field;
    bool ok = take_number(&rest, share) && (!rest.len || span_is(rest, "%"));
    if (ok && rest.len)
        *share /= 100;
    return (ok && *share <= 1) || fail(err, "give a share from 0 to 1, such as 0.01 or 1%%");
}

bool parse_duration(const char *text, void *field, struct error *err) {
    return (read_duration(span_of(text), 1e9, field) && *(int64_t *)field > 0) ||
           fail(err, "give a time above 0, such as 500ms, 30s, 5m or 1h");
}

bool parse_cost(const char *text, void *field, struct error *err) {
    return read_duration(span_of(text), 0, field) ||
           fail(err, "give a time with its unit, such as 50us, 10ms or 2s");
}

static bool read_count_or_multiple(const char *text, double least, struct amount *amount) {
    struct span number = span_of(text);
    *amount =
        (struct amount){.given = true, .per_stream = number.len && text[number.len - 1] == 'x'};
    number.len -= amount->per_stream;
    return read_whole(number, least, 1e9, &amount->count);
}

bool parse_requests(const char *text, void *field, struct error *err) {
    return read_count_or_multiple(text, 1, field) ||
           fail(err, "give a number of requests, such as 200, or 10x for ten a stream");
}

bool parse_warmup(const char *text, void *field, struct error *err) {
    struct amount *amount = field;
    return read_count_or_multiple(text, 0, amount) ||
           read_duration(span_of(text), 0, &amount->duration_ns) ||
           fail(err, "give a number of requests (16), of requests a stream (2x), or a time (10s)");
}

/* Reads a comma list into a heap array. Points are known by their values, so none may repeat. */
static bool read_list(const char *text, void **items, size_t *count, size_t size,
                      bool (*read)(struct span text, void *item), const char *wanted,
                      struct error *err) {
    *count = 0;
    for (struct span rest = span_of(text), part; span_split(&rest, ",", &part); ++*count) {
        *items = resize(*items, *count + 1, size);
        char *item = (char *)*items + *count * size;
        if (!read(part, item))
            return fail(err, "give %s", wanted);
        for (const char *earlier = *items; earlier < item; earlier += size)
            if (!memcmp(earlier, item, size))
                return fail(err, "a value is there twice; to measure it again, use --repeats");
    }
    return true;
}

#define READ_LIST(type, read, wanted)                                          \
    read_list(text, (void **)&((type *)field)->items, &((type *)field)->count, \
              sizeof *((type *)field)->items, read, wanted, err)

static bool read_streams(struct span text, void *item) {
    double *streams = item;
    return read_number(text, 1, MAX_STREAMS, streams) && *streams == floor(*streams);
}

bool parse_stream_list(const char *text, void *field, struct error *err) {
    return READ_LIST(struct number_list, read_streams,
                     "whole numbers from 1 to 1000000, such as 8 or 1,8,32");
}

static bool read_rate(struct span text, void *item) {
    return read_number(text, 1e-4, MAX_RATE_PER_S, item);
}

bool parse_rate_list(const char *text, void *field, struct error *err) {
    return READ_LIST(struct number_list, read_rate,
                     "requests a second above 0 and up to 1000000, such as 5 or 0.5,10; for as "
                     "fast as possible, use --concurrency");
}

static bool read_range(struct span text, void *item) {
    struct span first;
    span_split(&text, "-", &first);
    int64_t min, max;
    if (!read_whole(first, 1, MAX_LENGTH_TOKENS, &min) ||
        !read_whole(text.at ? text : first, (double)min, MAX_LENGTH_TOKENS, &max))
        return false;
    *(struct range *)item = (struct range){(int32_t)min, (int32_t)max};
    return true;
}

bool parse_range_list(const char *text, void *field, struct error *err) {
    return READ_LIST(
        struct range_list, read_range,
        "lengths from 1 to 16000000, such as 512, a range 800-1024, or a list 128,512");
}

static bool read_lengths(struct span text, void *item) {
    struct lengths *lengths = item;
    struct span input;
    span_split(&text, ":", &input);
    return text.at && read_range(input, &lengths->input) && read_range(text, &lengths->output);
}

bool parse_lengths_list(const char *text, void *field, struct error *err) {
    return READ_LIST(struct lengths_list, read_lengths,
                     "INPUT:OUTPUT pairs, such as 1024:128,8192:1024");
}

bool parse_arrivals(const char *text, void *field, struct error *err) {
    struct span rest = span_of(text), name;
    span_split(&rest, ":", &name);
    *(double *)field = span_is(name, "constant") ? INFINITY : 1;
    bool ok = rest.at ? span_is(name, "gamma") && read_number(rest, 0.01, 1e6, field)
                      : span_is(name, "constant") || span_is(name, "poisson");
    return ok || fail(err, "give poisson, constant, or gamma:K with K from 0.01 (bursty) upwards");
}

bool parse_json_object(const char *text, void *field, struct error *err) {
    json_error_t fault;
    json_t **object = field;
    json_decref(*object);
    *object = json_loads(text, 0, &fault);
    if (!*object)
        return fail(err, "this is not JSON, from character %d on; write it like '{\"top_p\": 0.9}'",
                    fault.position);
    return json_is_object(*object) || fail(err, "give a JSON object, like '{\"top_p\": 0.9}'");
}

bool parse_speed_list(const char *text, void *field, struct error *err) {
    return READ_LIST(struct number_list, read_rate, "factors above 0, such as 2 or 0.5,1,2");
}

static bool read_percentile(struct span text, void *item) {
    return read_number(text, 0, 100, item);
}

bool parse_percentile_list(const char *text, void *field, struct error *err) {
    return READ_LIST(struct number_list, read_percentile, "numbers from 0 to 100, such as 50,99.9");
}

bool parse_offset(const char *text, void *field, struct error *err) {
    return read_duration(span_of(text), 1e9, field) ||
           fail(err, "give a time from the trace's first row, such as 90s or 10m");
}

static enum slo_term slo_term_named(struct span name) {
    static const char *const other_names[SLO_TERMS] = {"ttft", "tpot", "itl", "e2el"};
    enum slo_term term = 0;
    for (; term < SLO_TERMS; term++)
        if (span_is_like(name, slo_term_name(term)) || span_is_like(name, other_names[term]))
            break;
    return term;
}

bool parse_slo(const char *text, void *field, struct error *err) {
    struct slo *slo = field;
    *slo = (struct slo){0};
    for (struct span rest = span_of(text), limit, name; span_split(&rest, ",", &limit);) {
        span_split(&limit, "=:", &name);
        enum slo_term term = slo_term_named(span_trim(name));
        if (term == SLO_TERMS || !limit.at || slo->limits_ns[term] ||
            !read_duration(limit, 0, &slo->limits_ns[term]) || !slo->limits_ns[term])
            return fail(err, "give any of ttft, tpot, gap and e2e once each, with a time and its "
                             "unit, such as ttft=500ms,tpot=50ms");
    }
    return true;
}

bool parse_price(const char *text, void *field, struct error *err) {
    return read_number(span_of(text), 0, 1e9, field) ||
           fail(err, "give a plain number, such as 2.50");
}

void power_requests_fini(struct power_requests *requests) {
    for (size_t i = 0; i < requests->count; i++)
        free(requests->items[i].address);
    free(requests->items);
    *requests = (struct power_requests){0};
}

bool parse_power(const char *text, void *field, struct error *err) {
    static const char *const local_sources[] = {"nvml", "amd", "rapl"};
    struct power_requests *requests = field;
    power_requests_fini(requests);
    for (struct span rest = span_of(text), part;
         strcmp(text, "none") != 0 && span_split(&rest, ",", &part);) {
        struct power_request request = {0};
        for (size_t i = 0; i < COUNT_OF(local_sources); i++)
            request.source = span_is(part, local_sources[i]) ? local_sources[i] : request.source;
        bool has_prefix = span_starts(part, "dcgm=");
        if (has_prefix || (span_starts(part, "http") && requests->count))
            request = (struct power_request){
                "dcgm", span_copy(span_after(part, has_prefix ? strlen("dcgm=") : 0))};
        if (request.source)
            APPEND(requests->items, requests->count) = request;
        else if (span_is(part, "auto"))
            requests->is_auto = true;
        else
            return fail(
                err, "give none, or any of auto, nvml, amd, rapl and dcgm=URL with commas between");
    }
    return true;
}
