"""Prefill and decode apart, on servers with planted costs."""

import re

import pytest
from pytest import approx

from support.harness import invalid_checks_of, on_the_clock, timing
from support.replies import DONE, Case, counts, event, prompt_length, refusal

PLANTED = "--overhead 50ms --prefill-cost 100us --step-cost 10ms --batch-cost 1ms"
GRID = "--input-tokens 100,400,1000 --batch 1 --rounds 3 --output-tokens 41"


def rough_profile(dyno, url, flags, power="none"):
    running = dyno.start(f"phases --url {url} --power {power} {flags}", with_out=True)
    return running.finish().succeeded()


def profile(*args, **kwargs):
    """With every point in it: an invalid one is left out of the tables."""
    return rough_profile(*args, **kwargs).unstalled()


def prefill_lengths(run):
    """Those that were measured. The table must have each that was valid."""
    points = [p for p in run.points if re.fullmatch(r"prefill batch=1 .* out=1", p["label"])]
    valid = [p["input_tokens"]["mean"] for p in points if not invalid_checks_of(p)]
    assert [cell["input_tokens"] for cell in run.result["phases"]["prefill"]["lengths"]] == valid
    return [point["input_tokens"]["mean"] for point in points]


def planted(request):
    if request.generates:
        return request.plain(50 + 0.1 * prompt_length(request.body), 10)


def ignores_stream(request):
    if request.generates:
        request.body["stream"] = False
    return planted(request)


def refuses_stream(request):
    return (
        refusal("cannot stream")
        if request.generates and request.body["stream"]
        else planted(request)
    )


@pytest.mark.parametrize(
    ("server", "flags", "streams"),
    [
        (planted, "", True),
        (planted, "--no-stream", False),
        (ignores_stream, "", False),
        (refuses_stream, "", False),
    ],
)
@on_the_clock
def test_a_planted_cost_is_recovered(dyno, mock, server, flags, streams):
    run = profile(dyno, mock(everything=server).url, f"{GRID} {flags}")
    prefill, decode = run.result["phases"]["prefill"], run.result["phases"]["decode"]
    assert run.checks == set()
    assert max(map(len, run.stdout.splitlines())) <= 100
    with timing():
        assert prefill["fixed_ms"] == approx(50, rel=0.05)
        assert prefill["ms_per_token"] == approx(0.1, rel=0.02)
        assert (prefill["ms_per_token_squared"], prefill["poor_fit"]) == (None, False)
        assert decode["ms_per_token"] == approx(10, rel=0.02)
        assert decode["difference_ms_per_token"] == approx(10, rel=0.02)
    low, high = prefill["intervals"]["ms_per_token"]
    assert low < prefill["ms_per_token"] < high
    assert (decode["streamed_ms_per_token"] is not None) == streams
    assert run.result["phases"]["findings"] == []


@pytest.mark.parametrize("flags", ["", "--no-stream"])
@on_the_clock
def test_decode_leaves_out_other_prefills_and_queues(dyno, flags):
    url = dyno.sim(f"{PLANTED} --slots 6 --prefill-chunk 512")
    run = profile(dyno, url, f"--input-tokens 1000 --batch 6,12 --rounds 2 {flags}")
    grid = run.result["phases"]["decode"]["grid"]
    assert len(grid) == 3 and grid[2]["ms_per_token"] is None
    with timing():
        assert [cell["ms_per_token"] for cell in grid[:2]] == approx([10, 15], rel=0.02)
        assert grid[1]["tokens_per_s"] == approx(400, rel=0.02)
        assert run.result["phases"]["decode"]["by_batch"]["ms_per_further_request"] == approx(
            1, rel=0.1
        )
    assert "A row without figures" in run.stdout


@pytest.mark.parametrize(("chunk", "longest_gap_ms"), [(4000, 310), (500, 60)])
@on_the_clock
def test_interference_shows_the_stall_and_what_chunking_does_to_it(dyno, chunk, longest_gap_ms):
    url = dyno.sim(f"{PLANTED} --prefill-chunk {chunk}")
    run = profile(dyno, url, "--input-tokens 50,3000 --batch 1 --rounds 1 --output-tokens 10")
    seen = run.result["phases"]["interference"]
    with timing():
        assert (seen["usual_gap_ms"], seen["lost_ms"], seen["longest_gap_ms"]) == approx(
            (10, 300, longest_gap_ms), rel=0.1
        )


