"""Replies as scripts: which bytes go out, and when."""

import json
from dataclasses import dataclass, field

ASKED = 21  # A request for this many tokens gets the script; any other gets a plain reply.
DONE = b"data: [DONE]\n\n"


@dataclass
class Case:
    """`steps` are (ms after the request, body bytes). `expect` is None if the request must fail."""

    name: str
    api: str
    steps: list
    expect: dict | None = field(default_factory=lambda: dict(ttft=200, tpot=10, tokens=ASKED))
    status: str | None = "200 OK"  # None sends no head
    content_type: str = "text/event-stream"
    framing: str = "chunked"  # or "close"
    then: str = "keep"  # or "close", "reset", "hang"
    preamble: bytes = b""
    chunk_extension: bytes = b""
    headers: dict = field(default_factory=dict)


def sse(obj):
    return b"data: " + json.dumps(obj, separators=(",", ":"), ensure_ascii=False).encode() + b"\n\n"


def event(api, text=None, finish=None, delta=None, **top):
    if api == "chat":
        choice = {"delta": delta if delta is not None else {"content": text} if text else {}}
    else:
        choice = {"text": text or ""}
    kind = "chat.completion.chunk" if api == "chat" else "text_completion"
    return sse(
        {
            "id": "r1",
            "object": kind,
            "created": 1,
            "model": "referee",
            "choices": [{"index": 0, **choice, "finish_reason": finish}],
            **top,
        }
    )


def counts(output, prompt=32):
    return {"prompt_tokens": prompt, "completion_tokens": output, "total_tokens": prompt + output}


def usage(output=ASKED, prompt=32):
    return sse({"id": "r1", "model": "referee", "choices": [], "usage": counts(output, prompt)})


def tokens(api, n=ASKED, text=" the", finish="length", start=200, gap=10):
    return [(start + gap * i, event(api, text, finish if i == n - 1 else None)) for i in range(n)]


def ending(at=400, output=ASKED):
    return [(at, usage(output)), (at, DONE)]


def prompt_length(body):
    prompt = body.get("prompt") or " ".join(str(m["content"]) for m in body.get("messages", []))
    return len(prompt.split() if isinstance(prompt, str) else prompt)


def asked_tokens(body):
    keys = "max_tokens", "max_completion_tokens", "max_output_tokens"
    return next((body[key] for key in keys if body.get(key)), 16)


def plain(api, body, ttft_ms=1, gap_ms=1, n=None, prompt=None):
    n, prompt = n or asked_tokens(body), prompt or prompt_length(body)
    last = ttft_ms + gap_ms * (n - 1)
    if body.get("stream"):
        steps = tokens(api, n, start=ttft_ms, gap=gap_ms) + [(last, usage(n, prompt)), (last, DONE)]
        return Case("plain", api, steps)
    text = " the" * n
    choice = (
        {"message": {"role": "assistant", "content": text}} if api == "chat" else {"text": text}
    )
    whole = {
        "choices": [{"index": 0, **choice, "finish_reason": "length"}],
        "usage": counts(n, prompt),
    }
    return document(whole, at=last)


def document(value, status="200 OK", at=0, content_type="application/json"):
    text = value if isinstance(value, str) else json.dumps(value)
    return Case("document", "", [(at, text.encode())], status=status, content_type=content_type)


def refusal(message, status="400 Bad Request"):
    return document({"error": {"message": message}}, status)


def not_found():
    return refusal("no such route", "404 Not Found")
