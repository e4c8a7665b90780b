/* One class of a mix: a share of a point's requests, with work of its own. */
#pragma once

#include "base/range.h"

enum { MOST_CLASSES = 64, LONGEST_CLASS_NAME = 40 };

/* In requests.jsonl, for the one class of a run without a mix. */
#define UNNAMED_CLASS "default"

enum prompt_source {
    SOURCE_SYNTHETIC,
    SOURCE_DATASET,
    SOURCE_TRACE,
    SOURCE_SESSIONS,
    PROMPT_SOURCES
};

/* The members after `share` are as in struct point_spec. */
struct class_spec {
    char name[LONGEST_CLASS_NAME + 1];
    bool has_no_output; /* as embeddings have none */
    double share;       /* of the point's requests */
    enum prompt_source source;
    int32_t turns;
    struct lengths lengths;
    double session_requests;
    int64_t think_ns;
};

/* It stands without quoting in labels, and in paths with dots. */
bool class_name_is_fit(const char *name);
