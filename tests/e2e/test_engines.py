"""Readiness, recognising an engine, and finding the request that it takes."""

import time

import pytest

from support.harness import SMALL, free_port, strict_json
from support.mock import MODELS
from support.replies import Case, asked_tokens, document, not_found, prompt_length, refusal

QUICK = f"--concurrency 1 --requests 2 --warmup 0 {SMALL}"
USAGE, RUNNING = {"include_usage": True}, {"include_usage": True, "continuous_usage_stats": True}


def owned_by(owner, **more):
    return {"/v1/models": {"data": [{"id": "m", "owned_by": owner, **more}]}}


ENGINES = {
    "vllm": (
        owned_by("vllm") | {"/health": "", "/version": {"version": "1.2"}},
        "1.2",
        True,
        RUNNING,
    ),
    "sglang": (owned_by("sglang") | {"/get_server_info": {"version": "1.2"}}, "1.2", True, RUNNING),
    "llama.cpp": (owned_by("llamacpp") | {"/props": {"build_info": "b1"}}, "b1", True, USAGE),
    "tensorrt-llm": (
        owned_by("tensorrt_llm") | {"/version": {"version": "1.2"}},
        "1.2",
        True,
        RUNNING,
    ),
    "triton": (owned_by("Triton Inference Server") | {"/health/ready": ""}, None, True, USAGE),
    "megatron": ({"/v1/health": {"service": "Megatron Inference Server"}}, None, True, USAGE),
    "ollama": (owned_by("library") | {"/api/version": {"version": "1.2"}}, "1.2", None, USAGE),
    "tgi": (
        owned_by("x") | {"/info": {"router": "text-generation-router", "version": "1.2"}},
        "1.2",
        None,
        USAGE,
    ),
    "openai": (owned_by("someone"), None, True, USAGE),
}


@pytest.mark.parametrize("engine", ENGINES)
def test_each_engine_is_recognised_and_sent_only_its_fields(dyno, mock, engine):
    pages, version, ignore_eos, stream_options = ENGINES[engine]
    server = mock(pages=pages)
    run = dyno.run(server.url, QUICK).succeeded()
    assert (run.result["server"]["engine"], run.result["server"]["version"]) == (engine, version)
    body = server.loaded[0].body
    assert prompt_length(body) == 32
    fields = {
        "model": None if engine == "megatron" else "m",
        "stream": True,
        "ignore_eos": ignore_eos,
        "stream_options": stream_options,
    }
    fields = {name: value for name, value in fields.items() if value}
    assert body == fields | {"prompt": body["prompt"], "max_tokens": 21}
    assert run.result["server"]["request"]["fields"] == fields
    probes = [r.body for r in server.requests if r.generates and not r.is_load]
    assert all(probe["stream"] and probe["max_tokens"] <= 4 for probe in probes)


def test_flags_shape_the_request(dyno, mock):
    server = mock(pages=owned_by("vllm"))
    extra = """--extra-body '{"top_p": 0.5, "ignore_eos": null}' --header 'X-Team:  a b '"""
    dyno.run(
        f"{server.url}/v1/",
        f"{QUICK} --engine openai --api chat --no-stream --model other "
        f"--length-field max_completion_tokens {extra}",
    ).succeeded()
    request = server.loaded[0]
    assert (request.path, request.headers["x-team"]) == ("/v1/chat/completions", "a b")
    assert request.body | {"messages": None} == {
        "model": "other",
        "stream": False,
        "top_p": 0.5,
        "messages": None,
        "max_completion_tokens": 21,
    }


@pytest.mark.parametrize(
    "unknown", ["ignore_eos", "continuous_usage_stats", "stream_options", "max_tokens"]
)
def test_a_field_that_a_strict_server_refuses_is_left_out(dyno, mock, unknown):
    server = mock(
        everything=lambda r: unknown in str(r.body) and refusal(f"what is {unknown}?"),
        pages=owned_by("vllm"),
    )
    run = dyno.run(server.url, QUICK).succeeded()
    assert ("ignore_eos" in server.loaded[0].body) == (unknown != "ignore_eos")
    assert (f"what is {unknown}?" in run.stderr) == (unknown != "max_tokens")


def test_a_length_field_that_is_ignored_is_replaced(dyno, mock):
    server = mock(
        everything=lambda r: r.generates and r.plain(n=r.body.get("max_completion_tokens", 40))
    )
    assert dyno.run(server.url, QUICK).succeeded().point["output_tokens"]["max"] == 21


def test_a_server_that_stops_early_despite_ignore_eos(dyno, mock):
    assert dyno.run(mock(lambda r: r.plain(n=5)).url, QUICK).checks == {"short-outputs"}


