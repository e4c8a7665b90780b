"""Loads, stages and windows."""

import itertools
import subprocess
import threading
from pathlib import Path

import pytest
from pytest import approx

from support.harness import PROGRAM, SMALL, free_port, on_the_clock, timing

# Each request takes 500 ms for its 50 tokens, however many there are.
FIXED_SPEED = "--overhead 0 --prefill-cost 0 --step-cost 10ms --batch-cost 0 --slots 999"


@pytest.mark.parametrize("requests", ["2x", "10x"])
@pytest.mark.parametrize(
    "offsets_ms",
    [[0] * 8, range(0, 400, 50), [0, 9, 21, 30, 44, 80, 95, 160]],
    ids=["lock-step", "staggered", "clustered"],
)
@on_the_clock
def test_steady_throughput_of_a_known_speed(dyno, mock, offsets_ms, requests):
    def answer(request):
        offset_ms = offsets_ms[request.number] if request.number < 8 else 0
        return request.plain(200 + offset_ms, 10)

    server = mock(answer)
    point = dyno.run(server.url, f"--concurrency 8 --requests {requests} {SMALL}").succeeded().point
    # The mock's own lateness is part of its true speed.
    lives = [request.ended - request.arrived for request in server.loaded[16:]]
    requests_per_s = 8 / (sum(lives) / len(lives))
    with timing():
        assert point["requests_per_s"] == approx(requests_per_s, rel=0.01)
        assert point["output_tokens_per_s"] == approx(21 * requests_per_s, rel=0.01)
        assert point["input_tokens_per_s"] == approx(32 * requests_per_s, rel=0.01)


@pytest.mark.parametrize(
    "flags", ["--concurrency 8 --duration 1300ms", "--concurrency 24 --requests 2x --warmup 0"]
)
@on_the_clock
def test_throughput_does_not_depend_on_the_edges_or_on_a_queue(dyno, flags):
    url = dyno.sim(f"{FIXED_SPEED} --slots 8")
    point = dyno.run(url, f"{flags} --input-tokens 32 --output-tokens 50").succeeded().point
    with timing():
        assert point["output_tokens_per_s"] == approx(800, rel=0.025)
        assert point["requests_per_s"] == approx(16, rel=0.025)
        assert point["all_stages"]["output_tokens_per_s"] < 830


@on_the_clock
def test_the_opening_burst_stays_out_of_a_steady_window(dyno, mock):
    lock, free_at = threading.Lock(), [0.0]

    def prefill_one_at_a_time(request):
        with lock:
            free_at[0] = max(free_at[0], request.arrived) + 0.02
            return request.plain((free_at[0] - request.arrived) * 1000, 40)

    flags = f"--concurrency 32 --requests 1x {SMALL}"
    steady, whole = (
        dyno.run(mock(prefill_one_at_a_time).url, f"{flags} {window}").succeeded().point
        for window in ("", "--window whole")
    )
    with timing():
        assert steady["ttft_ms"]["p99"] < 200
        assert whole["ttft_ms"]["p99"] > 500


@pytest.mark.parametrize("load", ["--concurrency 4", "--rate 100"])
def test_a_whole_window_drains_first_and_sends_nothing_extra(dyno, mock, load):
    server = mock()
    run = dyno.run(
        server.url, f"{load} --warmup 6 --requests 10 --window whole {SMALL}"
    ).succeeded()
    assert len(server.loaded) == 16
    assert max(r.ended for r in server.loaded[:6]) < server.loaded[6].arrived
    measured = [line for line in run.lines("requests.jsonl") if line["stage"] == "measure"]
    seconds = max(m["start_s"] + m["done_ms"] / 1e3 for m in measured) - min(
        m["start_s"] for m in measured
    )
    assert run.point["output_tokens_per_s"] == approx(10 * 21 / seconds)


def test_a_batch_goes_in_lock_step(dyno, mock):
    server = mock(lambda request: request.plain(100 + 20 * (request.number % 4), 1))
    run = dyno.run(server.url, f"--batch 4 --rounds 3 --no-stream {SMALL}").succeeded()
    assert run.point["requests"]["ok"] == 12
    assert run.point["window"]["kind"] == "whole"
    rounds = [server.loaded[at : at + 4] for at in range(0, len(server.loaded), 4)]
    assert len(rounds) == 2 + 3
    for before, after in itertools.pairwise(rounds):
        assert max(r.ended for r in before) < min(r.arrived for r in after)


