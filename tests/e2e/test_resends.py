"""Connections that a server closes or resets between requests."""

import contextlib
import socket
import struct
import time

import pytest

from support.harness import SMALL
from support.mock import Mock


class SlowToClose(Mock):
    """Closes the connection `delay_s` after each generation, without reading from it."""

    def __init__(self, delay_s, after_probes):
        self.delay_s, self.after_probes = delay_s, after_probes
        super().__init__(lambda request: request.plain(1, 0))

    def _play(self, peer, request, case):
        keeps = super()._play(peer, request, case)
        closes = request.is_load or (self.after_probes and request.generates)
        time.sleep(self.delay_s if closes else 0)
        return keeps and not closes


@pytest.mark.parametrize("delay_ms", [5, 25, 100])
def test_a_connection_closed_after_each_reply_loses_nothing(dyno, delay_ms):
    with contextlib.closing(SlowToClose(delay_ms / 1000, after_probes=True)) as server:
        run = dyno.run(
            server.url, f"--concurrency 4 --requests 200 --start together {SMALL}"
        ).succeeded()
    assert run.point["requests"]["ok"] == 200
    assert [line["outcome"] for line in run.lines("requests.jsonl")] == ["ok"] * len(server.loaded)


@pytest.mark.parametrize("delay_ms", [5, 100])
def test_a_server_that_begins_to_close_under_load_costs_one_request_per_stream(dyno, delay_ms):
    with contextlib.closing(SlowToClose(delay_ms / 1000, after_probes=False)) as server:
        flags = f"--concurrency 4 --requests 60 --warmup 0 --window whole {SMALL}"
        lines = dyno.run(server.url, flags).lines("requests.jsonl")
    assert 0 < sum(line["resent"] or line["outcome"] != "ok" for line in lines) <= 8
    assert sum(line["outcome"] == "ok" for line in lines) == len(server.loaded)


class ResetsTheSecond(Mock):
    def _play(self, peer, request, case):
        if not request.is_load or request.number != 1:
            return super()._play(peer, request, case)
        time.sleep(0.3)
        peer.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        peer.close()
        return False


def test_a_reset_of_the_first_request_on_a_used_connection_is_a_failure(dyno):
    with contextlib.closing(ResetsTheSecond(lambda request: request.plain(1, 0))) as server:
        flags = f"--concurrency 1 --requests 4 --warmup 0 --window whole {SMALL}"
        point = dyno.run(server.url, flags).point
    assert (point["requests"]["ok"], point["requests"]["failed"]) == (3, 1)
    assert len(server.loaded) == 4
