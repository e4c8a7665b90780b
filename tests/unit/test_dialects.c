/* From the workload's options to a body in each dialect, and from each dialect's reply back. */
#include <unistd.h>

#include "api/rows.h"
#include "load/request.h"

#include "unit.h"

/* A workload, and one user who sends it through one dialect. */
struct sender {
    char path[32];
    struct lengths lengths;
    struct workload_options options;
    struct workload workload;
    struct generator generator;
    struct conversation conversation;
    struct api_template template;
    struct request_spec spec;
    struct buf body;
    struct reply reply;
};

/* `rows` is the text of a data set, or NULL for synthetic prompts. */
static struct sender *sender_new(const char *api_name, struct workload_options options,
                                 const char *rows) {
    const struct api *api = api_named(api_name);
    struct sender *sender = alloc_zeroed(1, sizeof *sender);
    options.lengths = (struct lengths_list){.items = &sender->lengths, .count = 1};
    options.salt = "salt";
    options.dataset_mib = 1;
    if (rows) {
        strcpy(sender->path, "/tmp/llmdyno-rows-XXXXXX");
        int file = mkstemp(sender->path);
        assert_int_equal(write(file, rows, strlen(rows)), strlen(rows));
        close(file);
        options.dataset = sender->path;
    }
    sender->options = options;
    struct workload_target target = {.generates = api_has(api, GENERATES),
                                     .row_apis = api_for_rows()};
    assert_true(workload_open(&sender->workload, &sender->options, &target, &(struct error){0}));
    generator_init(&sender->generator, &sender->workload, &(struct generator_settings){0});

    struct api_paths paths;
    api_paths_init(&paths, "");
    struct api_choices choices = {
        .api = api, .model = "m", .length_field = api->length_fields[0], .stream = true};
    api_template_init(&sender->template, &paths, &choices);
    api_paths_fini(&paths);
    return sender;
}

static void sender_free(struct sender *sender) {
    if (*sender->path)
        unlink(sender->path);
    reply_fini(&sender->reply);
    buf_fini(&sender->body);
    api_template_fini(&sender->template);
    conversation_fini(&sender->conversation);
    generator_fini(&sender->generator);
    workload_fini(&sender->workload);
    free(sender);
}

/* The next request's body. It is written twice, as for a resend. */
static const char *send_next(struct sender *sender, int32_t input_tokens) {
    size_t history_bytes = sender->conversation.text.len;
    sender->spec =
        generator_next(&sender->generator, false, input_tokens, 5, &sender->conversation);
    assert_int_equal(sender->conversation.text.len, history_bytes);
    request_begin_reply(&sender->template, &sender->spec, &sender->reply);
    struct buf first = {0};
    request_write_body(&sender->template, &sender->spec, &first);
    request_write_body(&sender->template, &sender->spec, &sender->body);
    assert_string_equal(buf_text(&first), buf_text(&sender->body));
    buf_fini(&first);
    return buf_text(&sender->body);
}

static enum outcome answer(struct sender *sender, const char *body) {
    reply_feed(&sender->reply, 200, span_of(body), 1);
    reply_end(&sender->reply, &(struct reply_ending){.status = 200, .path = "/", .at_ns = 2});
    generator_finish(&sender->spec, sender->reply.outcome == OUTCOME_OK ? 10 : -1);
    return sender->reply.outcome;
}

#define CHAT_REPLY "data: {\"choices\":[{\"delta\":{\"content\":\"A\\n\"}}]}\n\ndata: [DONE]\n\n"
#define TEXT_REPLY "data: {\"choices\":[{\"text\":\"A\\n\"}]}\n\ndata: [DONE]\n\n"
#define TRITON_REPLY "data: {\"text_output\":\"A\\n\"}\n\n"
#define VECTOR_REPLY "{\"data\":[{\"embedding\":[0.5]}],\"usage\":{\"prompt_tokens\":3}}"

static const char conversation[] =
    "{\"messages\":[{\"role\":\"system\",\"content\":\"S\"},{\"role\":\"user\",\"content\":\"Q1\"},"
    "{\"role\":\"assistant\",\"content\":\"unused\"},{\"role\":\"user\",\"content\":\"Q2\"}]}\n";

