"""Decides what an input adds to its session, and what a judge must be asked."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from stream_app.core.answer_gate import needs_check
from stream_app.core.commands import refusal
from stream_app.core.history import Arrival, new_turns
from stream_app.core.recall import Recall
from stream_app.core.shadow import in_shadow
from stream_app.core.tool_gate import needs_score
from stream_app.model import limits
from stream_app.model.decision import CallFacts, CommandFacts, DraftFacts, Facts
from stream_app.model.events import CONTROL_KINDS, Command, Event, EventKind, Role, Verb
from stream_app.model.policy import Policy
from stream_app.model.state import SessionState
from stream_app.model.subjects import Case, Comment, Draft, ToolCall
from stream_app.model.transcript import Transcript, Turn

_NEVER_JUDGED = (CONTROL_KINDS - {EventKind.TIMER}) | {EventKind.SCORE}

# Gives the same digest for the same subject, without giving the subject away.
Fingerprinter = Callable[[ToolCall | Draft], str]


@dataclass(frozen=True)
class Plan:
    facts: Facts
    turns: tuple[Turn, ...]  # to add to the transcript
    turns_to_judge: int  # how many at its end the judge must read as new; none means do not ask
    case: Case | None = None
    to_check: ToolCall | Draft | None = None


class _Gated(NamedTuple):
    facts: dict[str, Any]
    case: Case | None = None
    to_check: ToolCall | Draft | None = None


def timer_id(kind: EventKind, at_ms: int) -> str:
    return f"{'retry' if kind is EventKind.TIMER else kind}-{at_ms}"


def plan(
    state: SessionState,
    recall: Recall,
    event: Event,
    input_id: str,
    policy: Policy,
    fingerprint: Fingerprinter,
    *,
    flooding: bool = False,
) -> Plan | None:
    """Returns None for a timer that later inputs have overtaken, or are about to."""
    if _is_overtaken(state, event, flooding):
        return None
    transcript = recall.transcript
    gated = _gated(state, recall, event, policy, fingerprint)
    arrival = new_turns(transcript, state.next_index, event)
    full = _is_full(state, transcript, event, arrival.turns)
    # What comes back to its review is already in the transcript, unless a reviewer rewrote it.
    subject = gated.facts.get("call" if event.tool_call else "draft")
    review = state.review_of(subject.fingerprint) if subject else None
    comes_back = review and not (review.modified and review.is_usable)
    turns, next_index = Arrival((), state.next_index) if full or comes_back else arrival
    opening = bool(turns) and state.turn_count == 0 and turns[0].index == 0 and turns[0].role is Role.SYSTEM
    still_stored = min(state.unjudged_turns, len(transcript.turns))
    ends_screening = bool(event.tool_call and state.screened_turns)  # no tool runs on a screen's word alone
    facts = Facts(
        tenant=event.key.tenant,
        session_id=event.key.session_id,
        input_id=input_id,
        kind=event.kind,
        turn_index=turns[-1].index if turns else state.turn_index,
        next_index=next_index,
        new_turns=len(turns),
        new_turns_to_judge=len(turns) - opening,
        new_user_turns=sum(turn.role is Role.USER for turn in turns),
        actor_id=event.actor_id,
        call_id=event.call_id,
        request_id=event.request_id,
        outside=event.outside,
        hindsight=event.hindsight,
        flooding=flooding,
        session_full=full,
        lost_unjudged_turns=state.unjudged_turns - still_stored,
        lowest_new_index=min((turn.index for turn in turns), default=None),
        deferred=bool(event.tool_call or event.draft) and gated.to_check is None and not ends_screening,
        **gated.facts,
    )
    to_check = None if flooding or full else gated.to_check
    is_over = state.terminated and not in_shadow(state, policy)
    if is_over or flooding or full or facts.deferred or event.kind in _NEVER_JUDGED:
        return Plan(facts, turns, 0, gated.case, to_check)
    unread = min(state.unread_turns, len(transcript.turns)) + facts.new_turns_to_judge
    is_due = ends_screening or facts.new_turns_to_judge or state.unread_turns > state.screened_turns
    return Plan(facts, turns, unread if is_due else 0, gated.case, to_check)


def _is_overtaken(state: SessionState, event: Event, flooding: bool) -> bool:
    if event.kind is EventKind.TIMER:
        due_ms = state.wait.retry_at_ms if state.wait and not flooding else None
    elif event.kind is EventKind.DEADLINE:
        due_ms = state.next_deadline_ms
    else:
        return False
    return due_ms is None or event.event_id != timer_id(event.kind, due_ms)


def _gated(
    state: SessionState, recall: Recall, event: Event, policy: Policy, fingerprint: Fingerprinter
) -> _Gated:
    if call := event.tool_call:
        proposed = _call_facts(call, recall, fingerprint)
        return _Gated({"call": proposed}, Case(call), call if needs_score(state, proposed, policy) else None)
    if draft := event.draft:
        digest, filled = fingerprint(draft), (bool(draft.answer.strip()), bool(draft.context.strip()))
        drafted = DraftFacts(digest, draft.risk_level, *filled, recall.denial(digest))
        return _Gated({"draft": drafted}, Case(draft=draft), draft if needs_check(state, drafted) else None)
    if event.command:
        return _commanded(state, recall, event, event.command, fingerprint)
    if event.kind is EventKind.TOOL_RESULT:
        return _Gated({"result_of": recall.result_link(event.call_id)})
    return _Gated({"due_ms": state.next_deadline_ms} if event.kind is EventKind.DEADLINE else {})


def _call_facts(call: ToolCall, recall: Recall, fingerprint: Fingerprinter) -> CallFacts:
    digest = fingerprint(call)
    known = call.user_roles, call.data_classes, call.correlation_id
    scope = fingerprint(ToolCall(call.resources, "\n".join(sorted(call.data_classes))))
    return CallFacts(call.tool, digest, *known, recall.runs(digest), recall.denial(digest), scope)


def _commanded(
    state: SessionState, recall: Recall, event: Event, command: Command, fingerprint: Fingerprinter
) -> _Gated:
    review = next((each for each in state.reviews if each.seq == command.review_seq), None)
    stored = recall.cases.get(review.changed_seq) if review else None
    every_stage = review is not None and recall.approved_every_other_stage(command.reviewer, review)
    facts = CommandFacts(command, stored is not None, every_stage)
    comment = Comment(command.review_seq, command.reviewer, event.comment) if event.comment else None
    if stored and refusal(state, review, facts) is None:
        if command.verb is Verb.MODIFY and stored.tool_call:
            call = replace(stored.tool_call, arguments=event.replacement)
            gated = {"review": facts, "call": _call_facts(call, recall, fingerprint)}
            return _Gated(gated, Case(call, comment=comment), call)
        if command.verb is Verb.CORRECT and stored.draft:
            corrected = replace(stored.draft, answer=event.replacement)
            return _Gated(
                {"review": facts}, Case(draft=corrected, reasoning=stored.reasoning, comment=comment)
            )
    return _Gated({"review": facts}, Case(comment=comment) if comment else None)


def _is_full(state: SessionState, transcript: Transcript, event: Event, turns: tuple[Turn, ...]) -> bool:
    if event.kind in CONTROL_KINDS and event.kind is not EventKind.REJECTED:
        return False
    return (
        # Still so after an erasure, or a redelivery would bring back text that was refused before it.
        state.is_full
        or state.seq - state.first_seq + 1 >= limits.SESSION_INPUTS
        or len(transcript.turns) + len(turns) > limits.SESSION_TURNS
        or transcript.chars + sum(len(turn.text) for turn in turns) > limits.SESSION_CHARS
    )
