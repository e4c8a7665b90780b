"""What a reply's bytes mean, through the real program."""

import time
from dataclasses import replace

import pytest
from pytest import approx

from support.harness import SMALL
from support.lockstep import assert_timed_at, assert_tpot
from support.replies import DONE, Case, counts, ending, event, refusal, sse, tokens
from support.stream_cases import CASES, CHAT, TEXT

THREE = f"--concurrency 1 --requests 3 --warmup 0 {SMALL} --idle-timeout 1s"
BY_NAME = {case.name: case for case in CASES}


def play(dyno, mock, case, flags=""):
    return dyno.run(mock(lambda _: case).url, f"--api {case.api} {THREE} {flags}")


def is_plainly_framed(case):
    framing = (case.framing, case.then, case.preamble, case.chunk_extension)
    return framing == ("chunked", "keep", b"", b"")


@pytest.mark.parametrize("name", [case.name for case in CASES if case.expect])
def test_good_reply(dyno, mock, lockstep, name):
    case = BY_NAME[name]
    server = (lockstep if is_plainly_framed(case) else mock)(lambda _: case)
    run = dyno.run(server.url, f"--api {case.api} {THREE} --window whole").succeeded()
    point, expect = run.point, case.expect
    assert point["requests"]["ok"] == 3
    assert point["output_tokens"]["p50"] == expect["tokens"]
    if expect["ttft"] is None:
        assert point["ttft_ms"] is point["tpot_ms"] is point["itl_ms"] is None
        return
    # The tokens that TPOT divides by must be those that the script has time for.
    decoded = max(line["decode_tokens"] for line in run.lines("requests.jsonl"))
    first_ms, last_ms = expect["ttft"], expect["ttft"] + decoded * expect["tpot"]
    if is_plainly_framed(case):
        times_ms = [at_ms for at_ms, _ in case.steps]
        first, last = times_ms.index(first_ms), times_ms.index(last_ms)
        assert_timed_at(run, server.loaded, ttft=first, e2e=last)
        assert_tpot(run, server.loaded, first, last, decoded)
    else:  # the lock-step mock cannot frame it, but no mock is ever early
        assert point["itl_ms"]["count"] == 3 * (expect["tokens"] - 1)
        assert point["ttft_ms"]["min"] >= first_ms and point["e2e_ms"]["min"] >= last_ms


FAILURE_CLASSES = {
    "error-inside-a-200": "server-error",
    "cut-short": "truncated",
    "no-output": "empty",
    "only-pings-after-one-token": "stalled",
    "overloaded": "refused",
    "reset-in-mid-stream": "reset",
    "aborted": "server-error",
    "error-as-a-string": "server-error",
    "headers-and-nothing-else": "empty",
    "endless-line": "too-large",
}


@pytest.mark.parametrize("name", [case.name for case in CASES if not case.expect])
def test_broken_reply(dyno, mock, name):
    run = play(dyno, mock, BY_NAME[name])
    assert run.status == 3
    assert (run.point["requests"]["ok"], run.point["requests"]["failed"]) == (0, 3)
    assert [failure["class"] for failure in run.point["failures"]] == [FAILURE_CLASSES[name]]
    assert run.point["e2e_ms"] is run.point["itl_ms"] is run.point["output_tokens_per_s"] is None
    assert run.finding("requests-failed")["level"] == "invalid"


@pytest.mark.parametrize(
    ("name", "checks"),
    [
        ("plain-chat", set()),
        ("four-tokens-an-event", {"synthetic-speculation"}),
        ("reasoning-counted-but-never-streamed", {"hidden-tokens", "short-outputs"}),
        ("first-event-holds-eleven-tokens", {"hidden-tokens"}),
        ("stops-early-without-usage", {"tokens-estimated", "short-outputs"}),
    ],
)
def test_findings(dyno, mock, name, checks):
    assert play(dyno, mock, BY_NAME[name]).checks == checks


def test_first_byte_first_output_and_first_answer_are_apart(dyno, lockstep):
    steps = [(100, event(CHAT, delta={"reasoning": "hm"})), *tokens(CHAT, 20, start=200, gap=1)]
    server = lockstep(lambda _: Case("", CHAT, steps + ending(at=300)))
    run = dyno.run(server.url, f"--api chat {THREE} --window whole").succeeded()
    assert_timed_at(run, server.loaded, ttft=0, first_answer=1, e2e=20)
    assert all(line["first_byte_ms"] < line["ttft_ms"] for line in run.lines("requests.jsonl"))


def test_gaps_are_between_events_and_add_up(dyno, lockstep):
    point = play(dyno, lockstep, BY_NAME["four-tokens-an-event"]).succeeded().point
    assert point["itl_ms"]["count"] == 3 * 5
    assert point["tokens_per_event"] == 4
    assert point["itl_ms"]["mean"] * 5 == approx(point["e2e_ms"]["mean"] - point["ttft_ms"]["mean"])
    assert point["peak_concurrency"] == 1
    assert point["peak_output_tokens_per_s"] >= point["output_tokens_per_s"]
    assert point["itl_ms"]["min"] >= 39


