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


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as placeholder:
        return int(placeholder.getsockname()[1])


@contextmanager
def server_process(command: str) -> Iterator[tuple[int, subprocess.Popen[bytes]]]:
    """`command` has {port} in it. Gives the port and the process."""
    port = free_port()
    words = pinned(SERVER_CORE, command.format(port=port))
    with subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as server:
        try:
            time.sleep(0.2)
            yield port, server
        finally:
            server.kill()


@contextmanager
def serving(command: str) -> Iterator[str]:
    with server_process(command) as (port, _):
        yield f"http://127.0.0.1:{port}"


@dataclass
class Cost:
    """What meter.c reports of a command."""

    status: int
    start_unix_s: float
    wall_s: float
    cpu_s: float  # of all its processes
    peak_mb: float  # of the largest


def cost(build: Path, words: list[str], statuses: tuple[int, ...] = (0,)) -> Cost:
    with tempfile.TemporaryFile("w+") as output:
        command = ["taskset", "-c", str(CLIENT_CORE), f"{build}/meter", *words]
        report = subprocess.run(command, stdout=subprocess.PIPE, stderr=output, check=True)
        spent = Cost(**json.loads(report.stdout))
        if spent.status not in statuses:
            output.seek(0)
            sys.exit(f"{output.read()[-2000:]}\nthis failed: {' '.join(words)}")
    return spent


@dataclass
class Run:
    result: dict[str, Any]
    requests: list[dict[str, Any]]
    cost: Cost

    @property
    def point(self) -> Any:
        return self.result["points"][0]

    @property
    def first_start_s(self) -> float:
        """On the result's own clock."""
        return float(min(request["start_s"] for request in self.requests))

    @property
    def first_request_s(self) -> float:
        """From the command."""
        return float(self.result["start_unix_s"] + self.first_start_s - self.cost.start_unix_s)


def run(build: Path, url: str, flags: str, statuses: tuple[int, ...] = (0,)) -> Run:
    with tempfile.TemporaryDirectory() as folder:
        command = f"{build}/llmdyno run --url {url} --out {folder} {flags}"
        spent = cost(build, command.split(), statuses)
        result = json.loads(Path(folder, "result.json").read_text())
        with Path(folder, "requests.jsonl").open() as lines:
            requests = [json.loads(line) for line in lines]
    return Run(result, requests, spent)


def verdict(met: bool) -> str:
    return "met" if met else "MISSED"
