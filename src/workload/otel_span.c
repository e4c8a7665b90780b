#include "workload/otel_span.h"

#include <stdlib.h>

#include "base/json.h"
#include "base/random.h"
#include "input/timestamp.h"
#include "workload/columns.h"

/* The first that is present and not null. `keys` have spaces between them. */
static json_t *first_of(const json_t *object, const char *keys) {
    for (struct span rest = span_of(keys), key; span_split(&rest, " ", &key);) {
        json_t *value = json_member_named(object, key);
        if (value && !json_is_null(value))
            return value;
    }
    return NULL;
}

static struct span text_of(const json_t *value) {
    return json_is_string(value)
               ? (struct span){json_string_value(value), json_string_length(value)}
               : span_of("");
}

static uint64_t key_of(const json_t *id) {
    if (json_is_integer(id))
        return random_keyed(0, (uint64_t)json_integer_value(id)).state;
    return text_of(id).len ? random_hash(0, text_of(id)) : 0;
}

static json_t *parse(struct span text) {
    return json_loadb(text.at, text.len, JSON_DECODE_ANY | JSON_ALLOW_NUL, NULL);
}

static json_t *plain_object(const json_t *pairs);

/* OTLP wraps each value in an object that names its type. */
static json_t *plain_value(json_t *value) {
    json_t *whole = first_of(value, "intValue int_value"),
           *list = first_of(value, "arrayValue array_value"),
           *pairs = first_of(value, "kvlistValue kvlist_value");
    if (json_is_string(whole))
        return parse(text_of(whole));
    if (pairs)
        return plain_object(json_object_get(pairs, "values"));
    if (!list)
        return json_incref(json_is_object(value) ? json_first(value) : value);
    json_t *plain = json_array(), *values = json_object_get(list, "values");
    for (size_t i = 0; i < json_array_size(values); i++)
        json_array_append_new(plain, plain_value(json_array_get(values, i)));
    return plain;
}

static json_t *plain_object(const json_t *pairs) {
    json_t *plain = json_object();
    for (size_t i = 0; i < json_array_size(pairs); i++) {
        const json_t *pair = json_array_get(pairs, i);
        json_object_set_new(plain, json_text_or(pair, "key", ""),
                            plain_value(json_object_get(pair, "value")));
    }
    return plain;
}

/* Puts a value at a path such as "0.tool_calls.1.name". Returns the list or object that has it. */
static json_t *put_at(json_t *holder, struct span path, json_t *value, int depth) {
    enum { MOST_DEPTH = 8, MOST_ITEMS = 100000 };
    struct span key;
    if (!span_split(&path, ".", &key) || depth == MOST_DEPTH)
        return json_incref(value);
    char *end, *name = span_copy(key);
    size_t index = strtoul(name, &end, 10);
    bool is_index = key.len && !*end && index < MOST_ITEMS;
    if (is_index ? json_is_array(holder) : json_is_object(holder))
        json_incref(holder);
    else
        holder = is_index ? json_array() : json_object();
    while (is_index && json_array_size(holder) <= index)
        json_array_append_new(holder, json_null());
    if (is_index)
        json_array_set_new(holder, index,
                           put_at(json_array_get(holder, index), path, value, depth + 1));
    else
        json_object_set_new(holder, name,
                            put_at(json_object_get(holder, name), path, value, depth + 1));
    free(name);
    return holder;
}

/* The older conventions spread a list over attributes such as gen_ai.prompt.0.role. */
static json_t *gather(json_t *attributes, const char *prefix) {
    json_t *list = json_array(), *value;
    const char *key;
    size_t len = strlen(prefix);
    json_object_foreach (attributes, key, value) {
        if (!strncmp(key, prefix, len) && key[len] >= '0' && key[len] <= '9')
            json_decref(put_at(list, span_of(key + len), value, 0));
    }
    json_t *present = json_array_size(list) ? json_array() : NULL;
    for (size_t i = 0; i < json_array_size(list); i++)
        if (json_is_object(json_array_get(list, i)))
            json_array_append(present, json_array_get(list, i));
    json_decref(list);
    return present;
}

/* An attribute that may be JSON within a string. NULL if it is absent, or other text. */
static json_t *structure_of(json_t *value) {
    json_t *made = json_is_string(value) ? parse(text_of(value)) : json_incref(value);
    if (json_is_array(made) || json_is_object(made))
        return made;
    json_decref(made);
    return NULL;
}

