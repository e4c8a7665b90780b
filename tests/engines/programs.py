"""Starts and stops the programs that `./dev engines` installs, and holds runs against a truth."""

import contextlib
import os
import re
import shlex
import signal
import subprocess
import urllib.request
from pathlib import Path

import pytest

from support.harness import is_listening, wait_for

INSTALLED = Path(os.environ.get("LLMDYNO_ENGINES", ""))
SMOLLM2 = INSTALLED / "SmolLM2"
TTFT_MS, TPOT_MS = 200, 20
INPUT, OUTPUT, REQUESTS = 64, 32, 10
WORK = f"--requests {REQUESTS} --lengths {INPUT}:{OUTPUT} --ready-timeout 60s"
LOAD = f"--concurrency 1 {WORK}"
APIS = ["completions", "chat"]
OFFLINE = {
    "DO_NOT_TRACK": "1",
    "HF_HUB_OFFLINE": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_HUB_DISABLE_UPDATE_CHECK": "1",
}


def pinned(name, package):
    pins = (INSTALLED / name / "installed.txt").read_text()
    return re.search(rf"^{package}==?([^=\s]+)", pins, re.M)[1]


def environment(folder, extra):
    """Nothing of the user's, whose keys, settings or models would change what is measured."""
    return {"PATH": os.defpath, "HOME": str(folder), "TMPDIR": str(folder)} | OFFLINE | extra


@contextlib.contextmanager
def serving(command, folder, port=None, env=None):
    """Gives the log's path once the port is open."""
    log = folder / f"server-{port}.log"
    with log.open("w") as out:
        process = subprocess.Popen(
            shlex.split(command),
            stdin=subprocess.DEVNULL,
            stdout=out,
            stderr=out,
            cwd=folder,
            env=environment(folder, env or {}),
            start_new_session=True,
        )
    try:
        if port:
            wait_for(lambda: is_listening(port) or process.poll() is not None, 300)
            assert process.poll() is None, log.read_text()[-4000:]
        yield log
    finally:
        # They keep nothing worth a slow shutdown.
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def program(name, path):
    return shlex.quote(str(INSTALLED / name / "bin" / path))


def page(url):
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url) as reply:
        return reply.read().decode()


def on_time(request):
    return request.plain(TTFT_MS, TPOT_MS)


def check_counts(run):
    assert run.succeeded().checks == set(), run.stdout
    assert (run.point["requests"]["ok"], run.point["requests"]["failed"]) == (REQUESTS, 0)
    seen = {
        (r["outcome"], r["input_tokens"], r["output_tokens"]) for r in run.lines("requests.jsonl")
    }
    assert seen == {("ok", INPUT, OUTPUT)}


def check_times(run, added_ms):
    """A busy machine only adds to TTFT, so the quickest request shows what the program adds."""
    assert TTFT_MS <= run.point["ttft_ms"]["min"] < TTFT_MS + added_ms
    assert run.point["tpot_ms"]["p50"] == pytest.approx(TPOT_MS, rel=0.1)


def command_lines():
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        with contextlib.suppress(OSError):
            yield path.read_text(errors="replace")


def check_queue(run):
    """Of three streams served in turn, each waits for two whole replies and then gets its own."""
    assert run.succeeded().checks == set(), run.stdout
    assert 0.55 < run.point["ttft_ms"]["mean"] / run.point["e2e_ms"]["mean"] < 0.85
