/* From a file of each format to its scripts. The files here have ' in place of ". */
#include <unistd.h>

#include "base/clock.h"
#include "base/random.h"
#include "workload/script_files.h"

#include "unit.h"

static struct scripts scripts;
static struct error err;

static bool read_text(const char *text) {
    char path[] = "/tmp/llmdyno-sessions-XXXXXX";
    FILE *file = fdopen(mkstemp(path), "w");
    for (; *text; text++)
        fputc(*text == '\'' ? '"' : *text, file);
    fclose(file);
    scripts_fini(&scripts);
    bool ok = scripts_read(&scripts, path, &(struct script_settings){0}, &err);
    unlink(path);
    return ok;
}

static void must_read(const char *text) {
    if (!read_text(text))
        fail_msg("%s", err.message);
}

/* A message is its text, a live reply is < and its step, and blocks are their tokens. */
static void describe_prompt(uint32_t at, struct buf *out) {
    const struct passage *passage = &scripts.passages[at];
    int32_t tokens = 0;
    while (passage->kind == PASSAGE_BLOCKS && !passage->opens_message) {
        tokens += passage->blocks.tokens;
        passage = &scripts.passages[passage->parent];
    }
    if (passage->parent)
        describe_prompt(passage->parent, out);
    if (passage->kind == PASSAGE_BLOCKS)
        buf_printf(out, "%d", tokens + passage->blocks.tokens);
    else if (passage->kind == PASSAGE_REPLY)
        buf_printf(out, "<%u", passage->said.step);
    else
        buf_add(out, scripts_text(&scripts, scripts_message(&scripts, passage)->text));
    buf_add_text(out, " ");
}

/* Each step is its prompt, and then "(STEP+MS)" for each wait, with S for the start. A pause that
 * includes the reply has ~ in place of +. */
static void assert_scripts(const char *text, const char *expected) {
    struct buf out = {0};
    must_read(text);
    for (const struct script *script = scripts.items; script < scripts.items + scripts.count;
         script++) {
        for (uint32_t i = 0; i < script->step_count; i++) {
            const struct step *step = script_step(&scripts, script, i);
            buf_add_text(&out, i ? ", " : (out.len ? " | " : ""));
            describe_prompt(step->passage, &out);
            for (uint32_t w = step->first_wait; w < step->first_wait + step->wait_count; w++) {
                struct wait wait = scripts.waits[w];
                buf_printf(&out, wait.step == NO_STEP ? "(S" : "(%u", wait.step);
                buf_printf(&out, "%c%g)", wait.includes_reply ? '~' : '+',
                           (double)wait.pause_ns / NS_PER_MS);
            }
        }
    }
    assert_string_equal(buf_text(&out), expected);
    buf_fini(&out);
}

TEST(a_weka_parent_waits_for_the_sub_agent_that_it_waited_for) {
    for (int is_relative = 0; is_relative < 2; is_relative++) {
        char *text = format_text(
            "{'requests':[{'t':0,'in':150,'out':2,'hash_ids':[1,2],'api_time':2,'stop':'tool_use'},"
            "{'t':2.5,'type':'subagent','duration_ms':3000,'requests':["
            "{'t':%g,'in':70,'out':9,'hash_ids':[7],'api_time':3,'model':'small'}]},"
            "{'t':6,'in':270,'out':0,'hash_ids':[1,2,3,4],'mood':1}]}",
            is_relative ? 0 : 2.5);
        assert_scripts(text, "150 (S+0), 70 (0+500), 270 (0+500)(1+500)");
        free(text);
    }
    assert_int_equal(scripts.steps[2].reuses, 0);
    assert_int_equal(scripts.steps[2].output_tokens, 1);
    char *ignored = json_dumps(scripts.ignored, JSON_COMPACT);
    assert_string_equal(ignored, "[\"model\",\"mood\"]");
    free(ignored);
}

