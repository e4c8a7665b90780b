/* States of a plan in which a flag is misplaced or has no effect. The option's row names them. */
#pragma once

#include "plan/plan.h"

struct condition {
    bool (*holds)(const struct plan *plan);
    const char *text; /* ends "applies only" or "has no effect"; in the latter, %s is the API */
    /* A plan file may keep the idle key, since the file also serves runs where it has an effect. */
    bool spares_plan_files;
};

/* For `misplaced`. */
extern const struct condition if_attached, if_closed_loop, if_nobody_thinks, if_no_made_up_turns,
    if_unstreamed;
/* For `idle`. */
extern const struct condition without_baseline, with_one_launch, with_one_rank, without_meter,
    without_gpu_count, without_tls, with_other_format, without_salting, without_warmup,
    with_own_stop, with_nothing_to_stagger, without_generation, with_own_lengths, with_cut_rows,
    with_even_gaps, with_one_token, without_sessions, with_nothing_to_size;

bool conditions_check_misplaced(const struct plan *plan, struct error *err);
/* For the plans of one command. A flag passes if it has an effect in any of them. */
bool conditions_check_idle(const struct plan *plans, size_t count, struct error *err);
