"""Several measuring threads, and several URLs."""

import collections

import pytest
from pytest import approx

from support.harness import SMALL, on_the_clock, timing, wait_for
from support.replies import refusal

LOADS = {
    "steady": "--concurrency 7 --requests 35",
    "whole": "--concurrency 7 --requests 30 --window whole",
    "unstreamed": "--concurrency 7 --requests 35 --no-stream",
    "batch": "--batch 7 --rounds 3 --warmup-batch 9",
    "rate": "--rate 200 --requests 60 --warmup 5",
    "capped": "--rate 500 --max-concurrency 3 --requests 40 --warmup 5 --window whole",
    "turns": "--concurrency 5 --turns 3 --think-time 10ms --requests 30",
}


def measured(run):
    lines = [line for line in run.lines("requests.jsonl") if line["stage"] == "measure"]
    return sorted(lines, key=lambda line: line["start_s"])


@pytest.mark.parametrize("load", LOADS)
def test_the_schedule_does_not_depend_on_the_workers(dyno, load):
    url = dyno.sim()
    one, four = (
        dyno.run(url, f"{LOADS[load]} --lengths 20-90:4-12 --workers {n}").succeeded()
        for n in (1, 4)
    )
    assert (one.point["client"]["workers"], four.point["client"]["workers"]) == (1, 4)
    assert one.point["requests"] == four.point["requests"]
    assert one.checks == four.checks
    if load != "turns":
        a, b = (
            sorted((r["input_tokens"], r["output_tokens"]) for r in measured(run))
            for run in (one, four)
        )
        assert a == b
    if "--rate" in LOADS[load]:
        a, b = (
            [r["start_s"] - measured(run)[0]["start_s"] for r in measured(run)]
            for run in (one, four)
        )
        assert a == approx(b, abs=1e-8)
    if load in ("steady", "capped"):
        assert four.point["peak_concurrency"] == one.point["peak_concurrency"]
    if load != "unstreamed":
        assert four.point["itl_ms"]["count"] == sum(r["events"] - 1 for r in measured(four))


@on_the_clock
def test_nor_do_the_figures(dyno):
    url = dyno.sim("--prefill-cost 0 --batch-cost 0 --overhead 20ms")
    one, three = (
        dyno.run(url, f"--concurrency 12 --requests 5x {SMALL} --workers {n}").succeeded().point
        for n in (1, 3)
    )
    with timing():
        assert three["output_tokens_per_s"] == approx(one["output_tokens_per_s"], rel=0.04)
        assert three["e2e_ms"]["p50"] == approx(one["e2e_ms"]["p50"], rel=0.05)


@pytest.mark.long
def test_every_worker_stops_on_overload_and_when_the_server_dies(dyno):
    url = dyno.sim("--slots 1")
    flags = f"--rate 300 --max-concurrency 50 --duration 60s {SMALL} --workers 3"
    overloaded = dyno.run(url, flags).succeeded()
    requests = overloaded.point["requests"]
    assert overloaded.point["ending"] == "overloaded"
    assert requests["sent"] - requests["ok"] == requests["cancelled"] > 50
    running = dyno.start_run(dyno.sim(), f"--concurrency 9 --duration 60s {SMALL} --workers 3")
    server = dyno.started[-2].process
    wait_for(lambda: "measure" in running.read_line())
    server.kill()
    run = running.finish()
    assert run.status == 3 and run.point["ending"] == "server-lost"


@pytest.mark.parametrize("workers", [1, 2])
def test_replicas_share_the_load_and_have_figures_of_their_own(dyno, mock, workers):
    quick, slow = mock(lambda r: r.plain(20, 0)), mock(lambda r: r.plain(100, 0))
    flags = f"--url {slow.url} {SMALL} --workers {workers}"
    run = dyno.run(quick.url, f"{flags} --rate 40 --arrivals constant --requests 20").succeeded()
    first, second = run.point["replicas"]
    assert (first["url"], second["url"]) == (quick.url, slow.url) and "By replica" in dyno(
        f"report {run.folder} --verbose"
    ).stdout
    assert first["requests"] == second["requests"] == {"ok": 10, "failed": 0}
    assert first["output_tokens_per_s"] + second["output_tokens_per_s"] == approx(
        run.point["output_tokens_per_s"]
    )
    closed = dyno.run(quick.url, f"{flags} --concurrency 4 --duration 1s").succeeded()
    rates = [replica["requests_per_s"] for replica in closed.point["replicas"]]
    assert first["ttft_ms"]["min"] >= 20 and second["ttft_ms"]["min"] >= 100
    assert rates[0] > rates[1] > 0 and sum(rates) == approx(closed.point["requests_per_s"])


def test_a_conversation_stays_on_its_replica_and_metrics_add_up(dyno):
    urls = [dyno.sim(), dyno.sim(), dyno.sim()]
    run = dyno.run(
        ",".join(urls), "--concurrency 4 --turns 3 --requests 24 --lengths 64:16"
    ).succeeded()
    assert run.point["cache"]["achieved_share"] > 0.3 and run.checks == set()
    assert run.point["server_side"]["requests"] == len(run.lines("requests.jsonl"))
    assert set(collections.Counter(r["replica"] for r in run.lines("requests.jsonl"))) == {1, 2, 3}


def test_a_failing_replica_is_named_and_another_model_is_refused(dyno, mock):
    good, bad = mock(), mock(lambda request: refusal("no"))
    run = dyno.run(good.url, f"--url {bad.url} --rate 100 --requests 10 {SMALL}")
    assert [replica["requests"]["failed"] for replica in run.point["replicas"]] == [0, 5]
    other = mock(pages={"/v1/models": {"data": [{"id": "other"}]}})
    dyno.run(good.url, f"--url {other.url}").refused("no replicas", "mock, other")
