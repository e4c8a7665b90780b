"""Events are not tokens: each stream here makes a token every 10 ms, however it sends them."""

from dataclasses import replace

import pytest
from pytest import approx

from support.harness import SMALL, on_the_clock, timing
from support.replies import DONE, Case, counts, event, sse, tokens, usage

CHAT = "chat"
WORD = {"content": " the"}
PARTS = {"content": [{"type": "thinking", "thinking": [{"type": "text", "text": " hm"}]}]}
DETAILS = {"content": "", "reasoning_details": [{"type": "reasoning.text", "text": " hm"}]}
THOUGHT = {"reasoning_content": " hm"}
BLANK = {"content": ""}


def paced(deltas, start=50, finish="length"):
    return [
        (start + 10 * i, event(CHAT, delta=delta, finish=finish if i == len(deltas) - 1 else None))
        for i, delta in enumerate(deltas)
    ]


def ended(steps, output=21, **more):
    """The usage and [DONE] follow the last step at once."""
    return [*steps, (0, sse({"choices": [], "usage": counts(output) | more}) + DONE)]


def in_blocks(steps, size):
    blocks = [steps[i : i + size] for i in range(0, len(steps), size)]
    return [(block[-1][0], b"".join(data for _, data in block)) for block in blocks]


def in_lumps(sizes):
    made = [sum(sizes[: i + 1]) for i in range(len(sizes))]
    return [
        (40 + 10 * total, event(CHAT, " the" * size, "length" if total == made[-1] else None))
        for size, total in zip(sizes, made, strict=True)
    ]


def choice(index, finish=None, delta=WORD, **more):
    return sse({"choices": [{"index": index, "delta": delta, "finish_reason": finish, **more}]})


def play(dyno, mock, steps, flags=""):
    """The medians are of three streams side by side."""
    server = mock(lambda _: Case("", CHAT, steps))
    return dyno.run(server.url, f"--api chat --batch 3 --rounds 1 --warmup 0 {SMALL} {flags}")


def assert_times(point, **expected):
    with timing():
        for name, ms in expected.items():
            assert point[f"{name}_ms"]["p50"] == approx(ms, abs=1.2 if name == "tpot" else 25), name


def reasoning(count):
    return {"completion_tokens_details": {"reasoning_tokens": count}}


@pytest.mark.parametrize(
    ("shown_by", "checks"),
    [
        ({"total_tokens": 32 + 31} | reasoning(10), set()),
        ({"total_tokens": 32 + 31}, set()),
        ({}, {"tokens-estimated"}),
    ],
    ids=["both", "total", "nothing"],
)
@on_the_clock
def test_reasoning_that_completion_tokens_leaves_out_is_added(dyno, mock, shown_by, checks):
    run = play(dyno, mock, ended(paced([THOUGHT] * 10 + [WORD] * 21), **shown_by)).succeeded()
    assert run.point["output_tokens"]["mean"] == 31
    assert run.checks == checks | {"short-outputs"}  # 21 were asked for
    assert_times(run.point, ttft=50, first_answer=150, tpot=10)


@on_the_clock
def test_reasoning_that_is_neither_streamed_nor_in_completion_tokens_is_hidden(dyno, mock):
    steps = ended(paced([WORD] * 21, start=150), total_tokens=32 + 31, **reasoning(10))
    run = play(dyno, mock, steps).succeeded()
    assert run.point["output_tokens"]["mean"] == 31
    assert [request["hidden_tokens"] for request in run.lines("requests.jsonl")] == [10] * 3
    assert "hidden-tokens" in run.checks
    assert_times(run.point, ttft=150, tpot=10)


@pytest.mark.parametrize(
    "thought", [PARTS, DETAILS, DETAILS | {"reasoning": " hm"}], ids=["parts", "details", "twice"]
)
@on_the_clock
def test_thinking_of_any_shape_is_output_but_no_answer(dyno, mock, thought):
    run = play(dyno, mock, ended(paced([thought] * 10 + [WORD] * 11))).succeeded()
    assert (run.point["output_tokens"]["mean"], run.point["itl_ms"]["count"]) == (21, 3 * 20)
    assert run.checks == set()
    assert_times(run.point, ttft=50, first_answer=150, tpot=10)


@pytest.mark.parametrize(
    "deltas",
    [[BLANK] * 8 + [WORD] * 13, [WORD] * 13 + [BLANK] * 8, [WORD, BLANK] * 10 + [WORD]],
    ids=["first", "last", "between"],
)
@on_the_clock
def test_tokens_with_no_text_are_timed(dyno, mock, deltas):
    run = play(dyno, mock, ended(paced(deltas))).succeeded()
    assert [request["events"] for request in run.lines("requests.jsonl")] == [21] * 3
    assert run.checks == set()
    assert_times(run.point, ttft=50, e2e=250, tpot=10)


