#include "net/sse.h"

#include "unit.h"

/* The events as "kind:data|", with the input cut every `step` bytes after a first cut. */
static char *events_of(struct span stream, size_t first_cut, size_t step) {
    struct sse sse = {0};
    struct buf seen = {0};
    for (size_t size = first_cut; stream.len; size = step) {
        size = size < stream.len ? size : stream.len;
        char *copy = span_copy((struct span){stream.at, size}); /* so a stale borrow is caught */
        struct sse_event event;
        for (struct span input = {copy, size}; sse_next(&sse, &input, &event) == SSE_EVENT;)
            buf_printf(&seen, "%d:%.*s|", event.kind, (int)event.data.len, event.data.at);
        free(copy);
        stream = span_after(stream, size);
    }
    sse_fini(&sse);
    return buf_text(&seen);
}

TEST(every_spelling_reads_the_same_however_it_is_cut) {
    static const char *const cases[][2] = {
        {"data: a\n\ndata: b\n\n", "0:a|0:b|"},
        {"data: a\r\n\r\ndata: b\r\n\r\n", "0:a|0:b|"},
        {"data: a\r\rdata: b\r\r", "0:a|0:b|"},
        {"data: a\r\n\ndata: b\n\r", "0:a|0:b|"},
        {"\xef\xbb\xbf"
         "data:a\n\n",
         "0:a|"},
        {"data:  a \n\n", "0: a |"},
        {"data: a\ndata: b\ndata\ndata: c\n\n", "0:a\nb\n\nc|"},
        {": ping\n\n:\n\nid: 1\nretry: 5\nevent: message\ndata: 語\n: x\n\n\n\n", "0:語|"},
        {"event: error\ndata: a\n\ndata: b\n\n", "1:a|0:b|"},
        {"event: ping\n\ndata: a\n\nevent: ping\ndata: b\n\n", "0:a|2:b|"},
        {"error: a\n\n", "1:a|"},
        {"database: a\n\nData: b\n\n", ""},
        {"data: a\n\ndata: cut off\n", "0:a|"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct span stream = span_of(cases[i][0]);
        for (size_t cut = 1; cut <= stream.len; cut++) {
            for (size_t step = 1; step < 300; step *= 4) {
                char *seen = events_of(stream, cut, step);
                assert_string_equal(seen, cases[i][1]);
                free(seen);
            }
        }
    }
}

TEST(an_endless_event_is_refused_in_bounded_memory) {
    static const char *const pieces[] = {"data: xxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx",
                                         "data: xxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx\n"};
    for (size_t i = 0; i < COUNT_OF(pieces); i++) {
        struct sse sse = {0};
        enum sse_step step = SSE_NEEDS_INPUT;
        for (int fed = 0; step == SSE_NEEDS_INPUT && fed < 1000000; fed++) {
            struct span input = span_of(pieces[i]);
            step = sse_next(&sse, &input, &(struct sse_event){0});
        }
        assert_int_equal(step, SSE_TOO_LARGE);
        assert_true(sse.line.len + sse.data.len <= SSE_MAX_EVENT_BYTES);
        sse_fini(&sse);
    }
}

RUN_TESTS(CASE(every_spelling_reads_the_same_however_it_is_cut),
          CASE(an_endless_event_is_refused_in_bounded_memory))
