#include "api/api.h"

#include <ctype.h>
#include <stdio.h>

#include "base/memory.h"

#define DIALECTS(X)      \
    X(api_completions)   \
    X(api_chat)          \
    X(api_responses)     \
    X(api_messages)      \
    X(api_embeddings)    \
    X(api_rerank)        \
    X(api_transcription) \
    X(api_triton)

#define DECLARE(name) extern const struct api name;
#define ADDRESS_OF(name) &(name),
DIALECTS(DECLARE)
const struct api *const apis[] = {DIALECTS(ADDRESS_OF) NULL};

const struct api *api_named(const char *name) {
    for (size_t i = 0; name && apis[i]; i++)
        if (!strcmp(apis[i]->name, name))
            return apis[i];
    return NULL;
}

const struct api *api_first_with(unsigned traits) {
    const struct api *const *api = apis;
    while (*api && !api_has(*api, traits))
        api++;
    return *api;
}

struct api_names api_names(unsigned traits) {
    struct api_names names = {""};
    size_t left = 0;
    for (size_t i = 0; apis[i]; i++)
        left += api_has(apis[i], traits);
    for (size_t i = 0; apis[i]; i++) {
        if (!api_has(apis[i], traits))
            continue;
        size_t len = strlen(names.text);
        const char *separator = --left ? ", " : " or ";
        snprintf(names.text + len, sizeof names.text - len, "%s%s", len ? separator : "",
                 apis[i]->name);
    }
    return names;
}

const char *api_reserved_field(const struct api *chosen, const json_t *extra_body, bool streams) {
    /* A null leaves "stream" out, which is harmless if the run does not stream. */
    bool drops_stream = !streams && json_is_null(json_object_get(extra_body, "stream"));
    for (const struct api *const *api = apis; *api; api++) {
        /* Another API's field may mean something else here, as "documents" does in chat. */
        if (*api != chosen && !api_has(*api, IS_PROBED) && !api_has(*api, MODEL_IN_ROUTE))
            continue;
        const char *fields[] = {(*api)->prompt_field, "model", drops_stream ? NULL : "stream",
                                (*api)->length_fields[0], (*api)->length_fields[1]};
        for (size_t i = 0; i < COUNT_OF(fields); i++)
            if (fields[i] && json_object_get(extra_body, fields[i]))
                return fields[i];
    }
    return NULL;
}

static bool cut_suffix(struct span *path, const char *suffix) {
    size_t len = strlen(suffix);
    if (path->len < len || !span_is(span_after(*path, path->len - len), suffix))
        return false;
    path->len -= len;
    return true;
}

/* Finds the API that `path` names, and leaves in `path` what comes before its route. The route that
 * starts first wins, since /chat/completions also ends in /completions. */
static const struct api *cut_route(struct span *path) {
    const struct api *named = NULL;
    struct span whole = *path;
    for (const struct api *const *api = apis; *api; api++) {
        const char *route = (*api)->route;
        struct span before = whole;
        if (api_has(*api, MODEL_IN_ROUTE)) {
            const char *found = memmem(whole.at, whole.len, route, strlen(route));
            before.len = found ? (size_t)(found - whole.at) : whole.len;
        } else {
            cut_suffix(&before, route);
        }
        if (before.len < path->len) {
            *path = before;
            named = *api;
        }
    }
    return named;
}

const struct api *api_in_url(const char *url) {
    const char *scheme_end = strstr(url, "://");
    if (scheme_end)
        url = strchrnul(scheme_end + strlen("://"), '/');
    struct span path = {url, strcspn(url, "?")};
    while (cut_suffix(&path, "/"))
        continue;
    return cut_route(&path);
}

/* As in /v1beta/openai or /api/paas/v4. */
static bool has_version(struct span path) {
    for (struct span segment; span_split(&path, "/", &segment);)
        if (segment.len > 1 && segment.at[0] == 'v' && isdigit((unsigned char)segment.at[1]))
            return true;
    return false;
}

void api_paths_init(struct api_paths *paths, const char *url_path) {
    struct span path = span_of(url_path);
    *paths = (struct api_paths){.named = cut_route(&path)};
    if (paths->named && api_has(paths->named, MODEL_IN_ROUTE)) {
        const char *model = url_path + path.len + strlen(paths->named->route);
        paths->model = span_copy((struct span){model, strcspn(model, "/")});
    }
    bool ends_in_v1 = cut_suffix(&path, "/v1");
    paths->root = span_copy(path);
    paths->base = format_text("%s%s", paths->root, ends_in_v1 || !paths->named ? "/v1" : "");
    if (ends_in_v1 || paths->named)
        return;
    /* Providers give out base URLs of both kinds, and only the server can say which this is. */
    paths->other_base = span_copy(path);
    if (has_version(path))
        api_paths_swap_bases(paths);
}

bool api_paths_swap_bases(struct api_paths *paths) {
    char *other = paths->other_base;
    if (!other)
        return false;
    paths->other_base = paths->base;
    paths->base = other;
    return true;
}

void api_paths_fini(struct api_paths *paths) {
    free(paths->root);
    free(paths->base);
    free(paths->other_base);
    free(paths->model);
    *paths = (struct api_paths){0};
}
