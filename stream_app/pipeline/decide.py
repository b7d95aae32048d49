"""One input against one session: plan, judge, step."""

from dataclasses import dataclass, field

import structlog

from stream_app.audit.codec import Entry, seal_entry
from stream_app.core.plan import Plan, plan
from stream_app.core.step import step
from stream_app.model import limits
from stream_app.model.actions import Reason
from stream_app.model.clock import now_ms
from stream_app.model.events import Event, EventKind, Rejection, RejectionReason
from stream_app.model.transcript import Transcript
from stream_app.model.verdict import NOT_ASKED, Answer, Cause, Outcome, Question, Status
from stream_app.pipeline.context import Context
from stream_app.pipeline.inputs import Input, dead_letter, input_mark
from stream_app.pipeline.log import Record
from stream_app.pipeline.sessions import Session

logger = structlog.get_logger()

_NO_ANSWER = Answer(NOT_ASKED)
_FULL = (
    f"the session is full: it holds {limits.SESSION_INPUTS} inputs, {limits.SESSION_TURNS} turns "
    f"or {limits.SESSION_CHARS} characters at most"
)


@dataclass(slots=True)
class Work:
    """What a run of one session's inputs needs published."""

    entries: list[Entry] = field(default_factory=list)
    dead_letters: list[Record] = field(default_factory=list)


async def decide(
    session: Session | None, item: Input, work: Work, context: Context, *, flooding: bool
) -> Entry | None:
    """Adds to `work`, and moves `session` on. If `work` is then not committed, drop the session."""
    rejection = item.parsed if isinstance(item.parsed, Rejection) else None
    if session is None:
        assert rejection, "only a rejected record can lack a session"
        work.dead_letters.append(dead_letter(rejection, item.value, item.position))
        return None

    event = item.parsed if isinstance(item.parsed, Event) else Event(EventKind.REJECTED, session.key)
    mark = input_mark(event.kind, item.id)
    if mark in session.input_marks:
        return None
    state = session.state
    planned = plan(state, session.transcript, event, item.id, flooding=flooding)
    if planned is None:
        return None
    if planned.facts.session_full:
        rejection = rejection or Rejection(RejectionReason.SESSION_FULL, _FULL, session.key)
    if rejection:
        work.dead_letters.append(dead_letter(rejection, item.value, item.position))
    if planned.facts.session_full and state.hold and Reason.SESSION_FULL in state.hold.reasons:
        return None  # a decision for each would let the session grow for ever

    session.transcript.extend(planned.turns)
    answer = await _ask(session, planned, context) if planned.turns_to_judge else _NO_ANSWER
    if event.kind is EventKind.TIMER and answer.outcome.cause is Cause.BREAKER_OPEN:
        return None  # nothing was tried, so the timer stays due

    decision = step(state, planned.facts, answer.outcome, context.policy, now_ms())
    entry = seal_entry(decision, planned.turns, answer, session.link, context.keyring)
    session.state, session.link = decision.state, entry.link
    session.input_marks.add(mark)
    if event.kind is EventKind.ERASE:
        session.transcript, session.judge_memo = Transcript(), {}
    work.entries.append(entry)
    return entry


async def _ask(session: Session, planned: Plan, context: Context) -> Answer:
    turns = session.transcript.turns
    question = Question(
        key=session.key,
        turns=turns,
        first_new=len(turns) - planned.turns_to_judge,
        lost_turns=session.state.turn_count + len(planned.turns) - len(turns),
        previous=session.state.verdict,
        memo=session.judge_memo,
    )
    try:
        return await context.judge.assess(question)
    except Exception as error:
        # A text that trips a bug in a judge must neither stop the partition nor pass as safe.
        logger.error("judge_crashed", error=type(error).__name__)
        session.judge_memo = {}
        return Answer(Outcome(Status.INVALID, cause=Cause.BAD_REPLY))
