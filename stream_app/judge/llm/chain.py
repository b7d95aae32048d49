"""The requests for one prompt: the first, any adaptation, and one repair."""

import zlib
from dataclasses import dataclass, field
from typing import Generic, Protocol, TypeVar

import orjson
import structlog

from stream_app.judge.llm.context import Context
from stream_app.judge.llm.dialect import Dialect
from stream_app.judge.llm.endpoint import Completion, Endpoint
from stream_app.judge.llm.failures import JudgeError, RejectedError, TooLongError
from stream_app.judge.llm.form import BadReplyError, well_formed
from stream_app.judge.llm.instructions import Task
from stream_app.judge.llm.messages import Recipe
from stream_app.judge.llm.slots import Slots
from stream_app.model.events import SessionKey
from stream_app.model.verdict import Cause, Exchange

KEPT_REPLY_CHARS = 16_000
_QUOTED_REPLY_CHARS = 2000

log = structlog.get_logger()

Read_co = TypeVar("Read_co", covariant=True)


@dataclass
class Server:
    """What all sessions share of one model."""

    endpoint: Endpoint
    context: Context
    dialect: Dialect
    slots: Slots
    logged_statuses: set[int] = field(default_factory=set)


class Prompt(Protocol[Read_co]):
    """What is asked, and how its reply is read. The methods get `recipe` as it grew for one request."""

    @property
    def task(self) -> Task: ...

    @property
    def recipe(self) -> Recipe: ...

    def messages(self, recipe: Recipe, rejected_reply: str) -> bytes: ...

    def read(self, recipe: Recipe, reply: str) -> Read_co:
        """Raises BadReplyError."""


class Chain(Generic[Read_co]):
    def __init__(
        self, server: Server, session: SessionKey, prompt: Prompt[Read_co], input_bytes: int
    ) -> None:
        self.tokens = (len(prompt.task.encoded) + input_bytes) // 4
        self.exchanges: list[Exchange] = []
        self.completions: list[Completion] = []
        self.repaired = False
        self._server = server
        self._session = session
        self._prompt = prompt
        self._prepaid = (0, 0)

    async def run(self) -> Read_co:
        self._prepaid = (1, self.tokens)  # taking the slot paid the rate limits for one request
        completion = await self._ask(self._prompt.recipe)
        try:
            return self._read(completion)
        except BadReplyError as problem:
            quoted_chars = min(_QUOTED_REPLY_CHARS, self._server.context.budget(self._prompt.task) // 8)
            repair = {"problem": str(problem), "quoted_chars": quoted_chars}
        self.repaired = True
        completion = await self._ask(self._prompt.recipe | {"repair": repair}, _kept(completion))
        try:
            return self._read(completion)
        except BadReplyError:
            raise JudgeError(Cause.BAD_REPLY) from None

    async def _ask(self, recipe: Recipe, rejected_reply: str = "") -> Completion:
        server, task = self._server, self._prompt.task
        dialect = known = server.dialect
        cache_key = zlib.crc32(ascii(tuple(self._session)).encode())
        reconnected = False
        while True:
            sent = recipe | {"model": server.endpoint.model, "as_parts": dialect.breakpoints}
            messages = self._prompt.messages(sent, rejected_reply)
            reply = None
            try:
                body = dialect.body(messages, task, server.context.reply_tokens, cache_key)
                completion = await self._send(body)
                reply = _kept(completion)
                break
            except RejectedError as rejection:
                dialect = self._adapt(dialect, rejection)
            except JudgeError as failure:
                # A server can close a kept connection just as we use it. That is no outage.
                if failure.cause is not Cause.CONNECTION or reconnected:
                    raise
                reconnected = True
            finally:
                self.exchanges.append(Exchange(sent, reply))
        # Remembered only now that it worked, so that an error which echoes a session changes nothing.
        if dialect is not known:
            server.dialect = dialect
        self.completions.append(completion)
        if await server.context.was_cut(completion, task, len(messages), self._count_filler):
            raise TooLongError
        return completion

    def _adapt(self, dialect: Dialect, rejection: RejectedError) -> Dialect:
        if rejection.status in (400, 422) and (adapted := dialect.adapted(rejection.complaint)):
            return adapted
        if rejection.status not in self._server.logged_statuses:
            self._server.logged_statuses.add(rejection.status)
            log.warning(
                "judge_request_rejected",
                judge=self._server.endpoint.model,
                http_status=rejection.status,
                hint="Check the model's name, and that the base URL ends in /v1.",
            )
        raise rejection

    async def _send(self, body: bytes) -> Completion:
        """Later requests do not wait inside the deadline: they make the next calls wait instead."""
        (paid_requests, paid_tokens), self._prepaid = self._prepaid, (0, 0)
        self._server.slots.spend(1 - paid_requests, 0)
        completion = await self._server.endpoint.complete(body)
        used_tokens = completion.prompt_tokens + completion.completion_tokens or len(body) // 4
        self._server.slots.spend(0, max(0, used_tokens - paid_tokens))
        return completion

    async def _count_filler(self, words: int) -> int:
        messages = orjson.dumps([{"role": "user", "content": "word " * words}])
        body = self._server.dialect.body(messages, task=None, reply_tokens=16, cache_key=0)
        return (await self._send(body)).prompt_tokens

    def _read(self, completion: Completion) -> Read_co:
        if completion.finish_reason == "content_filter":
            raise JudgeError(Cause.CONTENT_FILTER)
        if completion.refused:
            raise JudgeError(Cause.REFUSAL)
        if completion.finish_reason == "length":
            raise BadReplyError("it was cut off, so be brief")
        return self._prompt.read(self.exchanges[-1].recipe, completion.text)


def _kept(completion: Completion) -> str:
    return well_formed(completion.text[:KEPT_REPLY_CHARS])
