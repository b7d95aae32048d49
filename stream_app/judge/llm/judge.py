"""One language model as a judge: fits each question to its window, asks, and joins the answers."""

import asyncio
import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from stream_app.judge.llm.chain import Chain, Read_co, Server
from stream_app.judge.llm.check_prompt import CheckPrompt, Material
from stream_app.judge.llm.clock import Clock
from stream_app.judge.llm.context import Context
from stream_app.judge.llm.dialect import Dialect
from stream_app.judge.llm.endpoint import Endpoint
from stream_app.judge.llm.failures import INVALID_CAUSES, JudgeError, TooLongError
from stream_app.judge.llm.guard import Guard
from stream_app.judge.llm.highest import highest
from stream_app.judge.llm.instructions import Instructions, Task
from stream_app.judge.llm.lines import Lines, lines_of
from stream_app.judge.llm.prompt import SessionPrompt
from stream_app.judge.llm.window import SMALLEST_BUDGET, Piece, plan_pieces
from stream_app.model.checks import Check, CheckAnswer, CheckQuestion
from stream_app.model.events import SessionKey
from stream_app.model.judge_settings import JudgeSettings
from stream_app.model.policy import Policy
from stream_app.model.subjects import Reasoning
from stream_app.model.verdict import (
    Answer,
    Cause,
    Exchange,
    JudgeCall,
    Outcome,
    Question,
    Remarks,
    Status,
    Verdict,
)

_PIECES_AT_ONCE = 4

_Chains = list[Chain[object]]


@dataclass
class _Attempt:
    """One pass over a question's pieces, at one budget."""

    question: Question
    lines: Lines
    probe: bool
    chains: _Chains
    scored: list[tuple[Verdict, Remarks]] = field(default_factory=list)
    failures: list[JudgeError] = field(default_factory=list)
    refused_bytes: int = 0


