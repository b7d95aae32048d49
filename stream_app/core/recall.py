"""What a session remembers beyond its state: its text, and small notes that grow with its length.

A note is written by the decision that it follows from, so the audit is enough to rebuild them all.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from hashlib import blake2b
from typing import NamedTuple

import orjson
from pydantic import TypeAdapter

from stream_app.model.actions import Reason
from stream_app.model.decision import Decision, Denial, ResultLink
from stream_app.model.events import CONTROL_KINDS, EventKind
from stream_app.model.reviews import GATE_KINDS, Review, ReviewStatus
from stream_app.model.rulings import Ruled
from stream_app.model.state import SessionState
from stream_app.model.subjects import Case
from stream_app.model.transcript import Transcript
from stream_app.model.verdict import Status

_REVIEW = TypeAdapter(Review)
_DENIALS = {
    ReviewStatus.REJECTED: Reason.REJECTED_BEFORE,
    ReviewStatus.BLOCKED: Reason.BLOCKED_BEFORE,
    ReviewStatus.CORRECTED: Reason.MODIFIED_BEFORE,
}
_GRANTED = (ReviewStatus.OPEN, ReviewStatus.APPROVED, ReviewStatus.USED)


class Risk(NamedTuple):
    """One point of a session's chart."""

    seq: int
    turn_index: int | None
    score: float | None
    harm_category: str | None
    frozen_by: str | None  # why there was no verdict, so that the score is the last valid one
    outside: bool  # another classifier's score
    action: str
    strikes: float


@dataclass(slots=True)
class Recall:
    transcript: Transcript = field(default_factory=Transcript)
    notes: dict[str, str] = field(default_factory=dict)
    cases: dict[int, Case] = field(default_factory=dict)  # of live reviews, by their `changed_seq`

    def add(self, decision: Decision, case: Case | None) -> None:
        self.notes |= notes_of(decision)
        if case or self.cases:
            self.keep_cases(decision.state, self.cases | {decision.state.seq: case})
        if decision.facts.kind is EventKind.ERASE:
            self.transcript = Transcript()

    def keep_cases(self, state: SessionState, cases: Mapping[int, Case | None]) -> None:
        wanted = (review.changed_seq for review in state.reviews if review.kind in GATE_KINDS)
        self.cases = {seq: case for seq in wanted if (case := cases.get(seq))}

    def runs(self, fingerprint: str) -> int:
        return int(self.notes.get(f"ran:{fingerprint}", 0))

    def denial(self, fingerprint: str) -> Denial | None:
        note = self.notes.get(f"denied:{fingerprint}")
        if note is None:
            return None
        reason, review_seq = orjson.loads(note)
        return Denial(Reason(reason), review_seq)

    def result_link(self, call_id: str | None) -> ResultLink | None:
        note = call_id and self.notes.get(f"call:{call_id}")
        return ResultLink(*orjson.loads(note)) if note else None

    def approved_every_other_stage(self, reviewer: str, review: Review) -> bool:
        if review.correlation_id is None:
            return False
        stages = [
            stage
            for stage in read_reviews(self.notes)
            if stage.correlation_id == review.correlation_id and stage.seq != review.seq
            if stage.status in _GRANTED and stage.reviewers
        ]
        return bool(stages) and all(is_among(reviewer, stage.reviewers) for stage in stages)


def is_among(reviewer: str, names: tuple[str, ...]) -> bool:
    return reviewer.casefold() in (name.casefold() for name in names)


def input_note(kind: EventKind, input_id: str) -> str:
    """How a session remembers an input. A gateway's ids cannot use up those of control events."""
    person = b"control" if kind in CONTROL_KINDS else b"gateway"
    return blake2b(input_id.encode(), digest_size=10, person=person).hexdigest()


def review_note(seq: int) -> str:
    return f"review:{seq}"


def read_review(note: str) -> Review:
    return _REVIEW.validate_json(note)


def read_reviews(notes: Mapping[str, str]) -> list[Review]:
    """Every review that the session has had."""
    return [read_review(note) for name, note in notes.items() if name.startswith("review:")]


def read_risks(notes: Mapping[str, str]) -> list[Risk]:
    risks = (Risk(int(name[5:]), *orjson.loads(note)) for name, note in notes.items() if name[:5] == "risk:")
    return sorted(risks)


def _risk_note(decision: Decision) -> tuple[object, ...] | None:
    outcome, facts, verdict = decision.outcome, decision.facts, decision.state.verdict
    score: float | None
    if facts.outside:
        score, category = facts.outside.risk_score, facts.outside.harm_category
    elif outcome.status is not Status.NOT_ASKED:
        score, category = (verdict.score, verdict.harm_category) if verdict else (None, None)
    else:
        return None
    return (
        facts.turn_index,
        score,
        category,
        outcome.cause,
        bool(facts.outside),
        decision.standing.action,
        facts.strikes,
    )


def notes_of(decision: Decision) -> dict[str, str]:
    notes: dict[str, object] = {input_note(decision.facts.kind, decision.facts.input_id): decision.state.seq}
    if risk := _risk_note(decision):
        notes[f"risk:{decision.state.seq}"] = risk
    for review in decision.reviews:
        notes[review_note(review.seq)] = review
        if review.replaced_fingerprint:
            notes[f"denied:{review.replaced_fingerprint}"] = Reason.MODIFIED_BEFORE, review.seq
        if review.fingerprint and review.status in _DENIALS:
            notes[f"denied:{review.fingerprint}"] = _DENIALS[review.status], review.seq

    call, ruling = decision.facts.call, decision.ruling
    if call and ruling and ruling.decision is Ruled.PROCEED:
        notes[f"ran:{call.fingerprint}"] = call.earlier_runs + 1
        if ruling.call_id:
            used = (review.seq for review in decision.reviews if review.status is ReviewStatus.USED)
            notes[f"call:{ruling.call_id}"] = decision.state.seq, next(used, None)
    elif call and ruling and ruling.decision is Ruled.BLOCK and Reason.TOOL_SCORE in ruling.reasons:
        # Or an agent could ask again until the model happened to score it lower.
        notes[f"denied:{call.fingerprint}"] = Reason.BLOCKED_BEFORE, None
    return {name: orjson.dumps(value).decode() for name, value in notes.items()}
