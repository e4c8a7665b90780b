"""The server time that each client spends on one sweep, and the error of its answers."""

import dataclasses
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import install
from clients import Aiperf, Guidellm, VllmRust
from engine_model import Costs, Figures, truth
from harness import DIRECT, serving, verdict

COSTS = Costs(step_ms=12, each_ms=0.1, prefill_ms=0.04, chunk_tokens=4096)
PROMPTS, OUTPUTS, STREAMS = range(820, 1025), range(205, 257), (1, 4, 16, 64)
TARGET_S, TARGET_ERRORS = 66, Figures(0.025, 0.20, 0.025)


@contextmanager
def engine() -> Iterator[tuple[str, Path]]:
    """Its URL, and a folder for the client."""
    costs = json.dumps(dataclasses.asdict(COSTS), separators=(",", ":"))
    script = Path(__file__).with_name("engine.py")
    command = f"{sys.executable} {script} {{port}} {{{costs}}}"
    with serving(command) as url, tempfile.TemporaryDirectory() as folder:
        yield url, Path(folder)


def execute(command: str, folder: Path, variables: dict[str, str]) -> None:
    environment = os.environ | install.PRIVATE | variables
    done = subprocess.run(command.split(), cwd=folder, env=environment, capture_output=True)
    if done.returncode:
        raise install.Unavailable(f"it failed: {(done.stdout + done.stderr)[-300:]!r}")


def used(url: str) -> Any:
    return json.load(DIRECT.open(f"{url}/used"))


def print_row(name: str, spent_s: float, pairs: list[tuple[Figures, Figures]]) -> bool:
    """Each pair is a claim and its truth. Returns whether the targets are met."""
    ratios = [zip(*map(dataclasses.astuple, pair), strict=True) for pair in pairs]
    errors = [[abs(claim / true - 1) for claim, true in point] for point in ratios]
    worst = [max(column) for column in zip(*errors, strict=True)]
    print(
        f"{name:18} {spent_s:9.0f} s {worst[0]:11.1%} {worst[1]:10.1%} {worst[2]:10.1%}", flush=True
    )
    limits = dataclasses.astuple(TARGET_ERRORS)
    return spent_s <= TARGET_S and all(e <= most for e, most in zip(worst, limits, strict=True))


def ours(build: Path, seed: int, truths: list[Figures]) -> bool:
    with engine() as (url, folder):
        execute(
            f"{build}/llmdyno run --url {url} --out run --seed {seed} --power none "
            f"--lengths {PROMPTS[0]}-{PROMPTS[-1]}:{OUTPUTS[0]}-{OUTPUTS[-1]} "
            f"--concurrency {','.join(map(str, STREAMS))}",
            folder,
            {},
        )
        claims = [
            Figures(
                point["output_tokens_per_s"], point["ttft_ms"]["mean"], point["tpot_ms"]["mean"]
            )
            for point in json.loads((folder / "run/result.json").read_text())["points"]
        ]
        pairs = list(zip(claims, truths, strict=True))
        return print_row(f"llmdyno, seed {seed}", used(url)["span_s"], pairs)


def vllm_rust(build: Path, url: str, folder: Path, streams: int) -> Figures:
    """With InferenceX's 2 + 10 requests per stream."""
    client = VllmRust(build)
    client.prepare()
    execute(
        f"{client.program} bench serve --base-url {url} --backend openai --model engine "
        f"--tokenizer {client.tokenizer} --dataset-name random --ignore-eos --prompt-token-ids "
        "--random-input-len 922 --random-output-len 230 --random-range-ratio 0.11 "
        f"--max-concurrency {streams} --num-warmups {2 * streams} --num-prompts {10 * streams} "
        "--disable-tqdm --save-result --result-filename result.json",
        folder,
        client.variables,
    )
    result = json.loads((folder / "result.json").read_text())
    return Figures(result["output_throughput"], result["mean_ttft_ms"], result["mean_tpot_ms"])


def aiperf(build: Path, url: str, folder: Path, streams: int) -> Figures:
    """With the same counts."""
    client = Aiperf(build)
    client.prepare()
    execute(
        f"{client.program} profile --url {url} --model engine --artifact-dir run --streaming "
        f"--endpoint-type completions --tokenizer {client.tokenizer} --use-server-token-count "
        f"--isl 922 --isl-stddev 59 --osl 230 --osl-stddev 15 --concurrency {streams} "
        f"--warmup-request-count {2 * streams} --request-count {10 * streams} --ui none "
        "--no-gpu-telemetry --no-server-metrics",
        folder,
        client.variables,
    )
    result = json.loads((folder / "run/profile_export_aiperf.json").read_text())
    names = "output_token_throughput", "time_to_first_token", "inter_token_latency"
    return Figures(*(result[name]["avg"] for name in names))


def guidellm(build: Path, url: str, folder: Path, streams: int) -> Figures:
    """For the 60 s of its guide's first example."""
    client = Guidellm(build)
    client.prepare()
    execute(
        f"{client.program} run --backend kind=openai_http,target={url},model=engine,"
        "request_format=/v1/completions,http2=false,validate_backend=false "
        f"--profile kind=concurrent,streams={streams} --constraint kind=max_duration,seconds=60 "
        f"--tokenizer kind=hf_auto,model={client.tokenizer} --data kind=synthetic_text,"
        "prompt_tokens=922,prompt_tokens_stdev=59,output_tokens=230,output_tokens_stdev=15 "
        "--output kind=json,path=result.json --disable-console",
        folder,
        client.variables,
    )
    metrics = json.loads((folder / "result.json").read_text())["benchmarks"][0]["metrics"]
    names = "output_tokens_per_second", "time_to_first_token_ms", "inter_token_latency_ms"
    return Figures(*(metrics[name]["successful"]["mean"] for name in names))


PEERS: dict[str, Callable[[Path, str, Path, int], Figures]] = {
    "vllm-rust": vllm_rust,
    "aiperf": aiperf,
    "guidellm": guidellm,
}


def peer(build: Path, name: str) -> None:
    spent_s, pairs = 0.0, []
    for streams in STREAMS:
        with engine() as (url, folder):
            claim = PEERS[name](build, url, folder, streams)
            seen = used(url)
        spent_s += seen["span_s"]
        # A peer's tokens are not the engine's words, so its truth is for the lengths that it sent.
        pairs.append((claim, truth(COSTS, seen["prompts"], seen["outputs"], streams)))
    print_row(name, spent_s, pairs)


def compare(build: Path, clients: list[str], runs: int) -> bool:
    print(f"A sweep of {', '.join(map(str, STREAMS))} streams on a simulated engine; worst errors")
    print("client             server time  throughput  mean TTFT  mean TPOT")
    met = True
    if "llmdyno" in clients and runs:
        truths = [truth(COSTS, PROMPTS, OUTPUTS, streams) for streams in STREAMS]
        met = all([ours(build, int.from_bytes(os.urandom(2), "big"), truths) for _ in range(runs)])
        print(f"At most {TARGET_S} s, within 2.5%, 20% and 2.5%: {verdict(met)}")
    for name in PEERS:
        try:
            if name in clients:
                peer(build, name)
        except install.Unavailable as reason:
            print(f"{name:18} {reason}")
    print()
    return met
