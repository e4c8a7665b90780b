/* What a run was made with, as far as its analysis and its reports depend on it. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/buf.h"
#include "base/lists.h"
#include "base/memory.h"

/* A text is NULL if the server did not say. */
struct server_facts {
    const char *engine, *version, *model, *api;
    const char *unlisted_model; /* was asked for, and is not in the server's list */
    double startup_s;           /* NaN unless the run launched it */
    bool simulated;
    bool is_of_mix; /* so a model or an API that is NULL differs between its classes */
};

/* The data set or trace. */
struct data_facts {
    const char *file, *kind; /* NULL for synthetic prompts */
    int64_t rows, empty_rows, rows_over_context;
    int64_t lengthened_rows; /* of a trace, whose images alone fill their recorded length */
    /* Of sessions, which are then its rows: their requests, and the pauses over --max-pause. */
    int64_t session_requests, cut_pauses;
    bool is_cut; /* the rest of the file was not read */
    struct text_list ignored_fields;
    struct text_list models; /* that its rows name */
    const char *time_unit;   /* of a trace, or NULL */
    double span_s;           /* of a trace, or NaN */
};

/* Times count from the run's start. */
struct launch_record {
    int64_t start_ns;
    int64_t ready_ns; /* 0 if the server never became ready */
};

struct resume_record {
    size_t after_points;
    int64_t start_ns; /* from the run's start */
    const char *earlier_url, *earlier_server, *earlier_host;
};

/* One class of a mix. */
struct class_facts {
    const char *name;
    struct server_facts server;
    struct data_facts data;
};

struct run_setup {
    const char *case_name, *platform; /* may be NULL */
    struct text_list urls;            /* one per replica, without credentials */
    bool whole_replies;
    struct server_facts server;
    struct data_facts data;
    struct class_facts *classes; /* of a mix, whose `server` then has only what they share */
    size_t class_count;
    struct launch_record *launches;
    size_t launch_count;
    struct resume_record *resumes;
    size_t resume_count;
    struct text_store texts; /* owns all of the above */
};

/* Frees its lists, whose texts are borrowed. */
void data_facts_fini(struct data_facts *data);
/* "vllm 0.11.0, NAME, chat API". */
void server_facts_describe(const struct server_facts *server, struct buf *out);
/* A copy that is fit to show and lasts as long as the setup. NULL for NULL. */
char *setup_keep(struct run_setup *setup, const char *text);
/* NULL if there is none. */
const struct class_facts *setup_class_named(const struct run_setup *setup, const char *name);
void setup_drop_classes(struct run_setup *setup);
/* "" if there is no such replica. */
const char *setup_url(const struct run_setup *setup, size_t replica);
void setup_fini(struct run_setup *setup);
