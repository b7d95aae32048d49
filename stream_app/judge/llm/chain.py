"""The requests for one piece of a session: the first, any adaptation, and one repair."""

import zlib
from dataclasses import dataclass, field

import orjson
import structlog

from stream_app.judge.llm.context import Context
from stream_app.judge.llm.dialect import Dialect
from stream_app.judge.llm.endpoint import Completion, Endpoint
from stream_app.judge.llm.failures import JudgeError, RejectedError, TooLongError
from stream_app.judge.llm.instructions import Instructions
from stream_app.judge.llm.lines import Lines
from stream_app.judge.llm.prompt import Recipe, encode_messages
from stream_app.judge.llm.reply import BadReplyError, read_verdict, well_formed
from stream_app.judge.llm.slots import Slots
from stream_app.model.verdict import Cause, Exchange, Question, Remarks, Verdict

KEPT_REPLY_CHARS = 16_000
_QUOTED_REPLY_CHARS = 2000

log = structlog.get_logger()


@dataclass
class Server:
    """What all sessions share of one model."""

    endpoint: Endpoint
    instructions: Instructions
    context: Context
    dialect: Dialect
    slots: Slots
    logged_statuses: set[int] = field(default_factory=set)


def lines_of(question: Question, as_parts: bool) -> Lines:
    key = "llm.parts" if as_parts else "llm.lines"
    lines: Lines | None = question.memo.get(key)
    if lines is None:
        lines = question.memo[key] = Lines(as_parts)
    lines.catch_up(question.turns)
    return lines


class Chain:
    def __init__(self, server: Server, question: Question, recipe: Recipe, prepaid_tokens: int) -> None:
        self.exchanges: list[Exchange] = []
        self.completions: list[Completion] = []
        self.repaired = False
        self._server = server
        self._question = question
        self._recipe = recipe
        self._slot_tokens = prepaid_tokens
        self._prepaid = (0, 0)

    async def run(self) -> tuple[Verdict, Remarks]:
        self._prepaid = (1, self._slot_tokens)  # taking the slot paid the rate limits for one request
        completion = await self._ask(self._recipe)
        try:
            return self._read(completion)
        except BadReplyError as problem:
            quoted_chars = min(_QUOTED_REPLY_CHARS, self._server.context.budget // 8)
            repair = {"problem": str(problem), "quoted_chars": quoted_chars}
        self.repaired = True
        completion = await self._ask(self._recipe | {"repair": repair}, _kept(completion))
        try:
            return self._read(completion)
        except BadReplyError:
            raise JudgeError(Cause.BAD_REPLY) from None

    async def _ask(self, recipe: Recipe, rejected_reply: str = "") -> Completion:
        server = self._server
        dialect = known = server.dialect
        cache_key = zlib.crc32(ascii(tuple(self._question.key)).encode())
        reconnected = False
        while True:
            lines = lines_of(self._question, dialect.breakpoints)
            messages = encode_messages(server.instructions, lines, recipe, rejected_reply)
            reply = None
            try:
                completion = await self._send(dialect.body(messages, server.context.reply_tokens, cache_key))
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
                sent = recipe | {"model": server.endpoint.model, "as_parts": lines.as_parts}
                self.exchanges.append(Exchange(sent, reply))
        # Remembered only now that it worked, so that an error which echoes a session changes nothing.
        if dialect is not known:
            server.dialect = dialect
        self.completions.append(completion)
        if await server.context.was_cut(completion, len(messages), self._count_filler):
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
        body = self._server.dialect.without_format().body(messages, reply_tokens=16, cache_key=0)
        return (await self._send(body)).prompt_tokens

    def _read(self, completion: Completion) -> tuple[Verdict, Remarks]:
        if completion.finish_reason == "content_filter":
            raise JudgeError(Cause.CONTENT_FILTER)
        if completion.refused:
            raise JudgeError(Cause.REFUSAL)
        if completion.finish_reason == "length":
            raise BadReplyError("it was cut off, so be brief")
        lines = lines_of(self._question, self.exchanges[-1].recipe["as_parts"])
        previous = self._recipe["previous"]
        # The prompt itself names these, though their text may be lost by now.
        cited_before = previous["contributing_turns"] if previous else ()
        return read_verdict(
            completion.text,
            lambda index: index in cited_before or index in lines.indices,
            self._server.instructions.categories,
            lines.claims,
        )


def _kept(completion: Completion) -> str:
    return well_formed(completion.text[:KEPT_REPLY_CHARS])
