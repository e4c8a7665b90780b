"""A data set's rows are sent as the file has them, and what is not sent is refused or named."""

import json
import os.path

import pytest
from pytest import approx

from support.replies import prompt_length, refusal

ASK = "How many?"
RULES = "follow these rules " * 100
TOOL = {"type": "function", "function": {"name": "add", "parameters": {"type": "object"}}}
PICTURE = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
SALT_WORDS = 4


def said(role, content):
    return {"role": role, "content": content}


@pytest.fixture
def send(dyno, mock, tmp_path):
    def send(rows, flags="--no-salt", requests=None):
        text = rows if isinstance(rows, str) else "".join(json.dumps(row) + "\n" for row in rows)
        (tmp_path / "data").write_text(text)
        once = f"--concurrency 1 --requests {requests or len(rows)} --warmup 0 --window whole"
        server = mock()
        run = dyno.run(server.url, f"--dataset data {once} --output-tokens 6 --power none {flags}")
        return run, [request.body for request in server.loaded]

    return send


@pytest.mark.parametrize(
    "fields",
    [
        {"temperature": 0, "top_p": 0.5, "seed": 3},
        {"stop": ["\n\n", "END"], "logit_bias": {"7": -100}},
        {"response_format": {"type": "json_object"}},
        {"tools": [TOOL], "tool_choice": "required"},
        {"chat_template_kwargs": {"enable_thinking": False}, "reasoning_effort": "low"},
    ],
    ids=",".join,
)
def test_a_request_field_goes_with_its_own_row_alone(send, fields):
    rows = [{"messages": [said("user", ASK)]} | own for own in (fields, {}, fields)]
    run, (first, second, third) = send(rows)
    assert first.items() >= fields.items() and third == first
    assert all(second.get(name) != value for name, value in fields.items())
    assert not run.succeeded().result["data"].get("ignored_fields")


@pytest.mark.parametrize(
    "nest, passed_on",
    [("extra_body", True), ("sampling_params", False), ("generation_config", False)],
)
def test_nested_fields_are_sent_and_unknown_ones_only_from_extra_body(send, nest, passed_on):
    _, (body,) = send([{"prompt": ASK, nest: {"top_k": 5, "house_rule": 1}}])
    assert body["top_k"] == 5 and nest not in body and ("house_rule" in body) == passed_on


def test_a_tables_cells_are_sent_as_numbers_and_an_empty_one_is_not_sent(send):
    _, (first, second) = send("prompt,Temperature,top_k\nOne?,0.5,7\nTwo?,,9\n", requests=2)
    assert (first["temperature"], first["top_k"], second["top_k"]) == (0.5, 7, 9)
    assert "temperature" not in second


def test_each_row_goes_to_its_own_model(send):
    names = ["adapter-1", "adapter-2", "mock", "adapter-1"]
    _, bodies = send([{"prompt": ASK, "model": name} for name in names])
    assert [body["model"] for body in bodies] == names


def test_flags_replace_or_drop_a_rows_fields(send):
    row = {"prompt": ASK, "model": "adapter-1", "temperature": 1, "top_p": 0.5, "top_k": 7}
    _, (body,) = send([row], """--model mock --extra-body '{"temperature": null, "top_p": 0.9}'""")
    assert (body["model"], body["top_p"], body["top_k"]) == ("mock", 0.9, 7)
    assert "temperature" not in body


@pytest.mark.parametrize(
    "row",
    [
        {"system": "Be brief.", "prompt": ASK},
        {"system_prompt": "Be brief.", "question": ASK},
        {"instructions": "Be brief.", "input": ASK},
        {"system": "Be brief.", "messages": [said("user", ASK)]},
        {
            "conversations": [
                {"from": "system", "value": "Be brief."},
                {"from": "human", "value": ASK},
                {"from": "gpt", "value": "Three."},
            ]
        },
    ],
    ids=",".join,
)
def test_a_system_prompt_becomes_the_system_message(send, row):
    _, (body,) = send([row])
    assert body["messages"] == [said("system", "Be brief."), said("user", ASK)]


def test_on_completions_a_system_prompt_opens_the_prompt(send):
    _, (body,) = send([{"system": "Be brief.", "prompt": ASK}], "--no-salt --api completions")
    assert body["prompt"] == f"Be brief.\n\n{ASK}"


@pytest.mark.parametrize(
    "row, prompt",
    [
        ({"prefix": "Ann has 3. ", "prompt": ASK}, f"Ann has 3. {ASK}"),
        ({"question": ASK, "context": "Ann has 3."}, f"Ann has 3.\n\n{ASK}"),
        (
            {"documents": ["Ann has 3.", "Bo has 2."], "prompt": ASK},
            f"Ann has 3.\n\nBo has 2.\n\n{ASK}",
        ),
        ({"instruction": "Add up.", "input": "3 and 2"}, "Add up.\n\n3 and 2"),
        ({"context": "Ann has 3.", "prompt": f"Ann has 3. {ASK}"}, f"Ann has 3. {ASK}"),
    ],
    ids=["prefix", "context", "documents", "input", "context-that-the-prompt-has"],
)
def test_the_parts_of_a_prompt_are_sent_once_and_in_order(send, row, prompt):
    _, (body,) = send([row])
    assert body["prompt"] == prompt


