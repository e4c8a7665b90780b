"""Loads, stages and windows, through the real program. unit/test_scheduler.c has their rules."""

import itertools
import json
import re
import subprocess
from dataclasses import replace
from pathlib import Path

import jsonschema
import pytest
from pytest import approx

from support.harness import PROGRAM, ROOT, SMALL, free_port, on_the_clock, timing
from support.replies import refusal
from support.schema import closed

# Each request takes 500 ms for its 50 tokens, however many there are.
FIXED_SPEED = "--overhead 0 --prefill-cost 0 --step-cost 10ms --batch-cost 0 --slots 999"


@on_the_clock
def test_steady_throughput_of_a_known_speed(dyno, mock):
    def answer(request):
        offset_ms = 50 * request.number if request.number < 8 else 0
        return request.plain(200 + offset_ms, 10)

    server = mock(answer)
    point = dyno.run(server.url, f"--concurrency 8 --requests 4x {SMALL}").succeeded().point
    # The mock's own lateness is part of its true speed.
    latencies = [request.ended - request.arrived for request in server.loaded[16:]]
    requests_per_s = 8 / (sum(latencies) / len(latencies))
    with timing():
        assert point["requests_per_s"] == approx(requests_per_s, rel=0.01)
        assert point["output_tokens_per_s"] == approx(21 * requests_per_s, rel=0.01)
        assert point["input_tokens_per_s"] == approx(32 * requests_per_s, rel=0.01)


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


def test_waiting_behind_the_cap_counts_as_latency(dyno, mock):
    server = mock(lambda request: request.plain(100, 0))
    flags = f"--rate 50 --arrivals constant --max-concurrency 1 --requests 8 --warmup 0 {SMALL}"
    point = dyno.run(server.url, flags).succeeded().point
    assert point["peak_concurrency"] == 1
    # The eighth is due after 7 gaps of 20 ms, and is sent after 7 replies of 100 ms.
    assert point["send_lag_ms"]["max"] >= 560 and point["e2e_ms"]["max"] >= 660


def test_a_constant_rate_does_not_slip(dyno):
    flags = f"--rate 200 --arrivals constant --duration 2s {SMALL}"
    run = dyno.run(dyno.sim(FIXED_SPEED), flags).succeeded()
    assert run.point["requests"]["ok"] == 400
    assert run.point["rate"]["offered_per_s"] == approx(200)
    assert run.point["window"]["duration_s"] == approx(1.995)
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
    assert [point["load"]["value"] for point in run.points] == [1, 2, 4, 8, 16]


@pytest.mark.long
def test_a_point_lasts_until_it_is_precise_and_shortens_only_unmeasured_requests(dyno):
    run = dyno.run(dyno.sim(), "--concurrency 4 --precision 30%").succeeded()
    (raw,), lines = run.lines("points.jsonl"), saved_requests(run)
    assert (raw["start"], raw["precision"], raw["cap"]) == ("staggered", 0.3, None)
    assert 4.9 < run.point["window"]["duration_s"] < 30
    assert sorted(line["output_tokens"] for line in lines[:4]) == [16, 48, 80, 112]
    assert {line["stage"] for line in lines if "skipped_tokens" in line} == {"warmup", "cooldown"}
    side = run.point["server_side"]
    assert side["output_tokens"] == sum(line["output_tokens"] for line in lines)
    assert (run.point["input_tokens"]["mean"], run.point["output_tokens"]["mean"]) == (512, 128)
    assert run.checks == set()


@pytest.fixture
def referee():
    port = free_port()
    with subprocess.Popen([Path(PROGRAM).parent / "referee", str(port), "300", "50"]) as process:
        yield f"http://127.0.0.1:{port}"
        process.kill()


def test_a_thousand_streams_are_a_thousand_streams(dyno, referee):
    flags = "--concurrency 1000 --requests 1x --warmup 1x --lengths 32:10"
    point = dyno.run(referee, flags).succeeded().point
    assert point["peak_concurrency"] == point["requests"]["ok"] == 1000
    assert point["ttft_ms"]["min"] >= 299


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


@pytest.mark.parametrize("start", ["", "--start together --exact-rate"])
def test_an_exact_rate_is_offered(dyno, mock, start):
    flags = f"--rate 100 {start} --requests 50 --warmup 17 {SMALL}"
    run = dyno.run(mock(lambda request: request.plain(200, 1)).url, flags)
    lines = run.lines("requests.jsonl")
    starts = sorted(line["start_s"] for line in lines if line["stage"] != "warmup")
    assert starts[50] - starts[0] == approx(0.5, abs=1e-6)


def number_of(line):
    return int(line["id"].partition("-")[2])


def saved_requests(run):
    schema = json.loads((ROOT / "schema" / "request.schema.json").read_text())
    validator = jsonschema.Draft202012Validator(closed(schema))
    lines = run.lines("requests.jsonl")
    for line in lines:
        validator.validate(line)
    return sorted(lines, key=number_of)


def test_the_schema_names_every_key_of_a_request():
    source = (ROOT / "src" / "store" / "request_line.c").read_text()
    schema = json.loads((ROOT / "schema" / "request.schema.json").read_text())
    others = {"point", "stage", "class", "outcome", "start_s", "window_tokens", "message"}
    others |= {"segment_shares", "pauses", "server_id"}
    assert set(re.findall(r'FIELD\("(\w+)"', source)) | others == set(schema["properties"])


def test_ids_are_unique_across_points_workers_and_a_resume(dyno, mock):
    refused = replace(refusal("wait", "429 Too Many Requests"), headers={"Retry-After": 3600})
    server = mock(lambda request: refused if request.number == 12 else None)
    flags = f"--concurrency 3 --requests 12 --warmup 0 --window whole --workers 3 {SMALL}"
    run = dyno.run(server.url, f"{flags} --repeats 3 --answers skip")
    assert run.status == 3 and len(run.lines("points.jsonl")) == 2
    dyno(f"run --resume {run.folder}")
    lines = saved_requests(run)
    assert len({line["id"] for line in lines}) == len(lines)
    assert {(line["point"], number_of(line) // 10**10) for line in lines} == {
        (0, 1),
        (1, 2),
        (2, 3),
    }
    assert {line["class"] for line in lines} == {"default"}
    assert not any("session" in line or "row" in line for line in lines)


def test_a_request_names_its_session_and_its_row(dyno, mock, tmp_path):
    said = [{"role": role, "content": "a b"} for role in ("user", "assistant") * 2]
    (tmp_path / "rows.jsonl").write_text(3 * (json.dumps({"messages": said}) + "\n"))
    flags = "--dataset rows.jsonl --output-tokens 8 --turns 2 --concurrency 1 --requests 6"
    lines = saved_requests(dyno.run(mock().url, f"{flags} --warmup 0 --window whole"))
    assert [(line["row"], line["turn"]) for line in lines] == [
        (row, turn) for row in (1, 2, 3) for turn in (1, 2)
    ]
    assert [line["session"] for line in lines] == [lines[i // 2 * 2]["id"] for i in range(6)]
