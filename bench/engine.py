"""usage: engine.py PORT COSTS_AS_JSON. Serves engine_model's engine in real time, on loopback.

A word is a token. GET /used gives the time from the first request to the last token, and the
lengths that were asked for.
"""

import asyncio
import json
import random
import sys
import time
from typing import Any

from engine_model import Costs, Engine, Request

STREAM_HEAD = (
    b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n"
)


def whole_reply(value: Any, status: bytes = b"200 OK") -> bytes:
    body = json.dumps(value).encode()
    head = b"HTTP/1.1 %s\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n"
    return head % (status, len(body)) + body


def token_chunk(request: Request) -> bytes:
    reason = b'"length"' if request.is_over else b"null"
    choice = b'{"index":0,"text":" the","finish_reason":%s}' % reason
    data = b'data: {"object":"text_completion","choices":[%s]}\n\n' % choice
    if not request.is_over:
        return b"%x\r\n%s\r\n" % (len(data), data)
    usage = {
        "prompt_tokens": request.prompt_tokens,
        "completion_tokens": request.made_tokens,
        "total_tokens": request.prompt_tokens + request.made_tokens,
    }
    last = {"object": "text_completion", "choices": [], "usage": usage}
    data += b"data: %s\n\ndata: [DONE]\n\n" % json.dumps(last).encode()
    return b"%x\r\n%s\r\n0\r\n\r\n" % (len(data), data)


class Server:
    def __init__(self, costs: Costs) -> None:
        self.engine = Engine(costs, random.Random())
        self.writers: dict[Request, asyncio.StreamWriter] = {}
        self.requests: list[Request] = []
        self.arrival = asyncio.Event()
        self.last_token_s = 0.0

    def used(self) -> dict[str, Any]:
        return {
            "span_s": self.last_token_s - self.requests[0].arrived_s if self.requests else 0,
            "prompts": [request.prompt_tokens for request in self.requests],
            "outputs": [request.wanted_tokens for request in self.requests],
        }

    def admit(self, body: bytes, writer: asyncio.StreamWriter) -> Request:
        asked = json.loads(body)
        prompt = asked["prompt"]
        words = prompt.split() if isinstance(prompt, str) else prompt
        request = Request(time.monotonic(), len(words), asked.get("max_tokens") or 16)
        self.requests.append(request)
        self.engine.waiting.append(request)
        self.writers[request] = writer
        self.arrival.set()
        return request

    async def converse(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        request = None
        try:
            while head := await reader.readuntil(b"\r\n\r\n"):
                length = head.lower().partition(b"content-length:")[2].partition(b"\r")[0]
                body, path = await reader.readexactly(int(length or 0)), head.split()[1]
                if path == b"/v1/completions":
                    request = self.admit(body, writer)
                    writer.write(STREAM_HEAD)
                elif path == b"/used":
                    writer.write(whole_reply(self.used()))
                elif path in (b"/health", b"/v1/models"):
                    writer.write(whole_reply({"data": [{"id": "engine", "object": "model"}]}))
                else:
                    writer.write(whole_reply({"error": "no such route"}, b"404 Not Found"))
        except (asyncio.IncompleteReadError, ConnectionError):
            if request:
                request.abandoned = True
            writer.close()

    async def generate(self) -> None:
        clock_s = 0.0
        while True:
            if not self.engine.is_busy:
                self.arrival.clear()
                await self.arrival.wait()
                clock_s = time.monotonic()
            # Deadlines are absolute, so lateness does not add up. asyncio wakes up to 1 ms late.
            clock_s, served = self.engine.step(clock_s)
            await asyncio.sleep(clock_s - time.monotonic() - 0.001)
            time.sleep(max(0, clock_s - time.monotonic()))
            for request in served:
                if not request.abandoned:
                    self.writers[request].write(token_chunk(request))
            self.last_token_s = clock_s


async def main() -> None:
    server = Server(Costs(**json.loads(sys.argv[2])))
    async with await asyncio.start_server(
        server.converse, "127.0.0.1", int(sys.argv[1]), backlog=4096
    ):
        await server.generate()


if __name__ == "__main__":
    asyncio.run(main())
