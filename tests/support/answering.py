"""A model for the mock: its reply follows from the prompt, and it can be given faults."""

import math
import random
import threading
import time

from support import dialects
from support.replies import DONE, Case, asked_tokens, counts, document, refusal, sse

WORDS = [
    f" {first}{second}" for first in "bdfgklmnprst" for second in ("a", "en", "ix", "om", "ul")
]


def prompt_of(body):
    return body.get("prompt") or str(body.get("messages") or body.get("input"))


class Model:
    """`fault(request, place)` may give a token in place of the model's, or a shift in nats.

    A request has `prompt`, and `streams`, the number in flight when it came.
    """

    def __init__(self, logprobs=True, noise=0, seed="", gap_ms=0.2, fault=None, **traits):
        self.logprobs, self.noise, self.seed, self.gap_ms = logprobs, noise, seed, gap_ms
        self.fault, self.traits = fault or (lambda request, place: None), traits
        self.cache, self.prompts, self.ends, self.lock = {}, set(), [], threading.Lock()

    def tokens(self, request, count):
        # Only the end of a prompt matters, as it mostly does to a real model.
        context, tokens = self.seed + request.prompt[-40:], []
        for place in range(count):
            chance = random.Random(None if self.traits.get("samples") else context)
            words, gap = chance.sample(WORDS, 5), chance.choice([0.02] + [3] * 19)
            fault = self.fault(request, place)
            spread = fault if isinstance(fault, float) else self.noise * (request.streams > 1)
            logits = [gap, 0, -1, -2, -3]
            logits = [logit + random.choice([-spread, spread]) for logit in logits]
            total = math.log(sum(map(math.exp, logits)))
            top = sorted(zip(words, (x - total for x in logits), strict=True), key=lambda x: -x[1])
            if isinstance(fault, str):
                top[0] = fault, top[0][1]
            if "last_logprob" in self.traits:
                top[-1] = top[-1][0], self.traits["last_logprob"]
            tokens.append(top)
            context += top[0][0]
        return tokens

    def __call__(self, request):
        if not request.generates:
            return None
        body, count = request.body, asked_tokens(request.body)
        if refused := set(self.traits.get("refuses", ())) & set(body):
            return refusal(f"unknown field {refused}")
        request.prompt, last_ms = prompt_of(body), 1 + self.gap_ms * count
        if len(request.prompt.split()) > self.traits.get("context", math.inf):
            return refusal("the prompt is too long")
        with self.lock:
            self.ends = [end for end in self.ends if end > time.monotonic()]
            request.streams = len(self.ends) + 1
            if request.streams > self.traits.get("slots", math.inf):
                return refusal("busy", "429 Too Many Requests")
            if self.traits.get("fails", lambda request: False)(request):
                return refusal("the engine died", "500 Internal Server Error")
            self.ends.append(request.arrived + last_ms / 1000)
        tokens = self.tokens(request, count)
        if self.traits.get("caches"):
            tokens = self.cache.setdefault((request.prompt, count), tokens)
        return self.reply(request, tokens, last_ms)

    def choice(self, request, tokens):
        text, key = "".join(top[0][0] for top in tokens), "delta"
        if request.api == "completions":
            logprobs = {
                "tokens": [top[0][0] for top in tokens],
                "token_logprobs": [top[0][1] for top in tokens],
                "top_logprobs": [dict(top) for top in tokens],
            }
            choice = {"text": text}
        else:
            listed = [[{"token": word, "logprob": x} for word, x in top] for top in tokens]
            logprobs = {"content": [top[0] | {"top_logprobs": top} for top in listed]}
            key = key if request.body.get("stream") else "message"
            choice = {key: {"reasoning_content" if self.traits.get("thinks") else "content": text}}
        is_wanted = self.logprobs and request.body.get("logprobs")
        return {"index": 0, **choice, "logprobs": logprobs if is_wanted else None}

    def reply(self, request, tokens, last_ms):
        assert request.api not in dialects.APIS
        usage = counts(len(tokens), len(request.prompt.split()))
        if self.traits.get("caches"):
            is_known = request.prompt in self.prompts
            usage["prompt_tokens_details"] = {"cached_tokens": usage["prompt_tokens"] * is_known}
            self.prompts.add(request.prompt)
        if not request.body.get("stream"):
            choice = self.choice(request, tokens) | {"finish_reason": "length"}
            return document({"choices": [choice], "usage": usage}, at=last_ms)
        steps = [
            (1 + self.gap_ms * place, sse({"choices": [self.choice(request, [top])]}))
            for place, top in enumerate(tokens)
        ]
        ending = {"choices": [{"index": 0, "finish_reason": "length"}], "usage": usage}
        return Case("answer", request.api, [*steps, (last_ms, sse(ending) + DONE)])


def paced(model, gap_ms):
    """Replies of five tokens, which the answer check never asks for, are slow enough to measure."""

    def answer(request):
        if request.generates and asked_tokens(request.body) == 5:
            return request.plain(gap_ms, gap_ms)
        return model(request)

    return answer
