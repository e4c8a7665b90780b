#include "run/preflight.h"

#include <inttypes.h>

#include "api/api.h"
#include "base/files.h"
#include "net/endpoint.h"
#include "plan/conditions.h"
#include "plan/mix.h"

enum { OWN_FILES = 48 };

int64_t preflight_most_streams(void) { return files_raise_limit() - OWN_FILES; }

static bool check_file_limit(int64_t streams, struct error *err) {
    int64_t limit = files_raise_limit();
    return streams + OWN_FILES <= limit ||
           fail(err,
                "%" PRId64 " streams need %" PRId64 " open files, but the limit is %" PRId64
                "; raise the hard limit (ulimit -Hn), or ask for fewer streams",
                streams, streams + OWN_FILES, limit);
}

static bool check_url(const char *text, struct error *err) {
    struct url url = {0};
    bool ok = url_parse(&url, text, err);
    url_fini(&url);
    return ok;
}

static bool are_one_address(const char *one, const char *other) {
    char *bare[] = {url_without_credentials(one), url_without_credentials(other)};
    bool are = !strcmp(bare[0], bare[1]);
    free(bare[0]);
    free(bare[1]);
    return are;
}

static bool check_addresses(const struct plan *plan, struct error *err) {
    for (size_t i = 0; i < plan->server.urls.count; i++) {
        if (!check_url(plan->server.urls.items[i], err))
            return false;
        for (size_t j = 0; j < i; j++)
            if (are_one_address(plan->server.urls.items[i], plan->server.urls.items[j]))
                return fail(err, "--url has an address twice; give each replica once");
    }
    for (size_t i = 0; i < plan->server.metrics_endpoints.count; i++)
        if (!check_url(plan->server.metrics_endpoints.items[i], err))
            return fail_within(err, "--metrics-url");
    for (size_t i = 0; i < plan->power.sources.count; i++)
        if (plan->power.sources.items[i].address &&
            !check_url(plan->power.sources.items[i].address, err))
            return fail_within(err, "--power");
    return true;
}

static bool check_session_header(const struct plan *plan, struct error *err) {
    const char *name = server_session_header(&plan->server);
    if (!name || without_sessions.holds(plan))
        return true;
    if (!endpoint_allows_header(name))
        return fail(err, "--session-header must be a header's name that HTTP has no other use for, "
                         "such as X-Session-ID, or none");
    for (size_t i = 0; i < plan->server.headers.count; i++)
        if (header_is_named(span_of(plan->server.headers.items[i]), name))
            return fail(err,
                        "--header sets %s, which names each request's session; leave it out, or "
                        "give --session-header none",
                        name);
    return true;
}

static bool check_requests(const struct plan *plan, struct error *err) {
    for (size_t i = 0; i < plan->server.headers.count; i++)
        if (!endpoint_check_header(plan->server.headers.items[i], err))
            return false;
    const char *reserved = api_reserved_field(api_named(plan->server.api), plan->server.extra_body,
                                              !plan->server.no_stream);
    return !reserved || fail(err,
                             "--extra-body cannot set \"%s\"; use --model, --no-stream, "
                             "--input-tokens or --output-tokens",
                             reserved);
}

static bool check_certificates(const char *ca_file, struct error *err) {
    struct tls_trust *trust = ca_file ? tls_trust_new(ca_file, err) : NULL;
    bool ok = trust || !ca_file;
    tls_trust_free(trust);
    return ok;
}

bool preflight_check(const struct plan *plan, int64_t streams, struct error *err) {
    if (!check_addresses(plan, err))
        return false;
    for (size_t i = 0; i < plan_class_count(plan); i++) {
        const struct plan *own = plan_class(plan, i);
        if (!check_requests(own, err) || !check_session_header(own, err))
            return mix_blame(own, err);
    }
    return check_certificates(plan->server.ca_file, err) && check_file_limit(streams, err);
}
