#include "server/identify.h"

#include "base/clock.h"
#include "base/json.h"
#include "base/memory.h"
#include "base/text.h"

#define DETAIL_TIMEOUT_NS (5 * NS_PER_S)

enum { MOST_MODELS_LISTED = 12 };

/* The caller owns the result, which is NULL if the server has no such fact. */
static json_t *read_fact(struct server *server, struct engine_fact fact) {
    if (!fact.route)
        return NULL;
    char *route = format_text("%s%s", fact.route, server->model_query ? server->model_query : "");
    int64_t from_ns = max_i64(clock_now_ns(), server->fetcher.backoff.until_ns);
    bool found = server_fetch(server, route, NULL, from_ns + DETAIL_TIMEOUT_NS);
    free(route);
    json_t *page = found ? fetch_json(&server->fetcher) : NULL;
    json_t *value = json_incref(fact.key ? (json_t *)json_at(page, fact.key) : page);
    json_decref(page);
    return value;
}

static bool text_is(const json_t *value, const char *text) {
    return text && json_is_text(value, text);
}

static const struct engine *engine_that_owns(const json_t *model) {
    for (size_t i = 0; i < engine_count; i++)
        for (size_t j = 0; j < COUNT_OF(engines[i].owners); j++)
            if (text_is(json_object_get(model, "owned_by"), engines[i].owners[j]))
                return &engines[i];
    return NULL;
}

static const struct engine *engine_by_mark(struct server *server) {
    for (size_t i = 0; i < engine_count; i++) {
        json_t *mark = read_fact(server, engines[i].mark);
        bool matches =
            engines[i].mark_value ? text_is(mark, engines[i].mark_value) : json_is_string(mark);
        json_decref(mark);
        if (matches)
            return &engines[i];
    }
    return engine_unknown;
}

static enum readiness refuse_to_guess(const json_t *models, struct error *err) {
    struct buf names = {0};
    for (size_t i = 0; i < json_array_size(models) && i < MOST_MODELS_LISTED; i++) {
        const char *name = json_string_value(json_object_get(json_array_get(models, i), "id"));
        buf_add_text(&names, i ? ", " : "");
        text_add_clean(&names, span_of(name ? name : "?"), 120);
    }
    error_set(err, ERROR_INPUT, "the server has %zu models (%s%s); choose one with --model",
              json_array_size(models), buf_text(&names),
              json_array_size(models) > MOST_MODELS_LISTED ? ", ..." : "");
    buf_fini(&names);
    return NEVER_READY;
}

static int32_t to_count(const json_t *value) {
    double count = json_number_value(value);
    return count >= 1 && count <= INT32_MAX ? (int32_t)count : 0;
}

/* Ollama adds a tag, Gemini a folder, and llama.cpp has aliases. */
static bool answers_to(const json_t *model, const char *name) {
    const char *id = json_text_or(model, "id", "");
    const json_t *aliases = json_object_get(model, "aliases");
    bool answers = !strcmp(id, name) ||
                   (span_starts(span_of(id), name) && !strcmp(id + strlen(name), ":latest")) ||
                   (span_starts(span_of(id), "models/") && !strcmp(id + strlen("models/"), name));
    for (size_t i = 0; i < json_array_size(aliases); i++)
        answers |= json_is_text(json_array_get(aliases, i), name);
    return answers;
}

/* SGLang's base:adapter, and a router's model:provider. */
static bool is_variant_of(const json_t *model, const char *name) {
    const char *id = json_text_or(model, "id", "");
    return span_starts(span_of(name), id) && name[strlen(id)] == ':';
}

static const json_t *listing_of(const json_t *models, const char *name) {
    for (size_t i = 0; name && i < json_array_size(models); i++)
        if (answers_to(json_array_get(models, i), name))
            return json_array_get(models, i);
    /* A server with one model may answer to any name. */
    for (size_t i = 0; name && json_array_size(models) > 1 && i < json_array_size(models); i++)
        if (is_variant_of(json_array_get(models, i), name))
            return json_array_get(models, i);
    return NULL;
}

