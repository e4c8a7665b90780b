"""Every llmdyno command in the docs' code blocks, shortened and aimed at a simulated engine."""

import json
import re
import shlex
import shutil
from dataclasses import dataclass
from datetime import datetime, timedelta, timezone

import pytest

from support.harness import PROGRAM, ROOT, Dyno, free_port
from support.lockstep import Lockstep, exactly_timed

FAST_ENGINE = "--load-time 0 --overhead 0 --prefill-cost 1us --step-cost 1ms --batch-cost 10us"
# What comes before the program: a prompt, a CI file's key, variables, or a launcher.
COMMAND = re.compile(r"(?:^|[ (])(?:build/)?llmdyno ((?:--)?[a-z].*)")
ADDRESS = re.compile(r"https?://[^/,\s]+")
# A gate must pass. One request per repeat is never invalid, and the tolerance outlasts a stall.
GATED_PLAN = """url: {}
batch: 1
rounds: 1
warmup: 0
lengths: 32:8
repeats: 3
power: none
tolerance: 10000%
"""
MEGATRON_CONFIG = """MODEL: small
NUM_INPUT_TOKENS: 32
NUM_OUTPUT_TOKENS: 8
NUM_WARMUP_ITERS: 1
NUM_TIMED_ITERS: 1
BATCH_SIZES: [1]
TOLERANCE_PCT: 10000
METRICS: [avg_latency_ms]
"""


@dataclass
class Shown:
    page: str
    before: str
    words: list

    def __str__(self):
        return f"{self.page}: {' '.join(self.words)}"[:90]


def code_blocks(path):
    return re.findall(r"^ *```(\w*)\n(.*?)^ *```", path.read_text(), re.MULTILINE | re.DOTALL)


def commands_in(path):
    for language, block in code_blocks(path):
        for line in block.replace("\\\n", " ").splitlines():
            is_output = language == "console" and not line.startswith("$ ")
            if language in ("sh", "console", "yaml") and not is_output:
                line = re.sub(r"(^| )#.*", "", line)
                if found := COMMAND.search(line):
                    alone = re.split(r" [>|]|\)$", found[1].strip())[0]
                    yield Shown(path.name, line[: found.start()], shlex.split(alone))


PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
SHOWN = [shown for page in PAGES for shown in commands_in(page)]
GATED = [shown for shown in SHOWN if "--baseline" in shown.words]


def write_inputs(folder):
    start = datetime(2027, 1, 31, 14, tzinfo=timezone(timedelta(hours=9)))
    log = "timestamp, index, power.draw [W]\n" + "".join(
        f"{start + timedelta(seconds=second):%Y/%m/%d %H:%M:%S}.000, {gpu}, 300 W\n"
        for second in range(1000)
        for gpu in (0, 1)
    )
    window = {
        "benchmark_start_time_unix": start.timestamp() + 10,
        "benchmark_end_time_unix": start.timestamp() + 70,
        "total_input_tokens": 1000,
        "total_output_tokens": 1000,
    }
    sglang = dict(completed=9, output_throughput=80, mean_ttft_ms=40, mean_e2e_latency_ms=900)
    agent_step = {"t": 0, "type": "s", "in": 40, "out": 8, "hash_ids": [1, 2]}
    (folder / "traces").mkdir()
    files = {
        "gpu.csv": log,
        "gpu_metrics.csv": log,
        "result.json": json.dumps(window),
        "prompts.jsonl": '{"prompt": "Add 2 and 2.", "output_tokens": 8}\n',
        "trace.csv": "Timestamp,Request tokens,Response tokens\n0,32,8\n0.1,32,8\n0.2,32,8\n",
        "mooncake.jsonl": '{"timestamp":0,"input_length":600,"output_length":8,"hash_ids":[1,2]}\n',
        "sglang-old.jsonl": json.dumps(sglang),
        "sglang-new.jsonl": json.dumps(sglang),
        "traces/one.json": json.dumps({"block_size": 16, "requests": [agent_step] * 3}),
        "schema.json": '{"type": "object"}',
        "model_config.yaml": MEGATRON_CONFIG,
        "benchmark.sh": f"#!/bin/sh\n{PROGRAM} mark load\n",
    }
    for name, text in files.items():
        (folder / name).write_text(text)
    (folder / "benchmark.sh").chmod(0o755)


@pytest.fixture(scope="module")
def stage(tmp_path_factory):
    """A server for gates, and a folder with the files and runs that the docs take for granted."""
    dyno = Dyno(tmp_path_factory.mktemp("docs"))
    server = Lockstep(
        lambda request: (
            exactly_timed(request, 50) if request.body.get("stream") else request.plain(50)
        )
    )
    folder, url = dyno.scratch, server.url
    try:
        write_inputs(folder)
        (folder / "plan.yaml").write_text(GATED_PLAN.format(url))
        assert dyno("run plan.yaml --out earlier").status == 0
        assert dyno("baseline earlier baseline.json").status == 0
        assert dyno(f"run model_config.yaml --url {url} --power none --out RUN").status == 0
        results = dyno("report RUN --format megatron").stdout
        (folder / "results.json").write_text(results)
        (folder / "baseline_values.json").write_text(f'{{"h100": {results}}}')
        yield folder, url
    finally:
        server.close()
        dyno.close()


