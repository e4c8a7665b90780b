"""Today's front ends, routers and hosted APIs, as their source or their replies show them."""

import sys

import pytest
from pytest import approx

from support.harness import ROOT, SMALL, free_port, wait_for
from support.mock import MODELS
from support.replies import DONE, Case, asked_tokens, counts, document, event, not_found, refusal

QUICK = f"--concurrency 1 --requests 2 --warmup 0 {SMALL}"
# The window holds one scrape, a second after its start.
SCRAPED = f"--concurrency 2 --requests 2 --warmup 0 --window whole {SMALL}"


def listing(owner="someone", names=("m",), **more):
    return {"/v1/models": {"data": [{"id": name, "owned_by": owner, **more} for name in names]}}


def held_until_scraped(server):
    """Holds the replies of the load until a whole scrape has fallen inside the window."""

    def scrapes():
        return sum(request.path == "/metrics" for request in server.requests)

    def hold(_):
        enough = scrapes() + 2
        wait_for(lambda: scrapes() >= enough)

    server.load = hold
    return server


def with_metrics(mock, pages, series, load=None, route="/metrics"):
    """`series` gives the page's values from the number of requests that have ended."""

    def answer(request):
        if request.path == route:
            done = sum(each.ended is not None for each in server.loaded)
            text = "".join(f"{name} {value}\n" for name, value in series(done).items())
            return document(text, content_type="text/plain")

    server = mock(load, answer, pages)
    return server


@pytest.mark.parametrize(
    ("pages", "engine", "version", "has_running_count"),
    [
        (listing("vllm-frontend-rs") | {"/version": {"version": "1.2"}}, "vllm", "1.2", True),
        (listing("nvidia"), "dynamo", None, True),
        (listing("openai") | {"/health/liveliness": '"I\'m alive!"'}, "litellm", None, False),
    ],
    ids=["rust", "dynamo", "litellm"],
)
def test_a_front_end_is_recognised(dyno, mock, pages, engine, version, has_running_count):
    server = mock(pages=pages)
    found = dyno.run(server.url, QUICK).succeeded().result["server"]
    assert (found["engine"], found["version"]) == (engine, version)
    assert server.loaded[0].body["ignore_eos"]
    assert (
        "continuous_usage_stats" in server.loaded[0].body["stream_options"]
    ) == has_running_count


def test_lengths_that_dynamo_would_cut_short_are_refused(dyno, mock):
    server = mock(pages=listing("nvidia", context_window=2048))
    dyno.run(server.url, "--concurrency 1 --requests 1 --lengths 2000:256").refused("2048")
    assert not server.loaded


def test_dynamos_metrics_are_read(dyno, mock):
    def series(done):
        each = {"output_tokens_total": 21, "output_sequence_tokens_sum": 21}
        each |= {"input_sequence_tokens_sum": 32, "cached_tokens_sum": 8}
        for name, mean in ("request_duration", 0.195), ("time_to_first_token", 0.095):
            each |= {f"{name}_seconds_sum": mean, f"{name}_seconds_count": 1}
        values = {name: value * done for name, value in each.items()}
        values |= {"inflight_requests": 5, "queued_requests": 2}
        return {
            f'dynamo_frontend_{name}{{model="m"}}': value for name, value in values.items()
        } | other

    # Before 1.2, Dynamo's label is in lower case.
    other = {'dynamo_frontend_inflight_requests{model="other"}': 50}
    server = held_until_scraped(with_metrics(mock, listing("nvidia", ["M"]), series))
    side, done = dyno.run(server.url, SCRAPED).succeeded().point["server_side"], len(server.loaded)
    assert (side["e2e_ms"]["mean"], side["ttft_ms"]["mean"]) == approx((195, 95))
    assert (side["input_tokens"], side["output_tokens"]) == (32 * done, 21 * done)
    assert (side["running"]["max"], side["waiting"]["max"], side["cache_hit_share"]) == (3, 2, 0.25)


def test_series_that_sglang_repeats_count_once(dyno, mock):
    def series(done):
        values = {'sglang:generation_tokens_total{model_name="m"}': 21 * done}
        for dp, pp, tp in [(0, 0, 0), (0, 0, 1), (0, 1, 0), (1, 0, 0), (1, 0, 1), (1, 1, 0)]:
            ranks = f'dp_rank="{dp}",pp_rank="{pp}",tp_rank="{tp}"'
            values[f"sglang:num_retracted_requests_total{{{ranks}}}"] = done
            for priority, running in ("0", 1), ("", 3), ("7", 2):
                values[f'sglang:num_running_reqs{{{ranks},priority="{priority}"}}'] = running
        return values

    server = held_until_scraped(with_metrics(mock, listing("sglang"), series))
    side = dyno.run(server.url, SCRAPED).succeeded().point["server_side"]
    assert (side["running"]["max"], side["preemptions"]) == (2 * 3, 2 * len(server.loaded))


