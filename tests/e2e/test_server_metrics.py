"""The server's own figures, held against the wire."""

import csv
import itertools
import time

import pytest
from pytest import approx

from support.harness import SMALL, free_port
from support.replies import Case, document, event, refusal, sse, tokens, usage

# Every request takes 400 ms, the first 200 of them to its first token.
FLAGS = f"--concurrency 2 --requests 4 {SMALL} --start together"


def timer(name, mean):
    return {f"{name}_sum": mean, f"{name}_count": 1}


class Engine:
    """`counters` start at a million under each of two labels, and grow with each request."""

    def __init__(self, mock, counters, gauges=None, route="/metrics", owner="someone"):
        self.counters, self.gauges, self.route, self.others, self.start = (
            counters,
            gauges or {},
            route,
            0,
            1e6,
        )
        pages = {"/v1/models": {"data": [{"id": "m", "owned_by": owner}]}}
        self.server = mock(lambda request: request.plain(200, 10), self.answer, pages)
        self.url = self.server.url

    def answer(self, request):
        if request.path != self.route:
            return None
        done = self.others + sum(r.ended is not None for r in self.server.loaded)
        values = {
            name: self.start + each * done / 2 for name, each in self.counters.items()
        } | self.gauges
        lines = [
            f'{name}{{engine="{i}",note="a, \\"b\\"}}"}} {value!r}'
            for name, value in values.items()
            for i in (0, 1)
        ]
        return document(
            "\n".join(['x_bucket{le="+Inf"} 9', *lines]) + "\n", content_type="text/plain"
        )


VLLM = (
    timer("vllm:e2e_request_latency_seconds", 0.39)
    | timer("vllm:time_to_first_token_seconds", 0.19)
    | {"vllm:prompt_tokens_total": 32, "vllm:generation_tokens_total": 21}
)
PAGES = {
    "vllm": (
        VLLM
        | timer("vllm:request_queue_time_seconds", 0.03)
        | timer("vllm:request_prefill_time_seconds", 0.16)
        | timer("vllm:request_decode_time_seconds", 0.2)
        | timer("vllm:inter_token_latency_seconds", 0.01)
        | timer("vllm:time_per_output_token_seconds", 0.5),
        {
            "e2e_ms": 390,
            "ttft_ms": 190,
            "queue_ms": 30,
            "prefill_ms": 160,
            "decode_ms": 200,
            "itl_ms": 10,
        },
    ),
    "old-vllm": (
        VLLM | timer("vllm:time_per_output_token_seconds", 0.01),
        {"e2e_ms": 390, "itl_ms": 10, "queue_ms": None},
    ),
    "sglang": (
        timer("sglang_e2e_request_latency_seconds", 0.39)
        | timer("sglang:queue_time_seconds", 0.03),
        {"e2e_ms": 390, "queue_ms": 30},
    ),
    "llama.cpp": (
        {
            "llamacpp:prompt_seconds_total": 0.19,
            "llamacpp:tokens_predicted_seconds_total": 0.2,
            "llamacpp:tokens_predicted_total": 21,
        },
        {"e2e_ms": None, "prefill_ms": 190, "decode_ms": 200},
    ),
    "tensorrt-llm": (timer("trtllm_e2e_request_latency_seconds", 0.39), {"e2e_ms": 390}),
    "tgi": (
        timer("tgi_request_duration", 0.39) | timer("tgi_request_queue_duration", 0.03),
        {"e2e_ms": 390, "queue_ms": 30},
    ),
    "honest-triton": (
        {
            "nv_inference_request_success": 1,
            "nv_inference_request_duration_us": 390000,
            "nv_inference_queue_duration_us": 30000,
        },
        {"e2e_ms": 390, "queue_ms": 30},
    ),
}


