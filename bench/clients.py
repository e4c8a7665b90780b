"""How each client is run at its fastest, and what it says that it measured.

Each gets one core, a prompt of its own for every request, no warm-up, the server's token counts,
and no progress display, metrics scraping or optional export. Each checks the TLS certificate.
"""

import json
import subprocess
from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import install
from shapes import Shape


@dataclass
class Job:
    shape: Shape
    port: int
    folder: Path  # the working directory
    certificate: Path
    detailed: bool  # each request's TTFT is wanted, although exporting it costs something

    @property
    def url(self) -> str:
        return f"{'https' if self.shape.tls else 'http'}://127.0.0.1:{self.port}"

    @property
    def route(self) -> str:
        return "/v1/chat/completions" if self.shape.chat else "/v1/completions"

    def read(self, name: str) -> Any:
        return json.loads((self.folder / name).read_text())

    def read_lines(self, name: str) -> list[Any]:
        return [json.loads(line) for line in (self.folder / name).read_text().splitlines()]


@dataclass
class Claim:
    """A client's own figures."""

    mean_ttft_ms: float
    p99_ttft_ms: float
    mean_tpot_ms: float
    starts_and_ttfts_ms: list[tuple[float, float]]  # empty if they were not exported


class Client(ABC):
    name: str
    is_peer = True
    detail_costs = False  # then a second run gives each request's TTFT, and its cost is ignored
    interpolates = True  # or else a percentile is the nearest rank
    statuses: tuple[int, ...] = (0,)
    variables: dict[str, str] = {}

    def __init__(self, build: Path) -> None:
        self.build = build

    @abstractmethod
    def prepare(self) -> str:
        """Installs what is missing and returns the version, or raises install.Unavailable."""

    @staticmethod
    def has_row(shape: Shape) -> bool:
        return not shape.llmdyno_only

    def cannot(self, shape: Shape) -> str | None:
        return None

    @abstractmethod
    def command(self, job: Job) -> list[str]: ...

    @abstractmethod
    def successes(self, job: Job) -> int: ...

    @abstractmethod
    def claim(self, job: Job) -> Claim | None: ...

    def caveat(self, job: Job) -> str | None:
        return None


class Llmdyno(Client):
    name, is_peer = "llmdyno", False
    statuses = (0, 3)  # 3 is for a point that it calls invalid, which becomes a caveat

    def prepare(self) -> str:
        version = subprocess.check_output([self.build / "llmdyno", "--version"], text=True)
        commit = subprocess.getoutput("git describe --always --dirty 2>/dev/null")
        return f"{version.split()[-1]} {commit}".strip()

    @staticmethod
    def has_row(shape: Shape) -> bool:
        return True

    def command(self, job: Job) -> list[str]:
        shape = job.shape
        work = f"--lengths {shape.input_tokens}:{shape.output_tokens}"
        if shape.sessions:
            work = f"--sessions {shape.sessions}"
        return (
            f"{self.build}/llmdyno run --url {job.url} --model referee --out run "
            f"--api {'chat' if shape.chat else 'completions'} --concurrency {shape.streams} "
            f"--requests {shape.requests} {work} "
            "--warmup 0 --window whole --power none --metrics-url none"
            + " --no-stream" * (not shape.streamed)
            + f" --ca-file {job.certificate}" * shape.tls
        ).split()

    def point(self, job: Job) -> Any:
        return job.read("run/result.json")["points"][0]

    def successes(self, job: Job) -> int:
        return int(self.point(job)["requests"]["ok"])

    def claim(self, job: Job) -> Claim:
        point = self.point(job)
        each = [(r["start_s"], r["ttft_ms"]) for r in job.read_lines("run/requests.jsonl")]
        ttft = point["ttft_ms"]
        return Claim(ttft["mean"], ttft["p99"], point["tpot_ms"]["mean"], each)

    def caveat(self, job: Job) -> str | None:
        checks = [f["check"] for f in self.point(job)["findings"] if f["level"] == "invalid"]
        return f"it called its own point invalid: {', '.join(checks)}" if checks else None


