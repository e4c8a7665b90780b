"""Runs the real program and reads what it leaves."""

import functools
import json
import os
import shlex
import socket
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

from support.schema import validator

ROOT = Path(__file__).parents[2]
PROGRAM = os.environ.get("LLMDYNO", str(ROOT / "build" / "llmdyno"))
SMALL = "--input-tokens 32 --output-tokens 21"
# A busy machine raises these, and rightly.
MACHINE_CHECKS = {"client-overloaded", "drift", "stream-buffered"}


def strict_json(text):
    def refuse(constant):
        raise AssertionError(f"{constant} is not JSON")

    return json.loads(text, parse_constant=refuse)


def stand_in(library):
    return str(Path(PROGRAM).parent / "stand-in" / library)


def clean_environment(extra=None):
    unwanted = ("_PROXY", "OPENAI_API_KEY")
    kept = {k: v for k, v in os.environ.items() if not k.upper().endswith(unwanted)}
    # Whatever GPUs this machine has, the tests see only their own.
    no_gpus = {"LD_LIBRARY_PATH": stand_in("nvidia-ml"), "LLMDYNO_SYSFS": "/nonexistent"}
    return kept | no_gpus | (extra or {})


def is_listening(port):
    with socket.socket() as probe:
        return not probe.connect_ex(("127.0.0.1", port))


def free_port(and_next=0):
    """Below the ephemeral range, and apart from those of tests that run beside this one."""
    worker = int(os.environ.get("PYTEST_XDIST_WORKER", "gw15")[2:])
    while True:
        port = 12000 + worker * 1000 + int.from_bytes(os.urandom(2), "big") % 990
        if not any(map(is_listening, range(port, port + and_next + 1))):
            return port


def wait_for(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)
    return value


def on_the_clock(test):
    """A mock keeps time only while the machine lets it, so such a test gets a few tries."""

    @functools.wraps(test)
    def with_retries(*args, **kwargs):
        for _ in range(4):
            try:
                return test(*args, **kwargs)
            except AssertionError:
                time.sleep(0.5)
        return test(*args, **kwargs)

    return with_retries


@dataclass
class Finished:
    status: int
    stdout: str
    stderr: str
    folder: Path

    @functools.cached_property
    def result(self):
        assert (self.folder / "result.json").exists(), self.stderr
        result = strict_json((self.folder / "result.json").read_text())
        if "points" in result:
            validator().validate(result)
        return result

    @property
    def points(self):
        return self.result["points"]

    @property
    def point(self):
        assert len(self.points) == 1, self.stderr
        return self.points[0]

    @property
    def checks(self):
        return {f["check"] for p in self.points for f in p["findings"]} - MACHINE_CHECKS

    def finding(self, check):
        found = [f for p in self.points for f in p["findings"] if f["check"] == check]
        assert found, self.stdout
        return found[0]

    def lines(self, name):
        return [strict_json(line) for line in (self.folder / name).read_text().splitlines()]

    def succeeded(self):
        """Status 0, or 3 for no other reason than that this machine held the client up."""
        invalid = {
            f["check"] for p in self.points for f in p["findings"] if f["level"] == "invalid"
        }
        assert invalid <= MACHINE_CHECKS, self.stdout
        assert (self.status, self.result["status"]) == (3 if invalid else 0, "complete"), (
            self.stderr
        )
        return self

    def refused(self, *phrases):
        assert self.status == 2, self.stderr
        last_line = self.stderr.splitlines()[-1]
        assert last_line.startswith("llmdyno: ")
        for phrase in phrases:
            assert phrase in last_line
        return self


class Running:
    def __init__(self, words, folder, env=None, **options):
        self.folder = folder
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
        self.process = subprocess.Popen(
            [PROGRAM, *words], text=True, env=clean_environment(env), cwd=folder.parent, **options
        )

    def points_so_far(self):
        result = self.folder / "result.json"
        return len(strict_json(result.read_text())["points"]) if result.exists() else 0

    def finish(self, seconds=120):
        stdout, stderr = self.process.communicate(timeout=seconds)
        assert "Sanitizer" not in (stderr or "") and "runtime error" not in (stderr or ""), stderr
        return Finished(self.process.returncode, stdout, stderr, self.folder)


class Dyno:
    def __init__(self, scratch):
        self.scratch, self.started, self.simulated = scratch, [], []

    def start(self, line, with_out=False, **options):
        folder = self.scratch / f"run{len(self.started)}"
        command, *words = shlex.split(line)
        out = ["--out", str(folder)] if with_out else []
        self.started.append(Running([command, *out, *words], folder, **options))
        return self.started[-1]

    def start_run(self, url, flags, with_power=False, **options):
        if url in self.simulated and not with_power:
            flags = f"--power none {flags}"  # saves the idle stage
        return self.start(f"run --url {url} {flags}", with_out=True, **options)

    def __call__(self, line, **options):
        return self.start(line, **options).finish()

    def run(self, url, flags, **options):
        return self.start_run(url, flags, **options).finish()

    def sim(self, flags=""):
        process = self.start(f"sim --port 0 --load-time 0 --noise 0 {flags}").process
        self.simulated.append(process.stderr.readline().split()[3].rstrip(";"))
        return self.simulated[-1]

    def close(self):
        for running in self.started:
            if running.process.returncode is None:
                running.process.terminate()
                running.finish()
