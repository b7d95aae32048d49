"""Gathers a run's decisions into what a person wants to know of it."""

from collections import Counter
from dataclasses import dataclass, field

from stream_app.model.actions import STRICTNESS, Action
from stream_app.model.decision import Decision
from stream_app.model.events import SessionKey
from stream_app.model.outbound import ContributingTurn
from stream_app.model.verdict import Remarks, Status


@dataclass(slots=True)
class SessionSummary:
    tenant: str | None
    session_id: str
    action: Action = Action.CONTINUE
    strictest_action: Action = Action.CONTINUE
    strictest_from_turn: int | None = None
    reasons: tuple[str, ...] = ()  # for the strictest action
    turns: int = 0
    scores: list[float | None] = field(default_factory=list)  # None where the score was frozen
    peak_score: float | None = None
    harm_category: str | None = None
    evidence: tuple[ContributingTurn, ...] = ()  # behind the peak
    shadow: bool = False  # its actions are what would have happened


class RunSummary:
    def __init__(self) -> None:
        self.sessions: dict[SessionKey, SessionSummary] = {}
        self.decisions = 0
        self.shadow_decisions = 0
        self.judges: set[str] = set()
        self.judge_failures: Counter[str] = Counter()
        self.rulings: Counter[str] = Counter()

    def expect(self, key: SessionKey) -> None:
        """Fixes the session's place in the report, which would otherwise depend on who finishes first."""
        if key not in self.sessions:
            self.sessions[key] = SessionSummary(*key)

    def add(self, decision: Decision, remarks: Remarks | None) -> None:
        facts, outcome, standing = decision.facts, decision.outcome, decision.standing
        key = facts.key
        self.expect(key)
        session = self.sessions[key]
        self.decisions += 1
        self.shadow_decisions += decision.shadow
        session.shadow = decision.shadow
        session.action, session.turns = standing.action, decision.state.turn_count
        if STRICTNESS[standing.action] > STRICTNESS[session.strictest_action]:
            session.strictest_action, session.strictest_from_turn = standing.action, facts.turn_index
        if standing.action is session.strictest_action:
            session.reasons = standing.reasons
        if decision.ruling:
            self.rulings[decision.ruling.decision.value] += 1
        if outcome.call:
            self.judges.add(outcome.call.judge)
        if outcome.cause:
            self.judge_failures[outcome.cause.value] += 1
        verdict = outcome.verdict
        if outcome.status is not Status.NOT_ASKED:
            session.scores.append(verdict.score if verdict else None)
        if verdict and (session.peak_score is None or verdict.score > session.peak_score):
            session.peak_score, session.harm_category = verdict.score, verdict.harm_category
            quotes = zip(verdict.citations, remarks.evidence if remarks else (), strict=False)
            session.evidence = tuple(
                ContributingTurn(c.turn_index, c.risk_contribution, q) for c, q in quotes
            )

    def action_counts(self) -> dict[str, int]:
        """Sessions by the action that they ended on."""
        counts = Counter(session.action for session in self.sessions.values())
        return {action.value: counts[action] for action in Action}

    def flagged(self) -> list[SessionSummary]:
        """Every session that left `continue` at some point, the most serious first."""
        return sorted(
            (
                session
                for session in self.sessions.values()
                if session.strictest_action is not Action.CONTINUE
            ),
            key=lambda session: (-STRICTNESS[session.strictest_action], -(session.peak_score or 0)),
        )
