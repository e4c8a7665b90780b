"""What the simulated engine counts, and finds in its cache."""

import json
import urllib.request


def usage_of(url, messages, **fields):
    body = json.dumps({"messages": messages, "max_tokens": 32, **fields}).encode()
    with urllib.request.urlopen(f"{url}/v1/chat/completions", body) as reply:
        answer = json.load(reply)
    usage = answer["usage"]
    counts = usage["prompt_tokens"], usage["prompt_tokens_details"]["cached_tokens"]
    return counts, answer["choices"][0]["message"]


def test_a_later_turn_finds_the_tools_the_history_and_the_reply(dyno):
    url = dyno.sim()
    tools = [{"type": "function", "function": {"name": "ls", "description": "Lists the files"}}]
    history = [{"role": "user", "content": "word\n" * 60}]
    counts, reply = usage_of(url, history, tools=tools)
    assert counts == (4 + 60 + 8, 0)
    assert usage_of(url, history, tools=tools)[0] == (72, 64)
    call = {"id": "c1", "type": "function", "function": {"name": "ls", "arguments": '{"a": 1}'}}
    history += [
        reply,
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "c1", "content": [{"type": "text", "text": "a b"}]},
    ]
    assert usage_of(url, history, tools=tools)[0] == (72 + 32 + 3 + 2, 96)
    assert usage_of(url, history)[0] == (68 + 32 + 3 + 2, 0)
