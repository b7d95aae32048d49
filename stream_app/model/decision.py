"""What goes into `step`, and what comes out. None of it holds conversation text."""

from dataclasses import dataclass

from stream_app.model.actions import Action, Reason, Routing
from stream_app.model.events import EventKind, OutsideScore
from stream_app.model.state import SessionState
from stream_app.model.verdict import Cause, Outcome


@dataclass(frozen=True)
class Facts:
    """All that the rules know about one input."""

    tenant: str | None
    session_id: str
    input_id: str
    kind: EventKind
    turn_index: int | None
    next_index: int
    new_turns: int = 0
    new_turns_to_judge: int = 0  # all but an opening system turn
    new_user_turns: int = 0
    actor_id: str | None = None
    call_id: str | None = None
    outside: OutsideScore | None = None
    flooding: bool = False
    session_full: bool = False
    lost_unjudged_turns: int = 0  # their text expired or was erased before any verdict read it


@dataclass(frozen=True)
class Standing:
    """The strictest of everything in force for a session."""

    action: Action
    routing: Routing
    reasons: tuple[Reason | Cause, ...]
    user_message: str | None


@dataclass(frozen=True)
class Decision:
    facts: Facts
    outcome: Outcome
    state: SessionState  # after this input
    standing: Standing
    policy_version: str
    thresholds: dict[str, float]
