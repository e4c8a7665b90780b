#include "analysis/slo.h"

#include "base/clock.h"

bool slo_set_limit(struct slo *slo, struct span name, int64_t limit_ns) {
    FOR_EACH_COLUMN (term, IN_SLO) {
        const char *other_name = term->spec->slo.other_name;
        bool is_named = span_is_like(name, term->spec->slo.name) ||
                        (other_name && span_is_like(name, other_name));
        if (is_named && !slo->limits_ns[term->index] && limit_ns > 0) {
            slo->limits_ns[term->index] = limit_ns;
            return true;
        }
    }
    return false;
}

bool slo_is_set(const struct slo *slo) {
    FOR_EACH_COLUMN (term, IN_SLO)
        if (slo->limits_ns[term->index])
            return true;
    return false;
}

bool slo_needs_streaming(const struct slo *slo) {
    FOR_EACH_COLUMN (term, IN_SLO)
        if (slo->limits_ns[term->index] && term->spec->slo.needs_streaming)
            return true;
    return false;
}

static void add_limits(const struct slo *slo, bool as_prose, struct buf *out) {
    size_t start = out->len;
    FOR_EACH_COLUMN (term, IN_SLO) {
        if (!slo->limits_ns[term->index])
            continue;
        if (out->len > start)
            buf_add_text(out, as_prose ? ", " : ",");
        buf_printf(out, as_prose ? "%s %.10g ms" : "%s=%.10gms", term->spec->slo.name,
                   ns_to_ms(slo->limits_ns[term->index]));
    }
}

void slo_add_text(const struct slo *slo, struct buf *out) { add_limits(slo, false, out); }

void slo_add_prose(const struct slo *slo, struct buf *out) { add_limits(slo, true, out); }

void slo_add_term_names(struct buf *out) {
    FOR_EACH_COLUMN (term, IN_SLO) {
        if (term->index)
            buf_add_text(out, term[1].spec ? ", " : " and ");
        buf_add_text(out, term->spec->slo.name);
    }
}
