"""What is sent when sessions are played."""

import json
import re
from collections import Counter

import pytest

from support.replies import DONE, Case, event, refusal, usage

ONCE = "--window whole --concurrency 1"
BLOCK = 16


def step(at_s, blocks, tail=3, out=8):
    tokens = BLOCK * len(blocks) + tail
    return {"t": at_s, "type": "s", "in": tokens, "out": out, "hash_ids": blocks, "api_time": 0.01}


def write_weka(folder, *sessions):
    folder.mkdir()
    for number, requests in enumerate(sessions):
        trace = {"id": f"s{number}", "block_size": BLOCK, "requests": requests}
        (folder / f"{number}.json").write_text(json.dumps(trace))


def growing(steps):
    return [step(0.02 * i, list(range(1, i + 2))) for i in range(steps)]


def words(request):
    return " ".join(message["content"] for message in request.body["messages"]).split()


def by_session(requests, header="x-session-id"):
    sessions = {}
    for request in requests:
        sessions.setdefault(request.headers[header], []).append(request)
    return list(sessions.values())


def test_equal_blocks_give_equal_text_and_each_replay_has_its_own(dyno, mock, tmp_path):
    write_weka(tmp_path / "d", [step(0, [1, 2]), step(0.02, [1, 2, 3]), step(0.04, [1, 4, 3])])
    server = mock()
    run = dyno.run(server.url, f"--sessions d {ONCE} --warmup 0 --requests 6").succeeded()
    replays = [[words(request) for request in each] for each in by_session(server.loaded)]
    for first, second, third in replays:
        assert [len(first), len(second), len(third)] == [35, 51, 51]
        assert first[:32] == second[:32] and first[:16] == third[:16]
        assert second[16:20] != third[16:20]
    assert len(replays) == 2 and replays[0][0][:4] != replays[1][0][:4]
    assert run.point["cache"]["allowed_share"] == pytest.approx(48 / 137, abs=1e-3)


def test_a_pause_runs_from_the_end_of_the_reply_and_is_capped(dyno, mock, tmp_path):
    write_weka(tmp_path / "d", [step(0, [1]), step(0.21, [1, 2]), step(3000, [1, 2, 3])])
    server = mock(lambda request: request.plain(100, 0))
    run = dyno.run(server.url, f"--sessions d {ONCE} --max-pause 300ms").succeeded()
    first, second, third = server.loaded
    assert second.arrived - first.writes[0] >= 0.2
    assert 0.3 <= third.arrived - second.writes[0] < 30
    assert run.result["data"]["cut_pauses"] == 1
    run = dyno.run(server.url, f"--sessions d {ONCE} --think-time 0s").succeeded()
    assert run.point["requests"]["ok"] == 3 and "--max-pause" not in run.stdout


def test_sessions_that_do_not_fit_are_counted_and_left_out(dyno, mock, tmp_path):
    write_weka(tmp_path / "d", growing(2), growing(9), growing(3))
    server = mock()
    run = dyno.run(server.url, f"--sessions d {ONCE} --context-tokens 100").succeeded()
    assert [len(each) for each in by_session(server.loaded)] == [2, 3]
    assert "1 over the context limit were left out, which lightens" in " ".join(run.stdout.split())
    dyno.run(server.url, "--sessions d --context-tokens 30").refused("no session fits", "43")


@pytest.mark.parametrize(
    ("flags", "advice"),
    [
        ("--sessions d/0.json d/1.json", "name the folder"),
        ("--sessions 32", "goes in --concurrency"),
        ("--trace d", "as --sessions"),
        ("--sessions d --slo ttft=1s --find-max sessions", "[concurrency|rate]"),
        ("--sessions d --scenario agentx --duration 1s", "needs a load"),
        ("--turns 3 --shared-prefix 8000", "--first-turn-tokens must be above"),
    ],
)
def test_a_first_attempt_gets_advice(dyno, tmp_path, flags, advice):
    write_weka(tmp_path / "d", growing(2), growing(2))
    dyno(f"run --url http://127.0.0.1:1 --dry-run {flags}").refused(advice)


def test_a_long_conversation_is_told_what_to_lower(dyno):
    flags = "--turns 3 --first-turn-tokens 5000 --concurrency 1"
    run = dyno.run(dyno.sim("--context-tokens 4096"), flags)
    run.refused("lower --turns, --first-turn-tokens", "the server's --context-tokens")


def test_priming_is_named_while_it_lasts(dyno):
    flags = "--turns 20 --first-turn-tokens 4000 --lengths 50:2 --concurrency 4 --requests 4"
    run = dyno.run(dyno.sim("--prefill-cost 50us"), flags).succeeded()
    assert "warmup, filling the cache for " in run.stderr
    assert re.search(r"holds at least \d+,\d00 tokens", " ".join(run.stdout.split()))