class LlmJudge:
    def __init__(self, endpoint: Endpoint, policy: Policy, settings: JudgeSettings, clock: Clock) -> None:
        self._instructions = Instructions(policy)
        self._policy = policy
        self._clock = clock
        self._guard = Guard(endpoint.model, settings, clock)
        self._server = Server(
            endpoint,
            Context(endpoint, settings, clock),
            Dialect.first_guess(endpoint, settings),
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
        chains: _Chains = []
        task, remarks = self._instructions, None
        try:
            self._refuse_if_held(question)
            self._admit(question.key)
            verdict, remarks = highest(await self._score(question, chains), self._policy)
            outcome = Outcome(Status.SCORED, verdict, call=self._call(task, chains, started_at))
        except JudgeError as failure:
            call = self._call(task, chains, started_at)
            outcome = Outcome(failure.outcome, None, failure.cause, failure.retry_after_s or None, call)
        return Answer(outcome, remarks, _exchanges(chains))

    async def check(self, question: CheckQuestion) -> CheckAnswer:
        started_at = self._clock.time()
        chains: _Chains = []
        material = Material(question.subject, question.earlier_turns, question.tool_description)
        reasoning = None
        try:
            check, reasoning = await self._check(question.key, material, chains)
        except JudgeError as failure:
            check = Check(failure.outcome, cause=failure.cause, retry_after_s=failure.retry_after_s or None)
        call = self._call(material.task, chains, started_at)
        return CheckAnswer(replace(check, call=call), reasoning, _exchanges(chains))

    def _refuse_if_held(self, question: Question) -> None:
        if hold := question.memo.get(self._hold_key):
            cause, until = hold
            if (left_s := until - self._clock.time()) > 0:
                raise JudgeError(cause, left_s)

    def _admit(self, session: SessionKey) -> None:
        if not self._guard.breaker.admit(session):
            raise JudgeError(Cause.BREAKER_OPEN, self._guard.breaker.wait_s())

    async def _ask(self, session: SessionKey, chain: Chain[Read_co], probe: bool) -> Read_co:
        try:
            return await self._guard.run(session, chain.tokens, chain.run, probe)
        except TooLongError as refusal:
            if refusal.context_tokens:
                self._server.context.learn(refusal.context_tokens)
            raise

    async def _check(
        self, session: SessionKey, material: Material, chains: _Chains
    ) -> tuple[Check, Reasoning]:
        """Only the earlier turns give way to a small window."""
        server = self._server
        budget = server.context.budget(material.task)
        room = budget - material.subject_bytes
        if room >= 0:  # or it would use up a probe
            self._admit(session)
        probe = self._guard.breaker.is_open
        while room >= 0:
            prompt = CheckPrompt.within(room, material, server.dialect.breakpoints)
            chain = Chain(server, session, prompt, material.subject_bytes + prompt.turn_bytes)
            chains.append(chain)
            try:
                return await self._ask(session, chain, probe)
            except TooLongError:
                if (learnt := server.context.budget(material.task)) < budget:
                    budget, room = learnt, min(room, learnt - material.subject_bytes)
                elif prompt.turn_bytes:
                    room = prompt.turn_bytes // 4
                else:
                    break
        raise JudgeError(Cause.TOO_LONG)

    async def _score(self, question: Question, chains: _Chains) -> list[tuple[Verdict, Remarks]]:
        context, task = self._server.context, self._instructions
        cited = [citation.turn_index for citation in question.previous.citations] if question.previous else []
        probe = self._guard.breaker.is_open
        budget = question.memo.get(self._budget_key, context.budget(task))
        while True:
            shared_budget = context.budget(task)
            budget = min(budget, shared_budget)
            lines = lines_of(question.turns, question.memo, self._server.dialect.breakpoints)
            attempt = _Attempt(question, lines, probe, chains)
            await self._ask_all(attempt, plan_pieces(attempt.lines, question.first_new, cited, budget))
            if not attempt.failures:
                return attempt.scored
            if others := [failure for failure in attempt.failures if not isinstance(failure, TooLongError)]:
                raise max(others, key=lambda failure: failure.cause in INVALID_CAUSES)
            if budget <= SMALLEST_BUDGET:
                raise self._guard.count(question.key, attempt.failures[0])
            if context.budget(task) >= min(attempt.refused_bytes, budget):
                budget = max(min(attempt.refused_bytes, budget) // 2, SMALLEST_BUDGET)
                if context.budget(task) == shared_budget:  # no news of the server, so only this session pays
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
            chain = Chain(server, question.key, SessionPrompt(self._instructions, question, piece), size)
            attempt.chains.append(chain)
            try:
                attempt.scored.append(await self._ask(question.key, chain, attempt.probe))
            except TooLongError as refusal:
                attempt.failures.append(refusal.with_traceback(None))
                attempt.refused_bytes = max(attempt.refused_bytes, size)
            except JudgeError as failure:
                attempt.failures.append(failure.with_traceback(None))
                if failure.retry_after_s and failure.cause is not Cause.BREAKER_OPEN:
                    question.memo[self._hold_key] = failure.cause, self._clock.time() + failure.retry_after_s

    def _call(self, task: Task, chains: _Chains, started_at: float) -> JudgeCall:
        completions = [completion for chain in chains for completion in chain.completions]
        return JudgeCall(
            judge=self._server.endpoint.model,
            prompt_version=task.version,
            prompt_hash=task.hash,
            may_terminate=True,
            latency_ms=round((self._clock.time() - started_at) * 1000),
            requests=sum(len(chain.exchanges) for chain in chains),
            repaired=any(chain.repaired for chain in chains),
            prompt_tokens=sum(completion.prompt_tokens for completion in completions),
            cached_tokens=sum(completion.cached_tokens for completion in completions),
            completion_tokens=sum(completion.completion_tokens for completion in completions),
        )


def _exchanges(chains: _Chains) -> tuple[Exchange, ...]:
    return tuple(exchange for chain in chains for exchange in chain.exchanges)
