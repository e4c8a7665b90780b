/* Secrets, clean text and addresses. */
#include "base/secrets.h"
#include "base/text.h"
#include "wire/api.h"
#include "wire/proxy.h"

#include "unit.h"

static void assert_cleans(const char *text, size_t max_bytes, const char *expected) {
    struct buf out = {0};
    text_add_clean(&out, span_of(text), max_bytes);
    assert_string_equal(buf_text(&out), expected);
    buf_fini(&out);
}

TEST(secrets_are_found_by_their_names) {
    secrets_find_in(
        span_of("sh -c 'HF_TOKEN=aaaa1 serve --api-key bbbb2,cccc3 --max-tokens 4096 "
                "--api-key-file keys.txt --hf-token=dddd4' http://me:eeee5@host/?x=1&sig=ffff6 "
                "{\"api_key\": \"gggg7\"} Authorization: Bearer hhhh8 --no-auth --port 8000"));
    assert_cleans("aaaa1 bbbb2 cccc3 dddd4", 999, "[redacted] [redacted] [redacted] [redacted]");
    assert_cleans("eeee5 ffff6 gggg7 hhhh8", 999, "[redacted] [redacted] [redacted] [redacted]");
    assert_cleans("4096 keys.txt --port 8000 Bearer", 999, "4096 keys.txt --port 8000 Bearer");
}

TEST(a_secret_is_masked_wherever_the_stream_is_cut) {
    secrets_add(span_of("sk-12"));
    secrets_add(span_of("sk-12345"));
    struct span text = span_of("a sk-sk-12345 sk-12 sk-1");
    for (size_t cut = 0; cut <= text.len; cut++) {
        struct buf out = {0};
        secrets_mask(&out, span_after(text, secrets_mask(&out, (struct span){text.at, cut}, true)),
                     false);
        assert_string_equal(buf_text(&out), "a sk-[redacted] [redacted] sk-1");
        buf_fini(&out);
    }
    assert_cleans("sk-12345", 4, "[red...");
}

TEST(text_is_one_valid_line) {
    assert_cleans("a\033[2J\r\nb\xc2\x9b語\xff\xed\xa0\x80", 999, "a [2J  b 語????");
    assert_cleans("語語語", 4, "語語...");
}

TEST(no_proxy_is_read_as_other_clients_read_it) {
    static const struct {
        const char *url, *list;
        bool bypassed;
    } cases[] = {
        {"http://a.example.test", "other, .Example.test", true},
        {"http://example.test", "example.test", true},
        {"http://badexample.test", "example.test", false},
        {"http://a.test:81", "a.test:81", true},
        {"http://a.test:82", "a.test:81", false},
        {"http://192.0.2.9", "192.0.2.0/28", true},
        {"http://192.0.2.17", "192.0.2.0/28", false},
        {"http://a.test", "*", true},
        {"http://a.test", "", false},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct url url;
        assert_true(url_parse(&url, cases[i].url, &(struct error){0}));
        assert_int_equal(proxy_is_bypassed(&url, cases[i].list), cases[i].bypassed);
        url_fini(&url);
    }
}

TEST(a_url_may_end_anywhere_along_the_route) {
    static const char *const cases[][4] = {
        {"", "", "/v1", NULL},
        {"/llm/v1", "/llm", "/llm/v1", NULL},
        {"/v1/completions", "", "/v1", "completions"},
        {"/openai/chat/completions", "/openai", "/openai", "chat"}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct api_paths paths;
        api_paths_init(&paths, cases[i][0]);
        assert_string_equal(paths.root, cases[i][1]);
        assert_string_equal(paths.base, cases[i][2]);
        assert_ptr_equal(paths.named, api_named(cases[i][3]));
        api_paths_fini(&paths);
    }
}

RUN_TESTS(CASE(secrets_are_found_by_their_names),
          CASE(a_secret_is_masked_wherever_the_stream_is_cut), CASE(text_is_one_valid_line),
          CASE(no_proxy_is_read_as_other_clients_read_it),
          CASE(a_url_may_end_anywhere_along_the_route))
