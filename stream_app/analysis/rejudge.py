"""Asks another judge about recorded text, and replays the sessions with its answers."""

import asyncio
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from stream_app.analysis.comparison import Comparison
from stream_app.analysis.decisions import Recorded
from stream_app.analysis.reading import AuditReader
from stream_app.analysis.replay import Unknown
from stream_app.analysis.texts import Moment, sessions_with_text
from stream_app.core.plan import Plan
from stream_app.judge.llm.instructions import Instructions
from stream_app.model.policy import Policy
from stream_app.model.records import Evidence
from stream_app.model.subjects import Draft, ToolCall
from stream_app.model.verdict import Route, Status
from stream_app.pipeline.asking import ask
from stream_app.pipeline.context import Context
from stream_app.pipeline.sessions import Session

_SESSIONS_AT_ONCE = 64
_CHARS_PER_TOKEN = 4
_TOKENS_AROUND_A_TURN = 12
_REPLY_TOKENS = 120


@dataclass
class Bill:
    """An estimate, before any prompt caching."""

    sessions: int = 0
    sessions_without_their_text: int = 0
    calls: int = 0
    prompt_tokens: int = 0
    completion_tokens: int = 0


async def estimate(audit: AuditReader, candidate: Policy | None, context_tokens: int) -> Bill:
    bill, instruction_tokens = Bill(), 0
    async for sessions in sessions_with_text(audit):
        for moments in sessions:
            policy = candidate or audit.policies[moments[0].recorded.decision.policy_version]
            instruction_tokens = instruction_tokens or len(Instructions(policy).text) // _CHARS_PER_TOKEN
            bill.sessions += 1
            bill.sessions_without_their_text += moments[0].evidence is None
            for tokens in _question_sizes(moments):
                bill.calls += 1
                bill.prompt_tokens += min(instruction_tokens + tokens, context_tokens)
                bill.completion_tokens += _REPLY_TOKENS
    return bill


def _question_sizes(moments: list[Moment]) -> Iterator[int]:
    transcript_tokens = 0
    for recorded, evidence in moments:
        if evidence:
            tokens = sum(
                len(turn.text) // _CHARS_PER_TOKEN + _TOKENS_AROUND_A_TURN for turn in evidence.turns
            )
            transcript_tokens += tokens
            if _is_to_judge(recorded):
                yield transcript_tokens
            if _subject(recorded, evidence):
                yield tokens


async def rejudge(
    audit: AuditReader, comparison: Comparison, context: Context, on_session: Callable[[], None]
) -> Counter[str]:
    """Returns the new judge's failures by cause. They are replayed as failures, and not asked again."""
    failures: Counter[str] = Counter()

    async def work_through(sessions: Iterator[list[Moment]]) -> None:
        for moments in sessions:
            comparison.replay.unknown[Unknown.TEXT_GONE] += moments[0].evidence is None
            await _rejudge_session(moments, comparison, context, failures)
            comparison.forget([moments[0].recorded.key])
            on_session()

    async for sessions in sessions_with_text(audit):
        waiting = iter(sessions)
        await asyncio.gather(*(work_through(waiting) for _ in range(_SESSIONS_AT_ONCE)))
    return failures


async def _rejudge_session(
    moments: list[Moment], comparison: Comparison, context: Context, failures: Counter[str]
) -> None:
    replay, session, unread = comparison.replay, None, 0
    for recorded, evidence in moments:
        course = replay.course(recorded) if evidence else None
        if course is None or evidence is None:
            comparison.take([recorded])
            continue
        if session is None or recorded.begins:
            session, unread = Session(recorded.key, course.state), 0
        was = recorded.decision
        session.state = course.state
        session.recall.transcript.extend(evidence.turns)
        unread += was.facts.new_turns_to_judge
        to_judge = unread if _is_to_judge(recorded) and not course.state.terminated else 0
        outcome, check = was.outcome, was.check
        if recorded.counts:
            plan = Plan(was.facts, evidence.turns, to_judge, to_check=_subject(recorded, evidence))
            answer, checked = await ask(session, plan, replay.policy_of(course, recorded), context)
            outcome, check = answer.outcome, checked.check if checked else check
            causes = outcome.cause, checked.check.cause if checked else None
            failures.update(cause.value for cause in causes if cause)
        if outcome.status in (Status.SCORED, Status.INVALID) and outcome.route is not Route.SKIPPED:
            unread = 0
        comparison.add(recorded, *replay.decide(course, recorded, (outcome, check)))


def _is_to_judge(recorded: Recorded) -> bool:
    """Turns after a termination count too: the new judge may not have ended the session."""
    was, facts = recorded.decision, recorded.decision.facts
    is_new = bool(facts.new_turns_to_judge) and not (facts.deferred or facts.flooding)
    return recorded.counts and (is_new or was.outcome.status is not Status.NOT_ASKED)


def _subject(recorded: Recorded, evidence: Evidence) -> ToolCall | Draft | None:
    case = evidence.case if recorded.counts and recorded.decision.check else None
    return (case.tool_call or case.draft) if case else None
