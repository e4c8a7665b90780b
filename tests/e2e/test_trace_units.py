"""A trace plays in its own unit of time, and says which."""

import json
import os.path

import pytest
from pytest import approx

UNIX_S = 1_700_000_000
BAILIAN = {"chat_id": 1, "parent_chat_id": -1, "type": "text", "turn": 1, "hash_ids": [1, 2, 3]}
MOONCAKE = {"hash_ids": [1]}
AZURE = "TIMESTAMP,NumImages,ContextTokens,GeneratedTokens\n2027-01-01T12:00:00.1Z,0,40,6\n"


def trace(times, **fields):
    rows = [{"timestamp": at, "input_length": 48, "output_length": 6} | fields for at in times]
    return "".join(json.dumps(row) + "\n" for row in rows)


@pytest.fixture
def replay(dyno, mock, tmp_path):
    def replay(text, flags="--speed 20"):
        (tmp_path / "trace").write_text(text)
        server = mock()
        run = dyno.run(server.url, f"--trace trace --power none {flags}")
        return run, [request.body for request in server.loaded]

    return replay


@pytest.mark.parametrize(
    "text, flags, kind, unit",
    [
        (trace([0, 500, 2000], **MOONCAKE), "", "mooncake", "ms"),
        (trace([0, 500, 2000]), "", "mooncake", "ms"),
        (trace([0.25, 0.75, 2.25], **BAILIAN), "", "bailian", "s"),
        (trace([5000.0, 5000.5, 5002.0]), "", "guidellm", "s"),
        (trace([UNIX_S + at for at in (0, 0.5, 2)]), "", "guidellm", "s"),
        (trace([1000 * UNIX_S + at for at in (0, 500, 2000)]), "", "mooncake", "ms"),
        (trace([10**6 * UNIX_S + at for at in (0, 500_000, 2_000_000)]), "", "mooncake", "us"),
        (trace([0, 0.5, 2], **MOONCAKE), "--trace-unit s", "mooncake", "s"),
        (trace([0, 500, 2000], **BAILIAN), "--trace-unit ms", "bailian", "ms"),
        (trace([0, 500_000, 2_000_000]), "--trace-unit us", "mooncake", "us"),
        (trace([0, 5 * 10**8, 2 * 10**9]), "--trace-unit ns", "mooncake", "ns"),
    ],
    ids=lambda value: "" if "\n" in value else value,
)
def test_two_seconds_are_two_seconds_in_every_format(replay, text, flags, kind, unit):
    run, _ = replay(text, f"--speed 20 {flags}")
    due = sorted(request["start_s"] for request in run.succeeded().lines("requests.jsonl"))
    assert [20 * (at - due[0]) for at in due] == approx([0, 0.5, 2], abs=1e-4)
    data = run.result["data"]
    assert (data["kind"], data["time_unit"], data["span_s"]) == (kind, unit, 2)
    assert run.stderr.count("they span 2 s") == 1


def test_a_dry_run_prints_the_span_and_the_unit(replay):
    run, bodies = replay(trace([0.5, 2.5]), "--dry-run")
    printed = " ".join((run.stdout + run.stderr).split())
    assert "(guidellm) gave 2 rows; they span 2 s, with times read as seconds." in printed
    assert run.status == 0 and not bodies


def test_a_window_is_cut_in_the_traces_own_unit(replay):
    text = "".join(trace([at + 0.5], output_length=6 + at) for at in range(5))
    _, bodies = replay(text, "--speed 20 --trace-from 0.5s --trace-to 2.5s")
    assert sorted(body["max_tokens"] for body in bodies) == [7, 8]


@pytest.mark.parametrize(
    "text",
    [
        trace([0, 1, 2, 4]),
        trace([0.5, 20.5, 40.25]),
        trace([0, 0.5, 2], **MOONCAKE),
        trace([0.0, 10.0, 20.0]),
    ],
    ids=["whole-and-close", "decimal-and-apart", "decimal-with-blocks", "whole-with-a-point"],
)
def test_times_that_could_be_in_either_unit_are_refused(replay, text):
    run, bodies = replay(text)
    assert run.refused("--trace-unit s", "--trace-unit ms") and not bodies


@pytest.mark.parametrize("flags, shared", [("", 32), ("--block-tokens 20", 40)])
def test_bailians_blocks_have_16_tokens_by_default(replay, flags, shared):
    text = "".join(trace([at / 2], **BAILIAN | {"hash_ids": [1, 2, 9 + at]}) for at in (0, 1))
    _, bodies = replay(text, f"--speed 20 {flags}")
    first, second = (body["prompt"].split() for body in bodies)
    assert shared <= len(os.path.commonprefix([first, second])) < shared + 4


@pytest.mark.parametrize(
    "text, flags, phrases",
    [
        (AZURE + "2027-01-01T12:00:00.2Z,-8,40,6\n", "", ["line 3", "NumImages"]),
        (trace([0, 500], images=["a.png"]), "", ["line 1", "images"]),
        (trace([0, 500], prompt="Hello"), "", ["prompt", "--dataset"]),
        (trace([0, 500], temperature=0), "", ["temperature", "--extra-body"]),
        (trace([0, 500], model="other"), "", ["--model"]),
        (trace([0, 500]), "--block-tokens 16", ["--block-tokens", "hash_ids"]),
        (AZURE, "--trace-unit s", ["--trace-unit", "dates"]),
        (trace([0, 500]), "--trace-unit minutes", ["--trace-unit", "ms"]),
    ],
    ids=lambda value: value[0] if isinstance(value, list) else "",
)
def test_what_a_trace_cannot_send_or_use_is_refused(replay, text, flags, phrases):
    run, bodies = replay(text, flags)
    assert run.refused(*phrases) and not bodies


def test_flags_lift_the_refusal_and_other_fields_are_named_once(replay):
    text = trace([0, 50], model="other", temperature=1, top_k=5, tenant="a")
    run, bodies = replay(text, """--model mock --extra-body '{"temperature": 0, "top_k": null}'""")
    assert [(b["model"], b["temperature"], "top_k" in b) for b in bodies] == [
        ("mock", 0, False)
    ] * 2
    assert run.succeeded().result["data"]["ignored_fields"] == ["tenant"]
    assert run.stderr.count("tenant") == 1
