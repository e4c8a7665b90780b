"""Runs one client on one shape, and holds what it says against the referee's record."""

import json
import math
import os
import select
import ssl
import statistics
import subprocess
import tempfile
import time
import urllib.request
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import install
from clients import Claim, Client, Job
from family import Family
from harness import CLIENT_CORE, Cost, server_process
from shapes import Shape

CPU_INTERVAL_S, MEMORY_INTERVAL_S = 0.002, 1


class Failed(Exception):
    """The run gives no figures, for the reason given."""


class Expired(Failed):
    pass


@dataclass
class Outcome:
    figures: dict[str, float] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    hopeless: bool = False  # as a first run, not worth repeating


class Served(NamedTuple):
    """The referee's record of a request."""

    connected_ns: int
    received_ns: int
    first_ns: int
    last_ns: int
    tokens: int

    @property
    def ttft_ms(self) -> float:
        return (self.first_ns - self.received_ns) / 1e6

    @property
    def tpot_ms(self) -> float:
        return (self.last_ns - self.first_ns) / 1e6 / (self.tokens - 1)


@dataclass
class Watched:
    cost: Cost
    family: Family
    first_request_unix_s: float | None
    expired: bool


def make_certificate(folder: Path) -> Path:
    """The key is beside it, in a file that ends in .pem and holds both."""
    certificate, both = folder / "referee.crt", folder / "referee.pem"
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1 "
    command += "-subj /CN=referee -addext subjectAltName=IP:127.0.0.1 "
    command += f"-keyout {both} -out {certificate}"
    subprocess.run(command.split(), check=True, capture_output=True)
    both.write_text(both.read_text() + certificate.read_text())
    return certificate


def variables(client: Client, job: Job) -> dict[str, str]:
    """Few are inherited: a proxy, a key or PYTHONDONTWRITEBYTECODE would change the work."""
    kept = {name: os.environ[name] for name in ("PATH", "HOME", "LANG") if name in os.environ}
    own = {
        "TMPDIR": str(job.folder),
        "SSL_CERT_FILE": str(job.certificate),  # which spares it loading the system's many
        "HF_HUB_OFFLINE": "1",
        "HF_ENDPOINT": job.url,  # so that even a client that is not offline stays on loopback
    }
    return kept | own | install.PRIVATE | client.variables


def watch(client: Client, job: Job, referee: subprocess.Popen[bytes]) -> Watched:
    """CPU is sampled only until the load starts, so that sampling does not disturb the load."""
    words = ["taskset", "-c", str(CLIENT_CORE), f"{client.build}/meter", *client.command(job)]
    family, first_unix_s, expired = Family(), None, False
    with (
        (job.folder / "output").open("w") as output,
        subprocess.Popen(
            words,
            cwd=job.folder,
            env=variables(client, job),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=output,
        ) as meter,
    ):
        assert meter.stdout and referee.stdout
        deadline_s, memory_due_s = time.monotonic() + job.shape.limit_s, 0.0
        try:
            while not expired and not (first_unix_s and job.shape.start_only):
                if first_unix_s:
                    ready = select.select([meter.stdout], [], [], MEMORY_INTERVAL_S)[0]
                else:
                    ready = select.select([meter.stdout, referee.stdout], [], [], CPU_INTERVAL_S)[0]
                family.find_members(meter.pid)
                family.sample_cpu()
                if referee.stdout in ready:
                    first_unix_s = float(referee.stdout.readline())
                if meter.stdout in ready:
                    break
                if time.monotonic() >= memory_due_s:
                    family.sample_memory()
                    memory_due_s = time.monotonic() + MEMORY_INTERVAL_S
                expired = time.monotonic() > deadline_s
        finally:
            meter.terminate()
        return Watched(Cost(**json.load(meter.stdout)), family, first_unix_s, expired)


def ask(job: Job, route: str) -> Any:
    trust = urllib.request.HTTPSHandler(context=ssl.create_default_context(cafile=job.certificate))
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}), trust)
    with opener.open(job.url + route) as reply:
        return json.load(reply)


def p99(values: list[float], interpolates: bool) -> float:
    if interpolates:
        return statistics.quantiles(values, n=100, method="inclusive")[-1]
    return sorted(values)[math.ceil(0.99 * len(values)) - 1]