@pytest.mark.parametrize("name", PAGES)
def test_each_engines_names_come_to_one_vocabulary(dyno, mock, name):
    counters, expected = PAGES[name]
    where = (
        {"route": "/prometheus/metrics", "owner": "tensorrt_llm"} if name == "tensorrt-llm" else {}
    )
    run = dyno.run(Engine(mock, counters, **where).url, FLAGS).succeeded()
    side = run.point["server_side"]
    assert {key: side[key] and round(side[key]["mean"], 1) for key in expected} == expected
    if side["e2e_ms"]:
        assert side["overhead_ms"]["mean"] == approx(side["wire"]["e2e_ms"]["mean"] - 390, abs=0.01)
        assert side["requests"] == side["wire"]["requests"] == len(run.lines("requests.jsonl"))
    assert run.checks == set()


@pytest.mark.parametrize(
    ("counters", "phrases"),
    [
        (
            {"nv_inference_request_success": 1, "nv_inference_request_duration_us": 400},
            [
                "nv_inference_request_duration_us says 0.400 ms",
                "hand-off",
                "vllm:e2e_request_latency_seconds",
            ],
        ),
        (
            timer("nv_inference_request_summary_us", 400) | VLLM,
            ["nv_inference_request_summary_us says 0.400 ms"],
        ),
        (
            timer("vllm:e2e_request_latency_seconds", 400),
            ["vllm:e2e_request_latency_seconds says 400000 ms"],
        ),
        (timer("vllm:e2e_request_latency_seconds", 0.1), ["says 100 ms", "front end"]),
        (
            VLLM | timer("vllm:time_to_first_token_seconds", 0.02),
            ["time_to_first_token_seconds says 20.0 ms"],
        ),
    ],
)
def test_a_figure_that_the_wire_contradicts(dyno, lockstep, counters, phrases):
    run = dyno.run(Engine(lockstep, counters).url, FLAGS).succeeded()
    assert run.checks == {"server-latency-mismatch"}
    for phrase in phrases:
        assert phrase in run.finding("server-latency-mismatch")["message"]


def test_a_saved_name_that_is_unknown_here_still_gives_the_finding(dyno, lockstep):
    run = dyno.run(Engine(lockstep, timer("vllm:time_to_first_token_seconds", 400)).url, FLAGS)
    path = run.folder / "points.jsonl"
    path.write_text(path.read_text().replace("vllm:", "later:"))
    assert "server-latency-mismatch" in dyno(f"report {run.folder}").stdout


def test_an_absurd_value_is_passed_over(dyno, mock):
    engine = Engine(mock, VLLM, {"vllm:num_requests_running": 1.7e308})
    run = dyno.run(engine.url, FLAGS)
    rows = csv.DictReader((run.folder / "server_metrics.csv").read_text().splitlines())
    assert {row["running"] for row in rows} == {""}


def test_a_wait_in_the_client_is_not_held_against_the_server(dyno, mock):
    flags = f"--rate 20 --max-concurrency 1 --requests 5 --warmup 0 --window whole {SMALL}"
    run = dyno.run(Engine(mock, VLLM).url, flags).succeeded()
    assert run.point["e2e_ms"]["mean"] > 900
    assert run.checks == set()


def test_gauges_counters_and_speculation(dyno, mock):
    counters = VLLM | {
        "vllm:num_preemptions_total": 1,
        "vllm:gpu_prefix_cache_queries_total": 32,
        "vllm:gpu_prefix_cache_hits_total": 16,
        "vllm:spec_decode_num_drafts_total": 8,
        "vllm:spec_decode_num_draft_tokens_total": 24,
        "vllm:spec_decode_num_accepted_tokens_total": 12,
    }
    gauges = {
        "vllm:num_requests_running": 3,
        "vllm:num_requests_waiting": 1,
        "vllm:gpu_cache_usage_perc": 0.25,
    }
    flags = f"--concurrency 2 --duration 2s {SMALL} --start together"
    run = dyno.run(Engine(mock, counters, gauges).url, flags)
    side = run.point["server_side"]
    assert [side[key]["max"] for key in ("running", "waiting", "kv_cache_use")] == [6, 2, 0.25]
    assert (side["preemptions"], side["cache_hit_share"]) == (side["requests"], 0.5)
    assert (side["acceptance_rate"], side["acceptance_length"]) == (0.5, 2.5)
    assert run.checks == {"synthetic-speculation", "cache-hits"}
    rows = list(csv.DictReader((run.folder / "server_metrics.csv").read_text().splitlines()))
    assert (rows[0]["stage"], rows[0]["idle"], rows[-1]["stage"], rows[-1]["idle"]) == (
        "warmup",
        "1",
        "cooldown",
        "1",
    )
    assert {row["running"] for row in rows if row["stage"] == "measure"} == {"6"}