@on_the_clock
def test_empty_events_that_the_count_has_no_room_for_are_not_tokens(dyno, mock):
    run = play(dyno, mock, ended(paced([BLANK] * 8 + [WORD] * 21 + [BLANK] * 8))).succeeded()
    assert [request["events"] for request in run.lines("requests.jsonl")] == [21] * 3
    assert_times(run.point, ttft=130, e2e=330, tpot=10)


@pytest.mark.parametrize("sizes", [[1, 10, 10], [9, 4, 4, 4]], ids=str)
@on_the_clock
def test_with_no_running_count_the_first_event_has_the_share_of_its_text(dyno, mock, sizes):
    run = play(dyno, mock, ended(in_lumps(sizes))).succeeded()
    assert {request["first_event_tokens"] for request in run.lines("requests.jsonl")} == {sizes[0]}
    assert run.point["output_tokens"]["mean"] == 21
    assert_times(run.point, ttft=40 + 10 * sizes[0], tpot=10)


@pytest.mark.parametrize(
    ("steps", "check"),
    [
        (ended(paced([{"content": "a"}] * 5)), "hidden-tokens"),
        ([*in_lumps([7, 7, 7]), (0, DONE)], "tokens-estimated"),
        (ended(in_blocks(paced([WORD] * 21, start=0), 21)), "stream-buffered"),
    ],
    ids=["too-little-text", "no-count", "one-burst"],
)
def test_a_tpot_that_would_be_a_guess_is_null_with_the_reason(dyno, mock, steps, check):
    run = play(dyno, mock, steps).succeeded()
    assert run.point["tpot_ms"] is None
    assert run.finding(check)["level"] == "warning"


@on_the_clock
def test_several_choices_are_timed_apart_and_counted_together(dyno, mock):
    steps = [
        (50 + 10 * i, choice(index, "length" if i == 20 else None))
        for i in range(21)
        for index in range(4)
    ]
    run = play(dyno, mock, ended(steps, 4 * 21), """--extra-body '{"n": 4}'""").succeeded()
    assert (run.point["output_tokens"]["mean"], run.point["itl_ms"]["count"]) == (84, 3 * 4 * 20)
    assert run.checks == set()
    assert_times(run.point, ttft=50, tpot=10)


def test_a_reply_is_cut_short_if_one_of_its_choices_is(dyno, mock):
    steps = [(0, choice(0) + choice(1)), (10, choice(0, "length"))]
    run = play(dyno, mock, steps, """--extra-body '{"n": 2}'""")
    assert [(each["class"], each["count"]) for each in run.point["failures"]] == [("truncated", 3)]


@on_the_clock
def test_a_closing_event_that_repeats_the_reply_is_not_output(dyno, mock):
    closing = choice(0, "length", BLANK, message={"content": " the" * 21})
    run = play(dyno, mock, ended([*paced([WORD] * 21, finish=None), (350, closing)])).succeeded()
    assert (run.point["output_tokens"]["mean"], run.point["itl_ms"]["count"]) == (21, 3 * 20)
    assert_times(run.point, e2e=250, tpot=10)


@pytest.mark.parametrize("size", [3, 10])
@on_the_clock
def test_behind_a_proxy_that_sends_blocks_tpot_starts_after_the_first(dyno, mock, size):
    steps = ended(in_blocks(paced([WORD] * 30), size), 30)
    server = mock(lambda _: Case("", CHAT, steps))
    run = dyno.run(server.url, "--api chat --batch 3 --rounds 1 --warmup 0 --lengths 32:30")
    assert run.succeeded().finding("stream-buffered") and run.point["itl_ms"] is None
    assert_times(run.point, ttft=40 + 10 * size, tpot=10)


def ending_late(by_ms):
    steps = [*tokens("completions", start=20, gap=4), (100 + by_ms, usage() + DONE)]
    return lambda request: replace(request.plain(), steps=steps)


@on_the_clock
def test_a_late_done_does_not_idle_a_stream(dyno, mock):
    server = mock(ending_late(200))
    run = dyno.run(server.url, f"--concurrency 2 --requests 12 --warmup 2x {SMALL}").succeeded()
    assert (run.point["requests"]["ok"], run.point["requests"]["estimated"]) == (12, 0)
    assert run.point["peak_concurrency"] == 2
    assert run.checks == set()
    assert_times(run.point, e2e=100)
    with timing():
        assert run.point["requests_per_s"] == approx(2 / 0.1, rel=0.15)


@pytest.mark.parametrize(("by_ms", "checks"), [(100, {"late-ending"}), (0, set())])
@on_the_clock
def test_streams_that_must_wait_for_a_late_done_say_so(dyno, mock, by_ms, checks):
    flags = f"--concurrency 2 --requests 4 --warmup 0 --window whole {SMALL}"
    run = dyno.run(mock(ending_late(by_ms)).url, flags).succeeded()
    assert_times(run.point, e2e=100)
    with timing():
        assert run.checks == checks
        assert run.point["mean_concurrency"] == approx(2 * 100 / (100 + by_ms), rel=0.15)