/* SGLang's router lists "unknown", and a gateway may list a pattern. */
static bool names_its_models(const json_t *models) {
    bool does = json_array_size(models);
    for (size_t i = 0; i < json_array_size(models); i++) {
        const char *id = json_text_or(json_array_get(models, i), "id", "unknown");
        does &= strcmp(id, "unknown") != 0 && !strchr(id, '*');
    }
    return does;
}

static void replace_text(char **kept, const char *text) {
    free(*kept);
    *kept = text ? copy_text(text) : NULL;
}

/* Many servers answer to any name with the one model that they have. */
static void note_served_model(struct server *server, const json_t *models) {
    const json_t *others = server->settings.other_models;
    struct buf names = {0};
    replace_text(&server->unlisted_model, NULL);
    for (size_t i = 0; server->model && i <= json_array_size(others); i++) {
        const char *name = i ? json_string_value(json_array_get(others, i - 1)) : server->model;
        buf_printf(&names, "%s%s", i ? ", " : "", name);
        if (!server->unlisted_model && names_its_models(models) && !listing_of(models, name))
            server->unlisted_model = copy_text(name);
    }
    const json_t *only = json_array_size(models) == 1 ? json_array_get(models, 0) : NULL;
    replace_text(&server->served_model,
                 server->unlisted_model ? json_text_at(only, "id") : names.at);
    buf_fini(&names);

    const json_t *listing = server->unlisted_model ? only : listing_of(models, server->model);
    server->context_tokens = to_count(json_object_get(listing, "max_model_len"));
    if (!server->context_tokens)
        server->context_tokens = to_count(json_object_get(listing, "context_window"));
}

/* The only listed model that is no adapter and that no class names; or NULL. */
static const char *base_model_of(const json_t *models, const json_t *class_models) {
    const char *base = NULL;
    for (size_t i = 0; i < json_array_size(models); i++) {
        const json_t *model = json_array_get(models, i);
        bool is_base = !json_text_at(model, "parent");
        for (size_t j = 0; j < json_array_size(class_models); j++)
            is_base &= !answers_to(model, json_string_value(json_array_get(class_models, j)));
        if (is_base && base)
            return NULL;
        base = is_base ? json_text_at(model, "id") : base;
    }
    return base;
}

/* `models` is NULL for a server that lists none. */
static enum readiness choose_model(struct server *server, const json_t *models, struct error *err) {
    const char *name = server->settings.model;
    if (!name && server->settings.class_models)
        name = base_model_of(models, server->settings.class_models);
    if (!name && json_array_size(models) > 1)
        return refuse_to_guess(models, err);
    if (!name && models && !json_array_size(models))
        return server_await(server, "a model", "the server lists none");
    if (!name)
        name = json_string_value(json_object_get(json_array_get(models, 0), "id"));
    replace_text(&server->model, name);
    note_served_model(server, models);
    return READY;
}

/* The index of the server's model repository, in the shape of /v1/models. */
static json_t *repository_models(struct server *server, int64_t deadline_ns) {
    struct span body = span_of("{\"ready\":true}");
    if (!server_fetch(server, "/v2/repository/index", &body, deadline_ns))
        return NULL;
    json_t *index = fetch_json(&server->fetcher), *models = json_array(), *entry;
    size_t i;
    json_array_foreach (index, i, entry) {
        json_t *name = json_object_get(entry, "name");
        bool is_another_version =
            i && json_equal(name, json_object_get(json_array_get(index, i - 1), "name"));
        if (!is_another_version)
            json_array_append_new(models, json_pack("{s:O*}", "id", name));
    }
    json_decref(index);
    return models;
}

