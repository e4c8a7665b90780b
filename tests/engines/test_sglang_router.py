"""SGLang's router, in front of mocks that keep time, and of the simulated engine."""

import contextlib
import json

import pytest
from programs import (
    APIS,
    LOAD,
    WORK,
    check_counts,
    check_times,
    on_time,
    page,
    pinned,
    program,
    serving,
)

from support.harness import free_port, wait_for
from support.replies import Case, tokens

NAME = "sglang-router"


def version():
    return pinned(NAME, "sglang-router")


@pytest.fixture
def route_to(tmp_path):
    def route_to(*workers):
        port = free_port(and_next=1)
        command = (
            f"{program(NAME, 'python')} -m sglang_router.launch_router --policy round_robin "
            f"--host 127.0.0.1 --port {port} --worker-urls {' '.join(workers)} "
            f"--prometheus-host 127.0.0.1 --prometheus-port {port + 1}"
        )
        stack.enter_context(serving(command, tmp_path, port))
        url = f"http://127.0.0.1:{port}"
        wait_for(lambda: json.loads(page(f"{url}/workers"))["total"] == len(workers))
        return url

    with contextlib.ExitStack() as stack:
        yield route_to


@pytest.mark.parametrize("api", APIS)
def test_figures_are_the_mocks(dyno, mock, route_to, tabulate, api):
    worker = mock(on_time)
    run = tabulate(dyno.run(route_to(worker.url), f"{LOAD} --api {api}"))
    check_counts(run)
    check_times(run, added_ms=15)
    assert len(worker.loaded) == len(run.lines("requests.jsonl"))
    assert all(request.body["ignore_eos"] for request in worker.loaded)


def test_its_workers_metrics_add_up(dyno, route_to):
    workers = [dyno.sim(), dyno.sim()]
    pages = ",".join(f"{worker}/metrics" for worker in workers)
    run = dyno.run(route_to(*workers), f"{WORK} --concurrency 4 --metrics-url {pages}")
    check_counts(run)
    side = run.point["server_side"]
    for count in ("requests", "input_tokens", "output_tokens"):
        assert side[count] == side["wire"][count]


def test_a_stream_cut_behind_it_is_a_failure(dyno, mock, route_to):
    def cut_short(request):
        if request.number == 3:
            return Case("cut", request.api, tokens(request.api, 5, finish=None), then="reset")

    run = dyno.run(route_to(mock(cut_short).url), f"{LOAD} --warmup 0")
    assert (run.status, run.point["requests"]["failed"]) == (3, 1)


def test_a_workers_refusal_is_passed_on(dyno, route_to):
    run = dyno.run(route_to(dyno.sim("--context-tokens 2048")), "--lengths 3000:16")
    run.refused("simulated context limit")
