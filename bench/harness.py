"""Starts servers and clients on cores of their own, and takes their cost."""

import json
import os
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

RUNS = 5
SERVER_CORE, CLIENT_CORE = min(os.sched_getaffinity(0)), max(os.sched_getaffinity(0))
DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def pinned(core: int, command: str) -> list[str]:
    return ["taskset", "-c", str(core), *command.split()]


@contextmanager
def serving(command: str) -> Iterator[str]:
    """`command` has {port} in it."""
    with socket.create_server(("127.0.0.1", 0)) as placeholder:
        port = placeholder.getsockname()[1]
    words = pinned(SERVER_CORE, command.format(port=port))
    with subprocess.Popen(words, stderr=subprocess.DEVNULL) as server:
        try:
            time.sleep(0.2)
            yield f"http://127.0.0.1:{port}"
        finally:
            server.kill()


@dataclass
class Cost:
    start_unix_s: float
    wall_s: float
    cpu_s: float
    peak_mb: float


def cost(words: list[str], statuses: tuple[int, ...] = (0,)) -> Cost:
    """That of a whole process and its children."""
    with tempfile.TemporaryFile("w+") as output:
        start_unix_s = time.time()
        process = subprocess.Popen(words, stdout=output, stderr=output)
        _, status, usage = os.wait4(process.pid, 0)
        wall_s = time.time() - start_unix_s
        if os.waitstatus_to_exitcode(status) not in statuses:
            output.seek(0)
            sys.exit(f"{output.read()[-2000:]}\nthis failed: {' '.join(words)}")
    return Cost(start_unix_s, wall_s, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1000)


@dataclass
class Run:
    point: dict[str, Any]
    cost: Cost
    first_request_s: float  # from the command


def run(build: Path, url: str, flags: str, statuses: tuple[int, ...] = (0,)) -> Run:
    with tempfile.TemporaryDirectory() as folder:
        command = f"{build}/llmdyno run --url {url} --out {folder} {flags}"
        spent = cost(pinned(CLIENT_CORE, command), statuses)
        result = json.loads(Path(folder, "result.json").read_text())
        with Path(folder, "requests.jsonl").open() as requests:
            first_unix_s = result["start_unix_s"] + json.loads(next(requests))["start_s"]
    return Run(result["points"][0], spent, first_unix_s - spent.start_unix_s)


def verdict(met: bool) -> str:
    return "met" if met else "MISSED"