static enum readiness identify_kserve(struct server *server, int64_t deadline_ns,
                                      struct error *err) {
    json_t *models = server->settings.model ? NULL : repository_models(server, deadline_ns);
    enum readiness state = models || server->settings.model
                               ? READY
                               : server_judge_failure(server, "the list of models", err);
    if (state == READY)
        state = choose_model(server, models, err);
    json_decref(models);
    if (state != READY)
        return state;
    const char *model = server->model;
    if (!model || strpbrk(model, " \t\r\n?#")) {
        error_set(err, ERROR_INPUT,
                  "Triton's routes name the model; give its folder's name with --model");
        return NEVER_READY;
    }
    char *route = format_text("%s%s/ready", api_named(server->engine->own_api)->route, model);
    if (!server_fetch(server, route, NULL, deadline_ns) && server->fetcher.status != 404)
        state = server_await(server, route, fetch_problem(&server->fetcher));
    free(route);
    return state;
}

/* At the root, /models is often a page of another kind. */
static bool fetch_models_at_other_base(struct server *server, int64_t deadline_ns) {
    const char *other = server->paths.other_base;
    if (!http_may_mean_no_route(server->fetcher.status) || !other || !*other)
        return false;
    api_paths_swap_bases(&server->paths);
    if (server_fetch_models(server, deadline_ns))
        return true;
    api_paths_swap_bases(&server->paths);
    return false;
}

/* Whether the name, like "triton", also stands for a front end with its own API. */
static bool has_own_front_end(const struct engine *named) {
    for (size_t i = 0; i < engine_count; i++)
        if (engines[i].own_api && !strcmp(engines[i].name, named->name))
            return true;
    return false;
}

static enum readiness identify_openai(struct server *server, int64_t deadline_ns,
                                      struct error *err) {
    bool listed =
        server_fetch_models(server, deadline_ns) || fetch_models_at_other_base(server, deadline_ns);
    enum readiness state = listed ? READY : server_judge_failure(server, "the list of models", err);
    if (state != READY)
        return state;
    json_t *page = listed ? fetch_json(&server->fetcher) : NULL;
    const json_t *models = json_object_get(page, "data");
    /* A gateway's models may each have another engine. */
    const json_t *asked = listing_of(models, server->settings.model);
    const struct engine *owner = engine_that_owns(asked ? asked : json_array_get(models, 0)),
                        *named = server->settings.engine;
    const struct engine *found = named;
    if (!named || has_own_front_end(named))
        found = owner ? owner : engine_by_mark(server);
    server->engine = named && !found->own_api ? named : found;
    server->simulated = server->engine->simulated || (owner && owner->simulated);
    state = server->engine->own_api ? READY : choose_model(server, models, err);
    json_decref(page);
    return state;
}

enum readiness server_identify(struct server *server, int64_t deadline_ns, struct error *err) {
    server->engine = server->settings.engine;
    enum readiness state = server->engine && server->engine->own_api
                               ? READY
                               : identify_openai(server, deadline_ns, err);
    return state == READY && server->engine->own_api ? identify_kserve(server, deadline_ns, err)
                                                     : state;
}

static void read_count(struct server *server, struct engine_fact fact, int32_t *count) {
    json_t *value = read_fact(server, fact);
    if (to_count(value))
        *count = to_count(value);
    json_decref(value);
}

static void read_role(struct server *server) {
    replace_text(&server->model_query, NULL);
    json_t *role = read_fact(server, server->engine->role);
    if (server->model && json_is_text(role, "router")) {
        struct buf query = {0};
        buf_add_text(&query, "?model=");
        text_add_percent_encoded(&query, server->model);
        server->model_query = buf_text(&query);
    }
    json_decref(role);
}

void server_read_details(struct server *server) {
    const struct engine *engine = server->engine;
    read_role(server);
    for (size_t i = 0; !server->version && i < COUNT_OF(engine->version); i++) {
        json_t *version = read_fact(server, engine->version[i]);
        if (json_is_string(version))
            server->version = copy_text(json_string_value(version));
        json_decref(version);
    }
    read_count(server, engine->context_tokens, &server->context_tokens);
    if (server->settings.context_tokens)
        server->context_tokens = server->settings.context_tokens;
    read_count(server, engine->slots, &server->slots);
}
