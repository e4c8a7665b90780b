"""Replies and metrics pages recorded from real engines, played back. Each reply has 5 tokens."""

import json

import pytest
from pytest import approx

from support.dialects import APIS
from support.harness import ROOT
from support.replies import Case, document

FIXTURES = ROOT / "tests" / "fixtures"
REPLIES = sorted(
    path for api in ("completions", "chat", "triton", *APIS) for path in FIXTURES.glob(f"*/{api}.*")
)
FLAGS = "--concurrency 1 --requests 1 --warmup 0 --lengths 32:5"


@pytest.mark.parametrize("path", REPLIES, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_a_recorded_reply(dyno, mock, path):
    steps = [(3 * i, part) for i, part in enumerate(path.read_bytes().splitlines(keepends=True))]
    flags = f"--api {path.stem} {FLAGS}" if path.stem in APIS else FLAGS
    point = dyno.run(mock(lambda _: Case("", "", steps)).url, flags).succeeded().point
    assert (point["output_tokens"]["max"], point["requests"]["estimated"]) == (5, 0)
    assert point["input_tokens"]["max"] > 0
    assert (point["tpot_ms"] is not None) == (path.suffix == ".sse")


@pytest.mark.parametrize(
    "path", sorted(FIXTURES.glob("*/models.json")), ids=lambda path: path.parent.name
)
def test_a_recorded_list_of_models(dyno, mock, path):
    engine, _, version = path.parent.name.rpartition("-")
    pages = {"/v1/models": path.read_text()} | (
        {"/api/version": {"version": version}} if engine == "ollama" else {}
    )
    found = json.loads(dyno(f"wait --url {mock(pages=pages).url} --json").stdout)
    assert (found["engine"], found["model"]) == (
        engine,
        json.loads(path.read_text())["data"][0]["id"],
    )


@pytest.mark.parametrize(
    ("engine", "expected"),
    [
        (
            "vllm-0.32.0",
            {"requests": 3, "output_tokens": 15, "preemptions": 0, "cache_hit_share": 0},
        ),
        ("llama.cpp-9222", {"requests": None, "output_tokens": 15}),
        ("triton-2.51.0", {"requests": 2, "output_tokens": None}),
    ],
)
def test_recorded_metrics_pages(dyno, mock, engine, expected):
    def page(request):
        name = "metrics-after.txt" if server.loaded else "metrics-before.txt"
        return request.path == "/metrics" and document((FIXTURES / engine / name).read_text())

    server = mock(everything=page)
    side = dyno.run(server.url, FLAGS).point["server_side"]
    assert {key: side[key] for key in expected} == expected
    if engine.startswith("vllm"):
        parts_ms = sum(side[part]["mean"] for part in ("queue_ms", "prefill_ms", "decode_ms"))
        assert parts_ms == approx(side["e2e_ms"]["mean"], rel=0.1)
