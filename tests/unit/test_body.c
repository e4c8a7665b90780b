/* However a body is cut into pieces, they join to the encoding of the same request as plain text.
 */
#include "api/template.h"
#include "base/random.h"
#include "load/request.h"

#include "unit.h"

enum { LONGEST_PART = 3000 };

static char letters[2 * LONGEST_PART];

static void generate(const struct part *part, struct buf *out) {
    buf_add(out, (struct span){letters + part->number, (size_t)part->tokens});
}

static struct span some_letters(struct random *random) {
    uint32_t len = random_below(random, random_below(random, 2) ? LONGEST_PART : 4);
    return (struct span){letters + random_below(random, LONGEST_PART), len};
}

/* Fills `request` with parts of each sort, and `plain` with the same text, a byte to a part. */
static void make_up(struct random *random, struct request *request, struct request *plain) {
    for (uint32_t messages = 1 + random_below(random, 5); messages; messages--) {
        enum speaker speaker = (enum speaker)(SPEAKER_SYSTEM + random_below(random, 4));
        request_add_message(request, speaker);
        request_add_message(plain, speaker);
        for (uint32_t parts = random_below(random, 4); parts; parts--) {
            struct span text = some_letters(random);
            struct part generated = {.generate = generate,
                                     .number = (uint64_t)(text.at - letters),
                                     .tokens = (double)text.len};
            request_add_part(request, random_below(random, 2) && text.len
                                          ? generated
                                          : (struct part){.bytes = text});
            for (size_t i = 0; i < text.len; i++)
                request_add_text(plain, (struct span){text.at + i, 1});
        }
    }
}

TEST(pieces_join_to_the_whole_in_each_dialect) {
    struct random random = {11};
    struct body body = {0}, plain_body = {0};
    struct buf joined = {0};
    json_t *short_query = json_pack("{s:s}", "query", "q");
    struct api_paths paths;
    api_paths_init(&paths, "");
    for (size_t i = 0; i < sizeof letters; i++)
        letters[i] = (char)('a' + random_below(&random, 26));
    for (const struct api *const *api = apis; *api; api++) {
        struct api_template template;
        struct api_choices choices = {
            .api = *api, .model = "m", .length_field = (*api)->length_fields[0]};
        /* Long fixed fields would be an insert. */
        choices.extra_body = api_has(*api, SCORES_INPUTS) ? short_query : NULL;
        api_template_init(&template, &paths, &choices);
        for (int round = 0; round < 100; round++) {
            struct request request = {.max_tokens = 9}, plain = request;
            make_up(&random, &request, &plain);
            api_encode(&template, &request, &body);
            api_encode(&template, &plain, &plain_body);
            request_fini(&request);
            request_fini(&plain);
            assert_int_equal(plain_body.insert_count, 0);

            struct body_cursor cursor = {0};
            joined.len = 0;
            for (bool has_more = true; has_more;) {
                size_t before = joined.len, asked = 1 + some_letters(&random).len;
                has_more = body_read(&body, &cursor, asked, &joined);
                assert_in_range(joined.len - before, has_more ? asked : 1, asked + LONGEST_PART);
            }
            assert_string_equal(buf_text(&joined), buf_text(&plain_body.text));

            /* An upload reads its first piece, and measures the rest. */
            size_t whole_len = joined.len;
            cursor = (struct body_cursor){0};
            joined.len = 0;
            body_read(&body, &cursor, 1 + some_letters(&random).len, &joined);
            size_t measured_len = joined.len;
            while (body_measure(&body, &cursor, 100, &joined, &measured_len))
                assert_in_range(joined.len, 100, 100 + LONGEST_PART);
            assert_int_equal(measured_len, whole_len);
        }
        api_template_fini(&template);
    }
    json_decref(short_query);
    api_paths_fini(&paths);
    body_fini(&body);
    body_fini(&plain_body);
    buf_fini(&joined);
}

TEST(only_a_sessions_request_has_the_session_header) {
    struct buf headers = {0};
    request_write_headers("X-Key", &(struct request){.session = 0xabc}, &(struct request_record){0},
                          &headers);
    assert_string_equal(buf_text(&headers), "X-Key: 0000000000000abc\r\n");
    request_write_headers("X-Key", &(struct request){0}, &(struct request_record){0}, &headers);
    assert_int_equal(headers.len, 0);
    request_write_headers(NULL, &(struct request){.session = 0xabc}, &(struct request_record){0},
                          &headers);
    assert_int_equal(headers.len, 0);
    buf_fini(&headers);
}

RUN_TESTS(CASE(pieces_join_to_the_whole_in_each_dialect),
          CASE(only_a_sessions_request_has_the_session_header))
