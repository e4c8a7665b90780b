#include "plan/adoption.h"

#include <stdio.h>

#include "base/json.h"

/* Returns whether the text suits the option. The option's value must not borrow its text. */
static bool adopt(struct plan *plan, const char *name, const char *text) {
    const struct option *row = options_find(plan->table, span_of(name), NULL);
    if (!row || plan->adopted_count == COUNT_OF(plan->adopted))
        return false;
    struct plan trial = *plan;
    if (!value_parse(row->type, text, (char *)&trial + row->offset, &(struct error){0}))
        return false;
    json_t *own = row->type->print(option_field(row, plan));
    bool has_it_already = json_is_text(own, text);
    json_decref(own);
    if (has_it_already)
        return true;
    *plan = trial;
    struct adopted_setting *adopted = &plan->adopted[plan->adopted_count++];
    adopted->option = row;
    snprintf(adopted->text, sizeof adopted->text, "%s", text);
    return true;
}

static bool has_like_load(const struct plan *plan, const json_t *fingerprint) {
    return json_is_text(json_at(fingerprint, "load"), load_kind_name(plan->load.kind)) &&
           json_is_text(json_at(fingerprint, "window"), window_kind_name(plan->load.window_kind));
}

void plan_adopt_start(struct plan *plan, const json_t *fingerprint) {
    if (has_like_load(plan, fingerprint) && plan->load.window_kind == WINDOW_STEADY &&
        !plan_has(plan, "start"))
        adopt(plan, "start", json_text_or(fingerprint, "start", start_kind_name(START_TOGETHER)));
}

void plan_adopt_method(struct plan *plan, const json_t *fingerprint) {
    if (!has_like_load(plan, fingerprint))
        return;
    plan_adopt_start(plan, fingerprint);
    const char *arrivals = json_text_at(fingerprint, "arrivals"),
               *length = json_text_at(fingerprint, "length");
    if (arrivals && !plan_has(plan, "arrivals"))
        adopt(plan, "arrivals", arrivals);
    if (length && !plan_has_any(plan, "requests duration rounds precision") &&
        !adopt(plan, "requests", length))
        adopt(plan, "duration", length);
}