def test_chat_is_used_where_completions_is_missing_and_its_template_is_allowed_for(dyno, mock):
    def answer(request):
        if request.generates:
            chat = request.api == "chat"
            return request.plain(prompt=prompt_length(request.body) + 30) if chat else not_found()

    run = dyno.run(mock(everything=answer).url, f"{QUICK} --input-tokens 1000").succeeded()
    assert (run.result["server"]["api"], run.result["server"]["template_tokens"]) == ("chat", 30)
    assert run.point["input_tokens"]["min"] == run.point["input_tokens"]["max"] == 1000


def dear_words_and_a_limit(request):
    if request.generates:
        tokens = prompt_length(request.body) * 11 // 10
        return refusal("maximum context is 4096") if tokens > 4096 else request.plain(prompt=tokens)


def test_dear_words_still_fit_the_context(dyno, mock):
    run = dyno.run(mock(everything=dear_words_and_a_limit).url, f"{QUICK} --input-tokens 4000")
    assert run.succeeded().point["input_tokens"]["mean"] == 4000


def test_a_prompt_over_the_context_limit_is_refused_before_any_load(dyno, mock):
    silent, open_about_it = (
        mock(everything=dear_words_and_a_limit),
        mock(pages=owned_by("vllm", max_model_len=4096)),
    )
    dyno.run(silent.url, f"{QUICK} --input-tokens 64,5000").refused(
        "maximum context is 4096", "lower --input-tokens"
    )
    run = dyno.run(open_about_it.url, f"{QUICK} --input-tokens 64,4090").refused(
        "4096", "--max-model-len"
    )
    assert not silent.loaded and not open_about_it.loaded and not run.folder.exists()


def test_several_models_are_listed_and_not_guessed_at(dyno, mock):
    server = mock(pages={"/v1/models": {"data": [{"id": "small"}, {"id": "large"}]}})
    dyno.run(server.url, QUICK).refused("small, large", "--model")


@pytest.mark.parametrize(
    ("route", "status"),
    [
        ("/health", "503 Loading"),
        ("/health/ready", "400 Bad"),
        ("/v1/completions", "503 Loading"),
        ("/v1/completions", "500 Oops"),
    ],
)
def test_an_open_port_is_not_ready(dyno, mock, route, status):
    ready_at = time.monotonic() + 1
    server = mock(
        everything=lambda r: (
            r.path == route and r.arrived < ready_at and refusal("loading", status)
        ),
        pages={"/v1/models": MODELS},
    )
    run = dyno.run(server.url, f"{QUICK} --api completions").succeeded()
    assert server.loaded[0].arrived > ready_at
    assert server.loaded[0].body["ignore_eos"]
    assert run.result["server"]["startup_s"] is None


def test_a_healthy_server_that_never_generates_is_not_ready(dyno, mock):
    server = mock(everything=lambda r: r.generates and Case("", "", [], then="hang"))
    run = dyno.run(server.url, f"{QUICK} --ready-timeout 2s")
    assert (run.status, run.points, run.result["status"]) == (3, [], "failed")
    assert "still waiting for a first generation" in run.stderr


def test_a_server_that_fails_everything_is_never_measured(dyno, mock):
    server = mock(everything=lambda _: refusal("engine is dead", "500 Oops"))
    run = dyno.run(server.url, f"{QUICK} --ready-timeout 2s")
    assert run.status == 3 and "engine is dead" in run.stderr.splitlines()[-1]


@pytest.mark.parametrize("status", ["401 Unauthorized", "403 Forbidden"])
def test_a_refused_key_ends_the_wait_at_once(dyno, mock, status):
    server = mock(everything=lambda _: refusal("bad key", status))
    dyno(f"wait --url {server.url}").refused("bad key", "OPENAI_API_KEY")


def test_a_wrong_address_is_not_waited_on(dyno, mock):
    dyno(
        f"wait --url {mock(everything=lambda _: document('<html>', '404 Not Found')).url}"
    ).refused("404", "--url")


def test_wait_blocks_until_the_port_opens_and_a_generation_ends(dyno, mock):
    port = free_port()
    waiting = dyno.start(f"wait --url http://localhost:{port} --json")
    assert "for the port to open" in waiting.read_line()
    server = mock(port=port)
    done = waiting.finish()
    assert (done.status, strict_json(done.stdout)["model"]) == (0, "mock")
    assert [asked_tokens(r.body) for r in server.requests if r.generates] == [4]


@pytest.mark.parametrize("status", ["403 Forbidden", "502 Bad Gateway"])
def test_a_gateway_that_passes_only_chat(dyno, mock, status):
    server = mock(everything=lambda r: r.path == "/v1/completions" and refusal("no", status))
    assert dyno.run(server.url, QUICK).succeeded().result["server"]["api"] == "chat"


def test_a_passing_refusal_costs_no_field(dyno, mock):
    refusals = [refusal("still loading")]
    server = mock(everything=lambda r: r.generates and refusals and refusals.pop())
    dyno.run(server.url, QUICK).succeeded()
    assert server.loaded[0].body["ignore_eos"]
