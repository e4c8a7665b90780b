"""Data sets, in every format and as people save them."""

import gzip
import json

import pytest

from support.replies import document, refusal

PROMPTS = ["What is 2, plus 2?", 'Say "héllo"; twice', "Line one\nline two"]
ONCE = "--concurrency 1 --requests 3 --warmup 0 --window whole"


def jsonl(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def table(separator=",", header="id,prompt,output_tokens"):
    quoted = ['"' + prompt.replace('"', '""') + '"' for prompt in PROMPTS]
    rows = [separator.join([str(i), cell, str(7 + i)]) for i, cell in enumerate(quoted)]
    return "\n".join([header.replace(",", separator), *rows]) + "\n"


def talk(*texts):
    speakers = ["human", "gpt"] * len(texts)
    return {
        "conversations": [{"from": s, "value": t} for s, t in zip(speakers, texts, strict=False)]
    }


def records(field, length="output_tokens"):
    return [{"id": i, field: prompt, length: 7 + i} for i, prompt in enumerate(PROMPTS)]


FORMATS = {
    "prompt": jsonl(records("prompt")),
    "question": jsonl(records("Question", "max_tokens")),
    "list": json.dumps(records("text", "output_len"), indent=2, ensure_ascii=False),
    "csv": table(),
    "semicolons": "Exported prompts;;\n\n" + table(";", "ID,Prompt,Output Tokens") + ";;\n",
    "tabs": table("\t"),
}
SAVINGS = {
    "clean": str.encode,
    "windows": lambda text: b"\xef\xbb\xbf\r\n" + text.replace("\n", "\r\n").encode() + b"\r\n",
    "gzip": lambda text: gzip.compress(text.rstrip().encode()),
}


@pytest.fixture
def send(dyno, mock, tmp_path):
    def send(content, flags=f"{ONCE} --no-salt", name="data", **server_options):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        server = mock(**server_options)
        run = dyno.run(server.url, f"--dataset {path} {flags}")
        return run, [request.body for request in server.loaded]

    return send


@pytest.mark.parametrize("saving", SAVINGS)
@pytest.mark.parametrize("kind", FORMATS)
def test_every_format_sends_the_same(send, kind, saving):
    run, bodies = send(SAVINGS[saving](FORMATS[kind]))
    assert [(b["prompt"], b["max_tokens"]) for b in bodies] == list(
        zip(PROMPTS, [7, 8, 9], strict=True)
    )
    assert run.succeeded().checks == set() and not run.point["prompts"]["cycled"]
    assert run.point["input_tokens"]["max"] == 5


def test_a_prompt_a_line(send):
    _, bodies = send("[INST] one, two\r\n\r\n{three} \\ four\nfive")
    assert [b["prompt"] for b in bodies] == ["[INST] one, two", "{three} \\ four", "five"]


def test_prompts_are_salted_and_cycled(send):
    run, bodies = send(FORMATS["prompt"], "--concurrency 2 --requests 8 --output-tokens 12")
    assert len({tuple(b["prompt"].split()[:4]) for b in bodies}) == len(bodies)
    assert {b["prompt"].split(" ", 5)[5] for b in bodies} == set(PROMPTS)
    assert max(b["max_tokens"] for b in bodies) == run.point["output_tokens"]["min"] == 12
    assert run.point["prompts"] == {"available": 3, "used": 8, "cycled": True}
    assert "were cycled" in " ".join(run.stdout.split())


def test_sharegpt_takes_the_first_question_and_the_length_of_its_reply(send):
    rows = [
        talk("abc " * 25, "abc " * 40, "later"),
        {"conversations": []},
        talk("abc " * 25, "abc " * 10),
    ]
    run, bodies = send(json.dumps(rows))
    assert [(b["prompt"], b["max_tokens"]) for b in bodies[:2]] == [
        ("abc " * 25, pytest.approx(n, abs=1)) for n in (40, 10)
    ]
    assert run.result["data"].items() >= {"kind": "sharegpt", "rows": 2, "empty_rows": 1}.items()


def test_messages_go_to_chat_without_their_closing_reply(send):
    messages = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Why?"}]
    row = {
        "messages": [*messages, {"role": "assistant", "content": "So."}],
        "tools": [{"type": "x"}],
    }
    _, bodies = send(jsonl([row]), f"{ONCE} --output-tokens 9")
    system, user = bodies[0]["messages"]
    assert system == messages[0] and bodies[0]["tools"] == row["tools"]
    assert user["content"].endswith(" Why?")
    send(jsonl([row]), "--api completions")[0].refused("--api chat")


def test_a_batch_files_bodies_go_as_they_are(send):
    parts = [
        {"type": "image_url", "image_url": {"url": "data:,x"}},
        {"type": "text", "text": "What?"},
    ]
    body = {
        "model": "theirs",
        "messages": [{"role": "user", "content": parts}],
        "tools": [],
        "max_tokens": 9,
    }
    content = jsonl(
        [{"custom_id": "a", "url": "/v1/chat/completions", "body": body | {"stream": False}}]
    )
    run, bodies = send(content)
    assert bodies[0] == body | {"stream": True, "stream_options": {"include_usage": True}}
    assert run.succeeded().checks == {"model-unlisted", "media-repeated"}
    _, [salted, *_] = send(content, f"{ONCE} --model mock --output-tokens 6")
    assert (salted["model"], salted["max_tokens"]) == ("mock", 6)
    assert salted["messages"][0]["content"][0] == parts[0]
    assert len(salted["messages"][0]["content"][1]["text"].split()) == 5


@pytest.mark.parametrize("tokens", [24, 300])
def test_real_text_is_joined_or_cut_to_a_length(send, tokens):
    rows = [
        {"text": " ".join(f"r{row}w{i % 10}" for i in range(40 + row))} for row in range(10, 60)
    ]
    run, bodies = send(jsonl(rows), f"--concurrency 1 --requests 20 --lengths {tokens}:8")
    assert run.succeeded().checks == set()
    assert all(word[0] == "r" for b in bodies for word in b["prompt"].split()[4:])
    assert (
        tokens - 1
        <= run.point["input_tokens"]["min"]
        <= run.point["input_tokens"]["max"]
        <= tokens + 1
    )


def test_rows_over_the_context_limit_are_counted_and_left_out(send):
    run, bodies = send("short one\n" + "long " * 500, f"{ONCE} --context-tokens 300")
    assert run.result["data"]["rows_over_context"] == 1 and "1 over the context" in run.stderr
    assert all(b["prompt"].endswith("short one") for b in bodies)


def test_reading_stops_at_the_memory_limit(send):
    run, _ = send(jsonl([{"prompt": "word " * 200}] * 3000), f"{ONCE} --dataset-mib 1")
    assert not run.result["data"]["read_whole"] and 900 < run.result["data"]["rows"] < 1100


def test_a_shuffle_follows_the_seed(send):
    lines, flags = (
        "\n".join(f"p{i}" for i in range(50)),
        f"{ONCE} --no-salt --shuffle --output-tokens 8 --seed",
    )
    first, again, other = (send(lines, f"{flags} {seed}")[1] for seed in (1, 1, 2))
    assert first == again != other


@pytest.mark.parametrize(
    "content, phrases",
    [
        ('{"prompt": "a"}\n\n{"prompt": "b}\n{"prompt": "c"}\n', ["line 3", "JSON"]),
        ('{"prompt": "a"}\n{"story": "b"}\n', ["line 2", "no prompt"]),
        ('{"prompt": "a", "output_tokens": -3}', ["line 1", "output length"]),
        ('[{"prompt": "a"},\n{"prompt": "b"}', ["cut short"]),
        (b'{"prompt": "caf\xe9"}', ["line 1", "UTF-8"]),
        (b"fine\ncaf\xe9\n", ["line 2", "UTF-8"]),
        ("prompt\nhi".encode("utf-16"), ["UTF-16"]),
        (gzip.compress(b"a prompt\n" * 9999)[:-20], ["cannot read"]),
        ('id,prompt\n1,"open\n2,b\n', ["line 2", "quote"]),
        ("id,prompt\n1,one, two\n", ["line 2", "more cells"]),
        ("TIMESTAMP,ContextTokens,GeneratedTokens\n", ["--trace"]),
        ("\n\n", ["empty"]),
    ],
    ids=lambda value: value[0] if isinstance(value, list) else "",
)
def test_a_bad_file_is_refused_before_any_load(send, content, phrases):
    run, bodies = send(content)
    run.refused(*phrases)
    assert not bodies


def embed(request):
    if request.path != "/v1/embeddings":
        return refusal("this model only embeds") if request.generates else None
    texts = request.body["input"]
    data = [{"index": i, "embedding": [0.5, -1e-3]} for i in range(len(texts))]
    return document({"data": data, "usage": {"prompt_tokens": len(" ".join(texts).split())}}, at=5)


def test_embeddings(dyno, mock):
    server = mock(everything=embed)
    flags = "--api embeddings --inputs 4 --input-tokens 20 --concurrency 2 --requests 6"
    run = dyno.run(server.url, flags).succeeded()
    body = server.requests[-1].body
    assert set(body) == {"model", "input"} and len(set(body["input"])) == 4
    assert run.checks == set() and run.point["input_tokens"]["mean"] == 80
    assert run.point["output_tokens_per_s"] is None and run.point["input_tokens_per_s"] > 0
    dyno.run(server.url, f"{flags} --output-tokens 5").refused("generates nothing")


def test_a_title_is_no_header_and_prose_is_no_table(send):
    _, bodies = send("Prompts,,\n" + table())
    assert [b["prompt"] for b in bodies] == PROMPTS
    lines = ["What is love", "Sort these words: audio, text, video", "Write a poem, then a song"]
    assert [b["prompt"] for b in send("\n".join(lines))[1]] == lines


def test_no_part_of_a_row_is_dropped(send):
    _, bodies = send(jsonl([{"instruction": "Sum up.", "input": "An article."}]))
    assert bodies[0]["prompt"] == "Sum up.\n\nAn article."
    messages = [{"role": role, "content": role} for role in ("system", "user", "assistant", "user")]
    flags = f"{ONCE} --no-salt --turns 2 --output-tokens 8"
    assert send(jsonl([{"messages": messages}]), flags)[1][0]["messages"] == messages[:2]
    assert send(jsonl([{"messages": messages, "tools": [{}]}]), flags)[1][0]["tools"] == [{}]
    send("one\ntwo", flags)[0].refused("second turn")
