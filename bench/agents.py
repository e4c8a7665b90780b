"""What replaying coding agents costs: CPU beside AIPerf, memory, start-up and timing error."""

import json
import random
import signal
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterable
from pathlib import Path

from clients import Aiperf, Llmdyno
from harness import DIRECT, Run, run, server_process, serving, verdict
from install import Unavailable
from shapes import Shape
from tables import number, print_table
from trial import Failed, Served, make_certificate, run_once

CPU_SHARE_TARGET, MEMORY_TARGET_MB, START_TARGET_S, TTFT_ERROR_TARGET_MS = 0.1, 150, 2, 0.05
BLOCK_TOKENS, TURNS = 64, 32
# A session's 32 prompts grow from about 72,000 tokens to 128,000, so 96% of them is reusable.
FIRST_TOKENS, ADDED_TOKENS, REPLY_TOKENS = 72_000, 1800, 218
ONCE = "--api chat --warmup 0 --window whole --power none --metrics-url none"


def write_sessions(folder: Path, count: int, first: int, added: int, reply: int) -> None:
    """Adds sessions with no pauses to the folder. `first` and `added` are mean numbers of tokens."""
    folder.mkdir(exist_ok=True)
    draw = random.Random(1)
    for session in range(count):
        name, tokens = f"{first}-{session:04}", round(first * draw.uniform(0.9, 1.1))
        ids: list[str] = []
        turns = []
        for turn in range(TURNS):
            ids += map(str, range(len(ids) + 1, tokens // BLOCK_TOKENS + 1))
            turns.append(
                f'{{"t":{turn},"type":"s","model":"referee","in":{tokens},"out":{reply},'
                f'"api_time":1,"hash_ids":[{",".join(ids)}]}}'
            )
            tokens += round(added * draw.uniform(0.5, 1.5))
        (folder / f"{name}.json").write_text(
            f'{{"id":"{name}","models":["referee"],"block_size":{BLOCK_TOKENS},'
            f'"hash_id_scope":"local","requests":[{",".join(turns)}]}}'
        )


def served(url: str, tokens: int) -> list[Served]:
    rows = [Served(*row) for row in json.load(DIRECT.open(f"{url}/requests"))]
    return [row for row in rows if row.tokens == tokens]


def require_success(done: Run) -> None:
    if done.point["requests"]["failed"]:
        sys.exit(f"requests failed: {done.point['findings']}")


def cpu(build: Path, folder: Path, names: list[str]) -> bool:
    sessions = 8
    write_sessions(folder / "few", sessions, FIRST_TOKENS, ADDED_TOKENS, REPLY_TOKENS)
    shape = Shape(
        "agents",
        sessions,
        sessions * TURNS,
        output_tokens=REPLY_TOKENS,
        ttft_ms=50,
        gap_ms=2,
        chat=True,
        unit="request",
        sessions=str(folder / "few"),
        limit_s=200,
    )
    print(
        f"{sessions} sessions of {TURNS} requests, about 100,000 tokens in and {REPLY_TOKENS} out\n"
    )
    certificate, figures = make_certificate(folder), {}
    for client in (kind(build) for kind in (Llmdyno, Aiperf) if kind.name in names):
        try:
            client.prepare()
            figures[client.name] = run_once(client, shape, certificate, detailed=False).figures
        except (Failed, Unavailable) as reason:
            print(f"{client.name}: {reason}\n")
    columns = {
        "cpu_us": "CPU per request, µs",
        "load_cpu_us": "Without start-up",
        "peak_mb": "Peak MB",
        "first_request_ms": "First request, ms",
    }
    rows = [[name, *(number(own[key]) for key in columns)] for name, own in figures.items()]
    print_table(["Client", *columns.values()], rows)
    if len(figures) < 2:
        return len(figures) == len({Llmdyno.name, Aiperf.name} & set(names))
    whole, load = (figures["llmdyno"][k] / figures["aiperf"][k] for k in ("cpu_us", "load_cpu_us"))
    met = max(whole, load) <= CPU_SHARE_TARGET
    print(f"llmdyno takes {whole:.1%} of AIPerf's CPU, and {load:.1%} without start-up;", end=" ")
    print(f"at most {CPU_SHARE_TARGET:.0%} {verdict(met)}\n")
    return met


def stall_at_first_request(referee: subprocess.Popen[bytes]) -> None:
    assert referee.stdout
    if referee.stdout.readline():
        referee.send_signal(signal.SIGSTOP)
        time.sleep(3)
        referee.send_signal(signal.SIGCONT)


def crowd(build: Path, folder: Path) -> bool:
    """The referee stops reading at the first request, so that all the others wait half written."""
    sessions, reply = 1000, 16
    write_sessions(folder / "many", sessions, FIRST_TOKENS, ADDED_TOKENS, reply)
    size_mb = sum(path.stat().st_size for path in (folder / "many").iterdir()) / 1e6
    flags = f"--sessions {folder}/many --concurrency {sessions} --requests {4 * sessions} {ONCE}"
    with server_process(f"{build}/referee -n -a {reply} {{port}} 100 10") as (port, referee):
        threading.Thread(target=stall_at_first_request, args=(referee,), daemon=True).start()
        url = f"http://127.0.0.1:{port}"
        done = run(build, url, flags, (0, 3))
        first_unix_s = min(request.received_ns for request in served(url, reply)) / 1e9
        ready_unix_s = json.load(DIRECT.open(f"{url}/truth"))["first_request_unix_s"]
    require_success(done)
    start_s, peak_mb = first_unix_s - ready_unix_s, done.cost.peak_mb
    print(f"{sessions:,} live sessions, from {size_mb:.0f} MB of traces\n")
    print_table(
        ["Peak MB", "First request after the first probe, s", "After the command, s"],
        [[number(x) for x in (peak_mb, start_s, first_unix_s - done.cost.start_unix_s)]],
    )
    small, quick = peak_mb < MEMORY_TARGET_MB, start_s < START_TARGET_S
    print(f"Under {MEMORY_TARGET_MB} MB {verdict(small)}; in {START_TARGET_S} s {verdict(quick)}\n")
    return small and quick


def ttft_errors_ms(build: Path, flags: str, replies: Iterable[int]) -> list[float | None]:
    """Of the mean, for the requests with each length of reply."""
    with serving(f"{build}/referee {{port}} 100 10") as url:
        done = run(build, url, f"{flags} {ONCE}", (0, 3))
        require_success(done)
        errors: list[float | None] = []
        for tokens in replies:
            said = [line["ttft_ms"] for line in done.requests if line["output_tokens"] == tokens]
            true = [request.ttft_ms for request in served(url, tokens)]
            errors.append(abs(statistics.fmean(said) - statistics.fmean(true)) if said else None)
    return errors


def neighbours(build: Path, folder: Path) -> bool:
    """A reply's length tells the short prompts from the long."""
    streams, short_reply, long_reply = 64, 16, 17
    print(f"{streams} sessions of short prompts, beside sessions of million-token prompts\n")
    write_sessions(folder / "mixed", streams, 256, 64, short_reply)
    rows = []
    for long_ones in (0, 8):
        write_sessions(folder / "mixed", long_ones, 1_000_000, 128, long_reply)
        flags = f"--sessions {folder}/mixed --concurrency {streams + long_ones}"
        errors_ms = ttft_errors_ms(build, flags, (short_reply, long_reply))
        rows.append([str(long_ones), *map(number, errors_ms)])
    print_table(["Long sessions", "Error of the others' mean TTFT, ms", "Of their own"], rows)
    met = errors_ms[0] is not None and errors_ms[0] < TTFT_ERROR_TARGET_MS
    print(f"Under {TTFT_ERROR_TARGET_MS} ms {verdict(met)}\n")
    return met


def agents(build: Path, clients: list[str]) -> bool:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        return all([cpu(build, folder, clients), crowd(build, folder), neighbours(build, folder)])