@on_the_clock
def test_a_cold_first_round_is_drift(dyno, mock):
    server = mock(lambda request: request.plain(250 if request.number < 6 else 100, 0))
    run = dyno.run(server.url, f"--batch 2 --rounds 5 --no-stream {SMALL}").succeeded()
    with timing():
        assert "drift" in run.all_checks
    assert "--warmup" in run.finding("drift")["message"]


@on_the_clock
def test_waiting_behind_the_cap_counts_as_latency(dyno, mock):
    server = mock(lambda request: request.plain(500, 0))
    flags = f"--rate 10 --arrivals constant --max-concurrency 1 --requests 8 --warmup 0 {SMALL}"
    point = dyno.run(server.url, flags).succeeded().point
    assert point["peak_concurrency"] == 1
    with timing():
        assert point["e2e_ms"]["max"] == approx(3300, abs=150)
        assert point["send_lag_ms"]["max"] == approx(2800, abs=150)


def test_a_constant_rate_does_not_slip(dyno):
    flags = f"--rate 200 --arrivals constant --duration 2s {SMALL}"
    run = dyno.run(dyno.sim(FIXED_SPEED), flags).succeeded()
    assert run.point["requests"]["ok"] == 400
    assert run.point["rate"]["offered_per_s"] == approx(200)
    assert run.point["window"]["duration_s"] == approx(1.995)
    assert run.point["rate"]["achieved_per_s"] == approx(200, rel=0.15)
    assert {line["stage"] for line in run.lines("requests.jsonl")} == {
        "warmup",
        "measure",
        "cooldown",
    }
    assert run.checks == set()


def test_the_seed_fixes_lengths_and_arrivals(dyno, mock):
    def schedule(seed):
        flags = "--rate 200 --arrivals gamma:0.5 --requests 20 --warmup 0 --window whole"
        run = dyno.run(
            mock().url, f"{flags} --input-tokens 20-60 --output-tokens 5-9 --seed {seed}"
        )
        lines = sorted(run.lines("requests.jsonl"), key=lambda line: line["start_s"])
        assert all(20 <= line["input_tokens"] == line["asked_input_tokens"] <= 60 for line in lines)
        return [
            (
                round((line["start_s"] - lines[0]["start_s"]) * 1e9),
                line["input_tokens"],
                line["output_tokens"],
            )
            for line in lines
        ]

    assert schedule(1) == schedule(1) != schedule(2)


@on_the_clock
def test_overload_ends_a_point_early(dyno):
    url = dyno.sim(f"{FIXED_SPEED} --slots 4")
    run = dyno.run(
        url, "--rate 100 --requests 3000 --max-concurrency 50 --lengths 32:10"
    ).succeeded()
    requests = run.point["requests"]
    assert run.point["ending"] == "overloaded"
    assert requests["cancelled"] > 50
    assert requests["sent"] == requests["ok"] + requests["cancelled"] < 3000
    assert "lower bounds" in run.unstalled().finding("server-overloaded")["message"]
    with timing():
        assert run.point["requests_per_s"] == approx(40, rel=0.1)


@on_the_clock
def test_a_short_overload_is_still_named(dyno):
    url = dyno.sim(f"{FIXED_SPEED} --slots 4")
    run = dyno.run(
        url, "--rate 70 --arrivals constant --duration 2s --input-tokens 32 --output-tokens 10"
    ).succeeded()
    with timing():
        assert run.point["rate"]["achieved_per_s"] == approx(40, rel=0.1)
    assert run.unstalled().checks == {"server-overloaded"}


def test_a_sweep_covers_every_load_length_and_repeat(dyno, mock):
    flags = "--concurrency 1,2 --input-tokens 16,32 --output-tokens 5 --requests 2 --repeats 2"
    run = dyno.run(mock().url, flags).succeeded()
    labels = [f"concurrency={c} in={i} out=5" for i in (16, 32) for c in (1, 2)]
    assert [(p["label"], p["repeat"]) for p in run.points] == [
        (label, r) for r in (1, 2) for label in labels
    ]
    assert [p["input_tokens"]["max"] for p in run.points] == [16, 16, 32, 32] * 2


@on_the_clock
def test_with_no_load_named_concurrency_doubles_up_to_the_knee(dyno):
    run = dyno.run(
        dyno.sim(f"{FIXED_SPEED} --slots 4 --step-cost 5ms"), "--requests 2x --lengths 32:80"
    ).succeeded()
    with timing():  # a stream gets 200 tokens a second, while there is a slot for it
        for point in run.points:
            streams = min(point["load"]["value"], 4)
            assert point["output_tokens_per_s"] == approx(200 * streams, rel=0.04)
    assert [point["load"]["value"] for point in run.points] == [1, 2, 4, 8]


