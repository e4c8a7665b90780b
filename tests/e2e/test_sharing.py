"""Shared prefixes and conversations."""

import itertools
import json

import pytest
from pytest import approx

from support.replies import DONE, Case, event, prompt_length, refusal, usage


def numbered(request):
    """A reply that no other request gets, in pieces, with characters that need escaping."""
    pieces = [f" reply{request.number}", ' "é"\n', *[" on"] * 6]
    steps = [(2, event(request.api, p, "length" if i == 7 else None)) for i, p in enumerate(pieces)]
    return Case("", request.api, [*steps, (2, usage(8, prompt_length(request.body))), (2, DONE)])


def reply_text(number):
    return f' reply{number} "é"\n' + " on" * 6


def test_groups_share_their_prefix_and_nothing_more(dyno, mock):
    server = mock()
    flags = "--shared-prefix 40 --prefix-groups 3 --lengths 64:8 --concurrency 2 --requests 9"
    dyno.run(server.url, flags).succeeded()
    prompts = [tuple(request.body["prompt"].split()) for request in server.loaded]
    assert {len(prompt) for prompt in prompts} == {64}
    assert len({prompt[:4] for prompt in prompts}) == len({prompt[:40] for prompt in prompts}) == 3
    assert len({prompt[40:44] for prompt in prompts}) == len(prompts)
    dyno.run(server.url, "--shared-prefix 512").refused("part of the prompt")


@pytest.mark.parametrize("cache, achieved", [("", 0.75), ("--cache-tokens 0", 0)])
def test_allowed_stands_beside_achieved(dyno, cache, achieved):
    flags = "--shared-prefix 96 --lengths 128:8 --concurrency 2 --requests 8"
    run = dyno.run(dyno.sim(cache), flags).succeeded()
    shares = [run.point["cache"][key] for key in ("allowed_share", "achieved_share")]
    assert shares == [0.75, achieved]
    assert run.point["cached_input_tokens_per_s"] == approx(
        achieved * run.point["input_tokens_per_s"]
    )
    assert run.point["sessions"] is run.point["cache"]["capacity_tokens"] is None
    assert (
        run.checks == set() and "Prefix cache hits" in dyno(f"report {run.folder} --verbose").stdout
    )


@pytest.mark.parametrize("load", ["--concurrency 3", "--rate 100", "--batch 3"])
def test_a_conversation_carries_the_real_replies_forward(dyno, mock, load):
    server = mock(numbered)
    run = dyno.run(server.url, f"{load} --turns 3 --requests 18 --lengths 16:8").succeeded()
    earlier = {}
    for request in server.loaded:
        messages = request.body["messages"]
        if len(messages) > 1:
            number = earlier[json.dumps(messages[:-2])]
            assert messages[-2] == {"role": "assistant", "content": reply_text(number)}
        earlier[json.dumps(messages)] = request.number
    assert [turn["input_tokens"]["mean"] for turn in run.point["turns"]] == [16, 40, 64]
    assert [turn["cache"]["allowed_share"] for turn in run.point["turns"]] == [0, 0.6, 0.75]
    assert run.checks <= {"rate-off"} and "By turn" in dyno(f"report {run.folder} --verbose").stdout


def test_sharegpts_conversations_end_where_they_do_or_fail(dyno, mock, tmp_path):
    def talk(*questions):
        return {
            "conversations": [
                {"from": who, "value": q} for q in questions for who in ("human", "gpt")
            ]
        }

    (tmp_path / "d.json").write_text(
        json.dumps([talk("a1", "a2"), talk("b1", "b2"), talk("c1", "c2", "c3", "c4")])
    )
    server = mock(lambda request: refusal("no") if request.number == 2 else numbered(request))
    flags = "--dataset d.json --no-salt --turns 3 --output-tokens 8 --api completions"
    dyno.run(server.url, f"{flags} --concurrency 1 --requests 7 --warmup 0 --window whole")
    prompts = [request.body["prompt"] for request in server.loaded]
    assert [prompt[-2:] for prompt in prompts] == ["a1", "a2", "b1", "c1", "c2", "c3", "a1"]
    assert prompts[1] == f"a1{reply_text(0)}\na2"


def test_users_think_and_the_time_is_not_latency(dyno, mock):
    server = mock(lambda request: request.plain(20, 0))
    flags = (
        "--concurrency 4 --turns 2 --think-time 180ms --requests 16 --lengths 16:8 --start together"
    )
    run = dyno.run(server.url, flags).succeeded()
    by_user = {}
    for request in server.loaded:
        by_user.setdefault(request.body["messages"][0]["content"], []).append(request)
    for turns in by_user.values():
        assert all(b.arrived - a.writes[0] >= 0.18 for a, b in itertools.pairwise(turns))
    cycle_s = 0.18 + run.point["e2e_ms"]["mean"] / 1e3
    assert run.point["e2e_ms"]["p50"] < 150
    assert run.point["requests_per_s"] == approx(4 / cycle_s, rel=0.15)


def test_a_conversation_must_fit_the_context(dyno, mock):
    dyno.run(mock().url, "--turns 4 --lengths 100:50 --context-tokens 500").refused(
        "4 turns", "624"
    )
