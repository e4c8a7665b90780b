"""Measures llmdyno's own error and cost. usage: run.py BUILD_FOLDER [accuracy|window]"""

import json
import os
import socket
import statistics
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

RUNS = 5
TTFT_ERROR_TARGET_MS, CPU_TARGET_US, THROUGHPUT_ERROR_TARGET = 0.05, 5.0, 0.01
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


def run(build: Path, url: str, flags: str) -> tuple[dict[str, Any], float]:
    """The run's one point, and the CPU seconds of the whole process."""
    with tempfile.TemporaryDirectory() as folder:
        command = pinned(CLIENT_CORE, f"{build}/llmdyno run --url {url} --out {folder} {flags}")
        quiet = subprocess.DEVNULL
        client = subprocess.Popen(command, stdout=quiet, stderr=quiet)
        usage = os.wait4(client.pid, 0)[2]
        point = json.loads(Path(folder, "result.json").read_text())["points"][0]
    return point, usage.ru_utime + usage.ru_stime


def verdict(met: bool) -> str:
    return "met" if met else "MISSED"


def accuracy(build: Path) -> bool:
    print(f"Against the referee, first token after 100 ms, then one every 10 ms; medians of {RUNS}")
    print("streams  mean TTFT error  p99 TTFT error  mean TPOT error  CPU a token")
    for streams in 64, 1024:
        rows = []
        for _ in range(RUNS):
            with serving(f"{build}/referee {{port}} 100 10") as url:
                # The truth takes in the few probes too, which do not move a mean of thousands.
                point, cpu_s = run(
                    build, url, f"--concurrency {streams} --requests 5x --warmup 0 --window whole"
                )
                truth = json.load(DIRECT.open(f"{url}/truth"))
            if point["requests"]["failed"] or truth["peak_in_flight"] != streams:
                sys.exit(f"the run did not hold {streams} streams: {point['findings']}")
            figures = ("ttft_ms", "mean"), ("ttft_ms", "p99"), ("tpot_ms", "mean")
            errors_ms = [abs(point[name][stat] - truth[name][stat]) for name, stat in figures]
            rows.append([*errors_ms, cpu_s / truth["tokens"] * 1e6])
        mean_ms, p99_ms, tpot_ms, cpu_us = map(statistics.median, zip(*rows, strict=True))
        print(
            f"{streams:7} {mean_ms:13.4f} ms {p99_ms:12.4f} ms {tpot_ms:13.4f} ms {cpu_us:9.2f} us"
        )
    exact, cheap = mean_ms <= TTFT_ERROR_TARGET_MS, cpu_us <= CPU_TARGET_US
    print(
        f"At 1,024 streams: within {TTFT_ERROR_TARGET_MS} ms {verdict(exact)}; "
        f"at most {CPU_TARGET_US} us {verdict(cheap)}\n"
    )
    return exact and cheap


def window(build: Path) -> bool:
    sim = f"{build}/llmdyno sim --port {{port}} --load-time 0 --noise 0"
    bare = f"{sim} --overhead 0 --batch-cost 0"

    def speed(server: str, requests: str) -> float:
        with serving(server) as url:
            point, _ = run(build, url, f"--concurrency 32 --requests {requests} --lengths 256:32")
        return float(point["output_tokens_per_s"])

    cases = {
        "in lock-step": (f"{build}/referee {{port}} 500 0", 32 * 32 / 0.5),
        "staggered": (f"{bare} --step-cost 0 --prefill-chunk 256", 32 / (256 * 40e-6)),
        "queued": (f"{bare} --prefill-cost 0 --step-cost 10ms --slots 8", 8 / 0.010),
        # No formula gives these, so the truth is a run so long that its edges cannot matter.
        "in clusters": (sim, speed(sim, "100x")),
        "25 slots": (f"{sim} --slots 25", speed(f"{sim} --slots 25", "100x")),
    }
    print("Steady throughput of 32 streams on servers of known speed (simulated)")
    print("streams are   true tok/s  error at 2x  error at 10x")
    worst = 0.0
    for name, (server, true_per_s) in cases.items():
        errors = [speed(server, requests) / true_per_s - 1 for requests in ("2x", "10x")]
        print(f"{name:12}  {true_per_s:10.1f}  {errors[0]:+11.2%}  {errors[1]:+12.2%}")
        worst = max(worst, *map(abs, errors))
    met = worst <= THROUGHPUT_ERROR_TARGET
    print(f"Within {THROUGHPUT_ERROR_TARGET:.0%}: {verdict(met)}\n")
    return met


BENCHMARKS = {"accuracy": accuracy, "window": window}

if __name__ == "__main__":
    if len(sys.argv) < 2 or not set(sys.argv[2:]) <= set(BENCHMARKS):
        sys.exit(__doc__)
    sys.exit(not all([BENCHMARKS[name](Path(sys.argv[1])) for name in sys.argv[2:] or BENCHMARKS]))