def test_timings_in_the_reply_serve_without_a_page(dyno, mock):
    timings = {"prompt_ms": 7.5, "predicted_ms": 20, "draft_n": 28, "draft_n_accepted": 14}
    steps = [*tokens("completions", start=8, gap=1), (30, usage()), (30, sse({"timings": timings}))]
    run = dyno.run(mock(lambda _: Case("", "", steps)).url, FLAGS)
    side = run.point["server_side"]
    assert (side["prefill_ms"], side["decode_ms"], side["e2e_ms"]) == (
        {"mean": 7.5},
        {"mean": 20},
        None,
    )
    assert (side["acceptance_rate"], side["acceptance_length"]) == (0.5, 3)
    assert run.lines("requests.jsonl")[0]["server_prefill_ms"] == 7.5


def test_several_tokens_an_event_suggest_speculation(dyno, mock):
    steps = [
        (5 * i, event("completions", " a b c d", "length" if i == 5 else None)) for i in range(6)
    ]
    run = dyno.run(mock(lambda _: Case("", "", [*steps, (25, usage())])).url, FLAGS)
    assert run.checks == {"synthetic-speculation"}
    assert run.point["workload"]["kind"] == "synthetic"
    (dyno.scratch / "prompts.txt").write_text("Add 2 and 2.\n")
    flags = "--concurrency 1 --requests 3 --dataset prompts.txt --output-tokens 21"
    real = dyno.run(mock(lambda _: Case("", "", [*steps, (25, usage())])).url, flags)
    assert "synthetic-speculation" not in real.succeeded().checks


def test_a_gauge_that_resets_on_each_scrape_is_neither_a_figure_nor_a_restart(dyno, mock):
    counters, expected = PAGES["llama.cpp"]
    engine, rates = Engine(mock, counters), itertools.cycle([999, 0])

    def answer(request):
        if request.path == "/metrics":
            names = "llamacpp:prompt_tokens_seconds", "llamacpp:predicted_tokens_seconds"
            engine.gauges = dict.fromkeys(names, next(rates))
        return engine.answer(request)

    engine.server.everything = answer
    run = dyno.run(engine.url, FLAGS).succeeded()
    assert round(run.point["server_side"]["decode_ms"]["mean"]) == expected["decode_ms"]
    assert "server-restarted" not in run.checks


def during_the_load(engine, change):
    def answer(request):
        if request.number == 3:
            change()
        return request.plain(200, 10)

    engine.server.load = answer


def test_other_traffic_is_noticed(dyno, mock):
    engine = Engine(mock, VLLM)
    during_the_load(engine, lambda: setattr(engine, "others", 1))
    assert dyno.run(engine.url, FLAGS).checks == {"foreign-traffic"}


def test_our_own_failures_are_not_other_traffic(dyno, mock):
    engine = Engine(mock, VLLM)
    engine.server.load = lambda r: (
        Case("", "", tokens("completions", 3, finish=None)) if r.number % 2 else r.plain(200, 10)
    )
    assert dyno.run(engine.url, FLAGS).checks == {"requests-failed"}


def test_a_restart_of_one_replica_spoils_the_point(dyno, mock):
    engine, growing = Engine(mock, VLLM), Engine(mock, VLLM)
    during_the_load(engine, lambda: (setattr(engine, "start", 0), setattr(growing, "start", 9e6)))
    run = dyno.run(engine.url, f"{FLAGS} --metrics-url {engine.url},{growing.url}")
    assert (run.status, run.checks, run.point["server_side"]) == (3, {"server-restarted"}, None)