@pytest.mark.parametrize("events", [21, 3, 1])
def test_a_stream_flushed_at_its_end_is_called_buffered(dyno, mock, events):
    whole = b"".join(data for _, data in tokens(TEXT, events) + ending())
    run = play(dyno, mock, Case("", TEXT, [(100, whole)]))
    assert run.finding("stream-buffered") and run.checks == set()


def test_a_paced_stream_is_not_called_buffered(dyno, mock):
    server = mock(lambda request: request.plain(10, 20))
    run = dyno.run(server.url, "--concurrency 1 --requests 5 --warmup 0 --lengths 16:16")
    assert "stream-buffered" not in run.succeeded().stdout


def test_one_token_has_no_tpot(dyno, mock):
    run = dyno.run(mock().url, "--concurrency 1 --requests 3 --input-tokens 32 --output-tokens 1")
    assert run.point["tpot_ms"] is run.point["itl_ms"] is None
    assert run.point["ttft_ms"]["count"] == 3


def test_the_gaps_of_a_failed_request_stay_out(dyno, mock):
    broken = Case("", TEXT, tokens(TEXT, 3, finish=None, start=0) + [(30, sse({"error": "no"}))])
    run = dyno.run(mock(lambda request: broken if request.number == 1 else None).url, THREE)
    assert run.point["itl_ms"]["count"] == 2 * 20
    assert run.point["failures"] == [{"class": "server-error", "count": 1, "message": "no"}]


@pytest.mark.parametrize(
    ("allowed", "level"), [("0", "invalid"), ("49%", "invalid"), ("0.5", "warning")]
)
def test_shed_load_is_counted_and_never_retried(dyno, mock, allowed, level):
    server = mock(lambda r: refusal("busy", "503 Service Unavailable") if r.number % 2 else None)
    run = dyno.run(
        server.url, f"--concurrency 1 --requests 20 --warmup 0 {SMALL} --max-error-rate {allowed}"
    )
    assert len(server.loaded) == run.point["requests"]["sent"] == 20
    assert run.point["requests"]["failed"] == 10
    assert run.finding("requests-failed")["level"] == level
    assert "busy" in run.stdout


def test_one_stalled_stream_does_not_hold_up_the_rest(dyno, mock):
    stalled = BY_NAME["only-pings-after-one-token"]
    server = mock(lambda request: stalled if request.number == 0 else None)
    run = dyno.run(server.url, f"--batch 3 --rounds 1 --warmup 0 {SMALL} --idle-timeout 2s")
    assert (run.point["requests"]["ok"], run.point["requests"]["failed"]) == (2, 1)


def test_a_request_that_never_starts_times_out(dyno, mock):
    run = play(dyno, mock, Case("", TEXT, [], then="hang"), "--requests 1 --timeout 1s")
    assert run.point["failures"][0]["class"] == "timeout"


def test_a_whole_reply_without_usage_has_no_token_figures(dyno, mock):
    whole = [(0, b'{"choices":[{"text":"a b c","finish_reason":"length"}]}')]
    run = play(dyno, mock, Case("", TEXT, whole), "--no-stream").succeeded()
    assert run.point["output_tokens"] is run.point["output_tokens_per_s"] is None
    assert run.point["requests_per_s"] > 0
    assert run.checks == {"tokens-estimated"}


def test_reported_cache_hits_and_wrong_input_lengths_are_findings(dyno, mock):
    usage = counts(21, prompt=64) | {"prompt_tokens_details": {"cached_tokens": 32}}
    case = Case("", TEXT, tokens(TEXT, start=0, gap=1) + [(30, sse({"usage": usage})), (30, DONE)])
    run = play(dyno, mock, case)
    assert run.checks == {"cache-hits", "input-length-off"}
    assert run.point["input_tokens"]["mean"] == 64


def test_a_request_that_was_read_and_then_dropped_is_a_failure(dyno, mock):
    def drop_the_second(request):
        if request.number == 1:
            time.sleep(1)
            raise ConnectionAbortedError

    server = mock(drop_the_second)
    assert dyno.run(server.url, THREE).point["failures"][0]["class"] == "reset"
    assert len(server.loaded) == 3


def test_a_body_left_open_after_the_finish_is_not_waited_for(dyno, mock):
    def answer(request):
        return request.generates and replace(
            request.plain(), steps=request.plain().steps[:-1], then="hang"
        )

    run = dyno.run(mock(everything=answer).url, f"--concurrency 1 --requests 200 {SMALL}")
    assert run.succeeded().point["requests"]["ok"] == 200


def test_no_text_of_a_reply_is_saved(dyno, mock):
    steps = tokens(TEXT, text=" telltale" * 1000, start=0, gap=1) + ending(at=20)
    run = play(dyno, mock, Case("", TEXT, steps))
    assert run.point["requests"]["ok"] == 3
    assert not any("telltale" in file.read_text() for file in run.folder.iterdir())
