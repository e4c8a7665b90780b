"""Triton's own API, on a mock with the real one's traps."""

import json
import time

import pytest
from pytest import approx

from support.harness import SMALL, free_port
from support.lockstep import assert_tpot
from support.replies import Case, document, not_found, refusal, sse

FLAGS = f"--concurrency 1 --requests 2 --warmup 0 {SMALL}"


class Triton:
    def __init__(self, mock, counts=True, ready_at=0, ending=None):
        self.counts, self.ready_at, self.ending, self.loaded = counts, ready_at, ending, []
        # llmdyno looks for metrics two ports up, where no other test's server may be.
        self.server = mock(everything=self.answer, port=free_port(and_next=2))
        self.url = self.server.url

    def answer(self, request):
        pages = {
            "/v2": {"name": "triton", "version": "2.51.0"},
            "/v2/health/ready": "",
            "/v2/repository/index": [{"name": "llm", "version": version} for version in "12"],
        }
        if request.path in pages:
            return document(pages[request.path])
        if request.path == "/v2/models/llm/ready" and request.arrived >= self.ready_at:
            return document("")
        if request.path.startswith("/v2/models/llm/generate"):
            return self.generate(request.path.endswith("_stream"), request.body)
        return refusal("not ready") if request.path.endswith("llm/ready") else not_found()

    def generate(self, as_events, body):
        asked = json.loads(body["sampling_parameters"])["max_tokens"]
        if asked > 4:
            self.loaded.append(body)

        def part(tokens, last):
            counts = {
                "finish_reason": "length" if last else "None",
                "num_output_tokens": tokens,
                "num_input_tokens": len(body["text_input"].split()),
            }
            return {"model_name": "llm", "text_output": " the" * tokens} | (
                counts if self.counts else {}
            )

        if not as_events:
            return document(part(asked, True), at=100)
        sizes = [1] + [2] * (asked // 2) if self.counts and asked == 21 else [1] * asked
        steps = [
            (100 + 20 * i, sse(part(size, i == len(sizes) - 1))) for i, size in enumerate(sizes)
        ]
        return Case(
            "", "", steps[:-1] + self.ending if asked > 4 and self.ending is not None else steps
        )


@pytest.mark.parametrize(
    ("route", "flags"),
    [("", ""), ("", "--api triton"), ("", "--engine triton"), ("/v2/models/llm/generate", "")],
)
def test_a_stream_counts_each_events_tokens(dyno, lockstep, route, flags):
    triton = Triton(lockstep, ready_at=time.monotonic() + 0.5)
    run = dyno.run(
        triton.url + route, f"""{FLAGS} {flags} --extra-body '{{"stop": ["\\""]}}'"""
    ).succeeded()
    assert [run.result["server"][key] for key in ("engine", "version", "api", "model")] == [
        "triton",
        "2.51.0",
        "triton",
        "llm",
    ]
    first = next(request for request in triton.server.requests if "/generate" in request.path)
    assert first.arrived >= triton.ready_at
    assert (run.point["input_tokens"]["max"], run.point["output_tokens"]["max"]) == (32, 21)
    body = triton.loaded[0]
    assert body["stream"] and body["exclude_input_in_output"] and body["return_num_output_tokens"]
    assert json.loads(body["sampling_parameters"]) == {
        "ignore_eos": True,
        "stop": ['"'],
        "max_tokens": 21,
    }
    measured = [request for request in triton.server.requests if "/generate" in request.path][-2:]
    assert_tpot(run, measured, first=0, last=10, tokens=20)


def test_a_whole_reply(dyno, mock):
    triton = Triton(mock)
    point = dyno.run(triton.url, f"{FLAGS} --no-stream").succeeded().point
    assert (point["output_tokens"]["max"], point["ttft_ms"]) == (21, None)
    assert triton.loaded[0]["exclude_input_in_output"] and not triton.loaded[0]["stream"]


def test_a_back_end_without_counts_ends_with_its_body(dyno, mock):
    run = dyno.run(Triton(mock, counts=False).url, FLAGS).succeeded()
    assert run.checks == {"tokens-estimated"}


@pytest.mark.parametrize(
    ("ending", "failure"), [([], "truncated"), ([(0, sse({"error": "no"}))], "server-error")]
)
def test_a_stream_that_breaks_off(dyno, mock, ending, failure):
    assert dyno.run(Triton(mock, ending=ending).url, FLAGS).point["failures"][0]["class"] == failure


def test_its_metrics_are_two_ports_up_and_only_our_model_counts(dyno, mock):
    triton = Triton(mock)

    def page(_):
        series = {"llm": 400, "preprocess": 9e6}.items()
        done = len(triton.loaded)
        return document(
            "".join(
                f'nv_inference_request_success{{model="{model}"}} {done}\n'
                f'nv_inference_request_duration_us{{model="{model}"}} {done * us}\n'
                for model, us in series
            )
        )

    mock(everything=page, port=triton.server.port + 2)
    run = dyno.run(triton.url, FLAGS)
    assert run.point["server_side"]["e2e_ms"]["mean"] == approx(0.4)
    assert "hand-off" in run.finding("server-latency-mismatch")["message"]


def test_the_answer_check_asks_for_temperature_0_where_the_back_end_reads_it(dyno, mock):
    triton = Triton(mock)
    run = dyno.run(triton.url, f"{FLAGS} --no-stream --answers check")
    assert json.loads(triton.loaded[-1]["sampling_parameters"])["temperature"] == 0
    assert run.result["answers"]["under_load"]["verdict"] == "same"
