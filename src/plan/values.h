/* The kinds of value that options take. Each parser fills one field, or says what it wanted. */
#pragma once

#include <jansson.h>

#include "base/error.h"
#include "base/lists.h"
#include "base/range.h"
#include "load/options.h"
#include "recording/slo.h"
#include "telemetry/options.h"
#include "workload/options.h"

enum { MAX_STREAMS = 1000000, MAX_RATE_PER_S = 1000000 };

void power_requests_fini(struct power_requests *requests);

typedef bool value_parser(const char *text, void *field, struct error *err);

/* The comment gives the field's type. */
value_parser parse_switch;          /* bool */
value_parser parse_text;            /* const char *, borrowed */
value_parser parse_path;            /* the same; in a plan file, relative to that file */
value_parser parse_texts;           /* struct text_list, added to */
value_parser parse_assignments;     /* struct text_list of NAME=VALUE, added to */
value_parser parse_count;           /* int64_t, 1 or more */
value_parser parse_whole_number;    /* int64_t, 0 or more */
value_parser parse_port;            /* int64_t */
value_parser parse_share;           /* double, from "0.01" or "1%" */
value_parser parse_duration;        /* int64_t ns, above 0; a bare number is seconds */
value_parser parse_cost;            /* int64_t ns, 0 or more; it needs a unit */
value_parser parse_requests;        /* struct amount, no duration */
value_parser parse_warmup;          /* struct amount */
value_parser parse_stream_list;     /* struct number_list */
value_parser parse_rate_list;       /* struct number_list */
value_parser parse_range_list;      /* struct range_list */
value_parser parse_lengths_list;    /* struct lengths_list */
value_parser parse_arrivals;        /* double, the shape of a gamma distribution */
value_parser parse_json_object;     /* json_t * */
value_parser parse_price;           /* double */
value_parser parse_power;           /* struct power_requests */
value_parser parse_speed_list;      /* struct number_list */
value_parser parse_offset;          /* int64_t ns, 0 or more */
value_parser parse_slo;             /* struct slo */
value_parser parse_percentile_list; /* struct number_list */