TEST(mooncakes_rows_are_additions_unless_they_repeat_the_history) {
    assert_scripts("{'session_id':1,'timestamp':50,'input_length':600,'hash_ids':[1,2]}\n"
                   "{'session_id':2,'text_input':'a','delay':7}\n"
                   "{'session_id':'1','timestamp':80.5,'input_length':100,'hash_ids':[3]}\n"
                   "{'session_id':1,'timestamp':999,'delay':20,'input_length':5}\n",
                   "600 (S+0), 600 <0 100 (0~30.5), 600 <0 100 <1 5 (1+20) | a (S+7)");
    assert_string_equal(scripts.kind, "mooncake");
    assert_scripts("{'session_id':1,'input_length':600,'hash_ids':[1,2]}\n"
                   "{'session_id':1,'input_length':1100,'hash_ids':[1,3,4]}\n"
                   "{'session_id':2,'input_length':20,'hash_ids':[5]}\n"
                   "{'session_id':2,'input_length':90,'hash_ids':[6]}\n"
                   "{'session_id':1,'input_length':1200,'hash_ids':[1,3,7]}\n",
                   "600 (S+0), 1100 (0+0), 1200 (1+0) | 20 (S+0), 90 (0+0)");
    assert_string_equal(scripts.kind, "mooncake-whole");
}

TEST(a_gap_between_two_starts_includes_the_reply) {
    assert_scripts("{'chat_id':1,'parent_chat_id':-1.0,'timestamp':1,'input_length':9}\n"
                   "{'chat_id':2,'parent_chat_id':1.0,'timestamp':3,'input_length':20}\n"
                   "{'chat_id':3,'parent_chat_id':2,'timestamp':2,'input_length':30}\n",
                   "9 (S+0), 20 (0~2000), 30 (1~0)");
    assert_string_equal(json_string_value(json_array_get(scripts.ignored, 0)),
                        "timestamps before their parent's");
    assert_scripts("{'requests':[{'t':0,'in':9,'out':1},{'t':2,'in':20,'out':1,'api_time':1},"
                   "{'t':5,'in':30,'out':1}]}",
                   "9 (S+0), 20 (0~2000), 30 (1+2000)");
    assert_scripts("{'session_id':1,'timestamp':1800000000,'text':'a'}\n"
                   "{'session_id':1,'timestamp':1800000002.5,'text':'b'}\n",
                   "a (S+0), a <0 b (0~2500)");
    assert_scripts(
        "{'turns':[{'text':'a','timestamp':0}]}\n"
        "{'turns':[{'text':'a','timestamp':1800000000},{'text':'b','timestamp':1800000002}]}",
        "a (S+0) | a (S+0), a <0 b (0~2)");
}

TEST(an_empty_session_id_joins_no_rows) {
    assert_scripts("{'session_id':'','input_length':9}\n{'session_id':'','input_length':8}\n",
                   "9 (S+0) | 8 (S+0)");
}

TEST(a_live_reply_replaces_the_one_that_a_turn_recorded) {
    assert_scripts("{'turns':['a',{'role':'assistant','text':'xyz'},'b',{'messages':["
                   "{'role':'assistant','content':'y'},{'role':'user','content':'c'}]}]}",
                   "a (S+0), a <0 b (0+0), a <0 b <1 c (1+0)");
    assert_int_equal(scripts.steps[0].reply_bytes, 3);
}

