/* The outcome of a gate. */
#pragma once

#include "base/error.h"
#include "base/memory.h"
#include "gate/change.h"

/* The later, the graver. */
enum verdict {
    VERDICT_PASS,
    VERDICT_IMPROVED,
    VERDICT_INCONCLUSIVE,
    VERDICT_TOO_FAST,
    VERDICT_MISSING,
    VERDICT_REGRESSED,
    VERDICT_INVALID,
    VERDICT_REFUSED,
    VERDICT_COUNT,
};

/* Also the message of an inconclusive row that was saved without one. */
#define DOUBT_WITHIN_NOISE \
    "That is beyond the tolerance but within the noise: use more repeats on both sides."

enum entry_kind { ENTRY_ROW, ENTRY_ERROR, ENTRY_WARNING, ENTRY_ANSWERS, ENTRY_KINDS };

/* A metric's row, an error, a warning, or whether a case's answers are the baseline's: that has a
 * message, and passes or has regressed. Any text that does not apply is NULL. */
struct comparison_entry {
    const char *case_name, *point, *metric;
    const char *side, *check; /* of a warning. Its side is "baseline" or "run". */
    const char *message;      /* of a row: why it is inconclusive, and the remedy */
    enum verdict verdict;
    bool is_final; /* of an inconclusive row: more repeats would not settle it */
    struct change change;
    double tolerance;
};

struct comparison {
    enum verdict verdict;
    const char *platform; /* or NULL */
    struct comparison_entries {
        struct comparison_entry *items;
        size_t count;
    } entries[ENTRY_KINDS];
    struct text_store notes;
    struct text_store texts; /* owns the other texts */
};

const char *verdict_name(enum verdict verdict);

struct comparison *comparison_new(const char *platform);
/* Copies the entry's texts. */
void comparison_add(struct comparison *comparison, enum entry_kind kind,
                    struct comparison_entry entry);
void comparison_add_error(struct comparison *comparison, const char *case_name,
                          const struct error *err);
/* Keeps each distinct note once. */
__attribute__((format(printf, 2, 3))) void comparison_add_note(struct comparison *comparison,
                                                               const char *format, ...);
bool comparison_answers_changed(const struct comparison *comparison);
void comparison_merge(struct comparison *into, const struct comparison *other);
void comparison_free(struct comparison *comparison);

/* What `--format json` prints, and result.json keeps as "gate". Both give NULL for NULL. */
json_t *comparison_to_json(const struct comparison *comparison);
struct comparison *comparison_from_json(const json_t *json);
