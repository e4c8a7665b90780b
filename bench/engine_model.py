"""A continuously batching engine on any clock, and the long-run truth of a load on it.

It shares no code with llmdyno's own simulator.
"""

import math
import random
import statistics
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass


@dataclass
class Costs:
    step_ms: float  # a step that decodes anything
    each_ms: float  # more for each request that it decodes
    prefill_ms: float  # per prompt token
    chunk_tokens: int = 2048  # the most prompt tokens in a step
    slots: int = 256
    jitter: float = 0.03  # the standard deviation of a step, as a share


@dataclass(eq=False)
class Request:
    arrived_s: float
    prompt_tokens: int
    wanted_tokens: int
    filled_tokens: int = 0
    made_tokens: int = 0
    first_s: float = math.nan
    abandoned: bool = False

    @property
    def is_over(self) -> bool:
        return self.abandoned or self.made_tokens == self.wanted_tokens


class Engine:
    def __init__(self, costs: Costs, chance: random.Random) -> None:
        self.costs, self.chance = costs, chance
        self.waiting: deque[Request] = deque()
        self.running: list[Request] = []

    @property
    def is_busy(self) -> bool:
        return bool(self.waiting) or not all(request.is_over for request in self.running)

    def step(self, now_s: float) -> tuple[float, list[Request]]:
        """When this step ends, and the requests that get a token then."""
        costs = self.costs
        self.running = [request for request in self.running if not request.is_over]
        while self.waiting and len(self.running) < costs.slots:
            if not (request := self.waiting.popleft()).abandoned:
                self.running.append(request)
        served = [request for request in self.running if request.made_tokens]
        took_ms = costs.step_ms + costs.each_ms * len(served) if served else 0
        room = costs.chunk_tokens
        for request in self.running:
            if room and not request.made_tokens:
                taken = min(room, request.prompt_tokens - request.filled_tokens)
                request.filled_tokens += taken
                room -= taken
                took_ms += taken * costs.prefill_ms
                if request.filled_tokens == request.prompt_tokens:
                    served.append(request)
        end_s = now_s + took_ms * max(0.1, self.chance.gauss(1, costs.jitter)) / 1000
        for request in served:
            request.made_tokens += 1
            if request.made_tokens == 1:
                request.first_s = end_s
        return end_s, served


@dataclass
class Figures:
    output_tokens_per_s: float
    mean_ttft_ms: float
    mean_tpot_ms: float


def truth(costs: Costs, prompts: Sequence[int], outputs: Sequence[int], streams: int) -> Figures:
    """Of a closed loop that draws from these lengths, once its start is long forgotten."""
    chance = random.Random(1)
    engine = Engine(costs, chance)
    skipped, counted = 200 * streams, 5000
    ttfts_s: list[float] = []
    tpots_s: list[float] = []
    now_s = opened_s = 0.0
    finished = tokens = 0
    free = streams
    while len(ttfts_s) < counted:
        sent = [Request(now_s, chance.choice(prompts), chance.choice(outputs)) for _ in range(free)]
        # A stream's next request arrives just after a busy engine has begun its next step.
        is_late = engine.is_busy
        engine.waiting.extend([] if is_late else sent)
        now_s, served = engine.step(now_s)
        engine.waiting.extend(sent if is_late else [])
        done = [request for request in served if request.is_over]
        free = len(done)
        if finished < skipped:
            opened_s = now_s
        else:
            tokens += len(served)
            ttfts_s += [request.first_s - request.arrived_s for request in done]
            tpots_s += [(now_s - r.first_s) / max(1, r.made_tokens - 1) for r in done]
        finished += free
    return Figures(
        tokens / (now_s - opened_s),
        1e3 * statistics.fmean(ttfts_s),
        1e3 * statistics.fmean(tpots_s),
    )
