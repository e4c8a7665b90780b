"""A server that stops answering part-way through a run."""

import signal
import threading

import pytest

from support.harness import SMALL, wait_for

ANSWERED = 30


@pytest.fixture
def stalling(mock):
    goes_on, stalled = threading.Event(), threading.Event()

    def answer(request):
        if request.is_load and request.number >= ANSWERED:
            stalled.set()
        if stalled.is_set() and request.generates:
            goes_on.wait()
        return request.plain(5, 1) if request.is_load else None

    yield mock(everything=answer)
    goes_on.set()


def test_the_budget_bounds_the_wait_for_a_backlog(dyno, stalling):
    run = dyno.run(stalling.url, f"--concurrency 1,2 --duration 1h --budget 8s {SMALL}")
    assert [point["ending"] for point in run.points] == ["out-of-time"]
    assert len(stalling.loaded) == ANSWERED + 1


def test_ctrl_c_says_how_to_go_on(dyno, stalling):
    running = dyno.start_run(stalling.url, f"--concurrency 1 --requests 60 {SMALL}")
    wait_for(lambda: len(stalling.loaded) > ANSWERED)
    running.process.send_signal(signal.SIGINT)
    run = running.finish()
    assert run.stderr.count(f"llmdyno run --resume {run.folder}") == 1
