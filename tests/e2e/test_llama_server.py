"""The real llama-server, with a tiny random model in whose vocabulary no word is one token."""

import os
import re
import urllib.request

import pytest

from support import tiny_model
from support.harness import free_port, on_the_clock

LLAMA_SERVER = os.environ.get("LLAMA_SERVER")
pytestmark = pytest.mark.skipif(not LLAMA_SERVER, reason="LLAMA_SERVER is not set")


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "tiny.gguf"
    tiny_model.main(str(path))
    return path


@pytest.fixture
def launch(dyno, model):
    port = free_port()

    def launch(flags, server_flags="-c 16384", job="run"):
        command = f"{LLAMA_SERVER} -m {model} --port {port} -np 16 -t 1 --metrics {server_flags}"
        return dyno.start(f"{job} --url {launch.url} {flags} -- {command}", with_out=True).finish()

    launch.url = f"http://127.0.0.1:{port}"
    return launch


def generated_tokens(url):
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
        f"{url}/metrics"
    ) as page:
        return float(
            re.search(r"^llamacpp:tokens_predicted_total (\S+)", page.read().decode(), re.M)[1]
        )


@pytest.mark.parametrize("api", ["completions", "chat"])
def test_a_sweep_loses_nothing_and_lengths_are_exact(launch, api):
    run = launch(
        f"--api {api} --concurrency 1,4,16 --requests 3x --input-tokens 512 --output-tokens 128"
    ).succeeded()
    assert run.result["server"]["engine"] == "llama.cpp"
    assert [point["requests"]["ok"] for point in run.points] == [3, 12, 48]
    assert run.checks == set()
    for side in (point["server_side"] for point in run.points):
        assert side["output_tokens"] == side["wire"]["output_tokens"]
    requests = run.lines("requests.jsonl")
    assert {(r["outcome"], r["input_tokens"], r["output_tokens"]) for r in requests} == {
        ("ok", 512, 128)
    }
    # Its log has a line for each request that it finished.
    log = (run.folder / "server.log").read_text()
    assert len(re.findall(r" eval time =.*/ +128 tokens", log)) == len(requests)


@pytest.mark.parametrize("load", ["--concurrency 8", "--rate 40", "--batch 8 --no-stream"])
def test_its_own_counter_agrees(dyno, launch, load):
    first = launch("--concurrency 1 --requests 1 --keep-server")
    try:
        before = generated_tokens(launch.url)
        run = dyno.run(launch.url, f"{load} --requests 200 --lengths 40-90:16").succeeded()
        requests = run.lines("requests.jsonl")
        probe_tokens = (
            generated_tokens(launch.url) - before - sum(r["output_tokens"] for r in requests)
        )
    finally:
        os.kill(int(re.search(r"kill (\d+)", first.stderr)[1]), 15)
    assert all(r["input_tokens"] == r["asked_input_tokens"] for r in requests)
    assert run.point["requests"]["failed"] == 0
    assert 4 <= probe_tokens < 16


def test_a_slot_too_small_is_refused(launch):
    launch("--input-tokens 512", "-c 4096").refused("context limit of 256", "-np")


@on_the_clock
def test_phases_agree_with_its_own_timings(launch):
    run = launch("--input-tokens 500,2000 --batch 4", "-c 65536", job="phases").succeeded()
    prefill, decode = run.result["phases"]["prefill"]["lengths"][-1], run.result["phases"]["decode"]
    # So small a model spends a visible share of its time on HTTP.
    assert prefill["latency_ms"] == pytest.approx(prefill["server_ms"], rel=0.15)
    assert decode["ms_per_token"] == pytest.approx(decode["server_ms_per_token"], rel=0.15)
    assert all(cell["ms_per_token"] for cell in decode["grid"])
    assert run.result["phases"]["interference"]["lost_ms"] > prefill["latency_ms"] / 2
    assert run.checks == set()
