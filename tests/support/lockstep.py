"""A mock whose own record of its writes is the truth, however busy the machine is."""

import socket
import statistics
import struct
import time
from dataclasses import replace

from pytest import approx

from support.harness import wait_for
from support.mock import Mock

NETLINK_SOCK_DIAG, SOCK_DIAG_BY_FAMILY, NLM_F_REQUEST = 4, 20, 1
RECEIVE_QUEUE_OFFSET = 72  # of idiag_rqueue in the kernel's answer
# For rounding, and for llmdyno's conversion between the kernel's two clocks.
SLACK_S = 0.0005


def unread_bytes(peer):
    """What we sent on this IPv4 loopback connection, and the client has not read yet."""
    (client, client_port), (server, server_port) = peer.getpeername(), peer.getsockname()
    addresses = socket.inet_aton(client), socket.inet_aton(server)
    question = struct.pack("=BBxxi", socket.AF_INET, socket.IPPROTO_TCP, -1)
    question += struct.pack("!HH16s16sIq", client_port, server_port, *addresses, 0, -1)
    header = struct.pack("=IHHII", 16 + len(question), SOCK_DIAG_BY_FAMILY, NLM_F_REQUEST, 0, 0)
    with socket.socket(socket.AF_NETLINK, socket.SOCK_DGRAM, NETLINK_SOCK_DIAG) as kernel:
        kernel.send(header + question)
        answer = kernel.recv(4096)
    if struct.unpack_from("=H", answer, 4)[0] != SOCK_DIAG_BY_FAMILY:
        return 0  # the client has gone
    return struct.unpack_from("=I", answer, RECEIVE_QUEUE_OFFSET)[0]


def in_writes(steps):
    """A step that is due no later than the one before goes out in the same write."""
    writes = []
    for at_ms, data in steps:
        if writes and at_ms <= writes[-1][0]:
            writes[-1][1].append(data)
        else:
            writes.append((at_ms, [data]))
    return writes


def exactly_timed(request, ttft_ms):
    """A plain stream whose usage comes apart, so that every token has a timestamp of its own."""
    case = request.plain(ttft_ms, 2)
    return replace(
        case, steps=[*case.steps[:-2], *((at + 1, data) for at, data in case.steps[-2:])]
    )


class Lockstep(Mock):
    """Writes only once the client has read the write before, and never shortens a gap.

    So a stall can lengthen a reply, but cannot join two writes into one read or into a burst. Each
    request's `spans` has the Unix times just before and just after each step was written.
    """

    def _play(self, peer, request, case):
        head = f"HTTP/1.1 {case.status}\r\nContent-Type: {case.content_type}\r\n"
        peer.sendall(f"{head}Transfer-Encoding: chunked\r\n\r\n".encode())
        writes = in_writes(case.steps)
        last_ms = min(writes[0][0], 1000 * (time.monotonic() - request.arrived))
        for at_ms, parts in writes:
            while unread_bytes(peer) and not self.closed.is_set():
                time.sleep(0.0005)
            time.sleep((at_ms - last_ms) / 1000)
            last_ms = at_ms
            chunks = b"".join(b"%x\r\n%s\r\n" % (len(data), data) for data in parts if data)
            before = time.time()
            peer.sendall(chunks + (b"0\r\n\r\n" if at_ms == writes[-1][0] else b""))
            request.spans += [(before - SLACK_S, time.time() + SLACK_S)] * len(parts)
        request.ended = time.monotonic()
        return True


def spans_of(requests, step):
    """A mock's thread notes a write only after it, and so perhaps after the client has ended."""
    wait_for(lambda: all(request.ended for request in requests))
    return [request.spans[step] for request in requests]


def assert_timed_at(run, requests, **steps):
    """With ttft=2, each request's TTFT ended while the mock was writing step 2 of its reply."""
    lines = run.lines("requests.jsonl")
    for name, step in steps.items():
        times = [line["start_s"] + line[f"{name}_ms"] / 1000 for line in lines]
        befores, afters = zip(*spans_of(requests, step), strict=True)
        # Bounds that hold for each request also hold once all three lists are sorted.
        for before, at_s, after in zip(*map(sorted, (befores, times, afters)), strict=True):
            assert before <= run.result["start_unix_s"] + at_s <= after, name
        measured = [line[f"{name}_ms"] for line in lines if line["stage"] == "measure"]
        assert run.point[f"{name}_ms"]["p50"] == approx(statistics.median(measured)), name


def assert_tpot(run, requests, first, last, tokens):
    """TPOT is the time from step `first` to step `last`, over `tokens`. All must be measured."""
    pairs = list(zip(spans_of(requests, first), spans_of(requests, last), strict=True))
    least_s = statistics.median(end[0] - start[1] for start, end in pairs)
    most_s = statistics.median(end[1] - start[0] for start, end in pairs)
    assert least_s <= run.point["tpot_ms"]["p50"] / 1000 * tokens <= most_s
