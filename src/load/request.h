/* Joins a request that the generator chose to the dialect that a server speaks. */
#pragma once

#include "api/reply.h"
#include "workload/generator.h"

/* Replaces `body`. It needs no lock, and a second call gives the same bytes. */
void request_write_body(const struct api_template *template, const struct request_spec *spec,
                        struct buf *body);
/* Gets `reply` ready to read the answer, and to add its text to any conversation. */
void request_begin_reply(const struct api_template *template, const struct request_spec *spec,
                         struct reply *reply);

/* The earlier forms, until their callers have moved. */
static inline void request_write_body_of(const struct api_template *template,
                                         const struct generator *generator,
                                         const struct request_spec *spec, struct buf *body) {
    (void)generator;
    request_write_body(template, spec, body);
}
static inline void generator_init_of(struct generator *generator, struct workload *workload,
                                     struct range input, int joints, uint64_t key) {
    (void)joints;
    generator_init(generator, workload, &(struct generator_settings){.input = input, .key = key});
}
#define request_joints(api) 0
#define request_write_body(template, second, ...) \
    _Generic((second), struct generator *         \
             : request_write_body_of, default     \
             : request_write_body)(template, second, __VA_ARGS__)
#define generator_init(generator, workload, ...) \
    _Generic((__VA_ARGS__), uint64_t             \
             : generator_init_of, default        \
             : generator_init)(generator, workload, __VA_ARGS__)
#define reply_begin(reply, tokens) reply_begin(reply, choices, tokens)
#define conversation_reply_text(conversation) (&(conversation)->text)
#pragma GCC diagnostic ignored "-Wunused-value"
