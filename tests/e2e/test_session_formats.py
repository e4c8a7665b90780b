"""Each format of sessions, from its file to the bodies that the server gets."""

import gzip
import json
import re

import pytest

from support.harness import ROOT

ONCE = "--concurrency 1 --window whole --power none"
LIVE = " the" * 6
LS = {"type": "function", "function": {"name": "ls", "parameters": {"type": "object"}}}
EXAMPLES = re.findall(r"```json\n(.*?)```", (ROOT / "docs/session-formats.md").read_text(), re.S)
WEKA, MOONCAKE, BAILIAN, CHAT, TURNS, DAG, MLPERF, OTEL = EXAMPLES


def jsonl(*rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def said(role, content, **more):
    return {"role": role, "content": content, **more}


def call(name, arguments, id):
    return {"id": id, "type": "function", "function": {"name": name, "arguments": arguments}}


@pytest.fixture
def replay(dyno, mock, tmp_path):
    def replay(text, flags="--no-salt --output-tokens 6", source="--sessions"):
        (tmp_path / "data").write_bytes(text if isinstance(text, bytes) else text.encode())
        server = mock()
        run = dyno.run(server.url, f"{source} data {ONCE} {flags}")
        return run, [request.body for request in server.loaded]

    return replay


@pytest.mark.parametrize(
    "text, kind, sessions, requests",
    [
        (WEKA, "weka", 1, 3),
        (MOONCAKE, "mooncake", 1, 2),
        (BAILIAN, "bailian", 1, 2),
        (CHAT, "chat", 1, 2),
        (TURNS, "chat", 2, 4),
        (DAG, "chat", 1, 4),
        (MLPERF, "mlperf", 1, 2),
        (OTEL, "otel", 1, 2),
    ],
    ids=["weka", "mooncake", "bailian", "chat", "turns", "dag", "mlperf", "otel"],
)
def test_the_manuals_examples_replay_as_windows_saves_them(replay, text, kind, sessions, requests):
    saved = gzip.compress(text.replace("\n", "\r\n\r\n").encode("utf-8-sig"))
    run, bodies = replay(saved, "--output-tokens 6")
    assert re.search(
        rf"\({kind}\) gave {sessions} sessions? with {requests} requests\.\n", run.stderr
    )
    assert len(bodies) == requests
    run.succeeded()


def test_mooncakes_rows_add_to_the_history_unless_they_have_messages(replay):
    whole = [said("user", "a"), said("assistant", "recorded"), said("user", "b")]
    rows = [
        {"text_input": "one"},
        {"text_input": "two"},
        {"payload": {"messages": whole, "temperature": 0, "model": "theirs", "stream": False}},
    ]
    run, (_, second, third) = replay(jsonl(*({"session_id": 1} | row for row in rows)))
    assert second["messages"] == [said("user", "one"), said("assistant", LIVE), said("user", "two")]
    assert third.items() >= {"messages": whole, "temperature": 0, "model": "mock"}.items()
    assert third["stream"] and run.result["data"]["ignored_fields"] == ["model"]


def test_anthropics_messages_become_openais(replay):
    cached = {"type": "text", "text": "Be brief.", "cache_control": {"type": "ephemeral"}}
    image = {"type": "image", "source": {"media_type": "image/png", "data": "AAAA"}}
    use = {"type": "tool_use", "id": "t1", "name": "ls", "input": {"path": 'a "b"'}}
    result = {
        "type": "tool_result",
        "tool_use_id": "t1",
        "content": [{"type": "text", "text": "x"}],
    }
    log = {
        "system": [cached],
        "tools": [{"name": "ls", "input_schema": {"type": "object"}}],
        "messages": [
            said("user", [image]),
            said("assistant", [{"type": "thinking", "thinking": "hm"}, use]),
            said("user", [result, {"type": "text", "text": "Go on."}]),
        ],
    }
    run, (_, body) = replay(jsonl(log))
    assert body["tools"] == [LS]
    assert body["messages"] == [
        said("system", "Be brief."),
        said("user", [{"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}]),
        said("assistant", LIVE, tool_calls=[call("ls", r'{"path":"a \"b\""}', "t1")]),
        said("tool", "x", tool_call_id="t1"),
        said("user", "Go on."),
    ]
    assert run.result["data"]["ignored_fields"] == ["thinking"]


@pytest.mark.parametrize("choice", ["auto", {"name": "ls"}])
def test_legacy_functions_become_tools_like_their_calls(replay, choice):
    messages = [
        {"role": "user", "content": "List."},
        {"role": "assistant", "function_call": {"name": "ls", "arguments": "{}"}},
        {"role": "function", "name": "ls", "content": "a"},
        {"role": "assistant", "content": "Done."},
    ]
    log = {"messages": messages, "functions": [LS["function"]], "function_call": choice}
    _, (_, body) = replay(json.dumps(log))
    named = {"type": "function", "function": choice}
    assert (body["tools"], body["tool_choice"]) == ([LS], "auto" if choice == "auto" else named)
    assert body["messages"][1]["tool_calls"] and not {"functions", "function_call"} & set(body)


def test_llama_factorys_calls_get_ids_and_results(replay):
    turns = [
        ("human", "List both."),
        ("function_call", json.dumps([{"name": "ls", "arguments": {"n": n}} for n in (1, 2)])),
        ("observation", "first"),
        ("observation", "second"),
        ("gpt", "Done."),
    ]
    log = {
        "conversations": [{"from": role, "value": value} for role, value in turns],
        "tools": json.dumps([LS["function"]]),
    }
    _, (_, body) = replay(json.dumps([log], indent=2))
    _, reply, *results = body["messages"]
    first, second = (made["id"] for made in reply["tool_calls"])
    assert body["tools"] == [LS] and first != second
    assert reply["tool_calls"] == [call("ls", '{"n":1}', first), call("ls", '{"n":2}', second)]
    assert results == [
        said("tool", "first", tool_call_id=first),
        said("tool", "second", tool_call_id=second),
    ]


def test_mlperf_sends_the_recorded_history(replay):
    _, (first, second) = replay(MLPERF)
    system, user, reply, result = second["messages"]
    assert [system, user] == first["messages"] and system == said("system", "Be brief.")
    assert not reply["content"] and reply["tool_calls"] == [call("ls", "{}", "x")]
    assert result == said("tool", "main.c", tool_call_id="x") and second["tools"] == first["tools"]


def test_a_fork_has_the_history_and_a_spawn_has_none(replay):
    _, bodies = replay(DAG)
    assert [[message["content"] for message in body["messages"]] for body in bodies] == [
        ["Plan."],
        ["Search."],
        ["Plan.", LIVE, "Sum up."],
        ["Plan.", LIVE, "Sum up.", LIVE, "Find a flaw."],
    ]


def test_a_turns_tools_stay_for_later_turns_and_forks(replay):
    first = {"text": "A", "tools": [LS], "temperature": 0, "spawns": ["spawn"]}
    turns = [first, {"text": "B", "top_p": 1, "forks": ["fork"]}, {"text": "C", "tools": []}, "D"]
    children = [{"session_id": name, "turns": [name]} for name in ("spawn", "fork")]
    _, bodies = replay(jsonl({"session_id": "root", "turns": turns}, *children))
    sent = {body["messages"][-1]["content"]: body for body in bodies}
    equipped = {text: body["tools"] for text, body in sent.items() if body.get("tools")}
    assert len(sent) == 6 and equipped == {"A": [LS], "B": [LS], "fork": [LS]}
    assert sent["B"]["top_p"] == 1 and not sent["B"].keys() & {"temperature", "ignore_eos"}


def test_a_tools_parameter_is_not_taken_for_an_image(replay):
    tool = {"name": "show", "parameters": {"properties": {"image_url": {"type": "string"}}}}
    run, _ = replay(jsonl({"tools": [tool], "messages": [said("user", "Q")]}))
    assert "hold images" not in run.succeeded().stderr


def test_parts_with_a_value_are_read_or_refused(replay):
    def valued(role, **parts):
        return said(role, [{"type": kind, "value": value} for kind, value in parts.items()])

    calling = valued("assistant", reasoning="Hm.", tool_call='{"name": "ls", "arguments": {}}')
    log = jsonl({"messages": [valued("user", text="Q"), calling, valued("tool", text="main.c")]})
    question, reply, result = replay(log)[1][1]["messages"]
    assert (question["content"], result["content"]) == ("Q", "main.c")
    assert reply["tool_calls"] == [call("ls", "{}", result["tool_call_id"])]
    replay(log, source="--dataset")[0].refused("line 1", '"value"', "--sessions")
    picture = jsonl({"messages": [valued("user", image_url="a.jpg", text="Q")]})
    replay(picture)[0].refused("line 1", '"image_url" has a "value"')


def otlp(*calls):
    def span(second, attributes):
        typed = {str: "stringValue", int: "intValue", float: "doubleValue"}
        return {
            "traceId": "t",
            "spanId": f"s{second}",
            "startTimeUnixNano": f"180000000{second}000000000",
            "endTimeUnixNano": f"180000000{second}990000000",
            "attributes": [
                {"key": f"gen_ai.{key}", "value": {typed[type(v)]: v if v == 0.5 else str(v)}}
                for key, v in attributes.items()
            ],
        }

    # An exporter writes a span when it ends, and a batch to a line.
    return jsonl(
        *(
            {"resourceSpans": [{"scopeSpans": [{"spans": [span(*one)]}]}]}
            for one in enumerate(calls)
        )
    )


ASKED = {"role": "user", "parts": [{"type": "text", "content": "List."}]}
CALLED = {
    "role": "assistant",
    "parts": [{"type": "tool_call", "id": "c", "name": "ls", "arguments": {}}],
}
ANSWERED = {"role": "tool", "parts": [{"type": "tool_call_response", "id": "c", "response": "x"}]}
NEW_CONVENTIONS = [
    {"input.messages": json.dumps([ASKED]), "output.messages": json.dumps([CALLED])},
    {"input.messages": json.dumps([ASKED, CALLED, ANSWERED])},
]
OLD_ASKED = {"prompt.0.role": "user", "prompt.0.content": "List."}
OLD_CALL = {"role": "assistant", "tool_calls.0.id": "c", "tool_calls.0.name": "ls"}
OLD_CONVENTIONS = [
    OLD_ASKED | {f"completion.0.{key}": value for key, value in OLD_CALL.items()},
    OLD_ASKED
    | {f"prompt.1.{key}": value for key, value in OLD_CALL.items()}
    | {"prompt.2.role": "tool", "prompt.2.tool_call_id": "c", "prompt.2.content": "x"},
]


@pytest.mark.parametrize("calls", [NEW_CONVENTIONS, OLD_CONVENTIONS], ids=["new", "old"])
def test_an_otlp_export_gives_the_calls_that_were_made(replay, calls):
    common = {
        "system_instructions": json.dumps([{"type": "text", "content": "Be brief."}]),
        "tool.definitions": json.dumps([{"type": "function", **LS["function"]}]),
        "request.temperature": 0.5,
        "usage.output_tokens": 6,
    }
    tool = {"operation.name": "execute_tool"}
    run, (_, body) = replay(otlp(*(common | one for one in calls), tool), "--no-salt")
    assert body["messages"] == [
        said("system", "Be brief."),
        said("user", "List."),
        said("assistant", LIVE, tool_calls=[call("ls", "{}", "c")]),
        said("tool", "x", tool_call_id="c"),
    ]
    assert body["tools"] == [LS] and body["temperature"] == 0.5
    assert not run.result["data"].get("ignored_fields")


def test_a_data_set_gives_its_first_turn_or_as_many_as_asked(replay):
    rows = jsonl({"turns": ["one", "two", "three"]})
    flags = "--no-salt --output-tokens 6 --warmup 0 --api chat --requests"
    run, (body,) = replay(rows, f"{flags} 1", "--dataset")
    assert body["messages"] == [said("user", "one")] and "--turns" in run.stderr
    _, bodies = replay(rows, f"{flags} 4 --turns 2", "--dataset")
    assert [body["messages"][-1]["content"] for body in bodies] == ["one", "two"] * 2


def test_a_trace_needs_no_output_length_with_the_flag(dyno, mock, tmp_path):
    (tmp_path / "data").write_text(jsonl({"timestamp": 0, "input_length": 30}))
    server = mock()
    dyno.run(server.url, "--trace data").refused("line 1", "--output-tokens")
    dyno.run(server.url, "--trace data --output-tokens 7 --power none").succeeded()
    assert [request.body["max_tokens"] for request in server.loaded] == [7]


SGLANG = jsonl({"conversations": [[{"messages": [said("user", "a")]}]]})


@pytest.mark.parametrize(
    "flags, texts",
    [
        ("--dataset", [WEKA, MOONCAKE, MLPERF, OTEL, SGLANG]),
        ("--turns 2 --dataset", [WEKA, BAILIAN, DAG, MLPERF, OTEL]),
        ("--trace", [WEKA, MOONCAKE, CHAT, TURNS, MLPERF, OTEL]),
    ],
    ids=["dataset", "turns", "trace"],
)
def test_the_other_flags_point_to_sessions(dyno, mock, tmp_path, flags, texts):
    server = mock()
    for text in texts:
        (tmp_path / "data").write_text(text)
        dyno.run(server.url, f"{flags} data").refused("data, line 1", "--sessions")
    assert not server.requests


def test_a_bad_file_is_refused_before_the_launch(dyno, mock, tmp_path):
    folder = tmp_path / "data"
    folder.mkdir()
    (folder / "README.md").write_text("# Our traces\n")
    (folder / "a.json").write_text(WEKA)
    server = mock()
    for text, phrases in [
        (WEKA + WEKA[:-40], ["b.json, line 6", "not a whole JSON object"]),
        (BAILIAN, ["b.json, line 1", "bailian", "weka"]),
    ]:
        (folder / "b.json").write_text(text)
        dyno.run(server.url, "--sessions data -- touch launched").refused(*phrases)
    assert not (tmp_path / "launched").exists()