static json_t *list_of(json_t *attributes, const char *keys, const char *prefix) {
    json_t *list = structure_of(first_of(attributes, keys));
    return list ? list : gather(attributes, prefix);
}

/* A definition, or its parameters, may be a string of JSON. */
static json_t *tools_of(json_t *attributes) {
    json_t *tools = list_of(attributes, "gen_ai.tool.definitions", "llm.request.functions.");
    for (size_t i = 0; i < json_array_size(tools); i++) {
        json_t *tool = structure_of(json_array_get(tools, i));
        json_object_set_new(tool, "parameters", structure_of(json_object_get(tool, "parameters")));
        json_array_set_new(tools, i, tool);
    }
    return tools;
}

static json_t *reply_of(json_t *attributes) {
    json_t *replies = list_of(attributes, "gen_ai.output.messages gen_ai.completion",
                              "gen_ai.completion."),
           *text = first_of(attributes, "gen_ai.output.text gen_ai.completion"),
           *reply = json_is_array(replies) ? json_array_get(replies, 0) : replies;
    reply = json_incref(first_of(reply, "message") ? first_of(reply, "message") : reply);
    json_decref(replies);
    json_object_del(reply, "finish_reason");
    if (first_of(reply, "content parts tool_calls"))
        return reply;
    json_decref(reply);
    return json_is_string(text) ? json_pack("{s:O}", "content", text) : NULL;
}

static void add_settings(json_t *request, json_t *attributes, json_t *ignored) {
    static const char prefix[] = "gen_ai.request.";
    const char *key;
    json_t *value;
    json_object_foreach (attributes, key, value) {
        if (!span_starts(span_of(key), prefix))
            continue;
        /* The others are particular to the recorded model or its provider. */
        if (span_is_among(span_of(key + strlen(prefix)),
                          "temperature top_p frequency_penalty presence_penalty seed"))
            json_object_set(request, key + strlen(prefix), value);
        else
            columns_note_ignored(ignored, span_of(key));
    }
    json_t *used =
        first_of(attributes, "gen_ai.usage.output_tokens gen_ai.usage.completion_tokens");
    used = json_is_string(used) ? parse(text_of(used)) : json_incref(used);
    if (json_number_value(used) != 0)
        json_object_set(request, "output_tokens", used);
    json_decref(used);
}

static json_t *system_of(json_t *attributes) {
    json_t *text = first_of(attributes, "gen_ai.system_instructions"), *parts = structure_of(text);
    return text ? json_pack("{s:s,s:o}", "role", "system", "content",
                            parts ? parts : json_incref(text))
                : NULL;
}

static bool read_request(struct otel_span *span, json_t *attributes, json_t *ignored,
                         struct error *err) {
    json_t *messages = list_of(attributes, "gen_ai.input.messages gen_ai.prompt", "gen_ai.prompt.");
    bool is_broken = first_of(attributes, "gen_ai.input.messages") && !json_is_array(messages);
    if (!json_array_size(messages)) {
        json_decref(messages);
        return !is_broken || fail(err, "a span's gen_ai.input.messages is not a JSON list; if the "
                                       "exporter cut it, raise its limit on an attribute's length");
    }
    if (!json_is_text(json_object_get(json_array_get(messages, 0), "role"), "system"))
        json_array_insert_new(messages, 0, system_of(attributes));
    span->request = OBJECT_OF({"messages", messages}, {"tools", tools_of(attributes)});
    add_settings(span->request, attributes, ignored);
    span->reply = reply_of(attributes);
    return true;
}

static bool read_time(const json_t *value, int64_t *time_ns) {
    char *number = json_is_number(value) ? format_text("%.6f", json_number_value(value)) : NULL;
    if (json_is_integer(value)) {
        free(number);
        number = format_text("%lld", json_integer_value(value));
    }
    bool ok = timestamp_read(&(struct timestamp_reader){.is_utc = true},
                             number ? span_of(number) : text_of(value), time_ns,
                             &(struct error){0}) == TIMESTAMP_READ;
    free(number);
    return ok;
}

