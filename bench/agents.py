"""What replaying coding agents costs: CPU beside AIPerf, memory, start-up and timing error."""

import argparse
import json
import random
import signal
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

from clients import Aiperf, Llmdyno
from harness import DIRECT, Run, free_port, run, server_process, serving, verdict
from install import Unavailable
from shapes import Shape
from tables import number, print_table
from trial import Failed, Served, make_certificate, run_once

CPU_SHARE_TARGET, MEMORY_TARGET_MB, START_TARGET_S, TTFT_ERROR_TARGET_MS = 0.1, 150, 2, 0.05
BLOCK_TOKENS, TURNS = 64, 32
# A session's 32 prompts grow from about 72,000 tokens to 128,000, so 96% of them is reusable.
FIRST_TOKENS, ADDED_TOKENS, REPLY_TOKENS = 72_000, 1800, 218
CROWD, SHORT_REPLY = 1000, 16
ONCE = "--api chat --warmup 0 --window whole --power none --metrics-url none"


def write_sessions(folder: Path, count: int, first: int, added: int, reply: int) -> None:
    """Adds sessions with no pauses to the folder. `first` and `added` are means, in tokens."""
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


def peak_mb(build: Path, work: str, certificate: Path | None = None) -> float:
    """The referee stops reading at the first request, so that all the others wait half written."""
    flags = f"{work} --concurrency {CROWD} --requests 2x {ONCE}"
    scheme, command = "http", f"{build}/referee -n -a {SHORT_REPLY}"
    if certificate:
        scheme, command = "https", f"{command} -t {certificate.with_suffix('.pem')}"
        flags += f" --ca-file {certificate}"
    with server_process(f"{command} {{port}} 100 10") as (port, referee):
        threading.Thread(target=stall_at_first_request, args=(referee,), daemon=True).start()
        done = run(build, f"{scheme}://127.0.0.1:{port}", flags, (0, 3))
    require_success(done)
    first_end_s = min(line["start_s"] + line["done_ms"] / 1e3 for line in done.requests)
    if (live := sum(line["start_s"] < first_end_s for line in done.requests)) < CROWD:
        sys.exit(f"only {live} requests were under way at once: {flags}")
    return done.cost.peak_mb


def first_request_s(build: Path, work: str) -> tuple[float, float]:
    """From the server being ready: one that is so before the command, and one that it launches."""
    flags = f"{work} --concurrency 8 --requests 8 {ONCE}"
    referee = f"{build}/referee {{port}} 100 10"
    with serving(referee) as url:
        attached = run(build, url, flags, (0, 3))
    port = free_port()
    launched = run(
        build, f"http://127.0.0.1:{port}", f"{flags} -- {referee.format(port=port)}", (0, 3)
    )
    require_success(attached)
    require_success(launched)
    # The referee listens as soon as it starts.
    launch_s = launched.result["launches"][0]["start_s"]
    return attached.first_request_s, launched.first_start_s - launch_s


def crowd(build: Path, folder: Path, traces: Path | None) -> bool:
    write_sessions(folder / "many", CROWD, 100_000, ADDED_TOKENS, SHORT_REPLY)
    works = {
        f"--turns {TURNS}": f"--turns {TURNS} --first-turn-tokens 100000 "
        f"--input-tokens {ADDED_TOKENS}"
    }
    for name, path in (("generated", folder / "many"), ("given", traces)):
        if path:
            size_mb = sum(file.stat().st_size for file in path.rglob("*")) / 1e6
            works[f"{size_mb:.0f} MB of {name} traces"] = f"--sessions {path} --max-pause 0s"
    certificate, rows = make_certificate(folder), {}
    for name, source in works.items():
        work = f"{source} --output-tokens {SHORT_REPLY}"
        memory_mb = peak_mb(build, work), peak_mb(build, work, certificate)
        rows[name] = memory_mb, first_request_s(build, work)
    print(f"Memory with {CROWD:,} live sessions, and the time from a ready server to the load\n")
    print_table(
        ["Sessions", "Peak MB", "With TLS", "First request, attached, s", "Launched, s"],
        [[name, *map(number, mb + seconds)] for name, (mb, seconds) in rows.items()],
    )
    small = all(max(mb) < MEMORY_TARGET_MB for mb, _ in rows.values())
    quick = all(max(seconds) < START_TARGET_S for _, seconds in rows.values())
    print(f"Under {MEMORY_TARGET_MB} MB {verdict(small)}; in {START_TARGET_S} s {verdict(quick)}\n")
    return small and quick


def mean_of(done: Run, field: str, tokens: int) -> float:
    """Over the requests whose replies have that length."""
    return statistics.fmean(r[field] for r in done.requests if r["output_tokens"] == tokens)


def ttft_error_ms(done: Run, url: str, tokens: int) -> float:
    true_ms = statistics.fmean(request.ttft_ms for request in served(url, tokens))
    return abs(mean_of(done, "ttft_ms", tokens) - true_ms)


def neighbours(build: Path, folder: Path) -> bool:
    """A reply's length tells the short prompts from the long. Tokens are 1 ms apart, since a stall
    shorter than their gap would not move the kernel's timestamps."""
    streams, long_reply = 64, SHORT_REPLY + 1
    print(f"{streams} sessions of short prompts, beside sessions of million-token prompts\n")
    write_sessions(folder / "mixed", streams, 256, 64, SHORT_REPLY)
    rows = []
    for long_ones in (0, 8):
        write_sessions(folder / "mixed", long_ones, 1_000_000, 128, long_reply)
        flags = f"--sessions {folder}/mixed --concurrency {streams + long_ones}"
        with serving(f"{build}/referee {{port}} 100 1") as url:
            done = run(build, url, f"{flags} {ONCE}", (0, 3))
            require_success(done)
            error_ms = ttft_error_ms(done, url, SHORT_REPLY)
            own_ms = ttft_error_ms(done, url, long_reply) if long_ones else None
        figures = error_ms, mean_of(done, "lag_ms", SHORT_REPLY), own_ms
        rows.append([str(long_ones), *map(number, figures)])
    print_table(
        ["Long sessions", "Error of the others' mean TTFT, ms", "Their lag", "Long ones' error"],
        rows,
    )
    met = error_ms < TTFT_ERROR_TARGET_MS
    print(f"Under {TTFT_ERROR_TARGET_MS} ms {verdict(met)}\n")
    return met


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument_group("agents").add_argument(
        "--traces", type=Path, metavar="DIR", help="also take memory and start-up on these sessions"
    )


def measure(build: Path, options: argparse.Namespace) -> bool:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        cheap = cpu(build, folder, options.clients)
        return all([cheap, crowd(build, folder, options.traces), neighbours(build, folder)])
