"""Goodput and --find-max."""

import threading

import pytest
from pytest import approx

from support.harness import SMALL, invalid_checks_of, on_the_clock, timing
from support.replies import refusal

WHOLE = f"--concurrency 2 --requests 8 --warmup 0 --window whole {SMALL}"
# A step takes 4 ms and 1 ms for each further stream, so a TPOT of 26.5 ms allows 23 of them.
KNOWN = "--step-cost 4ms --batch-cost 1ms --prefill-cost 0 --overhead 0 --slots 256"
STEP = "--lengths 8:8 --requests 2x --warmup 1x"


@on_the_clock
def test_attainment_and_goodput(dyno, mock):
    def answer(request):
        kinds = [request.plain(5), request.plain(150), request.plain(5, 12), refusal("no")]
        return kinds[request.number % 4]

    run = dyno.run(mock(answer).url, f"{WHOLE} --slo ttft=100ms,tpot=8ms --max-error-rate 50%")
    slo, seconds = run.succeeded().point["slo"], run.point["window"]["duration_s"]
    replies = [line for line in run.lines("requests.jsonl") if line["outcome"] == "ok"]
    assert len(replies) == 6
    ttfts = sorted(line["ttft_ms"] for line in replies)
    tpots = sorted((line["e2e_ms"] - line["ttft_ms"]) / 20 for line in replies)
    with timing():
        assert ttfts[3] < 100 and tpots[3] < 8 < tpots[4]
    assert (slo["attainment"], slo["missed"]) == (0.25, {"ttft": 2, "tpot": 2})
    assert slo["good_requests_per_s"] == approx(2 / seconds)
    assert slo["good_output_tokens_per_s"] == approx(42 / seconds)
    assert "Against the SLO of ttft 100 ms, tpot 8 ms" in run.stdout


@on_the_clock
def test_the_longest_gap_and_e2e(dyno, mock):
    server = mock(lambda request: request.plain(1, 60 if request.number % 2 else 1, n=3))
    run = dyno.run(server.url, f"{WHOLE} --slo gap=40ms,e2e=1m").succeeded()
    gaps = sorted(line["longest_gap_ms"] for line in run.lines("requests.jsonl"))
    with timing():
        assert gaps[3] < 40 < gaps[4]
    assert run.point["slo"]["missed"] == {"gap": 4, "e2e": 0}


@pytest.mark.parametrize(
    "flags, phrase",
    [
        ("--slo ttft=500", "its unit"),
        ("--slo tttf=5ms", "ttft, tpot"),
        ("--slo ttft=5ms --no-stream", "only an E2E"),
        ("--find-max", "--slo"),
        ("--find-max --slo e2e=1s --batch 4", "cannot go together"),
        ("--find-max --slo e2e=1s --concurrency 1,2,4", "lowest"),
    ],
)
def test_a_bad_target_is_refused(dyno, flags, phrase):
    dyno.run("http://127.0.0.1:1", flags).refused(phrase)


def max_load_of(run):
    assert run.result["status"] == "complete", run.stderr
    with timing():
        assert run.result["max_load"]["limit"] != "client"
    assert run.status == 0, run.stderr
    return run.result["max_load"]


@on_the_clock
def test_the_search_finds_a_known_capacity(dyno):
    run = dyno.run(dyno.sim(KNOWN), f"--find-max --slo tpot=26.5ms {STEP}")
    found = max_load_of(run)
    steps = [point for point in run.points if not invalid_checks_of(point)]
    with timing():
        assert found["value"] == approx(23, rel=0.05)
        # A step that was slow by chance sends the search on a detour.
        assert all(p["slo"]["attainment"] >= 0.95 for p in steps if p["load"]["value"] <= 23)
    assert len(steps) <= 12 and found["confirmed"]
    assert run.points[found["point"]]["slo"]["attainment"] >= 0.95


@on_the_clock
def test_the_search_for_a_rate(dyno):
    """One slot serves a request in 20 ms, so evenly spaced ones queue from 50 a second on."""
    url = dyno.sim("--slots 1 --step-cost 10ms --prefill-cost 0 --overhead 0")
    flags = "--rate 20,200 --arrivals constant --lengths 8:3 --requests 60 --slo e2e=45ms"
    found = max_load_of(dyno.run(url, f"--find-max rate {flags}"))
    with timing():
        assert found["value"] == approx(50, rel=0.05)


@on_the_clock
def test_failures_bound_the_search_and_leave_the_status_alone(dyno, mock):
    lock, free_at = threading.Lock(), [0.0] * 5

    def answer(request):
        # A slot is free once its reply is due, so a late mock refuses no fifth stream.
        with lock:
            if min(free_at) > request.arrived:
                return refusal("busy", "429 Too Many")
            free_at[free_at.index(min(free_at))] = request.arrived + 0.2
        return request.plain(200, 0)

    run = dyno.run(mock(answer).url, f"--find-max --slo e2e=10s --attainment 10% {STEP}")
    assert max_load_of(run).items() >= {"value": 5, "limit": "failures"}.items()


def test_it_says_so_if_the_lowest_load_fails(dyno, mock):
    run = dyno.run(mock(lambda request: request.plain(80)).url, f"--find-max --slo ttft=5ms {STEP}")
    assert run.status == 0 and run.result["max_load"]["value"] is None
    assert "Even the lowest load failed" in run.stdout


@on_the_clock
def test_a_growing_queue_does_not_hold_however_loose_the_slo(dyno):
    url = dyno.sim("--slots 1 --step-cost 10ms --prefill-cost 0 --overhead 0")
    flags = "--rate 20,200 --arrivals constant --lengths 8:3 --requests 50 --slo e2e=1h"
    found = max_load_of(dyno.run(url, f"--find-max rate {flags}"))
    assert found["limit"] == "overload"
    with timing():
        assert found["value"] == approx(50, rel=0.05)


@on_the_clock
def test_a_rate_is_settled_on_many_random_arrivals_and_confirmed_on_others(dyno):
    url = dyno.sim("--slots 256 --overhead 600ms")
    line = "--find-max rate --rate 27,28 --lengths 8:1 --no-stream --warmup 0 --slo e2e=10s"
    run = dyno.run(url, line).unstalled()
    assert run.points[0]["requests"]["sent"] < 300 <= run.points[-1]["requests"]["sent"]
    assert run.result["max_load"]["confirmed"] and "luck" not in run.stdout

    brief = dyno.run(url, f"{line} --requests 9").unstalled()
    assert "rests on 9 requests" in brief.stdout
    first, again = (
        sorted(r["start_s"] for r in brief.lines("requests.jsonl") if r["point"] == index)
        for index in (1, 2)
    )
    assert first[1] - first[0] != approx(again[1] - again[0], abs=1e-5)