@pytest.mark.parametrize("from_the_start", [True, False])
def test_replicas_that_take_turns_at_one_address_spoil_nothing(dyno, mock, from_the_start):
    pages = (document(f"vllm:generation_tokens_total {900 * (turn % 2)}\n") for turn in range(999))
    server = mock(
        everything=lambda r: (
            r.path == "/metrics"
            and (
                next(pages)
                if server.loaded or from_the_start
                else document("vllm:generation_tokens_total 0")
            )
        )
    )
    run = dyno.run(server.url, f"--concurrency 1 --duration 4s {SMALL}").succeeded()
    assert "--metrics-url" in (
        run.stderr if from_the_start else run.finding("server-restarted")["message"]
    )
    assert run.point["server_side"] is None


def test_replicas_are_summed_and_only_the_origin_gets_the_key(dyno, mock):
    half = {name: each / 2 for name, each in VLLM.items()}
    engine = Engine(mock, half)
    other = mock(everything=engine.answer)
    flags = (
        f"{FLAGS} --metrics-url {engine.url}/metrics --metrics-url {other.url} --header 'X-Team: a'"
    )
    run = dyno.run(engine.url, flags, env={"OPENAI_API_KEY": "sk-private"})
    assert (
        run.point["server_side"]["output_tokens"]
        == run.point["server_side"]["wire"]["output_tokens"]
    )
    assert all("authorization" in request.headers for request in engine.server.requests)
    assert not any({"authorization", "x-team"} & set(request.headers) for request in other.requests)


def test_an_absent_page_stops_nothing_and_is_said_only_if_asked_for(dyno, mock):
    quiet = dyno.run(mock().url, FLAGS).succeeded()
    asked = dyno.run(
        mock().url, f"{FLAGS} --metrics-url http://127.0.0.1:{free_port()}"
    ).succeeded()
    assert quiet.point["server_side"] is asked.point["server_side"] is None
    assert "metrics" not in quiet.stderr.replace(str(quiet.folder), "")
    assert asked.stderr.index("warning: --metrics-url") < asked.stderr.index("[1/1]")
    tables = dyno(f"report {quiet.folder} --verbose").stdout
    assert "with queueing" in tables and "server's own" not in tables


@pytest.mark.parametrize("death", [lambda: refusal("no", "500 Oops"), lambda: time.sleep(30)])
def test_a_page_that_dies_stops_nothing(dyno, mock, death):
    engine = Engine(mock, VLLM)
    engine.server.everything = lambda r: (
        death() if r.path == "/metrics" and engine.server.loaded else engine.answer(r)
    )
    run = dyno.run(engine.url, FLAGS).succeeded()
    assert run.point["server_side"] is None and run.checks == set()
    assert "figures are missing for this point" in run.stderr


def test_the_simulated_engine_is_honest_unless_it_imitates_triton(dyno):
    # The replies are so long that a stall is a small share of one.
    flags = "--concurrency 8 --requests 8 --warmup 0 --window whole --lengths 100:300"
    honest = dyno.run(dyno.sim("--slots 4"), flags).succeeded()
    side = honest.point["server_side"]
    assert dyno.run(dyno.sim("--triton-metrics"), flags).checks == {"server-latency-mismatch"}
    assert honest.checks == set()
    assert side["queue_ms"]["mean"] > 500
    assert side["e2e_ms"]["mean"] == approx(side["wire"]["e2e_ms"]["mean"], rel=0.02)


def test_a_counter_rounded_to_six_digits_is_not_other_traffic(dyno, mock):
    def page(request):
        total = "1.23457e+08" if server.loaded else "1.23456e+08"
        return request.path == "/metrics" and document(f"llamacpp:tokens_predicted_total {total}\n")

    server = mock(everything=page)
    assert dyno.run(server.url, FLAGS).checks == set()


def test_a_page_that_saw_none_of_our_requests_is_not_ours(dyno, mock):
    run = dyno.run(mock().url, f"{FLAGS} --metrics-url {Engine(mock, VLLM).url}")
    assert (run.checks, run.point["server_side"]) == ({"metrics-incomplete"}, None)


def test_a_template_that_we_cannot_see_is_not_other_traffic(dyno, mock):
    engine = Engine(mock, VLLM | {"vllm:prompt_tokens_total": 52})
    engine.server.load = lambda _: Case("", "", tokens("completions"))
    assert dyno.run(engine.url, FLAGS).checks == {"tokens-estimated"}