class Floor(Client):
    name, is_peer = "floor", False

    def prepare(self) -> str:
        return "bench/floor.c"

    def cannot(self, shape: Shape) -> str | None:
        if shape.start_only:
            return "it makes no prompts"
        return "it has no TLS" if shape.tls else None

    def command(self, job: Job) -> list[str]:
        shape = job.shape
        text = " word" * shape.input_tokens
        fields: dict[str, Any] = {"model": "referee", "max_tokens": shape.output_tokens}
        if shape.streamed:
            fields |= {"stream": True, "stream_options": {"include_usage": True}}
        if shape.chat:
            fields["messages"] = [{"role": "user", "content": text}]
        else:
            fields["prompt"] = text
        body = json.dumps(fields)
        head = f"POST {job.route} HTTP/1.1\r\nhost: 127.0.0.1\r\ncontent-length: {len(body)}\r\n"
        (job.folder / "request").write_bytes(f"{head}\r\n{body}".encode())
        words = f"{self.build}/floor {job.port} {shape.streams} {shape.requests} request".split()
        return [*words, "\r\n0\r\n\r\n" if shape.streamed else "}}"]

    def successes(self, job: Job) -> int:
        return job.shape.requests  # or else it would not have ended with status 0

    def claim(self, job: Job) -> None:
        return None


class VllmPython(Client):
    name, detail_costs = "vllm-python", True
    variables = {"VLLM_USE_RUST_BENCH": "0"}

    def prepare(self) -> str:
        self.program = install.environment("vllm") / "bin/vllm"
        self.tokenizer = install.tokenizer("vllm")
        return install.version("vllm")

    def cannot(self, shape: Shape) -> str | None:
        return None if shape.streamed else "it always streams completions"

    def command(self, job: Job) -> list[str]:
        shape = job.shape
        return (
            f"{self.program} bench serve --base-url {job.url} --endpoint {job.route} "
            f"--backend {'openai-chat' if shape.chat else 'openai'} --model referee "
            f"--tokenizer {self.tokenizer} --dataset-name random --ignore-eos "
            f"--random-input-len {shape.input_tokens} --random-output-len {shape.output_tokens} "
            f"--num-prompts {shape.requests} --max-concurrency {shape.streams} --disable-tqdm "
            "--save-result --result-filename result.json" + " --save-detailed" * job.detailed
        ).split()

    def successes(self, job: Job) -> int:
        return int(job.read("result.json")["completed"])

    def claim(self, job: Job) -> Claim:
        result = job.read("result.json")
        each = []
        if job.detailed:
            each = list(zip(result["start_times"], [s * 1e3 for s in result["ttfts"]], strict=True))
        return Claim(result["mean_ttft_ms"], result["p99_ttft_ms"], result["mean_tpot_ms"], each)


class VllmRust(VllmPython):
    name = "vllm-rust"
    sends_ids = True  # which spares it the decoding of prompts

    def prepare(self) -> str:
        version = super().prepare()
        found = sorted(self.program.parents[1].glob("lib/*/site-packages/vllm/vllm-rs"))
        if not found:
            raise install.Unavailable(f"this wheel of vllm {version} has no vllm-rs")
        self.program = found[0]
        return version

    def command(self, job: Job) -> list[str]:
        ids = ["--prompt-token-ids"] if self.sends_ids and not job.shape.chat else []
        return [*super().command(job), "--no-steady-state", *ids]


class VllmRustText(VllmRust):
    """On long prompts neither setting is best: ids start sooner, but text is cheaper to send."""

    name, sends_ids = "vllm-rust-text", False

    @staticmethod
    def has_row(shape: Shape) -> bool:
        return shape.name == "long-prompts"


