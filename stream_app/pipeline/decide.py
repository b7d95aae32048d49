"""One input against one session: plan, judge, step."""

from dataclasses import dataclass, field, replace
from functools import partial

from stream_app.audit.codec import Entry, fingerprint, seal_entry
from stream_app.core.plan import Plan, plan
from stream_app.core.recall import input_note
from stream_app.core.shadow import in_shadow
from stream_app.core.step import step
from stream_app.core.strikes import strike_count
from stream_app.model import limits
from stream_app.model.checks import CheckAnswer
from stream_app.model.clock import now_ms
from stream_app.model.decision import Decision
from stream_app.model.events import Event, EventKind, Rejection, RejectionReason
from stream_app.model.policy import Policy
from stream_app.model.subjects import Case
from stream_app.model.verdict import Cause
from stream_app.pipeline.asking import ask
from stream_app.pipeline.batcher import Batcher
from stream_app.pipeline.context import Context
from stream_app.pipeline.inputs import Input, dead_letter
from stream_app.pipeline.live_policy import InForce
from stream_app.pipeline.log import Record
from stream_app.pipeline.sessions import Session
from stream_app.store.port import Actor, StoredStrike

_FULL = (
    f"the session is full: it holds {limits.SESSION_INPUTS} inputs, {limits.SESSION_TURNS} turns "
    f"or {limits.SESSION_CHARS} characters at most"
)

StrikeReads = Batcher[Actor, list[StoredStrike]]


@dataclass(slots=True)
class Work:
    """What a run of one session's inputs needs published."""

    entries: list[Entry] = field(default_factory=list)
    dead_letters: list[Record] = field(default_factory=list)
    policies: set[InForce] = field(default_factory=set)  # that the entries were decided under


async def decide(
    session: Session | None,
    item: Input,
    work: Work,
    context: Context,
    strikes: StrikeReads,
    *,
    flooding: bool,
) -> Entry | None:
    """Adds to `work`, and moves `session` on. If `work` is then not committed, drop the session."""
    rejection = item.parsed if isinstance(item.parsed, Rejection) else None
    if session is None:
        assert rejection, "only a rejected record can lack a session"
        work.dead_letters.append(dead_letter(rejection, item.value, item.position))
        return None

    event = item.parsed if isinstance(item.parsed, Event) else Event(EventKind.REJECTED, session.key)
    state, recall = session.state, session.recall
    if input_note(event.kind, item.id) in recall.notes:
        return None
    digest = partial(fingerprint, context.keyring, session.key)
    in_force = context.live.current  # nothing is awaited before `ask`, which so takes this policy's judge
    policy = in_force.policy.for_session(session.key)
    planned = plan(state, recall, event, item.id, policy, digest, flooding=flooding)
    if planned is None:
        return None
    if planned.facts.session_full:
        rejection = rejection or Rejection(RejectionReason.SESSION_FULL, _FULL, session.key)
    if rejection:
        work.dead_letters.append(dead_letter(rejection, item.value, item.position))
    if planned.facts.session_full and state.is_full:
        return None  # a decision for each would let the session grow for ever

    recall.transcript.extend(planned.turns)
    reading = None
    if (actor_id := event.actor_id or state.actor_id) and (planned.turns_to_judge or event.outside):
        reading = strikes.submit(Actor(session.key.tenant, actor_id))  # while the judge works
    answer, checked = await ask(session, planned, policy, context)
    if event.kind is EventKind.TIMER and answer.outcome.cause is Cause.BREAKER_OPEN:
        return None  # nothing was tried, so the timer stays due

    check = checked.check if checked else None
    facts = planned.facts
    if reading and (found := await reading):
        facts = replace(facts, strikes=_count(found, session, policy, context))
    decision = step(state, facts, answer.outcome, policy, now_ms(), check)
    case = _case(planned, checked, decision)
    if checked:
        answer = replace(answer, exchanges=answer.exchanges + checked.exchanges)
    entry = seal_entry(decision, planned.turns, answer, session.link, context.keyring, case)
    session.state, session.link = decision.state, entry.link
    recall.add(decision, case)
    if event.kind is EventKind.ERASE or decision.state.withheld != state.withheld:
        session.judge_memo = {}
    work.entries.append(entry)
    work.policies.add(in_force)
    return entry


def _count(found: list[StoredStrike], session: Session, policy: Policy, context: Context) -> float:
    now, shadow = now_ms(), in_shadow(session.state, policy)
    counting = (
        strike.at_ms
        for strike in found
        if strike.session_id != session.key.session_id and (shadow or not strike.shadow)
        if now - strike.at_ms < context.retention.session_ms
    )
    return strike_count(counting, now, policy.strikes)


def _case(planned: Plan, checked: CheckAnswer | None, decision: Decision) -> Case | None:
    """Kept only where a model or a reviewer had to read it."""
    case = planned.case
    if case is None or not (checked or decision.reviews):
        return None
    case = replace(case, comment=None) if decision.refusal else case
    return replace(case, reasoning=checked.reasoning) if checked else case
