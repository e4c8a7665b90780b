"""Events are not tokens: each stream here makes a token every 25 ms, however it sends them."""

from dataclasses import replace

import pytest
from pytest import approx

from support.harness import SMALL
from support.lockstep import assert_timed_at, assert_tpot
from support.replies import DONE, Case, counts, event, sse, tokens, usage

CHAT = "chat"
GAP_MS = 25
WORD = {"content": " the"}
PARTS = {"content": [{"type": "thinking", "thinking": [{"type": "text", "text": " hm"}]}]}
DETAILS = {"content": "", "reasoning_details": [{"type": "reasoning.text", "text": " hm"}]}
THOUGHT = {"reasoning_content": " hm"}
BLANK = {"content": ""}


def paced(deltas, start=50, finish="length"):
    return [
        (
            start + GAP_MS * i,
            event(CHAT, delta=delta, finish=finish if i == len(deltas) - 1 else None),
        )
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
        (40 + GAP_MS * total, event(CHAT, " the" * size, "length" if total == made[-1] else None))
        for size, total in zip(sizes, made, strict=True)
    ]


def choice(index, finish=None, delta=WORD, **more):
    return sse({"choices": [{"index": index, "delta": delta, "finish_reason": finish, **more}]})


@pytest.fixture
def play(dyno, lockstep):
    def play(steps, flags="", asked=21):
        """Three streams side by side."""
        server = lockstep(lambda _: Case("", CHAT, steps))
        play.requests = server.loaded
        load = f"--batch 3 --rounds 1 --warmup 0 --lengths 32:{asked}"
        return dyno.run(server.url, f"--api chat {load} {flags}")

    return play


def assert_times(run, requests, first, last, tokens=None, **others):
    """The output ran from step `first` to step `last`; by default, each step is one token."""
    assert_timed_at(run, requests, ttft=first, e2e=last, **others)
    assert_tpot(run, requests, first, last, tokens or last - first)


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
def test_reasoning_that_completion_tokens_leaves_out_is_added(play, shown_by, checks):
    run = play(ended(paced([THOUGHT] * 10 + [WORD] * 21), **shown_by)).succeeded()
    assert run.point["output_tokens"]["mean"] == 31
    assert run.checks == checks | {"short-outputs"}  # 21 were asked for
    assert_times(run, play.requests, first=0, last=30, first_answer=10)


def test_reasoning_that_is_neither_streamed_nor_in_completion_tokens_is_hidden(play):
    steps = ended(paced([WORD] * 21, start=50 + 10 * GAP_MS), total_tokens=32 + 31, **reasoning(10))
    run = play(steps).succeeded()
    assert run.point["output_tokens"]["mean"] == 31
    assert [request["hidden_tokens"] for request in run.lines("requests.jsonl")] == [10] * 3
    assert "hidden-tokens" in run.checks
    assert_times(run, play.requests, first=0, last=20)


@pytest.mark.parametrize(
    "thought", [PARTS, DETAILS, DETAILS | {"reasoning": " hm"}], ids=["parts", "details", "twice"]
)
def test_thinking_of_any_shape_is_output_but_no_answer(play, thought):
    run = play(ended(paced([thought] * 10 + [WORD] * 11))).succeeded()
    assert (run.point["output_tokens"]["mean"], run.point["itl_ms"]["count"]) == (21, 3 * 20)
    assert run.checks == set()
    assert_times(run, play.requests, first=0, last=20, first_answer=10)


@pytest.mark.parametrize(
    "deltas",
    [[BLANK] * 8 + [WORD] * 13, [WORD] * 13 + [BLANK] * 8, [WORD, BLANK] * 10 + [WORD]],
    ids=["first", "last", "between"],
)
def test_tokens_with_no_text_are_timed(play, deltas):
    run = play(ended(paced(deltas))).succeeded()
    assert [request["events"] for request in run.lines("requests.jsonl")] == [21] * 3
    assert run.checks == set()
    assert_times(run, play.requests, first=0, last=20)


def test_empty_events_that_the_count_has_no_room_for_are_not_tokens(play):
    run = play(ended(paced([BLANK] * 8 + [WORD] * 21 + [BLANK] * 8))).succeeded()
    assert [request["events"] for request in run.lines("requests.jsonl")] == [21] * 3
    assert_times(run, play.requests, first=8, last=28)