@pytest.mark.parametrize("has_counters", [True, False])
def test_tensorrt_llms_speculation_is_seen_with_or_without_its_counters(dyno, mock, has_counters):
    def series(done):
        each = {"generation_tokens_total": 21}
        each |= {"request_prefill_time_seconds_sum": 0.001, "request_prefill_time_seconds_count": 1}
        values = {f"trtllm_{name}": value * done for name, value in each.items()}
        drafts = {
            "trtllm_spec_decode_num_draft_tokens_total": 30 * done,
            "trtllm_spec_decode_num_accepted_tokens_total": 15 * done,
            "trtllm_spec_decode_acceptance_length": 4,
        }
        return values | (drafts if has_counters else {})

    steps = [
        (2 * n, event("completions", " a b", "length" if n == 21 else None, usage=counts(n)))
        for n in range(1, 22, 4)
    ]
    reply, pages = Case("", "", [*steps, (0, DONE)]), listing("tensorrt_llm")
    server = with_metrics(mock, pages, series, lambda _: reply, "/prometheus/metrics")
    run = dyno.run(server.url, QUICK).succeeded()
    assert "synthetic-speculation" in run.checks
    assert run.point["server_side"]["acceptance_rate"] == (0.5 if has_counters else None)


def test_llama_cpps_router_is_asked_about_our_model(dyno, mock):
    def answer(request):
        made = 21 * sum(each.ended is not None for each in server.loaded)
        return {
            "/props": document({"role": "router", "default_generation_settings": {"n_ctx": 0}}),
            "/props?model=m": document({"default_generation_settings": {"n_ctx": 512}}),
            "/metrics": refusal("model name is missing from the request"),
            "/metrics?model=m": document(f"llamacpp:tokens_predicted_total {made}\n"),
        }.get(request.path)

    server = mock(everything=answer, pages=listing("llamacpp", ["other", "m"]))
    run = dyno.run(server.url, f"{QUICK} --model m").succeeded()
    assert run.result["server"]["context_tokens"] == 512
    assert run.point["server_side"]["output_tokens"] == 21 * len(server.loaded)


@pytest.mark.parametrize("status", ["400 Bad Request", "500 Internal Server Error"])
def test_a_key_that_litellm_does_not_know_is_named(dyno, mock, status):
    def answer(request):
        return request.path != "/health/liveliness" and refusal("No connected db.", status)

    server = mock(everything=answer, pages={"/health/liveliness": {}})
    dyno(f"wait --url {server.url} --model m --ready-timeout 3s").refused("OPENAI_API_KEY")


@pytest.mark.parametrize(
    ("given", "base"),
    [
        ("/v1beta/openai/", "/v1beta/openai"),
        ("/v1/openai", "/v1/openai"),
        ("/api/paas/v4", "/api/paas/v4"),
        ("/inference", "/inference"),
        ("/inference", "/inference/v1"),
        ("/v2/team", "/v2/team/v1"),
    ],
)
def test_a_base_url_need_not_end_in_v1(dyno, mock, given, base):
    def answer(request):
        return request.generates and request.path != f"{base}/chat/completions" and not_found()

    server = mock(everything=answer, pages={f"{base}/models": MODELS})
    run = dyno.run(server.url + given, QUICK).succeeded()
    assert {request.path for request in server.loaded} == {f"{base}/chat/completions"}
    assert run.result["server"]["model"] == "mock"


def test_an_http_error_names_the_path_that_was_tried(dyno, mock):
    server = mock(everything=lambda _: not_found())
    dyno.run(f"{server.url}/api/v3", f"{QUICK} --api chat").refused(
        "404", "/api/v3/chat/completions"
    )
    run = dyno.run(mock(lambda _: refusal("broken", "500 Internal Server Error")).url, QUICK)
    assert all(
        part in run.point["failures"][0]["message"] for part in ("/v1/completions", "broken")
    )


@pytest.mark.parametrize(("least", "status"), [(2, "400 Bad"), (16, "400 Bad"), (20, "422 Bad")])
def test_an_api_with_a_shortest_reply_is_measured(dyno, mock, least, status):
    def answer(request):
        if request.generates:
            is_short = asked_tokens(request.body) < least
            return refusal("the limit is too small", status) if is_short else request.plain(1, 0)

    run = dyno.run(mock(everything=answer).url, QUICK).succeeded()
    assert (run.point["input_tokens"]["mean"], run.point["output_tokens"]["mean"]) == (32, 21)
    assert run.result["server"]["request"]["fields"]["ignore_eos"]


@pytest.mark.parametrize(("names", "measured"), [(["small"], "small"), (["a", "b"], None)])
def test_a_name_that_the_server_does_not_list_is_not_what_was_measured(dyno, mock, names, measured):
    run = dyno.run(mock(pages=listing(names=names)).url, f"{QUICK} --model large --repeats 2")
    found = run.succeeded().result["server"]
    assert (found["model"], found["unlisted_model"]) == (measured, "large")
    assert run.finding("model-unlisted")["level"] == "warning"
    assert "model-unlisted" not in {finding["check"] for finding in run.points[1]["findings"]}


