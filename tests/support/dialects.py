"""Replies of the Responses and Messages routes, as scripts for the mock.

A reply is a list of blocks. Each is ("text", pieces), ("thinking", pieces) or ("call", pieces), in
which a call's first piece is its name. One piece is one token.
"""

import itertools
import json

from support.replies import Case, document, sse

APIS = ("responses", "messages")
PROMPT, CACHED = 32, 20


def named(kind, **members):
    return f"event: {kind}\n".encode() + sse({"type": kind, **members})


def response_item(index, kind, pieces, is_done=True):
    text, status = "".join(pieces) if is_done else "", "completed" if is_done else "in_progress"
    if kind == "call":
        arguments = "".join(pieces[1:]) if is_done else ""
        call = {"call_id": f"live{index}", "name": pieces[0], "arguments": arguments}
        return {"type": "function_call", "id": f"i{index}", **call}
    if kind == "thinking":
        content = [{"type": "reasoning_text", "text": text}] if is_done else []
        return {"type": "reasoning", "id": f"i{index}", "summary": [], "content": content}
    message = {"role": "assistant", "status": status, "content": [text_part(text)] * is_done}
    return {"type": "message", "id": f"i{index}", **message}


def text_part(text):
    return {"type": "output_text", "text": text, "annotations": []}


def count_of(blocks, only=None):
    return sum(len(pieces) for kind, pieces in blocks if only in (None, kind))


def response(blocks, prompt=PROMPT, cached=0, status="incomplete", **members):
    usage = {
        "input_tokens": prompt,
        "input_tokens_details": {"cached_tokens": cached, "cache_write_tokens": 0},
        "output_tokens": count_of(blocks),
        "output_tokens_details": {"reasoning_tokens": count_of(blocks, "thinking")},
        "total_tokens": prompt + count_of(blocks),
    }
    return {
        "id": "r1",
        "object": "response",
        "created_at": 1,
        "model": "mock",
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": [],
        "status": status,
        "error": None,
        "incomplete_details": {"reason": "max_output_tokens"} if status == "incomplete" else None,
        "output": [response_item(index, *block) for index, block in enumerate(blocks)],
        "usage": usage if blocks else None,
    } | members


def responses_events(blocks, prompt, cached):
    """Gives (whether it is a token, bytes)."""
    numbers = itertools.count()

    def event(kind, is_token=False, **members):
        return is_token, named(f"response.{kind}", sequence_number=next(numbers), **members)

    yield event("created", response=response([], status="in_progress"))
    for index, (kind, pieces) in enumerate(blocks):
        at = {"item_id": f"i{index}", "output_index": index}
        item = response_item(index, kind, pieces, is_done=False)
        yield event("output_item.added", kind == "call", output_index=index, item=item)
        if kind == "call":
            for piece in pieces[1:]:
                yield event("function_call_arguments.delta", True, **at, delta=piece)
            done = {"name": pieces[0], "arguments": "".join(pieces[1:])}
            yield event("function_call_arguments.done", **at, **done)
        else:
            at |= {"content_index": 0, **({"logprobs": []} if kind == "text" else {})}
            name = "output_text" if kind == "text" else "reasoning_text"
            if kind == "text":
                yield event("content_part.added", **at, part=text_part(""))
            for piece in pieces:
                yield event(f"{name}.delta", True, **at, delta=piece)
            yield event(f"{name}.done", **at, text="".join(pieces))
        yield event("output_item.done", output_index=index, item=response_item(index, kind, pieces))
    yield event("incomplete", response=response(blocks, prompt, cached))


def message_block(index, kind, pieces, is_done=True):
    text = "".join(pieces) if is_done else ""
    if kind == "call":
        arguments = json.loads("".join(pieces[1:])) if is_done else {}
        return {"type": "tool_use", "id": f"live{index}", "name": pieces[0], "input": arguments}
    return {"type": kind, kind: text, **({"signature": ""} if kind == "thinking" else {})}


def message(blocks, prompt=PROMPT, cached=0):
    """Two of the prompt's tokens are always written to the cache."""
    usage = {
        "input_tokens": prompt - cached - 2,
        "cache_read_input_tokens": cached,
        "cache_creation_input_tokens": 2,
        "output_tokens": count_of(blocks) or 1,
    }
    return {
        "id": "m1",
        "type": "message",
        "role": "assistant",
        "model": "mock",
        "content": [message_block(index, *block) for index, block in enumerate(blocks)],
        "stop_reason": "max_tokens" if blocks else None,
        "usage": usage,
    }


def messages_events(blocks, prompt, cached):
    deltas = {
        "text": ("text_delta", "text"),
        "thinking": ("thinking_delta", "thinking"),
        "call": ("input_json_delta", "partial_json"),
    }
    yield False, named("message_start", message=message([], prompt, cached))
    for index, (kind, pieces) in enumerate(blocks):
        block = message_block(index, kind, pieces, is_done=False)
        yield kind == "call", named("content_block_start", index=index, content_block=block)
        yield False, named("ping")
        for piece in pieces[kind == "call" :]:
            delta = {"type": deltas[kind][0], deltas[kind][1]: piece}
            yield True, named("content_block_delta", index=index, delta=delta)
        if kind == "thinking":
            delta = {"type": "signature_delta", "signature": "c2lnbmVk"}
            yield False, named("content_block_delta", index=index, delta=delta)
        yield False, named("content_block_stop", index=index)
    usage = {"output_tokens": count_of(blocks)}
    yield False, named("message_delta", delta={"stop_reason": "max_tokens"}, usage=usage)
    yield False, named("message_stop")


def stream(api, blocks, ttft_ms=1, gap_ms=1, prompt=PROMPT, cached=0):
    """Whatever is not a token comes apart from the tokens: at once, or half a gap after one."""
    events = responses_events if api == "responses" else messages_events
    steps, tokens = [], 0
    for is_token, data in events(blocks, prompt, cached):
        after_token_ms = ttft_ms + gap_ms * (tokens - 0.5) if tokens else 0
        steps.append((ttft_ms + gap_ms * tokens if is_token else after_token_ms, data))
        tokens += is_token
    return Case("stream", api, steps)


def whole(api, blocks, prompt=PROMPT, cached=0):
    return document((response if api == "responses" else message)(blocks, prompt, cached))


def words_in(value):
    if isinstance(value, dict):
        return sum(words_in(value.get(key)) for key in ("content", "text", "input", "messages"))
    if isinstance(value, list):
        return sum(map(words_in, value))
    return len(value.split()) if isinstance(value, str) else 0


def answer(request, blocks=None, gap_ms=0.2):
    """By default, as many tokens as were asked for. The chat template has two."""
    body = request.body
    blocks = blocks or [("text", [" the"] * (body.get("max_output_tokens") or body["max_tokens"]))]
    prompt = words_in(body) + 2
    if body["stream"]:
        return stream(request.api, blocks, gap_ms=gap_ms, prompt=prompt)
    return whole(request.api, blocks, prompt)


ERRORS = {
    "responses": [
        named("error", code="server_error", message="out of memory", param=None, sequence_number=9),
        named(
            "response.failed",
            sequence_number=9,
            response=response(
                [], status="failed", error={"code": "server_error", "message": "out of memory"}
            ),
        ),
    ],
    "messages": [named("error", error={"type": "api_error", "message": "out of memory"})],
}