def test_a_failure_ends_only_its_own_session(dyno, mock, tmp_path):
    write_weka(tmp_path / "d", growing(4), growing(4))
    server = mock(lambda request: refusal("no") if request.number == 1 else None)
    run = dyno.run(server.url, f"--sessions d {ONCE} --max-error-rate 50%").succeeded()
    assert [len(each) for each in by_session(server.loaded)] == [2, 4]
    assert (run.point["sessions"]["finished"], run.point["sessions"]["failed"]) == (1, 1)


def test_a_text_that_the_server_refuses_ends_only_its_own_session(dyno, mock, tmp_path):
    def filters(request):
        return refusal("filtered") if "taboo" in json.dumps(request.body) else None

    rows = [{"turns": ["one", "taboo", "three"]}, {"turns": ["four", "five"]}]
    (tmp_path / "d.jsonl").write_text("\n".join(map(json.dumps, rows)))
    flags = f"--sessions d.jsonl {ONCE} --output-tokens 8 --max-error-rate 50%"
    run = dyno.run(mock(everything=filters).url, flags)
    assert (run.point["sessions"]["finished"], run.point["sessions"]["failed"]) == (1, 1)


def test_a_session_stays_on_its_replica_under_one_name(dyno, mock, tmp_path):
    write_weka(tmp_path / "d", *[growing(4)] * 6)
    servers = [mock(), mock()]
    flags = "--sessions d --window whole --concurrency 4 --session-header X-Correlation-ID"
    dyno.run(",".join(server.url for server in servers), flags).succeeded()
    sessions = [by_session(server.loaded, "x-correlation-id") for server in servers]
    assert all(sessions) and [len(each) for each in sum(sessions, [])] == [4] * 6


def test_a_joined_session_is_primed_before_the_window(dyno, tmp_path):
    write_weka(tmp_path / "d", growing(300))
    flags = "--sessions d --concurrency 4 --requests 12 --api chat"
    run = dyno.run(dyno.sim(), flags).succeeded()
    later = [r for r in run.lines("requests.jsonl") if r["stage"] == "measure" and r["turn"] > 1]
    assert max(request["turn"] for request in later) > 200
    assert all(r["input_tokens"] - r["cached_tokens"] <= 3 * BLOCK for r in later)


def test_a_live_tool_call_is_carried_forward_as_one(dyno, mock, tmp_path):
    def call(name, arguments):
        function = {"name": "bash", "arguments": arguments}
        return {"id": name, "type": "function", "function": function}

    def calls_a_tool(request):
        deltas = [call("live", '{"cmd":'), {"function": {"arguments": '"pwd"}'}}]
        steps = [(1, event("chat", delta={"tool_calls": [{"index": 0, **d}]})) for d in deltas]
        ending = [(1, event("chat", finish="tool_calls")), (1, usage(8)), (1, DONE)]
        return Case("", "chat", steps + ending)

    tools = [{"type": "function", "function": {"name": "bash", "parameters": {}}}]
    messages = [
        {"role": "user", "content": "Where am I?"},
        {"role": "assistant", "content": None, "tool_calls": [call("old", '{"cmd":"ls"}')]},
        {"role": "tool", "tool_call_id": "old", "content": "/home"},
        {"role": "assistant", "content": "At home."},
    ]
    (tmp_path / "d.jsonl").write_text(json.dumps({"messages": messages, "tools": tools}))
    server = mock(calls_a_tool)
    dyno.run(server.url, f"--sessions d.jsonl {ONCE} --output-tokens 8").succeeded()
    _, asked, answered = server.loaded[1].body["messages"]
    assert asked["tool_calls"] == [call("live", '{"cmd":"pwd"}')]
    assert answered == messages[2] | {"tool_call_id": "live"}
    assert all(request.body["tools"] == tools for request in server.loaded)


def test_agents_with_no_file_have_the_lengths_that_were_asked_for(dyno, mock):
    server = mock()
    flags = (
        "--turns 2-5 --think-time 1ms-5ms --first-turn-tokens 900 --shared-prefix 400 "
        "--input-tokens 20-60 --output-tokens 8 --window whole --concurrency 1 --requests 60"
    )
    dyno.run(server.url, f"{flags} --warmup 0").succeeded()
    sessions = [[words(request) for request in each] for each in by_session(server.loaded)]
    assert set(Counter(map(len, sessions[:-1]))) == {2, 3, 4, 5}
    assert {len(each[0]) for each in sessions} == {900}
    assert len({tuple(each[0][:400]) for each in sessions}) == 1
    assert len({tuple(each[0][400:404]) for each in sessions}) == len(sessions)
    for each in sessions:
        for before, after in zip(each, each[1:], strict=False):
            assert after[: len(before)] == before and 20 <= len(after) - len(before) - 8 <= 60