TEST(a_conversation_is_encoded_in_each_dialect) {
    static const struct {
        const char *api, *path, *reply, *second_body;
    } cases[] = {
        {"completions", "/v1/completions", TEXT_REPLY,
         "{\"model\":\"m\",\"stream\":true,\"prompt\":\"S\\n\\nQ1A\\n\\nQ2\",\"max_tokens\":5}"},
        {"chat", "/v1/chat/completions", CHAT_REPLY,
         "{\"model\":\"m\",\"stream\":true,\"messages\":[{\"role\":\"system\",\"content\":\"S\"},"
         "{\"role\":\"user\",\"content\":\"Q1\"},{\"role\":\"assistant\",\"content\":\"A\\n\"},"
         "{\"role\":\"user\",\"content\":\"Q2\"}],\"max_tokens\":5}"},
        {"triton", "/v2/models/m/generate_stream", TRITON_REPLY,
         "{\"stream\":true,\"exclude_input_in_output\":true,\"text_input\":\"S\\n\\nQ1A\\n\\nQ2\","
         "\"sampling_parameters\":\"{\\\"max_tokens\\\":5}\"}"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct sender *sender = sender_new(
            cases[i].api, (struct workload_options){.turns = 2, .no_salt = true}, conversation);
        assert_string_equal(sender->template.path, cases[i].path);
        char *first_body = copy_text(send_next(sender, 0));
        assert_int_equal(answer(sender, cases[i].reply), OUTCOME_OK);
        assert_ptr_equal(sender->reply.api, api_named(cases[i].api));
        assert_string_equal(send_next(sender, 0), cases[i].second_body);
        assert_int_equal(sender->spec.turn, 2);
        assert_int_equal(answer(sender, cases[i].reply), OUTCOME_OK);
        assert_string_equal(send_next(sender, 0), first_body);
        free(first_body);
        sender_free(sender);
    }
}

TEST(a_failure_starts_the_conversation_again) {
    struct sender *sender = sender_new("chat", (struct workload_options){.turns = 3}, NULL);
    send_next(sender, 8);
    assert_int_equal(answer(sender, CHAT_REPLY), OUTCOME_OK);
    assert_non_null(strstr(send_next(sender, 8), "assistant"));
    assert_int_equal(sender->spec.total_input_tokens, UNKNOWN_LENGTH);
    assert_int_equal(answer(sender, "{\"error\":\"no\"}"), OUTCOME_SERVER_ERROR);
    assert_null(strstr(send_next(sender, 8), "assistant"));
    assert_int_equal(sender->spec.total_input_tokens, 8);
    sender_free(sender);
}

TEST(embeddings_take_several_inputs_and_no_length) {
    struct sender *sender =
        sender_new("embeddings", (struct workload_options){.inputs = 2, .repeat_word = "a"}, NULL);
    assert_string_equal(send_next(sender, 3), "{\"model\":\"m\",\"input\":[\"a a a\",\"a a a\"]}");
    assert_int_equal(sender->spec.total_input_tokens, 6);
    assert_int_equal(answer(sender, VECTOR_REPLY), OUTCOME_OK);
    assert_ptr_equal(sender->reply.api, api_named("embeddings"));
    assert_int_equal(sender->reply.usage.input_tokens, 3);
    sender_free(sender);
}

TEST(a_raw_row_goes_as_it_is_with_its_number) {
    struct sender *sender = sender_new("chat", (struct workload_options){.no_salt = true},
                                       "{\"messages\":[]}\n{\"messages\":[{\"content\": \"Q\", "
                                       "\"role\":\"user\"}],\"model\":\"own\"}\n");
    assert_string_equal(send_next(sender, 0),
                        "{\"stream\":true,\"messages\":[{\"content\": \"Q\", "
                        "\"role\":\"user\"}],\"model\":\"own\",\"max_tokens\":5}");
    assert_int_equal(sender->spec.row, 2);
    sender_free(sender);
}

TEST(a_reply_is_read_in_whichever_dialect_it_has) {
    static const struct {
        const char *api, *reply;
        enum outcome outcome;
    } cases[] = {
        {"chat", TEXT_REPLY, OUTCOME_OK},
        {"completions", CHAT_REPLY, OUTCOME_OK},
        {"chat", TRITON_REPLY, OUTCOME_OK},
        {"triton", CHAT_REPLY, OUTCOME_OK},
        {"chat", "{\"output\":\"A\"}", OUTCOME_EMPTY},
        {"embeddings", "{\"data\":[{\"embedding\":null}]}", OUTCOME_EMPTY},
        {"embeddings", "{\"object\":\"error\"}", OUTCOME_SERVER_ERROR},
        {"triton", "{\"text_output\":\"A\"}", OUTCOME_OK},
        {"triton", "data: {\"text_output\":\"A\",\"finish_reason\":\"length\"}\n\n", OUTCOME_OK},
        {"triton", "data: {\"text_output\":\"A\",\"finish_reason\":\"None\"}\n\n",
         OUTCOME_TRUNCATED},
        {"triton", TRITON_REPLY "data: {\"error\":\"no\"}\n\n", OUTCOME_SERVER_ERROR},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct sender *sender = sender_new(cases[i].api, (struct workload_options){0}, NULL);
        send_next(sender, 4);
        if (answer(sender, cases[i].reply) != cases[i].outcome)
            fail_msg("%s read %s as %s", cases[i].api, cases[i].reply,
                     outcome_name(sender->reply.outcome));
        sender_free(sender);
    }
}

TEST(triton_counts_each_event_apart) {
    struct sender *sender = sender_new("triton", (struct workload_options){0}, NULL);
    send_next(sender, 4);
    answer(sender,
           "data: {\"text_output\":\"A\",\"num_output_tokens\":2,\"num_input_tokens\":4}\n\n"
           "data: {\"text_output\":\"B\",\"num_output_tokens\":3}\n\n");
    assert_int_equal(sender->reply.counts.output_tokens, 5);
    assert_int_equal(sender->reply.usage.input_tokens, 4);
    sender_free(sender);
}

/* It covers any dialect that is added to the table. */
TEST(every_dialect_writes_json_and_is_found_by_its_route) {
    for (const struct api *const *api = apis; *api; api++) {
        struct sender *sender = sender_new((*api)->name, (struct workload_options){0}, NULL);
        json_t *body = json_loads(send_next(sender, 4), JSON_REJECT_DUPLICATES, NULL);
        assert_non_null(json_object_get(body, (*api)->prompt_field));
        assert_ptr_equal(api_in_url(sender->template.path), *api);
        assert_non_null(strstr(api_names(0).text, (*api)->name));
        json_decref(body);
        sender_free(sender);
    }
}

TEST(a_url_names_an_api_only_by_its_route) {
    static const char *const cases[][2] = {
        {"http://host/v1/embeddings/?key=/completions", "embeddings"},
        {"/openai/chat/completions?api-version=1", "chat"},
        {"http://host/v2/models/embeddings", "triton"},
        {"http://embeddings", NULL},
        {"http://host/embeddings-team/v1", NULL}};
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_ptr_equal(api_in_url(cases[i][0]), api_named(cases[i][1]));
}

TEST(a_reply_may_mix_openais_members_and_tritons) {
    for (const char *const *name = (const char *[]){"completions", "triton", NULL}; *name; name++) {
        const struct api *api = api_named(*name);
        struct event event;
        assert_true(api->decode(
            span_of("{\"text_output\":\"a\",\"usage\":{\"completion_tokens\":7}}"), &event));
        assert_true(event.choice_count == 1 && event.usage.output_tokens == 7);
        assert_true(api->decode(span_of("{\"object\":\"error\"}"), &event) && event.is_error);
        assert_true(api->decode(span_of("{\"finish_reason\":\"abort\"}"), &event));
        assert_true(event.choice_count == 1 && event.choices->finish == FINISH_ABORT);
    }
}

RUN_TESTS(CASE(a_reply_may_mix_openais_members_and_tritons),
          CASE(a_conversation_is_encoded_in_each_dialect),
          CASE(a_failure_starts_the_conversation_again),
          CASE(embeddings_take_several_inputs_and_no_length),
          CASE(a_raw_row_goes_as_it_is_with_its_number),
          CASE(a_reply_is_read_in_whichever_dialect_it_has), CASE(triton_counts_each_event_apart),
          CASE(every_dialect_writes_json_and_is_found_by_its_route),
          CASE(a_url_names_an_api_only_by_its_route))
