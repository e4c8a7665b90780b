"""How often `llmdyno history` is right on simulated runs, and how fast it reads real ones.

usage: history.py LLMDYNO rates [TRIALS [RUNS...]]
       history.py LLMDYNO speed RUN_FOLDER
"""

import json
import random
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

NOISE = 0.03
# A change that comes at once in the middle, one that is spread evenly, and the noise's correlation.
SHAPES: dict[str, tuple[float, float, float]] = {
    "flat": (0, 0, 0),
    "step": (0.1, 0, 0),
    "creep": (0, 0.15, 0),
    "lasting luck": (0, 0, 0.5),
}
LATENCIES = ("ttft_ms", "tpot_ms", "e2e_ms")
STATISTICS = ("mean", "p50", "p99")


def save(folder: Path, night: int, result: dict[str, Any]) -> None:
    result |= {"start_unix_s": 1.8e9 + 86400 * night, "labels": {"night": str(night)}}
    (folder / str(night)).mkdir(exist_ok=True)
    (folder / str(night) / "result.json").write_text(
        json.dumps(result, indent=result.get("host") and 2)
    )


def simulate(
    folder: Path, runs: int, loads: int, shape: tuple[float, float, float], rng: random.Random
) -> None:
    """Ten figures per load. With one load they share their noise, which makes a step hardest to
    find. With more, each has its own, which makes false alarms likeliest."""
    step, creep, correlation = shape
    luck: dict[tuple[object, ...], float] = {}

    def noisy(*key: object) -> float:
        if loads == 1 and len(key) > 1:
            return 100 / (1 + NOISE * luck[key[:1]])
        earlier = luck[key] if key in luck else rng.gauss(0, 1)
        luck[key] = correlation * earlier + (1 - correlation**2) ** 0.5 * rng.gauss(0, 1)
        return 100 * (1 + NOISE * luck[key])

    for night in range(runs):
        slowness = (1 + step * (night >= runs // 2)) * (1 + creep * night / (runs - 1))
        points = [
            {
                "label": f"concurrency={load}",
                "requests": {"ok": 500},
                "output_tokens_per_s": noisy(load) / slowness,
            }
            | {key: {s: noisy(load, key, s) * slowness for s in STATISTICS} for key in LATENCIES}
            for load in range(loads)
        ]
        save(
            folder,
            night,
            {"format": 1, "status": "complete", "plan": {}, "workload": {}, "points": points},
        )


def rates(program: str, trials: str = "200", *lengths: str) -> None:
    for runs in map(int, lengths or (10, 30, 100, 1000)):
        count = max(int(trials) // (1 if runs < 1000 else 5), 1)
        for loads in 1, 4:
            for name, shape in SHAPES.items():
                found = dict.fromkeys(["step", "placed", "creep", "either", "unusual"], 0)
                with tempfile.TemporaryDirectory() as folder:
                    for trial in range(count):
                        simulate(
                            Path(folder),
                            runs,
                            loads,
                            shape,
                            random.Random(f"{runs} {loads} {trial}"),
                        )
                        events = json.loads(
                            subprocess.check_output([program, "history", folder, "--json"])
                        )["events"]
                        kinds = {event["kind"] for event in events}
                        for kind in kinds:
                            found[kind] += 1
                        found["either"] += bool(kinds - {"unusual"})
                        steps = [event for event in events if event["kind"] == "step"]
                        main = max(steps, key=lambda event: len(event["figures"]), default=None)
                        found["placed"] += main is not None and abs(main["first"] - runs // 2) <= 1
                shares = ", ".join(f"{kind} {100 * n / count:.1f}%" for kind, n in found.items())
                print(f"{runs} runs, {loads} loads, {name}, {count} trials: {shares}", flush=True)


def cpu_s() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def speed(program: str, run: str) -> None:
    """1,000 copies of the run, with noise on every figure that is followed."""
    text, rng = (Path(run) / "result.json").read_text(), random.Random(1)
    with tempfile.TemporaryDirectory() as folder:
        for night in range(1000):
            result = json.loads(text)
            for point in result["points"]:
                slowness = (1.1 if night >= 600 else 1) * rng.gauss(1, NOISE)
                point["output_tokens_per_s"] /= slowness
                for key in LATENCIES:
                    point[key] |= {s: point[key][s] * slowness for s in STATISTICS}
            save(Path(folder), night, result)
        for form in "table", "csv", "json", "html":
            times = []
            for _ in range(3):
                start, cpu = time.monotonic(), cpu_s()
                subprocess.run(
                    [program, "history", folder, "--format", form],
                    check=True,
                    stdout=subprocess.DEVNULL,
                )
                times.append((time.monotonic() - start, cpu_s() - cpu))
            wall, cpu = (sorted(column)[1] for column in zip(*times, strict=True))
            size = f"{len(text) // 1000} kB each"
            print(f"{size}, {form}: {wall:.2f} s, with {cpu:.2f} s of CPU (medians of 3)")


if __name__ == "__main__":
    if len(sys.argv) < 3 or sys.argv[2] not in ("rates", "speed"):
        sys.exit(__doc__)
    if sys.argv[2] == "rates":
        rates(sys.argv[1], *sys.argv[3:])
    else:
        speed(sys.argv[1], *sys.argv[3:])