/* OTLP's times count from 1970 or, in made-up files, from anywhere. */
static bool read_nanos(const json_t *value, int64_t *time_ns) {
    json_t *number = json_is_string(value) ? parse(text_of(value)) : json_deep_copy(value);
    bool ok = json_is_number(number) && json_number_value(number) >= 0 &&
              json_number_value(number) < 4e18;
    if (ok)
        *time_ns =
            json_is_integer(number) ? json_integer_value(number) : (int64_t)json_real_value(number);
    json_decref(number);
    return ok;
}

static bool read_times(struct otel_span *span, const json_t *json, struct error *err) {
    double duration_us = json_number_at(json, "duration"); /* Jaeger's */
    bool has_start =
        read_nanos(first_of(json, "startTimeUnixNano start_time_unix_nano"), &span->start_ns) ||
        read_time(first_of(json, "start_time startTime"), &span->start_ns);
    bool has_end =
        read_nanos(first_of(json, "endTimeUnixNano end_time_unix_nano"), &span->end_ns) ||
        read_time(first_of(json, "end_time endTime"), &span->end_ns);
    if (has_start && !has_end && duration_us >= 0 && duration_us < 1e14) {
        span->end_ns = span->start_ns + (int64_t)(duration_us * 1e3);
        has_end = true;
    }
    return (has_start && has_end && span->start_ns >= 0 && span->end_ns >= span->start_ns) ||
           fail(err, "a span needs a start and an end no earlier, as dates or in Unix time");
}

static bool has_error(const json_t *whole, const json_t *attributes) {
    const double otlp_error = 2;
    const json_t *status = first_of(whole, "status"),
                 *code = first_of(attributes, "otel.status_code");
    code = code ? code : first_of(status, "code status_code");
    return first_of(attributes, "error.type") || json_number_value(code) == otlp_error ||
           span_is_among(text_of(code), "error status_code_error");
}

/* A call that failed before any output has no reply to imitate, and its retry is another span. */
static void drop_if_failed(struct otel_span *span, const json_t *whole, const json_t *attributes,
                           json_t *ignored) {
    if (!span->request || span->reply || json_object_get(span->request, "output_tokens") ||
        !has_error(whole, attributes))
        return;
    columns_note_ignored(ignored, span_of("calls that failed"));
    json_decref(span->request);
    span->request = NULL;
    span->is_call = false;
}

bool otel_span_read(struct otel_span *span, struct span json, json_t *ignored, struct error *err) {
    json_error_t problem;
    json_t *whole = json_loadb(json.at, json.len, JSON_ALLOW_NUL, &problem);
    *span = (struct otel_span){0};
    if (!whole)
        return fail(err, "a span is not valid JSON in UTF-8 (%s); mend or remove it", problem.text);
    if (!first_of(whole,
                  "attributes tags context trace_id traceId traceID scope resource schemaUrl")) {
        json_decref(whole);
        return fail(err, "the file began with OpenTelemetry's spans, and this is none; keep one "
                         "format to a file");
    }
    json_t *attributes = first_of(whole, "attributes tags"), *context = first_of(whole, "context");
    attributes = json_is_array(attributes) ? plain_object(attributes) : structure_of(attributes);
    context = json_is_object(context) ? context : whole;
    span->trace = key_of(first_of(context, "trace_id traceId traceID"));
    span->id = key_of(first_of(context, "span_id spanId spanID"));
    json_t *reference = json_array_get(first_of(whole, "references"), 0);
    span->parent = key_of(reference ? first_of(reference, "spanID")
                                    : first_of(whole, "parent_span_id parentSpanId parent_id"));
    span->conversation = key_of(first_of(attributes, "gen_ai.conversation.id"));
    span->response = key_of(first_of(attributes, "gen_ai.response.id"));
    struct span operation = text_of(first_of(attributes, "gen_ai.operation.name llm.request.type"));
    span->is_call = span_is_among(operation, "chat text_completion generate_content completion");
    if (span_is_among(operation, "embeddings embedding"))
        columns_note_ignored(ignored, span_of("calls for embeddings"));
    bool ok =
        (operation.len && !span->is_call) || (read_request(span, attributes, ignored, err) &&
                                              (!span->request || read_times(span, whole, err)));
    drop_if_failed(span, whole, attributes, ignored);
    json_decref(attributes);
    json_decref(whole);
    return ok;
}

void otel_span_fini(struct otel_span *span) {
    json_decref(span->request);
    json_decref(span->reply);
}