@pytest.mark.parametrize(
    "pages",
    [
        listing(names=["other", "large"]),
        listing(names=["large:latest"]),
        listing(names=["models/large"]),
        listing(names=["openai/*"]),
        listing(names=["small"], aliases=["large"]),
        {},
    ],
    ids=["listed", "ollama", "gemini", "pattern", "alias", "no-list"],
)
def test_a_name_that_is_listed_or_cannot_be_checked_is_no_finding(dyno, mock, pages):
    run = dyno.run(mock(pages=pages).url, f"{QUICK} --model large").succeeded()
    assert (run.result["server"]["model"], run.checks) == ("large", set())


def test_a_megatron_that_cannot_stream_needs_no_stream(dyno, mock):
    def answer(request):
        if request.generates and request.body.get("stream"):
            return document("this tokenizer cannot be used", "400 Bad Request")

    server = mock(everything=answer, pages={"/v1/health": {"service": "Megatron Inference Server"}})
    dyno.run(server.url, QUICK).refused("this tokenizer cannot be used", "add --no-stream")
    assert dyno.run(server.url, f"{QUICK} --no-stream").succeeded().point["requests"]["ok"] == 2


@pytest.mark.parametrize(("dp", "ep"), [(1, 4), (4, 2)])
def test_megatrons_warm_up_reaches_every_worker(dyno, mock, tmp_path, dp, ep):
    config = f"MODEL: mock\nDP: {dp}\nEP: {ep}\nNUM_INPUT_TOKENS: 32\nNUM_OUTPUT_TOKENS: 8\n"
    config += "NUM_WARMUP_ITERS: 1\nNUM_TIMED_ITERS: 2\nBATCH_SIZES: [1]\n"
    (tmp_path / "model_config.yaml").write_text(config)
    run = dyno.run(mock().url, "model_config.yaml").succeeded()
    assert [each["stage"] for each in run.lines("requests.jsonl")] == 4 * ["warmup"] + 2 * [
        "measure"
    ]


def launch(dyno, url_port, command):
    env = {"PYTHONPATH": str(ROOT / "tests")}
    line = f"{QUICK} --ready-timeout 15s --power none -- {command}"
    return dyno.start_run(f"http://127.0.0.1:{url_port}", line, env=env)


def fake_server(port):
    return f"{sys.executable} -m support.fake_server {port} pids --port {port}"


def test_a_launched_server_on_another_port_stops_the_run(dyno):
    port = free_port(and_next=1)
    run = launch(dyno, port, fake_server(port + 1)).finish()
    run.refused(str(port), str(port + 1))


def test_a_script_may_open_the_urls_port_later(dyno, mock):
    port = free_port(and_next=1)
    running = launch(dyno, port, f"sh -c '{fake_server(port + 1)} & wait'")
    while f"listens on port {port + 1}" not in (line := running.read_line()):
        assert line, "the other port was never named"
    mock(port=port)
    assert running.finish().succeeded().point["requests"]["ok"] == 2


def test_phases_does_not_ask_again_and_again_for_a_reply_that_is_too_short(dyno, mock):
    def answer(request):
        if request.generates and asked_tokens(request.body) < 16:
            return refusal("the limit is too small", "400 Bad Request")

    server = mock(everything=answer)
    dyno(f"phases --url {server.url} --input-tokens 64 --batch 1").refused("one token")
    assert len(server.requests) < 60


def test_the_engine_is_that_of_the_model_measured(dyno, mock):
    models = [{"id": "big", "owned_by": "vllm"}, {"id": "small", "owned_by": "llamacpp"}]
    run = dyno.run(mock(pages={"/v1/models": {"data": models}}).url, f"{QUICK} --model small")
    assert run.succeeded().result["server"]["engine"] == "llama.cpp"


@pytest.mark.parametrize("status", ["403 Forbidden", "302 Found"])
def test_a_prefix_that_only_looks_like_a_version_still_gets_v1(dyno, mock, status):
    def answer(request):
        if not request.path.startswith("/v100-pool/v1/"):
            return refusal("no such route", status)
        return document(MODELS) if request.path.endswith("/models") else None

    server = mock(everything=answer)
    dyno.run(f"{server.url}/v100-pool", QUICK).succeeded()
    assert {request.path for request in server.loaded} == {"/v100-pool/v1/completions"}


@pytest.mark.parametrize("hangs_up", [True, False], ids=["hang-up", "page"])
def test_what_an_unknown_route_gets_does_not_decide_readiness(dyno, mock, hangs_up):
    def answer(request):
        if request.path == "/health/liveliness":
            if hangs_up:
                raise ConnectionAbortedError
            return document("<html></html>", content_type="text/html")

    server = mock(everything=answer)
    assert dyno(f"wait --url {server.url} --ready-timeout 20s").status == 0
    assert "/health" in {request.path for request in server.requests}


def test_an_adapter_of_a_listed_model_is_listed(dyno, mock):
    run = dyno.run(mock(pages=listing(names=["base", "sql"])).url, f"{QUICK} --model base:sql")
    assert run.succeeded().result["server"]["model"] == "base:sql" and run.checks == set()
