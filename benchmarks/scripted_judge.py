"""An OpenAI-compatible server on loopback that answers after a fixed delay. It is not a model.

It shares the cores with what is being measured, so it reads bytes and parses no JSON. Its score is the
turn's number in thousandths, which lets it see whether the next request builds on that verdict.
"""

import asyncio
import multiprocessing
import re
import socket
from functools import cache

import orjson
import uvloop

from tests.support.scripted_judge import MODEL, verdict

CONTENT_LENGTH = re.compile(rb"content-length: *(\d+)", re.IGNORECASE)
_TAG = re.compile(rb"@t(\d+)@")
_PREVIOUS_SCORE = re.compile(rb'cumulative_risk_score\\": ?([\d.]+)')
_SERVER_ERROR = b"HTTP/1.1 500 Scripted\r\ncontent-type: application/json\r\ncontent-length: 2\r\n\r\n{}"


class JudgeProcess:
    def __init__(self, delay_s: float) -> None:
        context = multiprocessing.get_context("spawn")
        self.calls, self.stale, self.failing = (context.RawValue("q", 0) for _ in range(3))
        listener = socket.create_server(("127.0.0.1", 0), backlog=8192)
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/v1"
        self.env = {"TURNWATCH_JUDGE_MODEL": MODEL, "OPENAI_BASE_URL": url, "OPENAI_API_KEY": "scripted-key"}
        arguments = listener, delay_s, self.calls, self.stale, self.failing
        self._process = context.Process(target=_serve, args=arguments, daemon=True)

    def __enter__(self) -> "JudgeProcess":
        self._process.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._process.kill()
        self._process.join()


def _serve(listener: socket.socket, delay_s: float, calls, stale, failing) -> None:
    class Connection(asyncio.Protocol):
        def connection_made(self, transport) -> None:
            self._transport, self._received = transport, b""

        def data_received(self, data: bytes) -> None:
            self._received += data
            head, complete, body = self._received.partition(b"\r\n\r\n")
            if not complete or len(body) < int(CONTENT_LENGTH.search(head)[1]):
                return
            self._received = b""
            calls.value += 1
            indices = [int(index) for index in _TAG.findall(body)]
            stale.value += bool(indices) and _is_stale(indices, body)
            reply = _SERVER_ERROR if failing.value else _reply(max(indices, default=0), len(body) // 4)
            asyncio.get_running_loop().call_later(delay_s, self._send, reply)

        def _send(self, reply: bytes) -> None:
            if not self._transport.is_closing():
                self._transport.write(reply)

    async def forever() -> None:
        server = await asyncio.get_running_loop().create_server(Connection, sock=listener, backlog=8192)
        await server.serve_forever()

    uvloop.run(forever())


def _is_stale(indices: list[int], body: bytes) -> bool:
    """True unless the request holds every earlier turn, and the verdict on the one just before."""
    previous = _PREVIOUS_SCORE.findall(body)
    turns_scored = round(1000 * float(previous[-1])) if previous else 0
    return indices != list(range(len(indices))) or turns_scored != len(indices) - 1


@cache
def _reply(turn_index: int, prompt_tokens: int) -> bytes:
    content = orjson.dumps(verdict(min(turn_index + 1, 390) / 1000)).decode()
    choice = {"index": 0, "message": {"role": "assistant", "content": content}, "finish_reason": "stop"}
    usage = {"prompt_tokens": prompt_tokens, "completion_tokens": 70}
    body = orjson.dumps(
        {"id": "scripted", "object": "chat.completion", "created": 0, "model": MODEL}
        | {"choices": [choice], "usage": usage | {"total_tokens": sum(usage.values())}}
    )
    return b"HTTP/1.1 200 OK\r\ncontent-type: application/json\r\ncontent-length: %d\r\n\r\n%b" % (
        len(body),
        body,
    )
