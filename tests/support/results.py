"""Run folders with chosen figures, for the gate."""

import json


def point(load, repeat, slowness=1.0, requests=50, ttft_ms=100, **changes):
    def spread(value):
        return dict.fromkeys(["mean", "p50", "p90", "p95", "p99"], value)

    return {
        "label": f"concurrency={load} in=512 out=128",
        "repeat": repeat,
        "requests": {"ok": requests, "failed": 0},
        "output_tokens_per_s": 100 * load / slowness,
        "ttft_ms": spread(ttft_ms * slowness),
        "tpot_ms": spread(10 * slowness),
        "e2e_ms": spread(1370 * slowness),
        "input_tokens": {"mean": 512},
        "output_tokens": {"mean": 128},
        "energy": {"joules_per_output_token": 2 * slowness},
        "findings": [],
    } | changes


def write_run(folder, slowness=(1, 1.01, 0.99), loads=(1, 8), workload=None, top=None, **changes):
    """`slowness` has a factor for each repeat of the last load; `changes` go into every point."""
    points = [
        point(load, repeat + 1, factor if load == loads[-1] else 1 + repeat / 500, **changes)
        for repeat, factor in enumerate(slowness)
        for load in loads
    ]
    fingerprint = {"model": "m", "input_tokens": "512", "hardware": "NVIDIA H100"}
    result = {
        "format": 1,
        "status": "complete",
        "plan": {},
        "platform": "h100",
        "workload": fingerprint | (workload or {}),
        "points": points,
    }
    folder.mkdir(parents=True)
    (folder / "result.json").write_text(json.dumps(result | (top or {})))
    return folder