def test_a_point_lasts_ten_seconds_by_default(dyno):
    run = dyno.run(dyno.sim(), "--concurrency 2").succeeded()
    assert 9.5 < run.point["window"]["duration_s"] < 14
    assert (run.point["input_tokens"]["mean"], run.point["output_tokens"]["mean"]) == (512, 128)
    assert run.checks == set()


@pytest.fixture
def referee():
    port = free_port()
    with subprocess.Popen([Path(PROGRAM).parent / "referee", str(port), "300", "50"]) as process:
        yield f"http://127.0.0.1:{port}"
        process.kill()


@on_the_clock
def test_a_thousand_streams_are_a_thousand_streams(dyno, referee):
    point = (
        dyno.run(referee, "--concurrency 1000 --requests 1x --warmup 1x --lengths 32:10")
        .succeeded()
        .point
    )
    assert point["peak_concurrency"] == point["requests"]["ok"] == 1000
    with timing():
        assert point["ttft_ms"]["p50"] == approx(300, abs=50)


def test_prompts_are_cold_across_points_repeats_and_runs(dyno, mock):
    server = mock()
    for _ in range(2):
        dyno.run(server.url, f"--concurrency 1,4 --requests 10 --repeats 2 {SMALL}").succeeded()
    starts = [tuple(r.body["prompt"].split()[:4]) for r in server.requests if r.generates]
    assert len(set(starts)) == len(starts) > 80


def test_a_salt_used_again_warms_the_cache_and_is_noticed(dyno):
    url, flags = dyno.sim(), "--concurrency 1 --requests 3 --lengths 256:5"
    first = dyno.run(url, flags)
    assert first.checks == dyno.run(url, flags).checks == set()
    assert dyno.run(url, f"{flags} --salt {first.result['plan']['salt']}").checks == {"cache-hits"}


@on_the_clock
def test_the_simulated_engine_follows_its_cost_model(dyno):
    url = dyno.sim("--overhead 50ms --prefill-cost 100us --step-cost 10ms --batch-cost 2ms")
    run = dyno.run(url, "--api chat --batch 1,6 --rounds 2 --warmup 0 --lengths 200:41").succeeded()
    one, six = run.points
    assert run.result["simulated"] and "SIMULATED" in run.stdout
    with timing():
        assert one["ttft_ms"]["p50"] == approx(70, abs=7)
        assert one["tpot_ms"]["p50"] == approx(10, abs=0.5)
        assert six["itl_ms"]["p50"] == approx(20, abs=1)


@pytest.mark.parametrize("flags", ["", "--no-stream", "--warmup 25"])
@on_the_clock
def test_more_streams_than_slots_still_gives_whole_cycles(dyno, flags):
    # Each request holds one of the 8 slots for its prefill, which stalls the rest, and 20 steps.
    url = dyno.sim("--overhead 0 --prefill-cost 1ms --step-cost 10ms --batch-cost 0 --slots 8")
    flags = f"--concurrency 11 --lengths 32:20 {flags}"
    short, long = (
        dyno.run(url, f"{flags} --requests {n}").succeeded().point for n in ("2x", "12x")
    )
    with timing():
        assert short["output_tokens_per_s"] == approx(long["output_tokens_per_s"], rel=0.015)


@on_the_clock
def test_a_swamped_server_is_not_waited_for(dyno):
    url = dyno.sim(f"{FIXED_SPEED} --slots 2")
    run = dyno.run(url, "--rate 200 --duration 5s --lengths 32:20").succeeded()
    assert run.point["ending"] == "overloaded"
    with timing():
        assert run.point["output_tokens_per_s"] == approx(200, rel=0.1)


@pytest.mark.parametrize("warmup", [3, 17, 31])
def test_an_exact_rate_is_offered_wherever_the_window_begins(dyno, mock, warmup):
    run = dyno.run(mock().url, f"--rate 100 --exact-rate --requests 50 --warmup {warmup} {SMALL}")
    requests = run.lines("requests.jsonl")
    starts = sorted(r["start_s"] for r in requests if r["stage"] != "warmup")
    earlier = max(r["start_s"] for r in requests if r["stage"] == "warmup")
    assert starts[49] - earlier == pytest.approx(0.5, abs=1e-6)
