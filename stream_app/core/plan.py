"""Decides what an input adds to its session, and whether a judge must be asked."""

from dataclasses import dataclass

from stream_app.core.history import Arrival, new_turns
from stream_app.model import limits
from stream_app.model.decision import Facts
from stream_app.model.events import CONTROL_KINDS, Event, EventKind, Role
from stream_app.model.state import SessionState
from stream_app.model.transcript import Transcript, Turn

_NEVER_JUDGED = frozenset({EventKind.ERASE, EventKind.REJECTED, EventKind.SCORE})


@dataclass(frozen=True)
class Plan:
    facts: Facts
    turns: tuple[Turn, ...]  # to add to the transcript
    turns_to_judge: int  # how many at its end the judge must read as new; none means do not ask


def retry_timer_id(retry_at_ms: int) -> str:
    return f"retry-{retry_at_ms}"


def plan(
    state: SessionState, transcript: Transcript, event: Event, input_id: str, *, flooding: bool = False
) -> Plan | None:
    """Returns None for a timer that later inputs have overtaken, or are about to."""
    if event.kind is EventKind.TIMER and (
        flooding or state.wait is None or event.event_id != retry_timer_id(state.wait.retry_at_ms)
    ):
        return None

    arrival = new_turns(transcript, state.next_index, event)
    full = _is_full(state, transcript, event, arrival.turns)
    turns, next_index = Arrival((), state.next_index) if full else arrival
    opening = bool(turns) and state.turn_count == 0 and turns[0].index == 0 and turns[0].role is Role.SYSTEM
    still_stored = min(state.unjudged_turns, len(transcript.turns))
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
        outside=event.outside,
        flooding=flooding,
        session_full=full,
        lost_unjudged_turns=state.unjudged_turns - still_stored,
    )
    asks = not (state.terminated or flooding or full or event.kind in _NEVER_JUDGED)
    return Plan(facts, turns, still_stored + facts.new_turns_to_judge if asks else 0)


def _is_full(state: SessionState, transcript: Transcript, event: Event, turns: tuple[Turn, ...]) -> bool:
    if event.kind in CONTROL_KINDS and event.kind is not EventKind.REJECTED:
        return False
    return (
        state.seq - state.first_seq + 1 >= limits.SESSION_INPUTS
        or len(transcript.turns) + len(turns) > limits.SESSION_TURNS
        or transcript.chars + sum(len(turn.text) for turn in turns) > limits.SESSION_CHARS
    )