class Aiperf(Client):
    name, detail_costs = "aiperf", True
    variables = {
        "HF_HUB_OFFLINE": "",  # offline, it refuses a tokenizer's folder
        "AIPERF_HTTP_CONNECTION_LIMIT": "65000",
        "AIPERF_DATASET_PREFORMAT_PAYLOADS": "true",
        "AIPERF_DATASET_MMAP_CACHE_ENABLED": "false",  # no run gets the prompts of an earlier one
        "AIPERF_SERVICE_EVENT_LOOP_HEALTH_ENABLED": "false",
    }

    def prepare(self) -> str:
        self.program = install.environment("aiperf") / "bin/aiperf"
        self.tokenizer = install.tokenizer("aiperf")
        return install.version("aiperf")

    def command(self, job: Job) -> list[str]:
        shape = job.shape
        work = f"--isl {shape.input_tokens} --osl {shape.output_tokens} "
        work += f"--num-dataset-entries {shape.requests}"
        if shape.sessions:
            work = f"--custom-dataset-type weka_trace --input-file {shape.sessions} "
            work += "--no-fixed-schedule"
        return (
            f"{self.program} profile --url {job.url} --model referee --artifact-dir run "
            f"--endpoint-type {'chat' if shape.chat else 'completions'} "
            f"--tokenizer {self.tokenizer} --use-server-token-count "
            f"{work} --concurrency {shape.streams} --request-count {shape.requests} "
            "--workers-max 1 --record-processors 1 --ui none --stats-interval 0 "
            "--log-level warning --no-gpu-telemetry --no-server-metrics "
            f"--export-level {'records' if job.detailed else 'summary'}"
            + " --streaming"
            * shape.streamed
        ).split()

    def successes(self, job: Job) -> int:
        return int(job.read("run/profile_export_aiperf.json")["request_count"]["avg"])

    def claim(self, job: Job) -> Claim:
        result = job.read("run/profile_export_aiperf.json")
        each = [
            (r["metadata"]["request_start_ns"], r["metrics"]["time_to_first_token"]["value"])
            for r in (job.read_lines("run/profile_export.jsonl") if job.detailed else [])
        ]
        ttft = result["time_to_first_token"]
        return Claim(ttft["avg"], ttft["p99"], result["inter_token_latency"]["avg"], each)


class Guidellm(Client):
    name, interpolates = "guidellm", False
    variables = {
        "GUIDELLM__MAX_WORKER_PROCESSES": "1",
        "GUIDELLM__LOGGING__CONSOLE_LOG_LEVEL": "WARNING",
    }

    def prepare(self) -> str:
        self.program = install.environment("guidellm", "[perf]") / "bin/guidellm"
        self.tokenizer = install.tokenizer("guidellm")
        return install.version("guidellm")

    def command(self, job: Job) -> list[str]:
        shape = job.shape
        # Prompts made ahead leave the core to the load; made on demand, they give an early start.
        ahead = -1 if shape.start_only else shape.requests
        return (
            f"{self.program} run --backend kind=openai_http,target={job.url},model=referee,"
            f"request_format={job.route},stream={str(shape.streamed).lower()},"
            f"verify={str(shape.tls).lower()},http2=false,validate_backend=false,"
            f"timeout_connect=60 --profile kind=concurrent,streams={shape.streams} "
            f"--constraint kind=max_requests,count={shape.requests} "
            f"--tokenizer kind=hf_auto,model={self.tokenizer} --data kind=synthetic_text,"
            f"prompt_tokens={shape.input_tokens},output_tokens={shape.output_tokens} "
            f"--data-loader kind=pytorch,samples={ahead} --metrics kind=generative,sample_size=0 "
            "--output kind=json,path=result.json --disable-console"
        ).split()

    def successes(self, job: Job) -> int:
        metrics = job.read("result.json")["benchmarks"][0]["metrics"]
        return int(metrics["request_totals"]["successful"])

    def claim(self, job: Job) -> Claim:
        result = job.read("result.json")["benchmarks"][0]
        each = [
            (r["request_start_time"], r["time_to_first_token_ms"])
            for r in result["requests"]["successful"]
        ]
        ttft = result["metrics"]["time_to_first_token_ms"]["successful"]
        # Its time per output token includes the first token. This is the others' TPOT.
        tpot = result["metrics"]["inter_token_latency_ms"]["successful"]
        return Claim(ttft["mean"], ttft["percentiles"]["p99"], tpot["mean"], each)


CLIENTS: dict[str, type[Client]] = {
    kind.name: kind
    for kind in (Llmdyno, Floor, VllmRust, VllmRustText, VllmPython, Aiperf, Guidellm)
}
