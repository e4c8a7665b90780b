"""Megatron-LM's config, baseline and results, as they are."""

import json
import statistics

import pytest
from pytest import approx

from support.replay import retimed

CONFIG = """MODEL: small
TP: 1
DP: 3
NUM_INPUT_TOKENS: 40
NUM_OUTPUT_TOKENS: 10
NUM_WARMUP_ITERS: 1
NUM_TIMED_ITERS: 2
BATCH_SIZES:
  - 1
  - 4
TOLERANCE_PCT: 10
METRICS:
  - throughput_tok_per_sec
  - avg_latency_ms
"""


def entries(round_ms, sizes=(1, 4), **changes):
    return {
        f"batch_{size}": {
            "batch_size": size,
            "dataset": "synthetic",
            "num_input_tokens_avg": 40.0,
            "num_output_tokens": 10,
            "num_iters": 2,
            "throughput_tok_per_sec": 1e4 * size / round_ms,
            "avg_latency_ms": round_ms,
            "p50_latency_ms": round_ms,
            "p99_latency_ms": round_ms,
            "tpot_ms_per_tok": round_ms / 10,
        }
        | changes
        for size in sizes
    }


@pytest.fixture
def case(tmp_path):
    (tmp_path / "model_config.yaml").write_text(CONFIG)
    values = {"h100": entries(200.0), "gb200": entries(100 / 3)}
    (tmp_path / "baseline_values.json").write_text(json.dumps(values, indent=2) + "\n")
    return tmp_path


def run_case(dyno, server, flags="--baseline baseline_values.json --platform h100"):
    return dyno.start(f"run model_config.yaml --url {server.url} {flags}", with_out=True).finish()


def test_its_workload(dyno, mock, case):
    server = mock()
    run_case(dyno, server, "").succeeded()
    assert len(server.loaded) == (3 + 2) + (4 + 8)
    for request in server.loaded:
        assert request.path == "/v1/completions"
        assert request.body == {
            "model": "small",
            "prompt": " ".join(["hello"] * 40),
            "max_tokens": 10,
            "temperature": 0.0,
            "ignore_eos": True,
            "stop_token_ids": [],
        }


@pytest.mark.parametrize(
    ("baseline_ms", "tolerance", "status", "phrase"),
    [(200, 1000, 0, "PASS: none of 2"), (180, 10, 1, "regressed"), (5000, 10, 1, "too-fast")],
)
def test_its_verdict(dyno, mock, case, baseline_ms, tolerance, status, phrase):
    """A stall only lengthens the one measured request, and so changes none of these verdicts."""
    config = CONFIG.replace("  - 4\n", "").replace("TIMED_ITERS: 2", "TIMED_ITERS: 1")
    (case / "model_config.yaml").write_text(config.replace("PCT: 10", f"PCT: {tolerance}"))
    values = {"h100": entries(baseline_ms, [1], num_iters=1)}
    (case / "baseline_values.json").write_text(json.dumps(values))
    run = run_case(dyno, mock(lambda request: request.plain(200, 0)))
    assert run.status == status and phrase in run.stdout


def test_figures_follow_its_definitions(dyno, mock, case):
    run = run_case(dyno, mock(lambda request: request.plain(20 + request.number % 7 * 9, 0)), "")
    own = [r for r in run.lines("requests.jsonl") if (r["point"], r["stage"]) == (1, "measure")]
    latencies = sorted(r["e2e_ms"] for r in own)
    walls = [
        max(r["start_s"] * 1e3 + r["e2e_ms"] for r in batch)
        - min(r["start_s"] * 1e3 for r in batch)
        for batch in (own[:4], own[4:])
    ]
    assert run.points[1]["megatron"] == approx(
        {
            "throughput_tok_per_sec": 40e3 / statistics.mean(walls),
            "avg_latency_ms": statistics.mean(latencies),
            "p50_latency_ms": latencies[4],
            "p99_latency_ms": latencies[7],
            "tpot_ms_per_tok": statistics.mean(walls) / 10,
        }
    )


@pytest.mark.parametrize(
    "results, status",
    [
        (entries(220.0), 0),
        (entries(220.1), 1),
        (entries(200 / 1.2), 0),
        (entries(200 / 1.201), 1),
        (entries(200.0, avg_latency_ms=50), 0),
        (entries(200.0, p99_latency_ms=500), 0),
        (entries(200.0, [1]), 1),
        (entries(200.0, [1, 4, 8]), 0),
        (entries(200.0, num_output_tokens=20), 2),
        (entries(200.0, dataset="gsm8k"), 2),
    ],
)
def test_compare_applies_its_rule_to_its_results(dyno, case, results, status):
    (case / "results.json").write_text(json.dumps(results))
    assert dyno("compare baseline_values.json results.json --platform h100").status == status


def test_a_platform_must_be_picked(dyno, case):
    (case / "results.json").write_text(json.dumps(entries(200.0)))
    dyno("compare baseline_values.json results.json").refused("h100, gb200", "--platform")


def test_a_data_set_is_asked_for_and_cycled_in_its_order(dyno, mock, case):
    (case / "model_config.yaml").write_text(CONFIG.replace("DP: 3", "DATASET: gsm8k"))
    server = mock()
    run_case(dyno, server, "").refused("DATASET: gsm8k", "--dataset")
    (case / "gsm8k.jsonl").write_text("".join(f'{{"prompt": "q{i}"}}\n' for i in range(5)))
    run_case(dyno, server, "--dataset gsm8k.jsonl").succeeded()
    prompts = [request.body["prompt"] for request in server.loaded]
    assert prompts[:3] == ["q0", "q1", "q2"]
    assert sorted(prompts[7:11]) == ["q0", "q1", "q2", "q4"]


def test_other_workloads_are_not_compared_silently(dyno, mock, case):
    for load, phrase in [("--batch 1,4 --no-stream", "prompts"), ("--concurrency 1,4", "batches")]:
        flags = f"{load} --lengths 40:10 --baseline baseline_values.json --platform h100"
        dyno.run(mock().url, flags).refused(phrase)


def test_recording_keeps_its_format_and_other_platforms(dyno, mock, case):
    path = case / "baseline_values.json"
    kept = path.read_text().partition('"gb200"')[2]
    run = retimed(dyno, run_case(dyno, mock(), "").succeeded(), lambda *_: (250, 0))
    compare = f"compare {path} {run.folder} --platform h100"
    assert dyno(compare).status == 1
    assert dyno(f"baseline {run.folder} {path} --platform h100 --force").status == 0
    assert path.read_text().endswith(kept)
    assert json.loads(path.read_text())["h100"] == entries(250)
    assert dyno(compare).status == 0