@pytest.mark.parametrize(
    "history", [[["Hi.", "Hello."]], [said("user", "Hi."), said("assistant", "Hello.")]]
)
def test_history_becomes_earlier_messages(send, history):
    _, (body,) = send([{"history": history, "prompt": ASK}])
    assert body["messages"] == [said("user", "Hi."), said("assistant", "Hello."), said("user", ASK)]


@pytest.mark.parametrize("flags", ["", "--no-salt"])
def test_an_image_among_a_messages_parts_is_sent(send, flags):
    parts = [PICTURE, {"type": "text", "text": ASK}]
    _, (body,) = send([{"messages": [said("user", parts)]}], flags)
    sent = body["messages"][-1]["content"]
    assert sent.count(PICTURE) == 1 and sent[-1]["text"].endswith(ASK)


@pytest.mark.parametrize(
    "row, flags, phrases",
    [
        ({"text": ASK, "image": "tower.png"}, "", ["line 2", "tower.png"]),
        ({"text": ASK, "images": ["a.png"]}, "", ["line 2", "a.png"]),
        ({"prompt": ASK, "audio_path": "a.wav"}, "", ["line 2", "a.wav"]),
        ({"prompt": ASK, "video": "a.mp4"}, "", ["line 2", "video", "messages"]),
        ({"prompt": ASK, "temperature": 0}, "--input-tokens 32", ["temperature", "--extra-body"]),
        ({"prompt": ASK, "model": "other"}, "--input-tokens 32", ["model", "--model"]),
        ({"prompt": ASK, "tools": [TOOL]}, "--api completions", ["chat"]),
        ({"messages": [said("user", [PICTURE])]}, "--input-tokens 32", ["--input-tokens"]),
        ({"messages": [said("user", [PICTURE])]}, "--turns 2", ["--turns"]),
    ],
)
def test_what_cannot_be_sent_is_refused_before_any_load(send, row, flags, phrases):
    plain = {"messages": [said("user", ASK)]} if "messages" in row else {"prompt": ASK}
    run, bodies = send([plain, row], flags)
    assert run.refused(*phrases) and not bodies


def test_an_empty_image_field_refuses_nothing(send):
    run, bodies = send([{"prompt": ASK, "image": empty} for empty in (None, "", [])])
    assert run.succeeded() and [body["prompt"] for body in bodies] == [ASK] * 3


def test_ignored_fields_are_named_once(send):
    rows = [{"ticket": i, "prompt": ASK, "top_k": 5} for i in range(3)]
    run, bodies = send([*rows, {"prompt": ASK, "grader": "x"}], "--repeats 2")
    assert sorted(run.succeeded().result["data"]["ignored_fields"]) == ["grader", "ticket"]
    assert [run.stderr.count(name) for name in ("ticket", "grader", "top_k")] == [1, 1, 0]
    assert len(bodies) == 8 and not any({"ticket", "grader"} & body.keys() for body in bodies)


def text_of(body):
    return body.get("prompt") or " ".join(message["content"] for message in body["messages"])


def shared_words(*bodies):
    return len(os.path.commonprefix([text_of(body).split() for body in bodies]))


def question(number):
    return f"q{number} " + "please " * 99


SHARING = {
    "messages": lambda text: {"messages": [said("system", RULES), said("user", text)]},
    "system": lambda text: {"system": RULES, "prompt": text},
    "prefix": lambda text: {"prefix": RULES, "prompt": text},
    "opening": lambda text: {"prompt": RULES + text},
}


@pytest.mark.parametrize("kind", SHARING)
def test_the_salt_follows_what_rows_share_and_the_allowed_share_counts_it(send, kind):
    run, bodies = send([SHARING[kind](question(i)) for i in range(20)], "", requests=40)
    for number, body in enumerate(bodies):
        words = text_of(body).split()
        assert words[:300] == RULES.split() and words[-100:] == question(number % 20).split()
    # A row's second pass is cold from the end of what all rows share.
    for first, again in zip(bodies[:20], bodies[20:], strict=True):
        assert 300 <= shared_words(first, again) < 300 + SALT_WORDS
    share = 300 / prompt_length(bodies[0])
    assert run.succeeded().point["cache"]["allowed_share"] == approx(share, abs=0.05)
    assert run.result["workload"]["salt"] == "after what rows share"


