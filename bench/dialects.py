"""What a token costs in each streaming dialect, beside chat, and how well it is timed."""

import json
import statistics
from pathlib import Path

from harness import DIRECT, run, serving, verdict
from tables import print_table

CPU_RATIO_TARGET, ERROR_TARGET_MS = 1.2, 1
RUNS = 3
APIS = ("chat", "responses", "messages")
LOAD = "--concurrency 1024 --requests 2x --warmup 0 --window whole --power none"


def once(build: Path, api: str) -> tuple[float, float, float]:
    """CPU per token in µs, and the errors of mean TTFT and TPOT in ms."""
    with serving(f"{build}/referee {{port}} 100 10") as url:
        done = run(build, url, f"--api {api} {LOAD}", (0, 3))
        truth = json.load(DIRECT.open(f"{url}/truth"))
    if done.point["requests"]["failed"]:
        raise SystemExit(f"requests failed: {done.point['findings']}")
    ttft_ms, tpot_ms = (
        abs(done.point[name]["mean"] - truth[name]["mean"]) for name in ("ttft_ms", "tpot_ms")
    )
    return done.cost.cpu_s / truth["tokens"] * 1e6, ttft_ms, tpot_ms


def measure(build: Path) -> bool:
    print(f"1,024 streams of 128 tokens against the referee, in turn; medians of {RUNS}\n")
    rounds = [{api: once(build, api) for api in APIS} for _ in range(RUNS)]
    rows, met = [], True
    for api in APIS:
        cpu_us, ttft_ms, tpot_ms = map(
            statistics.median, zip(*(r[api] for r in rounds), strict=True)
        )
        ratio = statistics.median(r[api][0] / r["chat"][0] for r in rounds)
        met &= ratio <= CPU_RATIO_TARGET and max(ttft_ms, tpot_ms) <= ERROR_TARGET_MS
        rows.append([api, f"{cpu_us:.2f}", f"{ratio:.2f}", f"{ttft_ms:.4f}", f"{tpot_ms:.4f}"])
    print_table(["API", "CPU per token, µs", "Over chat's", "TTFT error, ms", "TPOT error"], rows)
    print(
        f"At most {CPU_RATIO_TARGET} times chat's, and within {ERROR_TARGET_MS} ms {verdict(met)}\n"
    )
    return met