def errors(client: Client, shape: Shape, claim: Claim, load: list[Served]) -> Outcome:
    """`load` is in order of arrival. A true percentile is taken as the client takes its own."""
    true_ms = [request.ttft_ms for request in load]
    signed = {
        "mean_ttft_ms": claim.mean_ttft_ms - statistics.fmean(true_ms),
        "p99_ttft_ms": claim.p99_ttft_ms - p99(true_ms, client.interpolates),
        "tpot_ms": claim.mean_tpot_ms - statistics.fmean(request.tpot_ms for request in load),
    }
    notes = []
    if claim.starts_and_ttfts_ms:
        said_ms = [ttft_ms for _, ttft_ms in sorted(claim.starts_and_ttfts_ms)][shape.streams :]
        true_ms = true_ms[shape.streams :]
        if len(said_ms) != len(true_ms):
            raise Failed(f"it listed {len(claim.starts_and_ttfts_ms):,} requests")
        signed["later_mean_ttft_ms"] = statistics.fmean(said_ms) - statistics.fmean(true_ms)
        signed["later_p99_ttft_ms"] = p99(said_ms, True) - p99(true_ms, True)
        # No later request starts until a reply ends, so before then both mean the same wave.
        if load[shape.streams - 1].received_ns > min(request.last_ns for request in load):
            notes.append("its waves overlapped, so the first is told from the rest by order alone")
    return Outcome({name: abs(error) for name, error in signed.items()}, notes)


def costs(shape: Shape, watched: Watched, load: list[Served]) -> dict[str, float]:
    """Start-up ends at the load's first connection, so connecting early hides no cost."""
    units = shape.requests * (shape.output_tokens if shape.unit == "token" else 1)
    connected_s = min(request.connected_ns for request in load) / 1e9
    cost = watched.cost
    load_cpu_s = cost.cpu_s - watched.family.cpu_s_at(connected_s)
    return {
        "cpu_us": cost.cpu_s / units * 1e6,
        "load_cpu_us": load_cpu_s / units * 1e6,
        "busy_percent": load_cpu_s / (cost.start_unix_s + cost.wall_s - connected_s) * 100,
    }


def require_success(client: Client, job: Job, watched: Watched, served: int, peak: int) -> None:
    shape = job.shape
    if watched.expired:
        progress = "before its first request"
        if watched.first_request_unix_s:
            progress = f"with {served:,} of {shape.requests:,} replies sent"
            progress += f", and at most {peak:,} streams" * shape.paced
        raise Expired(f"the limit of {shape.limit_s} s expired {progress}")
    if shape.start_only and watched.first_request_unix_s:
        return
    if watched.cost.status not in client.statuses:
        said = " ".join((job.folder / "output").read_text(errors="replace").split())
        raise Failed(f"it ended with status {watched.cost.status}: {said[-300:]}")
    if not (successes := client.successes(job)) == served == shape.requests:
        raise Failed(
            f"of {shape.requests:,} requests, the referee answered {served:,} "
            f"and it counted {successes:,} successes"
        )


def run_once(client: Client, shape: Shape, certificate: Path, detailed: bool) -> Outcome:
    command = f"{client.build}/referee -a {shape.output_tokens} "
    command += f"-t {certificate.with_suffix('.pem')} " * shape.tls
    command += f"{{port}} {shape.ttft_ms} {shape.gap_ms}"
    with tempfile.TemporaryDirectory() as folder, server_process(command) as (port, referee):
        job = Job(shape, port, Path(folder), certificate, detailed)
        watched = watch(client, job, referee)
        served = [Served(*row) for row in ask(job, "/requests")]
        load = [request for request in served if request.tokens == shape.output_tokens]
        load.sort(key=lambda request: request.received_ns)
        peak = ask(job, "/truth")["peak_in_flight"]
        try:
            require_success(client, job, watched, len(load), peak)
            claim = client.claim(job) if shape.paced else None
            caveat = None if shape.start_only else client.caveat(job)
        except (OSError, LookupError, ValueError) as error:
            raise Failed(f"its result could not be read: {error!r}") from error
    assert watched.first_request_unix_s
    outcome = errors(client, shape, claim, load) if claim else Outcome()
    outcome.notes += [caveat] if caveat else []
    outcome.figures |= {
        "first_request_ms": (watched.first_request_unix_s - watched.cost.start_unix_s) * 1e3,
        "peak_mb": max(watched.cost.peak_mb, watched.family.peak_mb),
    }
    if not shape.start_only:
        outcome.figures |= costs(shape, watched, load) | {"streams": peak}
    return outcome


def trial(client: Client, shape: Shape, certificate: Path) -> Outcome:
    """An outcome without figures is a failure, and its note says why."""
    try:
        outcome = run_once(client, shape, certificate, detailed=False)
    except Failed as failure:
        return Outcome(notes=[str(failure)], hopeless=isinstance(failure, Expired))
    if shape.paced and client.detail_costs:
        try:
            second = run_once(client, shape, certificate, detailed=True)
        except Failed as failure:
            second = Outcome(notes=[f"in the run that exports each request, {failure}"])
        outcome.figures = second.figures | outcome.figures
        outcome.notes += second.notes
    return outcome