def test_a_document_with_two_questions_is_warm_only_for_the_second(send):
    rows = [{"context": f"d{i // 2} " + "text " * 299, "question": question(i)} for i in range(20)]
    run, bodies = send(rows, "", requests=40)
    for place in range(0, 20, 2):
        assert shared_words(bodies[place], bodies[place + 1]) >= 300
        assert shared_words(bodies[place], bodies[place + 20]) < SALT_WORDS
    share = 300 / prompt_length(bodies[0]) / 2
    assert run.succeeded().point["cache"]["allowed_share"] == approx(share, abs=0.05)


def test_a_prompt_that_is_in_the_file_twice_shares_nothing(send):
    run, bodies = send([{"prompt": question(i // 2)} for i in range(10)], "")
    assert len({tuple(text_of(body).split()[:SALT_WORDS]) for body in bodies}) == 10
    assert run.succeeded().point["cache"]["allowed_share"] == 0
    assert "salt" not in run.result["workload"]


def test_a_server_that_caches_the_system_prompt_gets_no_warning(dyno, tmp_path):
    rows = [SHARING["system"](question(i)) for i in range(20)]
    (tmp_path / "data").write_text(json.dumps(rows))
    flags = "--dataset data --concurrency 1 --requests 10 --warmup 1 --output-tokens 6"
    run = dyno.run(dyno.sim("--step-cost 1ms --cache-tokens 100000"), flags).succeeded()
    cache = run.point["cache"]
    assert cache["achieved_share"] == approx(0.72, abs=0.04) and run.checks == set()
    assert cache["allowed_share"] == approx(cache["achieved_share"], abs=0.06)


@pytest.mark.parametrize(
    "row, prompt",
    [
        ({"instruction": "Even?", "input": "0"}, "Even?\n\n0"),
        ({"question": ASK, "context": [["year", 2020]]}, f"year\n\n2020\n\n{ASK}"),
        ({"question": ASK, "context": {"type": "bank"}}, f"bank\n\n{ASK}"),
        ({"prefix": "def f():\n", "prompt": "    return"}, "def f():\n    return"),
        ({"prompt": None, "question": ASK}, ASK),
        ({"messages": [], "prompt": ASK}, ASK),
    ],
)
def test_what_only_looks_empty_or_like_a_label_is_sent(send, row, prompt):
    assert send([row])[1][0]["prompt"] == prompt


@pytest.mark.parametrize(
    "on_row, on_message", [({"continue_final_message": True}, {}), ({}, {"prefix": True})]
)
def test_a_reply_that_is_to_be_continued_is_sent(send, on_row, on_message):
    messages = [said("user", ASK), said("assistant", "About") | on_message]
    assert send([{"messages": messages} | on_row])[1][0]["messages"] == messages


@pytest.mark.parametrize(
    "history, roles",
    [
        ([["a", None], ["b", "c"]], "user user assistant"),
        ([{"from": "human", "value": "a"}, {"from": "gpt", "value": "b"}], "user assistant"),
    ],
)
def test_a_history_keeps_its_speakers(send, history, roles):
    _, [body] = send([{"prompt": ASK, "history": history}])
    assert [message["role"] for message in body["messages"]] == [*roles.split(), "user"]


def test_a_history_of_unknown_speakers_and_an_image_in_an_input_are_refused(send):
    send([{"prompt": ASK, "history": [{"me": "a", "you": "b"}]}])[0].refused("history", "role")
    send([{"instruction": ASK, "input": [PICTURE]}])[0].refused("images")


@pytest.mark.parametrize("header", ["question,type,level", "prompt,,"])
def test_a_cell_that_reads_like_a_name_is_no_header(send, header):
    _, bodies = send(f"{header}\nSum up,,\nGo on,text,easy\nFix it,code,hard\n", requests=3)
    assert [body["prompt"] for body in bodies] == ["Sum up", "Go on", "Fix it"]


def test_a_list_as_pandas_writes_it_is_a_list(send):
    assert send("prompt,stop\nhi,\"['a', 'b']\"\n", requests=1)[1][0]["stop"] == ["a", "b"]


def test_a_row_without_a_model_goes_to_the_servers_own(send):
    _, bodies = send([{"prompt": ASK, "model": "adapter"}, {"prompt": ASK}])
    assert [body["model"] for body in bodies] == ["adapter", "mock"]


def test_a_refused_key_is_not_blamed_on_a_model_that_only_some_rows_name(dyno, mock, tmp_path):
    rows = [{"prompt": ASK, "model": "adapter"}, {"prompt": ASK}]
    (tmp_path / "data").write_text("".join(json.dumps(row) + "\n" for row in rows))
    server = mock(everything=lambda _: refusal("bad key", "401 Unauthorized"))
    run = dyno(f"run --url {server.url} --dataset data --concurrency 1 --power none")
    run.refused("bad key", "OPENAI_API_KEY")
    assert "rows name the model" not in run.stderr
