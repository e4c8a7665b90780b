/* What marks a value as a secret: the words of its name, and its own look. */
#pragma once

#include "base/buf.h"

/* What a header's, variable's, flag's or key's name says of its value, from least to most. */
enum name_sign {
    NAME_DESCRIBES, /* --revision, --salt: not even a random value is a secret */
    NAME_SILENT,    /* --max-model-len */
    NAME_MENTIONS,  /* prompt_cache_key, --auth-backend: a secret only if it is opaque */
    NAME_HINTS, /* HF_TOKEN_READ, --max-num-batched-tokens: a secret, unless short or a number */
    NAME_ENDS,  /* GITHUB_PAT, DB_PASS */
    NAME_SAYS,  /* password, api_key: a secret even in a log's prose */
};

enum name_sign secret_sign_of_name(struct span name);
/* Whether a value under a name with this sign is a secret. */
bool secret_is_held(enum name_sign sign, struct span value);

/* A stand-in such as "EMPTY" or "$HF_TOKEN", or too short to be worth hiding. */
bool secret_is_dummy(struct span value);
/* Unlike any ordinary word or number, so that masking it everywhere hides nothing else. */
bool secret_is_distinctive(struct span value);
/* Starts as the keys of a well-known issuer do. */
bool secret_has_known_prefix(struct span word);
bool secret_looks_random(struct span word);
/* Random, or else like a digest or a UUID, which is a secret only beside a telling name. */
bool secret_is_opaque(struct span word);

/* A header or a field of a URL's query whose value is known to be fit to save. */
bool secret_field_is_harmless(struct span name);
