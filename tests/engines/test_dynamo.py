"""NVIDIA Dynamo's front end, with a mocker whose steps take fixed times."""

import json
import re
import shlex

import pytest
from programs import (
    APIS,
    LOAD,
    OUTPUT,
    SMOLLM2,
    TPOT_MS,
    TTFT_MS,
    WORK,
    check_counts,
    check_times,
    command_lines,
    environment,
    page,
    pinned,
    program,
    serving,
)

from support.harness import free_port, is_listening, wait_for

NAME = "dynamo"
CONTEXT = 2048
# Discovery through files needs neither etcd nor NATS.
PLANES = "--discovery-backend file --request-plane tcp --event-plane zmq"


def version():
    return pinned(NAME, "ai-dynamo")


def commands(folder, port):
    timing = {"type": "fixed", "prefill_ms": TTFT_MS, "decode_ms": TPOT_MS}
    settings = folder / "mocker.json"
    settings.write_text(json.dumps({"engine": {"max_model_len": CONTEXT, "timing_model": timing}}))
    python = program(NAME, "python")
    hosts = ("TCP_RPC", "TCP_RESPONSE_STREAM", "EVENT_PLANE", "SYSTEM")
    return (
        f"{python} -m dynamo.frontend {PLANES} --http-host 127.0.0.1 --http-port {port}",
        f"{python} -m dynamo.mocker {PLANES} --model-path {shlex.quote(str(SMOLLM2))} "
        f"--model-name smol --extra-engine-args {settings}",
        {"DYN_FILE_KV": str(folder / "discovery")} | {f"DYN_{h}_HOST": "127.0.0.1" for h in hosts},
    )


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    folder, port = tmp_path_factory.mktemp(NAME), free_port()
    front_end, mocker, env = commands(folder, port)
    url = f"http://127.0.0.1:{port}"
    with serving(front_end, folder, port, env), serving(mocker, folder, env=env):
        wait_for(lambda: "smol" in page(f"{url}/v1/models"), 120)
        yield url


def counter(url, name):
    found = re.search(
        rf'^dynamo_frontend_{name}{{model="smol"}} (\S+)', page(f"{url}/metrics"), re.M
    )
    return float(found[1]) if found else 0


@pytest.mark.parametrize("api", APIS)
def test_figures_are_the_mockers(dyno, url, tabulate, api):
    before = counter(url, "output_tokens_total")
    run = tabulate(dyno.run(url, f"{LOAD} --api {api}"))
    check_counts(run)
    check_times(run, added_ms=15)
    ours = sum(r["output_tokens"] for r in run.lines("requests.jsonl"))
    probes = counter(url, "output_tokens_total") - before - ours
    assert 4 <= probes < OUTPUT


def test_it_is_recognised(dyno, url):
    server = dyno.run(url, f"{LOAD} --requests 1").succeeded().result["server"]
    assert (server["engine"], server["context_tokens"]) == ("dynamo", CONTEXT)
    assert server["request"]["fields"]["stream_options"]["continuous_usage_stats"]


def test_its_own_metrics_agree(dyno, url):
    run = dyno.run(url, f"{WORK} --concurrency 4").succeeded()
    side = run.point["server_side"]
    assert side and run.checks == set()
    for count in ("requests", "input_tokens", "output_tokens"):
        assert side[count] == side["wire"][count]
    for time in ("ttft_ms", "e2e_ms"):
        assert side[time]["mean"] == pytest.approx(side["wire"][time]["mean"], rel=0.05)
    assert 1 <= side["running"]["max"] <= 4


def test_a_reply_past_the_context_is_refused(dyno, url):
    # Dynamo would cut it short, with status 200.
    run = dyno.run(url, "--concurrency 1 --requests 1 --lengths 2000:256")
    run.refused(f"context limit of {CONTEXT}")


def test_a_launch_waits_for_a_late_worker_and_stops_both(dyno, tmp_path):
    port = free_port()
    front_end, mocker, env = commands(tmp_path, port)
    variables = [f"{name}={value}" for name, value in environment(tmp_path, env).items()]
    both = shlex.join(["env", "-i", *variables, "sh", "-c", f"{front_end} & sleep 10; {mocker}"])
    run = dyno.run(f"http://127.0.0.1:{port}", f"{LOAD} --stop-timeout 2s -- {both}")
    check_counts(run)
    assert not is_listening(port)
    assert not any(str(tmp_path) in line for line in command_lines())
