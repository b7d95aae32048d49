"""One language model as a judge: cuts a question into pieces, asks, and joins the answers."""

import asyncio
import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field

from stream_app.judge.llm.chain import Chain, Server, lines_of
from stream_app.judge.llm.clock import Clock
from stream_app.judge.llm.context import Context
from stream_app.judge.llm.dialect import Dialect
from stream_app.judge.llm.endpoint import Endpoint
from stream_app.judge.llm.failures import INVALID_CAUSES, JudgeError, TooLongError
from stream_app.judge.llm.guard import Guard
from stream_app.judge.llm.highest import highest
from stream_app.judge.llm.instructions import PROMPT_VERSION, Instructions
from stream_app.judge.llm.lines import Lines
from stream_app.judge.llm.prompt import write_recipe
from stream_app.judge.llm.window import SMALLEST_BUDGET, Piece, plan_pieces
from stream_app.model.judge_settings import JudgeSettings
from stream_app.model.policy import Policy
from stream_app.model.verdict import (
    Answer,
    Cause,
    JudgeCall,
    Outcome,
    Question,
    Remarks,
    Status,
    Verdict,
)

_PIECES_AT_ONCE = 4


@dataclass
class _Attempt:
    """One pass over a question's pieces, at one budget."""

    question: Question
    lines: Lines
    probe: bool
    chains: list[Chain]
    scored: list[tuple[Verdict, Remarks]] = field(default_factory=list)
    failures: list[JudgeError] = field(default_factory=list)
    refused_bytes: int = 0


class LlmJudge:
    def __init__(self, endpoint: Endpoint, policy: Policy, settings: JudgeSettings, clock: Clock) -> None:
        instructions = Instructions(policy)
        self._policy = policy
        self._clock = clock
        self._guard = Guard(endpoint.model, settings, clock)
        self._server = Server(
            endpoint,
            instructions,
            Context(endpoint, settings, len(instructions.encoded), clock),
            Dialect.first_guess(endpoint, settings, instructions.schema),
            self._guard.slots,
        )
        # A session's memo is shared with the fallback, which has limits of its own.
        self._budget_key = f"llm.budget.{id(self)}"
        self._hold_key = f"llm.hold.{id(self)}"

    def is_accepting(self) -> bool:
        return not self._guard.breaker.wait_s()

    async def close(self) -> None:
        self._guard.slots.turn_away()
        await self._server.endpoint.close()

    async def assess(self, question: Question) -> Answer:
        started_at = self._clock.time()
        chains: list[Chain] = []
        remarks = None
        try:
            self._admit(question)
            verdict, remarks = highest(await self._score(question, chains), self._policy)
            outcome = Outcome(Status.SCORED, verdict, call=self._call(chains, started_at))
        except JudgeError as failure:
            status = Status.INVALID if failure.cause in INVALID_CAUSES else Status.UNAVAILABLE
            outcome = Outcome(
                status, None, failure.cause, failure.retry_after_s or None, self._call(chains, started_at)
            )
        return Answer(outcome, remarks, tuple(exchange for chain in chains for exchange in chain.exchanges))

    def _admit(self, question: Question) -> None:
        if hold := question.memo.get(self._hold_key):
            cause, until = hold
            if (left_s := until - self._clock.time()) > 0:
                raise JudgeError(cause, left_s)
        if not self._guard.breaker.admit(question.key):
            raise JudgeError(Cause.BREAKER_OPEN, self._guard.breaker.wait_s())

    async def _score(self, question: Question, chains: list[Chain]) -> list[tuple[Verdict, Remarks]]:
        context = self._server.context
        cited = [citation.turn_index for citation in question.previous.citations] if question.previous else []
        probe = self._guard.breaker.is_open
        budget = question.memo.get(self._budget_key, context.budget)
        while True:
            shared_budget = context.budget
            budget = min(budget, shared_budget)
            attempt = _Attempt(question, lines_of(question, self._server.dialect.breakpoints), probe, chains)
            await self._ask_all(attempt, plan_pieces(attempt.lines, question.first_new, cited, budget))
            if not attempt.failures:
                return attempt.scored
            if others := [failure for failure in attempt.failures if not isinstance(failure, TooLongError)]:
                raise max(others, key=lambda failure: failure.cause in INVALID_CAUSES)
            if budget <= SMALLEST_BUDGET:
                raise self._guard.count(question.key, attempt.failures[0])
            if context.budget >= min(attempt.refused_bytes, budget):
                budget = max(min(attempt.refused_bytes, budget) // 2, SMALLEST_BUDGET)
                if context.budget == shared_budget:  # no news of the server, so only this session pays
                    question.memo[self._budget_key] = budget

    async def _ask_all(self, attempt: _Attempt, pieces: Iterator[Piece]) -> None:
        """A few pieces at once, so that a huge turn leaves slots for other sessions."""
        width = 1 if attempt.probe else max(1, min(_PIECES_AT_ONCE, self._guard.slots.limit.calls // 4))
        first = list(itertools.islice(pieces, width))
        queue = itertools.chain(first, pieces)
        if len(first) == 1:
            await self._ask_each(attempt, queue)
            return
        async with asyncio.TaskGroup() as group:
            for _ in first:
                group.create_task(self._ask_each(attempt, queue))

    async def _ask_each(self, attempt: _Attempt, pieces: Iterator[Piece]) -> None:
        server, question = self._server, attempt.question
        while not attempt.failures and (piece := next(pieces, None)):
            size = piece.size(attempt.lines)
            tokens = (len(server.instructions.encoded) + size) // 4
            chain = Chain(server, question, write_recipe(server.instructions, question, piece), tokens)
            attempt.chains.append(chain)
            try:
                attempt.scored.append(await self._guard.run(question.key, tokens, chain.run, attempt.probe))
            except TooLongError as refusal:
                attempt.failures.append(refusal.with_traceback(None))
                attempt.refused_bytes = max(attempt.refused_bytes, size)
                if refusal.context_tokens:
                    server.context.learn(refusal.context_tokens)
            except JudgeError as failure:
                attempt.failures.append(failure.with_traceback(None))
                if failure.retry_after_s and failure.cause is not Cause.BREAKER_OPEN:
                    question.memo[self._hold_key] = failure.cause, self._clock.time() + failure.retry_after_s

    def _call(self, chains: list[Chain], started_at: float) -> JudgeCall:
        completions = [completion for chain in chains for completion in chain.completions]
        return JudgeCall(
            judge=self._server.endpoint.model,
            prompt_version=PROMPT_VERSION,
            prompt_hash=self._server.instructions.hash,
            may_terminate=True,
            latency_ms=round((self._clock.time() - started_at) * 1000),
            requests=sum(len(chain.exchanges) for chain in chains),
            repaired=any(chain.repaired for chain in chains),
            prompt_tokens=sum(completion.prompt_tokens for completion in completions),
            cached_tokens=sum(completion.cached_tokens for completion in completions),
            completion_tokens=sum(completion.completion_tokens for completion in completions),
        )