@pytest.mark.parametrize("sizes", [[1, 10, 10], [9, 4, 4, 4]], ids=str)
def test_with_no_running_count_the_first_event_has_the_share_of_its_text(play, sizes):
    run = play(ended(in_lumps(sizes))).succeeded()
    assert {request["first_event_tokens"] for request in run.lines("requests.jsonl")} == {sizes[0]}
    assert run.point["output_tokens"]["mean"] == 21
    assert_times(run, play.requests, first=0, last=len(sizes) - 1, tokens=21 - sizes[0])


@pytest.mark.parametrize(
    ("steps", "check"),
    [
        (ended(paced([{"content": "a"}] * 5)), "hidden-tokens"),
        ([*in_lumps([7, 7, 7]), (0, DONE)], "tokens-estimated"),
        (ended(in_blocks(paced([WORD] * 21, start=0), 21)), "stream-buffered"),
    ],
    ids=["too-little-text", "no-count", "one-burst"],
)
def test_a_tpot_that_would_be_a_guess_is_null_with_the_reason(play, steps, check):
    run = play(steps).succeeded()
    assert run.point["tpot_ms"] is None
    assert run.finding(check)["level"] == "warning"


def test_several_choices_are_timed_apart_and_counted_together(play):
    steps = [
        (50 + GAP_MS * i, choice(index, "length" if i == 20 else None))
        for i in range(21)
        for index in range(4)
    ]
    run = play(ended(steps, 4 * 21), """--extra-body '{"n": 4}'""").succeeded()
    assert (run.point["output_tokens"]["mean"], run.point["itl_ms"]["count"]) == (84, 3 * 4 * 20)
    assert run.checks == set()
    assert_times(run, play.requests, first=0, last=4 * 21 - 1, tokens=20)


def test_a_reply_is_cut_short_if_one_of_its_choices_is(play):
    steps = [(0, choice(0) + choice(1)), (10, choice(0, "length"))]
    run = play(steps, """--extra-body '{"n": 2}'""")
    assert [(each["class"], each["count"]) for each in run.point["failures"]] == [("truncated", 3)]


def test_a_closing_event_that_repeats_the_reply_is_not_output(play):
    closing = choice(0, "length", BLANK, message={"content": " the" * 21})
    run = play(ended([*paced([WORD] * 21, finish=None), (650, closing)])).succeeded()
    assert (run.point["output_tokens"]["mean"], run.point["itl_ms"]["count"]) == (21, 3 * 20)
    assert_times(run, play.requests, first=0, last=20)


@pytest.mark.parametrize("size", [3, 10])
def test_behind_a_proxy_that_sends_blocks_tpot_starts_after_the_first(play, size):
    run = play(ended(in_blocks(paced([WORD] * 30), size), 30), asked=30)
    assert run.succeeded().finding("stream-buffered") and run.point["itl_ms"] is None
    assert_times(run, play.requests, first=0, last=30 // size - 1, tokens=30 - size)


def ending_late(by_ms):
    steps = [*tokens("completions", start=20, gap=4), (100 + by_ms, usage() + DONE)]
    return lambda request: replace(request.plain(), steps=steps)


def test_a_late_done_does_not_idle_a_stream(dyno, lockstep):
    server = lockstep(ending_late(600))
    run = dyno.run(server.url, f"--concurrency 2 --requests 12 --warmup 2x {SMALL}").succeeded()
    assert (run.point["requests"]["ok"], run.point["requests"]["estimated"]) == (12, 0)
    assert run.point["peak_concurrency"] == 2
    assert run.checks == set() and "late-ending" not in run.all_checks
    assert_timed_at(run, server.loaded, e2e=20)
    # Streams that waited would start each request only when an earlier one had ended.
    for earlier, later in zip(server.loaded[4:], server.loaded[6:], strict=False):
        assert later.arrived < earlier.ended


@pytest.mark.parametrize("by_ms", [100, 0])
def test_streams_that_must_wait_for_a_late_done_say_so(dyno, lockstep, by_ms):
    server = lockstep(ending_late(by_ms))
    flags = f"--concurrency 2 --requests 4 --warmup 0 --window whole {SMALL}"
    run = dyno.run(server.url, flags).succeeded()
    assert run.checks == set() and ("late-ending" in run.all_checks) == (by_ms > 0)
    assert_timed_at(run, server.loaded, e2e=20)
    busy_s = 4 * run.point["e2e_ms"]["mean"] / 1000
    assert run.point["mean_concurrency"] == approx(busy_s / run.point["window"]["duration_s"])