def shortening(words):
    """Flags that, coming last, make the command brief."""
    if words[0] == "phases":
        return "--rounds 1 --output-tokens 8 --power none"
    if words[0] == "bench":
        return "--num-prompts 8 --random-input-len 32 --random-output-len 8"
    if words[0] in ("ab", "tune"):
        return "--dry-run"  # their own tests run them, on engines slow enough for a busy machine
    if words[0] != "run" or words[1].endswith(".yaml") or "--resume" in words:
        return ""
    flags = "" if {"--power", "--gpu-hour-price"} & set(words) else "--power none"
    if "--trace" in words:
        return flags
    if "--rate-plan" in words:
        return f"{flags} --rate-plan 20:0.3s,40:0.2s --lengths 32:8"
    if "--scenario" in words:  # a window under its 900 s is invalid
        return "--dry-run"
    if "--lengths" not in words and "rerank" not in words:
        flags += " --output-tokens 4"
    if "--find-max" in words:
        flags += " --concurrency 1,2"
    if "--batch" in words:
        return f"{flags} --rounds 1"
    if "--precision" in words:
        return f"{flags} --budget 3s"
    return f"{flags} --warmup 0 " + ("--requests 8" if "--requests" in words else "--duration 50ms")


def aimed(shown, url, another_engine):
    """The command's words, with every address replaced by one of the test's own."""
    words, server = shown.words, []
    if "--" in words and words[0] != "monitor":
        words, server = words[: words.index("--")], words[words.index("--") + 1 :]
    is_dry = shown.page == "plans.md" or re.search(r"mpirun|mpiexec|srun|docker", shown.before)
    if any(word.startswith("examples/") for word in words):  # these name their own servers
        words = [str(ROOT / word) if word.startswith("examples/") else word for word in words]
        is_dry = True
    if server[:2] == ["llmdyno", "sim"]:
        port = free_port()
        url = f"http://127.0.0.1:{port}"
        server = [PROGRAM, *server[1:], "--port", str(port), *FAST_ENGINE.split()]
    elif server:
        is_dry = True
    ours = {}

    def own_address(found):
        if found[0] not in ours:
            ours[found[0]] = another_engine() if ours else url
        return ours[found[0]]

    words = [ADDRESS.sub(own_address, word) for word in words]
    if words[0] == "bench" and "--base-url" not in words:
        words += ["--host", "127.0.0.1", "--port", url.rpartition(":")[2]]
    extra = ["--dry-run"] if is_dry else shortening(words).split()
    return [*words, *extra, *(["--", *server] if server else [])]


def test_the_commands_are_found():
    assert len(SHOWN) >= 30 and GATED
    assert {"README.md", "gating.md", "install.md"} <= {shown.page for shown in SHOWN}


def run_shown(dyno, folder, url, shown):
    shutil.copytree(folder, dyno.scratch, dirs_exist_ok=True)
    if shown.page == "plans.md":
        (dyno.scratch / "plan.yaml").write_text(code_blocks(ROOT / "docs" / "plans.md")[0][1])
    words = aimed(shown, url, lambda: dyno.sim(FAST_ENGINE))
    for flag, word in zip(words, words[1:], strict=False):
        if word.startswith("runs/") and flag != "--out":
            shutil.copytree(folder / "earlier", dyno.scratch / word)
    return dyno(shlex.join(words), env={"MODEL": "model.gguf", "TZ": "JST-9"})


@pytest.mark.parametrize("shown", [shown for shown in SHOWN if shown not in GATED], ids=str)
def test_a_command(dyno, stage, shown):
    if shown.words[0] == "sim":
        flags = shlex.join(word for word in shown.words[1:] if word != "&")
        assert dyno.sim(f"{flags} --host 127.0.0.1 --port 0").startswith("http://")
        return
    run = run_shown(dyno, stage[0], dyno.sim(FAST_ENGINE), shown)
    # As in succeeded(): points this short are rightly invalid on a busy machine.
    invalid = set(re.findall(r"invalid: ([\w-]+)", run.stdout))
    assert invalid <= {"client-overloaded"}, run.stdout
    is_void = invalid and "--find-max" not in shown.words  # a search goes on past such a step
    assert run.status == (3 if is_void else 0), run.stdout + run.stderr


@pytest.mark.parametrize("shown", GATED, ids=str)
def test_a_gated_command_passes(dyno, stage, shown):
    run = run_shown(dyno, *stage, shown)
    assert run.status == 0 and run.stdout, run.stdout + run.stderr
