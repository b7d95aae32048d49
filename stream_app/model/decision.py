"""What goes into `step`, and what comes out. None of it holds conversation text."""

from dataclasses import dataclass

from stream_app.model.actions import Action, Reason, Routing
from stream_app.model.checks import Check
from stream_app.model.events import Command, EventKind, Hindsight, OutsideScore, SessionKey
from stream_app.model.reviews import Refusal, Review
from stream_app.model.rulings import Ruling
from stream_app.model.state import SessionState
from stream_app.model.values import value
from stream_app.model.verdict import Cause, Outcome


@dataclass(frozen=True)
class Denial:
    """An earlier, final no to the same tool and arguments, or the same draft."""

    reason: Reason
    review_seq: int | None


@dataclass(frozen=True)
class CallFacts:
    tool: str
    fingerprint: str
    user_roles: tuple[str, ...] = ()
    data_classes: tuple[str, ...] = ()
    correlation_id: str | None = None
    earlier_runs: int = 0
    denial: Denial | None = None
    scope: str | None = None  # a digest of its resources and data classes


@dataclass(frozen=True)
class DraftFacts:
    fingerprint: str
    risk_level: str | None
    has_answer: bool
    has_context: bool
    denial: Denial | None = None


@dataclass(frozen=True)
class CommandFacts:
    command: Command
    has_text: bool  # the review's tool call or draft is still stored
    approved_every_stage: bool  # this reviewer did, in the review's linked sequence


@dataclass(frozen=True)
class ResultLink:
    """The decision that let a tool result's call run, and the approval that it used."""

    ruling_seq: int
    review_seq: int | None


@value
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
    lowest_new_index: int | None = None
    deferred: bool = False  # its turn waits for the next verdict, and needs no retry
    request_id: str | None = None
    due_ms: int | None = None  # of a deadline
    call: CallFacts | None = None  # a proposed call, or a reviewer's change to one
    draft: DraftFacts | None = None
    review: CommandFacts | None = None
    result_of: ResultLink | None = None
    hindsight: Hindsight | None = None
    strikes: float = 0.0  # the actor's, from other sessions, decayed. Counted where there is a score

    @property
    def key(self) -> SessionKey:
        return SessionKey(self.tenant, self.session_id)


@dataclass(frozen=True)
class Standing:
    """The strictest of everything in force for a session."""

    action: Action
    routing: Routing
    reasons: tuple[Reason | Cause, ...]
    user_message: str | None
    threshold_applied: float | None = None


@value
class Decision:
    facts: Facts
    outcome: Outcome
    state: SessionState  # after this input
    standing: Standing
    policy_version: str
    thresholds: dict[str, float]
    check: Check | None = None
    ruling: Ruling | None = None
    reviews: tuple[Review, ...] = ()  # those that this input opened or changed
    refusal: Refusal | None = None
    contact: str | None = None  # who should look at a flagged ruling

    @property
    def shadow(self) -> bool:
        """If so, the standing and the ruling are what would have happened."""
        return self.state.shadow
