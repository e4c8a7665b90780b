"""Doing no harm: a server's refusals are honoured, and it is sent nothing that would hurt it."""

import itertools
import json
import shlex
from dataclasses import replace

import pytest

from support.harness import SMALL
from support.mock import MODELS
from support.replies import Case, refusal, sse

QUICK = f"--concurrency 1 --requests 2 --warmup 0 {SMALL}"


def limited(headers=None, status="429 Too Many Requests"):
    return replace(refusal("slow down", status), headers=headers or {})


def gaps_s(requests):
    return [after.arrived - before.arrived for before, after in itertools.pairwise(requests)]


def classes(run):
    return {failure["class"]: failure["count"] for failure in run.point["failures"]}


@pytest.mark.parametrize(
    "is_limited",
    [
        lambda request: True,
        lambda request: request.path == "/v1/models",
        lambda request: request.generates,
        lambda request: request.generates and request.body["max_tokens"] == 1,
    ],
    ids=["waiting", "listing", "probing", "counting"],
)
def test_before_the_load_a_refusal_is_waited_out_and_costs_nothing(dyno, mock, is_limited):
    refused = []

    def answer(request):
        if not refused and is_limited(request):
            refused.append(request)
            return limited({"retry-after-ms": 300})

    server = mock(everything=answer)
    run = dyno.run(server.url, QUICK).succeeded()
    assert gaps_s(server.requests[server.requests.index(refused[0]) :])[0] >= 0.3
    assert (server.loaded[0].body["model"], server.loaded[0].body["ignore_eos"]) == ("mock", True)
    assert run.checks == set()


def test_a_wait_beyond_the_ready_timeout_is_not_begun(dyno, mock):
    server = mock(everything=lambda _: limited({"Retry-After": 3600}))
    run = dyno(f"wait --url {server.url} --ready-timeout 3s")
    assert run.status == 3 and "asks for a wait" in run.stderr
    assert len(server.requests) == 1


@pytest.mark.parametrize(
    ("headers", "wait_s"), [({"Retry-After": 1}, 1), ({"retry-after-ms": 300}, 0.3), ({}, 0.1)]
)
def test_a_closed_loop_pauses_as_long_as_asked(dyno, mock, headers, wait_s):
    server = mock(lambda request: limited(headers) if request.number == 0 else None)
    run = dyno.run(server.url, f"{QUICK} --window whole")
    assert (classes(run), len(server.loaded)) == ({"refused": 1}, 2)
    assert gaps_s(server.loaded)[0] >= wait_s
    assert run.lines("points.jsonl")[0]["paused_s"] == pytest.approx(wait_s)


@pytest.mark.parametrize(
    ("reply", "name"),
    [
        (limited(), "refused"),
        (limited(status="503 Service Unavailable"), "refused"),
        (limited(status="529 Overloaded"), "refused"),
        (Case("", "", [(0, sse({"error": {"message": "slow down", "code": 429}}))]), "refused"),
        (Case("", "", [(0, sse({"error": {"message": "broken", "code": 500}}))]), "server-error"),
        (refusal("broken", "500 Internal Server Error"), "http"),
    ],
    ids=["429", "503", "529", "429-inside", "500-inside", "500"],
)
def test_refusals_are_a_class_of_their_own(dyno, mock, reply, name):
    run = dyno.run(mock(lambda request: reply if request.number == 0 else None).url, QUICK)
    assert (classes(run), run.point["ending"]) == ({name: 1}, "complete")


def test_a_point_that_is_mostly_refused_ends_early_unless_that_is_allowed(dyno, mock):
    def answer(request):
        return limited({"retry-after-ms": 1}) if request.number % 4 else request.plain(1, 0)

    flags = f"--concurrency 1 --requests 40 --warmup 0 --window whole {SMALL}"
    run = dyno.run(mock(answer).url, flags)
    assert (run.status, run.point["ending"], run.point["requests"]["sent"]) == (3, "refused", 14)
    assert run.finding("requests-failed")["level"] == "invalid"
    point = dyno.run(mock(answer).url, f"{flags} --max-error-rate 90%").point
    assert (point["ending"], point["requests"]["sent"]) == ("complete", 40)


def test_the_next_point_waits_as_the_server_asked(dyno, mock):
    server = mock(lambda r: limited({"retry-after-ms": 300}) if r.number == 1 else None)
    run = dyno.run(server.url, f"{QUICK} --window whole --repeats 2")
    assert [point["requests"]["ok"] for point in run.points] == [1, 2]
    assert gaps_s(server.loaded)[1] >= 0.3


