"""Puts a plan's questions to the judge."""

import asyncio
from dataclasses import replace

import structlog

from stream_app.core.plan import Plan
from stream_app.core.registry import listing
from stream_app.judge.port import Judge
from stream_app.model.checks import Check, CheckAnswer, CheckQuestion
from stream_app.model.decision import Facts
from stream_app.model.policy import Policy
from stream_app.model.state import SessionState
from stream_app.model.subjects import Draft, ToolCall
from stream_app.model.transcript import withholding
from stream_app.model.verdict import NOT_ASKED, Answer, Cause, Outcome, Question, Route, Status
from stream_app.pipeline.context import Context
from stream_app.pipeline.lone_failures import LoneFailures
from stream_app.pipeline.sessions import Session

logger = structlog.get_logger()

_NO_ANSWER = Answer(NOT_ASKED)
_EARLIER_TURNS = 5


async def ask(
    session: Session, planned: Plan, policy: Policy, context: Context
) -> tuple[Answer, CheckAnswer | None]:
    """A text that trips a bug in a judge neither stops the partition nor passes as safe."""
    question = _question(session, planned)
    with context.live.judging() as judge:
        assessing = _assess(session, question, judge, context.lone_failures)
        if planned.to_check is None:
            return await assessing, None
        return await asyncio.gather(assessing, _check(question, planned, planned.to_check, policy, judge))


def _question(session: Session, planned: Plan) -> Question:
    state, turns = session.state, session.recall.transcript.turns
    lost_turns = state.turn_count + len(planned.turns) - len(turns)
    withheld = tuple((max(0, start - lost_turns), max(0, end - lost_turns)) for start, end in state.withheld)
    unscreened_turns = state.unread_turns - state.screened_turns + planned.facts.new_turns_to_judge
    return Question(
        key=session.key,
        turns=withholding(turns, withheld),
        first_new=len(turns) - planned.turns_to_judge,
        lost_turns=lost_turns,
        previous=None if state.screened_turns else state.verdict,  # a screen's would anchor the LLM
        screened_turns=max(0, planned.turns_to_judge - unscreened_turns),
        route=_needed_route(state, planned.facts),
        reviewed_before_turn=state.clearance.before_index if state.clearance else None,
        withheld=withheld,
        memo=session.judge_memo,
    )


def _needed_route(state: SessionState, facts: Facts) -> Route | None:
    if state.elevated or state.wait:
        return Route.ELEVATED
    return Route.GATE if facts.call or facts.draft else None


async def _assess(session: Session, question: Question, judge: Judge, lone_failures: LoneFailures) -> Answer:
    if question.first_new == len(question.turns):
        return _NO_ANSWER
    try:
        answer = await judge.assess(question)
    except Exception as error:
        logger.error("judge_crashed", error=type(error).__name__)
        session.judge_memo = {}
        return Answer(Outcome(Status.INVALID, cause=Cause.BAD_REPLY))
    outcome = lone_failures.classify(question, answer.outcome)
    return answer if outcome is answer.outcome else replace(answer, outcome=outcome)


async def _check(
    question: Question, planned: Plan, subject: ToolCall | Draft, policy: Policy, judge: Judge
) -> CheckAnswer:
    asked = CheckQuestion(question.key, subject)
    if call := planned.facts.call:
        end = len(question.turns) - len(planned.turns)
        earlier = question.turns[max(0, end - _EARLIER_TURNS) : end]
        asked = CheckQuestion(question.key, subject, earlier, listing(call, policy).description)
    try:
        return await judge.check(asked)
    except Exception as error:
        logger.error("judge_crashed", error=type(error).__name__)
        return CheckAnswer(Check(Status.INVALID, cause=Cause.BAD_REPLY))
