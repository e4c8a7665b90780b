/* Whether a server's answers are the same as a reference's. docs/answers.md has the rules. */
#pragma once

#include "analysis/finding.h"
#include "base/memory.h"
#include "recording/answers.h"

enum answers_state { ANSWERS_UNKNOWN, ANSWERS_SAME, ANSWERS_CHANGED, ANSWERS_STATES };

/* Zeroed, nothing has been judged. Its texts are clean sentences, or empty. */
struct answers_verdict {
    enum answers_state state;
    enum answer_measure measure; /* that is over its limit; otherwise the main one */
    double distance, limit;      /* by that measure; they mean nothing if the state is unknown */
    char reason[400];
    char example[800]; /* if changed: a prompt and both replies */
};

/* What the answer check of a run has found. Zeroed, there was none. */
struct answer_check {
    bool was_asked;
    bool ran_out_of_time;                    /* in any round; it is not saved */
    struct answer_fingerprints fingerprints; /* one for each replica and model that answered */
    struct answers_verdict under_load;       /* against the idle server */
    struct answers_verdict against_baseline;
    int64_t streams; /* that were in flight under load */
    char *point;     /* the label of the load that they stood for, or NULL */
    double duration_s;
    struct text_store notes; /* on what could not be checked */
};

const char *answers_state_name(enum answers_state state);

/* Judges each fingerprint against the reference's of the same class, and gives the gravest verdict.
 * The limits come from the reference's noise. */
struct answers_verdict answers_judge(const struct answer_fingerprints *reference,
                                     const struct answer_fingerprints *sample);

/* What one server answered under load. A twin is a prompt behind a new tag, which no cache holds.
 */
struct loaded_answers {
    struct answer_set same_prompts, twins;
    struct answer_set idle_twins; /* they show how far a new tag alone moves a reply */
};

struct answers_verdict answers_judge_load(const struct answer_fingerprint *idle,
                                          const struct loaded_answers *loaded);
/* `again` are the idle server's second replies to the same prompts. */
struct answer_distances answers_noise(const struct answer_set *first,
                                      const struct answer_set *again);
/* Widens the fingerprint's noise by that of the same prompts in a small batch. */
void answers_add_batch_noise(struct answer_fingerprint *idle, const struct answer_set *batched);
/* Replaces `kept` if nothing has been judged yet, or if `other` is graver. A doubt about one
 * replica or model is graver than another's being the same. */
void answers_keep_graver(struct answers_verdict *kept, const struct answers_verdict *other);
/* What a known verdict against a baseline comes to, with any remedy. The caller frees it. */
char *answers_baseline_message(const struct answers_verdict *verdict);
void answers_raise_findings(const struct answer_check *answers, struct findings *findings);
void answers_drop_findings(struct findings *findings);
/* Keeps each distinct note once. */
__attribute__((format(printf, 2, 3))) void answers_add_note(struct answer_check *answers,
                                                            const char *format, ...);
void answers_fini(struct answer_check *answers);