def test_a_quota_stops_the_sweep(dyno, mock):
    server = mock(lambda _: limited({"Retry-After": 3600}))
    run = dyno.run(server.url, f"{QUICK} --repeats 2")
    assert (run.status, run.result["status"], run.point["ending"]) == (3, "failed", "refused")
    assert len(server.loaded) == 1


SCHEMA = {"response_format": {"type": "json_schema", "json_schema": {"name": "a", "schema": {}}}}
TOOLS = {"tools": [{"type": "function", "function": {"name": "f", "parameters": {}}}]}


def engine(mock, owner):
    return mock(pages={"/v1/models": {"data": [{"id": "m", "owned_by": owner}]}})


@pytest.mark.parametrize(
    ("owner", "fields", "ignore_eos"),
    [
        ("llamacpp", SCHEMA, None),
        ("llamacpp", {"response_format": {"type": "json_object"}}, None),
        ("llamacpp", {"grammar": 'root ::= "a"'}, None),
        ("llamacpp", TOOLS, None),
        ("someone", TOOLS, None),
        ("vllm", {"guided_json": {"type": "object"}}, None),
        ("vllm", TOOLS | {"tool_choice": "required"}, None),
        ("vllm", TOOLS, True),
        ("llamacpp", {"response_format": {"type": "text"}}, True),
        ("llamacpp", SCHEMA | {"ignore_eos": True}, True),
        ("nvidia", {"nvext": {"guided_json": {"type": "object"}}}, None),
    ],
)
def test_ignore_eos_is_not_added_to_a_grammar(dyno, mock, owner, fields, ignore_eos):
    server, extra = engine(mock, owner), shlex.quote(json.dumps(fields))
    dyno.run(server.url, f"--api chat {QUICK} --extra-body {extra}").succeeded()
    bodies = [request.body for request in server.requests if request.generates]
    assert {body.get("ignore_eos") for body in bodies} == {ignore_eos}
    assert all(body.items() >= fields.items() for body in bodies)


def test_only_the_rows_with_a_grammar_go_without_ignore_eos(dyno, mock, tmp_path):
    rows = [{"messages": [{"role": "user", "content": "hi"}]} | own for own in (SCHEMA, TOOLS, {})]
    (tmp_path / "rows.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    server = engine(mock, "llamacpp")
    flags = "--dataset rows.jsonl --output-tokens 21 --concurrency 1 --requests 3 --warmup 0"
    dyno.run(server.url, flags).succeeded()
    named = {"response_format", "tools", "ignore_eos"}
    assert sorted(list(named & request.body.keys()) for request in server.loaded) == [
        ["ignore_eos"],
        ["response_format"],
        ["tools"],
    ]


@pytest.mark.parametrize(
    "command", ["wait", f"run --out out {QUICK}", f"run --out out {QUICK} --engine litellm"]
)
def test_a_health_route_that_generates_is_never_called(dyno, mock, command):
    pages = {"/health": {}, "/health/liveliness": '"I\'m alive!"', "/v1/models": MODELS}
    server = mock(pages=pages)
    dyno(f"{command} --url {server.url}")
    assert any(request.generates for request in server.requests)
    assert "/health" not in {request.path for request in server.requests}


def test_nor_is_it_called_before_a_launch(dyno, mock):
    server = mock(pages={"/health": {}, "/health/liveliness": {}})
    dyno.run(server.url, f"{QUICK} -- true").refused("already")
    assert "/health" not in {request.path for request in server.requests}


@pytest.mark.parametrize(
    "date",
    ["Sun, 06 Nov 1994 09:49:37 GMT", "Sunday, 06-Nov-94 09:49:37 GMT", "Sun Nov  6 09:49:37 1994"],
)
def test_a_date_counts_by_the_servers_clock(dyno, mock, date):
    headers = {"Retry-After": date, "Date": "Sun, 06 Nov 1994 08:49:37 GMT"}
    run = dyno(f"wait --url {mock(everything=lambda _: limited(headers)).url} --ready-timeout 3s")
    assert run.status == 3 and "asks for a wait of 60 min" in run.stderr


def test_streams_stop_overlapping_where_a_gateway_holds_the_slot_until_the_end(dyno, mock):
    def answer(request):
        if not request.generates:
            return None
        if request in server.loaded and sum(each.ended is None for each in server.loaded) > 1:
            return limited()
        reply = request.plain(20, 1)
        return replace(reply, steps=[*reply.steps[:-1], (250, reply.steps[-1][1])])

    server = mock(everything=answer)
    run = dyno.run(server.url, f"--concurrency 1 --requests 4 --max-error-rate 50% {SMALL}")
    refused = [each for each in run.lines("requests.jsonl") if each["outcome"] == "refused"]
    assert 1 <= len(refused) <= 3 and refused[0]["stage"] == "warmup"
