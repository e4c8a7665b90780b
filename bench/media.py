"""What a fresh image in every request costs, beside vLLM's Rust client."""

import json
import sys
import tempfile
from pathlib import Path

from clients import VllmRust
from harness import DIRECT, cost, run, serving, verdict
from install import Unavailable
from tables import number, print_table

RATE, REQUESTS, PIXELS, INPUT_TOKENS, OUTPUT_TOKENS = 100, 1000, 1024, 128, 32
CPU_SHARE_TARGET = 0.5


def referee(build: Path) -> str:
    return f"{build}/referee {{port}} 100 10"


def ours(build: Path) -> tuple[list[float], bool]:
    """Its row, and whether it kept up."""
    flags = f"--image-size {PIXELS}x{PIXELS} --lengths {INPUT_TOKENS}:{OUTPUT_TOKENS} "
    flags += f"--rate {RATE} --requests {REQUESTS} --warmup 0 --window whole --workers 1 "
    with serving(referee(build)) as url:
        done = run(build, url, flags + "--power none --metrics-url none", (0, 3))
        truth = json.load(DIRECT.open(f"{url}/truth"))
    if done.point["requests"]["ok"] != REQUESTS:
        sys.exit(f"requests failed: {done.point['findings']}")
    tpot_ms = abs(done.point["tpot_ms"]["mean"] - truth["tpot_ms"]["mean"])
    ttft_ms = abs(done.point["media"]["ttft_after_upload_ms"]["p50"] - truth["ttft_ms"]["p50"])
    print(f"llmdyno's error: mean TPOT {tpot_ms:.4f} ms, p50 TTFT after upload {ttft_ms:.3f} ms\n")
    kept_up = all(finding["check"] != "client-overloaded" for finding in done.point["findings"])
    return [done.cost.cpu_s, done.cost.peak_mb, done.point["ttft_ms"]["mean"]], kept_up


def theirs(build: Path) -> list[float]:
    client = VllmRust(build)
    client.prepare()
    with serving(referee(build)) as url, tempfile.TemporaryDirectory() as folder:
        command = (
            f"{client.program} bench serve --base-url {url} --endpoint /v1/chat/completions "
            f"--backend openai-chat --model referee --tokenizer {client.tokenizer} --ignore-eos "
            f"--dataset-name random-mm --random-mm-bucket-config {{({PIXELS},{PIXELS},1):1.0}} "
            f"--random-input-len {INPUT_TOKENS} --random-output-len {OUTPUT_TOKENS} "
            f"--request-rate {RATE} --num-prompts {REQUESTS} --disable-tqdm --no-steady-state "
            f"--save-result --result-filename {folder}/result.json"
        )
        spent = cost(build, command.split())
        result = json.loads(Path(folder, "result.json").read_text())
    if result["completed"] != REQUESTS:
        sys.exit(f"only {result['completed']} of {client.name}'s requests succeeded")
    return [spent.cpu_s, spent.peak_mb, result["mean_ttft_ms"]]


def measure(build: Path, clients: list[str]) -> bool:
    print(
        f"{REQUESTS:,} requests at {RATE} per second, each with its own {PIXELS}x{PIXELS} image; "
        "the first token comes 100 ms after the last byte\n"
    )
    row, kept_up = ours(build)
    rows = {"llmdyno": row}
    try:
        if VllmRust.name in clients:
            rows[VllmRust.name] = theirs(build)
    except Unavailable as reason:
        sys.exit(str(reason))
    print_table(
        ["Client", "CPU, s", "Peak MB", "Mean TTFT, ms"],
        [[name, *map(number, figures)] for name, figures in rows.items()],
    )
    print(f"llmdyno keeps up on one core: {verdict(kept_up)}")
    if VllmRust.name not in rows:
        return kept_up
    share = row[0] / rows[VllmRust.name][0]
    cheap = share <= CPU_SHARE_TARGET
    print(f"It takes {share:.0%} of the CPU; at most {CPU_SHARE_TARGET:.0%} {verdict(cheap)}\n")
    return kept_up and cheap
