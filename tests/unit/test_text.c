/* Clean text and addresses. */
#include "api/api.h"
#include "base/text.h"
#include "net/proxy.h"

#include "unit.h"

static void assert_cleans(const char *text, size_t max_bytes, const char *expected) {
    struct buf out = {0};
    text_add_clean(&out, span_of(text), max_bytes);
    assert_string_equal(buf_text(&out), expected);
    buf_fini(&out);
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

RUN_TESTS(CASE(text_is_one_valid_line), CASE(no_proxy_is_read_as_other_clients_read_it),
          CASE(a_url_may_end_anywhere_along_the_route))