TEST(other_apis_tools_become_the_chat_apis) {
    static const char *const cases[][2] = {
        {"'tool_choice':{'type':'any'}", ",'tool_choice':'required'"},
        {"'tool_choice':{'type':'auto'}", ",'tool_choice':'auto'"},
        {"'tool_choice':{'type':'tool','name':'f'}",
         ",'tool_choice':{'type':'function','function':{'name':'f'}}"},
        {"'tool_choice':{'type':'function','function':{'name':'f'}}",
         ",'tool_choice':{'type':'function','function':{'name':'f'}}"},
        {"'tools':[{'type':'web_search','name':'w'},{'type':'function','name':'f'}]",
         ",'tools':[{'type':'web_search','name':'w'},{'type':'function','function':{'name':'f'}}]"},
        {"'tools':[{'type':'custom','name':'f','input_schema':{}}]",
         ",'tools':[{'type':'function','function':{'name':'f','parameters':{}}}]"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        char *text = format_text("{'turns':['a'],%s}", cases[i][0]);
        must_read(text);
        char *fields = span_copy(scripts_text(&scripts, scripts.steps->fields));
        for (char *quote = strchr(fields, '"'); quote; quote = strchr(quote, '"'))
            *quote = '\'';
        assert_string_equal(fields, cases[i][1]);
        free(fields);
        free(text);
    }
}

TEST(each_of_mlperfs_user_rows_is_a_request) {
    assert_scripts(
        "{'conversation_id':1,'role':'user','system':'s','content':'a'}\n"
        "{'conversation_id':1,'role':'user','system':'t','content':'b','delay_seconds':1}\n",
        "s a (S+0), s a b (0+1000)");
    assert_string_equal(json_string_value(json_array_get(scripts.ignored, 0)),
                        "system of later rows");
}

TEST(a_log_asks_at_each_reply_and_at_an_open_end) {
    assert_scripts("{'session_id':1,'input_length':9,'messages':[{'role':'system','content':'s'},"
                   "{'role':'user','content':'a'},{'role':'user','content':'b'},"
                   "{'role':'assistant','content':'x'},{'role':'user','content':'c'},"
                   "{'role':'assistant','content':'y'}]}\n"
                   "{'messages':[]}\n"
                   "{'conversations':[{'from':'gpt','value':'x'},{'from':'human','value':'a'}]}\n"
                   "{'instruction':'b','history':[['a','x']]}\n",
                   "s a b (S+0), s a b <0 c (0+0) | a (S+0) | a (S+0), a <0 b (0+0)");
    assert_int_equal(scripts.empty_sessions, 1);
}

TEST(turns_follow_live_replies) {
    assert_scripts(
        "{'session_id':'u','system':'s','turns':['a',{'text':'b','delay':1500}]}\n"
        "{'turns':[{'text':'s','role':'system','delay':1},{'text':'a','delay':2}]}\n"
        "{'session_id':'u','turns':['c']}\n"
        "{'context_mode':'message_array_with_responses','turns':['a','b']}",
        "s a (S+0), s a <0 b (0+1500), s a <0 b <1 c (1+0) | s a (S+3) | a (S+0), b (0+0)");
    assert_scripts("{'conversations':[[{'messages':[{'role':'user','content':'a'}]},"
                   "{'messages':[{'role':'user','content':'b'}]}],['c']]}",
                   "a (S+0), a <0 b (0+0) | c (S+0)");
}

TEST(sub_agents_fork_spawn_and_join) {
    assert_scripts("{'session_id':'kid','turns':[{'text':'k','delay':5},'l']}\n"
                   "{'session_id':'root','pre_session_spawns':['early'],'turns':["
                   "{'text':'a','spawns':[{'children':['kid'],'join_at':2}]},"
                   "{'text':'b','forks':[{'child':'twin','background':true}],'spawns':['early']},"
                   "{'text':'c','delay':9}]}\n"
                   "{'session_id':'twin','turns':['t']}\n{'session_id':'early','turns':['e']}",
                   "e (S+0), a (S+0), k (1+5), k <2 l (2+0), a <1 b (1+0), a <1 b <4 t (4+0), "
                   "e (4+0), a <1 b <4 c (3+0)(6+0)(4+9)");
}

TEST(mlperfs_history_is_the_recorded_one) {
    assert_scripts("{'conversation_id':1,'turn':1,'role':'user','system':'s','content':'a'}\n"
                   "{'conversation_id':1,'turn':2,'role':'assistant','content':'x'}\n"
                   "{'conversation_id':1,'turn':3,'role':'user','system':'s','content':'b','delay_"
                   "seconds':0.8}\n"
                   "{'conversation_id':2,'turn':1,'role':'user','content':'c'}\n",
                   "s a (S+0), s a x b (0+800) | c (S+0)");
}

#define USER(text) "{'role':'user','content':'" text "'}"
#define REPLY(text) "{'role':'assistant','content':'" text "'}"
#define SPAN(trace, id, from_s, to_s, messages, reply, more)                                     \
    "{'trace_id':'" trace "','span_id':'" id "','start_time':'2027-01-01T10:00:0" from_s         \
    "','end_time':'2027-01-01T10:00:0" to_s "','attributes':{'gen_ai.input.messages':[" messages \
    "],'gen_ai.output.text':'" reply "'" more "}}\n"

TEST(a_span_waits_for_the_replies_that_it_has_and_the_calls_between) {
    assert_scripts(
        SPAN("t", "4", "6", "7", USER("a") "," REPLY("x") "," USER("d"), "w", "")
            SPAN("t", "1", "0", "1", USER("a"), "x", "")
                SPAN("t", "2", "2", "4", USER("b"), "y", "")
                    SPAN("t", "3", "3", "5", USER("c"), "z", "")
                        SPAN("u", "1", "3", "4", USER("a") "," REPLY("x") "," USER("e"), "v", ""),
        "a (S+0), b (0+1000), c (0+2000), a <0 d (0+1000)(2+1000)(1+1000) | a x e (S+0)");
}

TEST(a_conversation_joins_traces_and_a_call_counts_once) {
    assert_scripts(SPAN("t", "1", "0", "1", USER("a"), "x",
                        ",'gen_ai.conversation.id':'c','gen_ai.response.id':'r'")
                       SPAN("t", "2", "0", "1", USER("a"), "x", ",'gen_ai.response.id':'r'")
                           SPAN("u", "1", "3", "4", USER("b"), "y", ",'gen_ai.conversation.id':'c'")
                               SPAN("u", "1", "3", "4", USER("b"), "y", ""),
                   "a (S+0), b (0+2000)");
}

TEST(a_call_that_failed_with_no_output_is_left_out) {
    static const char *const errors[] = {
        "'error.type':'429'}", "'otel.status_code':'ERROR'}", "'a':1},'status':{'code':2}",
        "'a':1},'status':{'status_code':'ERROR'}", "'a':1},'status':{'code':'STATUS_CODE_ERROR'}"};
    for (size_t i = 0; i < COUNT_OF(errors); i++) {
        char *text = format_text(
            "{'trace_id':'t','span_id':'0','startTimeUnixNano':1,'endTimeUnixNano':2,'attributes':{"
            "'gen_ai.input.messages':[" USER("a") "],%s}\n%s",
            errors[i], SPAN("t", "1", "2", "3", USER("b"), "x", ",'error.type':'timeout'"));
        assert_scripts(text, "b (S+0)");
        assert_string_equal(json_string_value(json_array_get(scripts.ignored, 0)),
                            "calls that failed");
        free(text);
    }
}

#define JAEGER_SPAN(id, parent, start_us, duration_us, text)                                 \
    "{'traceID':'t','spanID':'" id "','references':[{'spanID':'" parent                      \
    "'}],'startTime':" start_us ",'duration':" duration_us                                   \
    ",'tags':[{'key':'gen_ai.prompt.0.role','type':'string','value':'user'},{'key':'gen_ai." \
    "prompt.0.content','type':'string','value':'" text "'}]}"

TEST(jaegers_export_is_read_without_the_span_that_wraps_a_call) {
    assert_scripts("{'data':[{'traceID':'t','spans':[" JAEGER_SPAN(
                       "1", "0", "1800000000000000", "900000",
                       "a") "," JAEGER_SPAN("2", "1", "1800000000100000", "500000",
                                            "a") "," JAEGER_SPAN("3", "0", "1800000001000000",
                                                                 "1000", "b") "]}]}",
                   "a (S+0), b (0+400)");
}

#define BAILIAN(id, parent) \
    "{'chat_id':" id ",'parent_chat_id':" parent ",'timestamp':0,'input_length':9}\n"
#define MLPERF(id) "{'conversation_id':" id ",'role':'user','content':'a'}\n"
#define SPAWNER(id, child) "{'session_id':" id ",'turns':[{'text':'a','spawns':[" child "]}]}\n"

static const char *const samples[] = {
    "{'requests':[{'t':0,'in':9,'out':1}]}\n",
    "{'session_id':1,'input_length':9}\n",
    BAILIAN("1", "-1"),
    "{'messages':[" USER("a") "," REPLY("x") "]}\n",
    MLPERF("1"),
    SPAN("t", "1", "0", "1", USER("a"), "x", ""),
};

static void assert_refused(const char *text, const char *line, const char *cause) {
    if (read_text(text))
        fail_msg("this was read: %s", text);
    if (!strstr(err.message, line) || !strstr(err.message, cause))
        fail_msg("\"%s\" lacks \"%s\" or \"%s\"", err.message, line, cause);
}

TEST(any_two_formats_in_a_file_are_refused) {
    for (size_t i = 0; i < COUNT_OF(samples); i++) {
        for (size_t j = 0; j < COUNT_OF(samples); j++) {
            char *text = format_text("%s%s", samples[i], samples[j]);
            if (i != j)
                assert_refused(text, "line 2:", "one format");
            free(text);
        }
    }
}

TEST(a_file_cut_anywhere_within_a_record_is_refused) {
    for (size_t i = 0; i < COUNT_OF(samples); i++) {
        for (int len = 1; len < (int)strlen(samples[i]) - 1; len++) {
            char *text = format_text("%s\n%.*s", samples[i], len, samples[i]);
            assert_refused(text, "line 3:", "not a whole JSON object");
            free(text);
        }
    }
}

TEST(a_broken_session_is_refused_with_its_line) {
    static const struct {
        const char *text, *line, *cause;
    } cases[] = {
        {BAILIAN("1", "-1") BAILIAN("2", "3") BAILIAN("3", "2"), "line 2:", "cycle"},
        {BAILIAN("1", "-1") BAILIAN("2", "7"), "line 2:", "parent is missing"},
        {BAILIAN("1", "-1") BAILIAN("1", "-1"), "line 2:", "duplicate"},
        {SPAWNER("1", "2") SPAWNER("2", "3") SPAWNER("3", "2"), "line 3:", "cycle"},
        {SPAWNER("1", "") SPAWNER("2", "2"), "line 2:", "cycle"},
        {SPAWNER("1", "2") SPAWNER("2", "7"), "line 2:", "is missing"},
        {SPAWNER("2", "") SPAWNER("1", "{'children':[2],'join_at':1}"), "line 2:", "join_at"},
        {SPAWNER("1", "2") "{'session_id':2,'turns':[]}", "line 1:", "no request"},
        {"{'session_id':1,'orchestrator':true,'spawns':[2]}", "line 1:", "orchestrator"},
        {MLPERF("1") MLPERF("2") MLPERF("1"), "line 3:", "sort"},
        {"{'conversation_id':1,'turn':1,'role':'user','content':'a'}\n"
         "{'conversation_id':1,'turn':1,'role':'user','content':'a'}",
         "line 2:", "rises"},
        {"{'session_id':1,'timestamp':9,'text':'b'}\n{'session_id':1,'timestamp':1,'text':'a'}",
         "line 2:", "sort"},
        {"{'turns':['a',{'text':'b','delay':-1}]}", "line 1: turn 2:", "milliseconds"},
        {"{'turns':[{'text':'b','delay':1e12}]}", "line 1:", "a year"},
        {"{'turns':[{'text':'a','image':'a.png'}]}", "line 1:", "image"},
        {"{'messages':[{'role':'judge','content':'a'}]}", "line 1:", "judge"},
        {"{'input_length':40,'hash_ids':[1,2,3]}", "line 1:", "--block-tokens"},
        {"{'requests':[{'t':0,'in':'9','out':1}]}", "line 1: request 1:", "\"in\""},
        {SPAN("t", "1", "2", "1", USER("a"), "x", ""), "line 1:", "no earlier"},
        {SPAN("t", "1", "0", "1", "", "x", ""), "no session", "CAPTURE_MESSAGE_CONTENT"},
        {"prompt,length\na,5\n", "is not JSON", "--dataset"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_refused(cases[i].text, cases[i].line, cases[i].cause);
}

TEST(sub_agents_that_multiply_are_refused) {
    struct buf text = {0};
    for (int i = 0; i < 40; i++)
        buf_printf(&text, SPAWNER("%d", "%d,%d"), i, i + 1, i + 1);
    buf_add_text(&text, SPAWNER("40", ""));
    assert_refused(buf_text(&text), "line", "limit of 65535 requests");
    buf_fini(&text);
}

enum { CALLS = 30, MOST_BLOCKS = 12, BLOCK_TOKENS = 16 };

struct call {
    uint32_t ids[MOST_BLOCKS], count, parent, at_s;
};

/* Each keeps some of an earlier prompt. Few ids are used, so that runs begin alike and then part.
 */
static void draw_calls(struct random *random, struct call *calls) {
    for (uint32_t i = 0; i < CALLS; i++) {
        uint32_t parent = i ? random_below(random, i) : 0;
        calls[i] = i ? calls[parent] : (struct call){0};
        uint32_t kept = random_below(random, calls[i].count + 1);
        calls[i].count = 1 + random_below(random, MOST_BLOCKS);
        for (uint32_t b = kept; b < calls[i].count; b++)
            calls[i].ids[b] =
                b && random_below(random, 3) ? calls[i].ids[b - 1] + 1 : random_below(random, 3);
        calls[i].parent = parent;
        calls[i].at_s = i * i;
    }
}

static void add_ids(struct buf *text, const struct call *call) {
    for (uint32_t b = 0; b < call->count; b++)
        buf_printf(text, "%s%u", b ? "," : "'hash_ids':[", call->ids[b]);
    buf_add_text(text, "]}");
}

static int32_t tokens_in_common(uint32_t path, uint32_t other) {
    int32_t tokens = 0;
    for (; path; path = scripts.passages[path].parent)
        for (uint32_t at = other; at; at = scripts.passages[at].parent)
            tokens += at == path ? scripts.passages[at].blocks.tokens : 0;
    return tokens;
}

static void assert_sharing(const struct call *calls) {
    assert_int_equal(scripts.step_count, CALLS);
    for (uint32_t i = 0; i < CALLS; i++) {
        uint32_t most_same = 1, reuses = NO_STEP;
        for (uint32_t j = 0; j <= i; j++) {
            uint32_t same = 0;
            while (same < calls[i].count && same < calls[j].count &&
                   calls[i].ids[same] == calls[j].ids[same])
                same++;
            assert_int_equal(tokens_in_common(scripts.steps[i].passage, scripts.steps[j].passage),
                             same * BLOCK_TOKENS);
            if (j < i && same >= most_same) {
                most_same = same;
                reuses = j;
            }
        }
        assert_int_equal(scripts.steps[i].reuses, reuses);
    }
}

TEST(weka_prompts_share_just_what_their_ids_do) {
    for (uint64_t seed = 0; seed < 100; seed++) {
        struct random random = random_keyed(seed, 0);
        struct call calls[CALLS];
        struct buf text = {0};
        draw_calls(&random, calls);
        for (uint32_t i = 0; i < CALLS; i++) {
            buf_printf(&text, "%s{'t':%u,'in':%u,'out':1,",
                       i ? "," : "{'block_size':16,'requests':[", calls[i].at_s,
                       calls[i].count * BLOCK_TOKENS);
            add_ids(&text, &calls[i]);
        }
        buf_add_text(&text, "]}");
        must_read(buf_text(&text));
        assert_sharing(calls);
        buf_fini(&text);
    }
}

TEST(bailians_rows_give_their_tree_in_any_order) {
    for (uint64_t seed = 0; seed < 100; seed++) {
        struct random random = random_keyed(seed, 0);
        struct call calls[CALLS];
        struct buf text = {0};
        uint32_t order[CALLS] = {0};
        draw_calls(&random, calls);
        for (uint32_t i = 0; i < CALLS; i++) {
            uint32_t other = random_below(&random, i + 1);
            order[i] = order[other];
            order[other] = i;
        }
        for (const uint32_t *i = order; i < order + CALLS; i++) {
            buf_printf(
                &text, "\n{'chat_id':%u,'parent_chat_id':%d,'timestamp':%u,'input_length':%u,", *i,
                *i ? (int)calls[*i].parent : -1, calls[*i].at_s, calls[*i].count * BLOCK_TOKENS);
            add_ids(&text, &calls[*i]);
        }
        must_read(buf_text(&text));
        assert_sharing(calls);
        for (uint32_t i = 1; i < CALLS; i++) {
            struct wait wait = scripts.waits[scripts.steps[i].first_wait];
            assert_int_equal(wait.step, calls[i].parent);
            assert_int_equal(wait.pause_ns, (calls[i].at_s - calls[wait.step].at_s) * NS_PER_S);
        }
        buf_fini(&text);
    }
}

RUN_TESTS(CASE(a_weka_parent_waits_for_the_sub_agent_that_it_waited_for),
          CASE(mooncakes_rows_are_additions_unless_they_repeat_the_history),
          CASE(a_log_asks_at_each_reply_and_at_an_open_end), CASE(turns_follow_live_replies),
          CASE(a_call_that_failed_with_no_output_is_left_out),
          CASE(a_gap_between_two_starts_includes_the_reply),
          CASE(an_empty_session_id_joins_no_rows),
          CASE(a_live_reply_replaces_the_one_that_a_turn_recorded),
          CASE(other_apis_tools_become_the_chat_apis), CASE(each_of_mlperfs_user_rows_is_a_request),
          CASE(sub_agents_fork_spawn_and_join), CASE(mlperfs_history_is_the_recorded_one),
          CASE(a_span_waits_for_the_replies_that_it_has_and_the_calls_between),
          CASE(a_conversation_joins_traces_and_a_call_counts_once),
          CASE(jaegers_export_is_read_without_the_span_that_wraps_a_call),
          CASE(any_two_formats_in_a_file_are_refused),
          CASE(a_file_cut_anywhere_within_a_record_is_refused),
          CASE(a_broken_session_is_refused_with_its_line),
          CASE(sub_agents_that_multiply_are_refused),
          CASE(weka_prompts_share_just_what_their_ids_do),
          CASE(bailians_rows_give_their_tree_in_any_order))