def test_one_slot_has_no_interference_and_the_defaults_fit_the_context(dyno):
    url = dyno.sim("--slots 1 --context-tokens 300 --step-cost 2ms")
    run = rough_profile(dyno, url, "--rounds 1")
    assert max(p["input_tokens"]["max"] + p["output_tokens"]["max"] for p in run.points) == 300
    assert len(prefill_lengths(run)) >= 4
    assert run.result["phases"]["interference"] is None


def test_the_defaults_stop_at_a_limit_that_is_not_announced(dyno, mock):
    server = mock(
        everything=lambda r: r.generates and prompt_length(r.body) > 1500 and refusal("too long")
    )
    run = rough_profile(dyno, server.url, "--rounds 1 --batch 1")
    assert prefill_lengths(run) == [128, 256, 512, 1024]


@pytest.mark.parametrize(
    ("cost_ms", "squared", "poor"),
    [
        (lambda n: 40 + 0.02 * n + 1e-4 * n * n, approx(1e-4, rel=0.1), False),
        (lambda n: 40 if n < 500 else 160, None, True),
    ],
)
@on_the_clock
def test_a_curve_gets_a_square_and_a_step_fits_badly(dyno, mock, cost_ms, squared, poor):
    server = mock(everything=lambda r: r.generates and r.plain(cost_ms(prompt_length(r.body)), 1))
    run = profile(
        dyno,
        server.url,
        "--input-tokens 50,400,600,1000,1500 --batch 1 --rounds 1 --output-tokens 8",
    )
    prefill = run.result["phases"]["prefill"]
    with timing():
        assert (prefill["ms_per_token_squared"], prefill["poor_fit"]) == (squared, poor)
    assert ("fits badly" in run.stdout.split("Decode")[0]) == poor


@on_the_clock
def test_methods_that_disagree_are_a_finding(dyno, mock):
    server = mock(everything=lambda r: r.generates and r.plain(50, 10 if r.body["stream"] else 5))
    run = profile(dyno, server.url, "--input-tokens 50 --batch 1 --output-tokens 21")
    checks = [finding["check"] for finding in run.result["phases"]["findings"]]
    with timing():  # a late round widens the margin that the methods must differ by
        assert checks
    assert checks == ["phase-methods-disagree"]


def test_a_lone_token_that_shows_no_text_still_counts(dyno, mock):
    lone = Case("", "", [(5, event("completions", "", "length", usage=counts(1))), (5, DONE)])
    server = mock(everything=lambda r: r.generates and r.body["max_tokens"] == 1 and lone)
    run = dyno.run(server.url, "--concurrency 1 --requests 2 --lengths 32:1").succeeded()
    assert run.point["ttft_ms"]["count"] == 2


@on_the_clock
def test_joules_of_each_phase(dyno):
    # Prefill draws 700 W for 0.1 ms a token. Decode draws 700 W with both slots full, else 400 W.
    url = dyno.sim("--overhead 0 --prefill-cost 100us --step-cost 10ms --batch-cost 0 --slots 2")
    phases = profile(dyno, url, "--input-tokens 2000 --batch 2 --rounds 2", power="auto").result[
        "phases"
    ]
    with timing():
        assert phases["prefill"]["joules_per_token"] == approx(0.07, rel=0.03)
        assert [cell["joules_per_token"] for cell in phases["decode"]["grid"]] == approx(
            [4, 3.5], rel=0.03
        )


@on_the_clock
def test_a_queue_shows_in_whole_replies_behind_a_long_fixed_delay(dyno):
    url = dyno.sim("--overhead 600ms --slots 2 --step-cost 4ms")
    run = profile(dyno, url, "--no-stream --input-tokens 64 --batch 2,4 --rounds 1")
    one, two, four = (cell["ms_per_token"] for cell in run.result["phases"]["decode"]["grid"])
    with timing():  # a reply that is late by chance looks queued
        assert (one, two) == approx((4, 4.1), rel=0.25)
    assert four is None
