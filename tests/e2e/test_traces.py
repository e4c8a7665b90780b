"""Replaying traces."""

import json

import pytest
from pytest import approx

ROWS = [(0, 30, 6), (0.25, 40, 7), (0.25, 50, 8), (0.5, 60, 0), (0.75, 9000, 9), (1.5, 20, 10)]
SENT = [(0, 30, 6), (0.25, 40, 7), (0.25, 50, 8), (1.5, 20, 10)]


def azure(date="2023-11-16 18:15:{:010.7f}", separator=",", rows=ROWS):
    lines = [("TIMESTAMP", "ContextTokens", "GeneratedTokens")]
    lines += [(date.format(46 + at), i, o) for at, i, o in rows]
    return "".join(separator.join(map(str, line)) + "\n" for line in lines)


def burstgpt():
    header = "Timestamp,Session ID,Model,Request tokens,Response tokens,Total tokens,Log Type\n"
    return header + "".join(f"{5 + at},s,GPT-4,{i},{o},{i + o},API log\n" for at, i, o in ROWS)


def mooncake(rows):
    keys = ["timestamp", "input_length", "output_length", "hash_ids"]
    return "".join(json.dumps(dict(zip(keys, row, strict=False))) + "\n" for row in rows)


@pytest.fixture
def replay(dyno, mock, tmp_path):
    def replay(text, flags="--speed 5", url=None):
        (tmp_path / "trace").write_text(text)
        replay.server = mock()
        return dyno.run(url or replay.server.url, f"--trace trace --context-tokens 4096 {flags}")

    return replay


def schedule(run, speed):
    requests = sorted(run.lines("requests.jsonl"), key=lambda r: (r["start_s"], r["input_tokens"]))
    first_s = requests[0]["start_s"]
    return [
        (approx((r["start_s"] - first_s) * speed, abs=1e-6), r["input_tokens"], r["output_tokens"])
        for r in requests
    ]


@pytest.mark.parametrize(
    "text",
    [
        azure(),
        azure(rows=ROWS[::-1]),
        "\ufeffInference trace;;\r\n\r\n"
        + azure("16.11.2023 18:15:{:06.3f}", ";").lower().replace("\n", "\r\n;;\r\n"),
        azure("2024-05-10T00:00:{:09.6f}+00:00"),
        azure("11/16/2023 6:15:{:06.3f} PM", "\t"),
        burstgpt(),
        burstgpt().replace(",", ";").replace(".", ",").replace("9000", "9.000,0"),
        mooncake([(at * 1000, i, o) for at, i, o in ROWS]),
    ],
    ids=range(8),
)
def test_rows_go_at_their_times_and_lengths(replay, text):
    run = replay(text).succeeded()
    assert schedule(run, 5) == SENT
    assert run.result["data"].items() >= {"empty_rows": 1, "rows_over_context": 1}.items()
    assert run.point["window"]["kind"] == "whole" and run.checks == set()


def test_a_time_range(replay):
    run = replay(azure(), "--trace-from 250ms --trace-to 1.5s")
    assert schedule(run, 1) == [(0, 40, 7), (0, 50, 8)]
    replay(azure(), "--trace-from 1m").refused("lasts 1.5 s")


def test_equal_hash_ids_give_equal_blocks(replay, dyno):
    big = 2**63
    rows = [
        (0, 96, 8, [0, 1, big]),
        (100, 80, 8, [0, 1, big + 1]),
        (200, 64, 8, [5, 1]),
        (300, 96, 8, [0, 1, big]),
    ]
    replay(mooncake(rows), "--block-tokens 32").succeeded()
    a, b, c, d = (request.body["prompt"].split() for request in replay.server.loaded)
    assert a == d and a[:64] == b[:64] and a[64:68] != b[64:68]
    assert c[32:] == a[32:64] and c[:4] != a[:4]
    run = replay(mooncake(rows), "--block-tokens 32 --repeats 2", dyno.sim()).succeeded()
    for point in run.points:
        shares = [point["cache"][key] for key in ("allowed_share", "achieved_share")]
        assert shares == approx([160 / 336] * 2, abs=0.01)
    assert run.checks == set()


@pytest.mark.parametrize(
    "text, phrases",
    [
        (azure("03/04/2023 18:15:{:06.3f}"), ["line 2", "day or its month"]),
        (azure().replace(",40,", ",forty,"), ["line 3", "forty"]),
        (azure().replace(",9000,", ",9.000,"), ["line 6", "digits alone"]),
        (azure() + "2023-11-16 18:16:00,5", ["line 8", "lacks"]),
        ("when,in,out\n1,2,3\n", ["no header", "ContextTokens"]),
        (mooncake([(0, 64, 8, [1, 2, 3, 4])]), ["line 1", "--block-tokens"]),
        ('{"prompt": "hello"}', ["line 1", "--dataset"]),
    ],
    ids=range(7),
)
def test_a_bad_trace_is_refused_before_any_load(replay, text, phrases):
    replay(text).refused(*phrases)
    assert not replay.server.requests


def test_a_stray_time_is_refused_and_not_waited_for(dyno, tmp_path):
    rows = [f"{year}-11-16 18:15:46,8,4" for year in (2023, 2023, 2184)]
    (tmp_path / "t.csv").write_text("\n".join(["TIMESTAMP,ContextTokens,GeneratedTokens", *rows]))
    line = "run --url http://127.0.0.1:1 --dry-run --trace t.csv"
    dyno(line).refused("limit of a year")
    assert "gave 2 rows" in dyno(f"{line} --trace-to 1h").stdout
