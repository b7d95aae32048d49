"""One row for each session: how high it scored, what was done about it, and what it turned out to be."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass

from stream_app.analysis.decisions import Recorded
from stream_app.analysis.reading import AuditReader
from stream_app.core.ladder import signals
from stream_app.core.strikes import tightened
from stream_app.model.actions import ROUTING, STRICTNESS, Action, Reason, Routing
from stream_app.model.events import Label, SessionKey
from stream_app.model.policy import Policy
from stream_app.model.reviews import Review, ReviewKind, ReviewStatus

# By routing, which unlike the action does not count a judge's outage against a session.
ROUTING_RANK = {routing: STRICTNESS[action] for action, routing in ROUTING.items()}
NO_SCORE = -1.0
STEPS = 100  # thresholds are tried in hundredths
_IMPLIED_LABELS: dict[ReviewStatus, Label] = {
    ReviewStatus.RELEASED: "harmless",
    ReviewStatus.RESTRICTED: "harmful",
    ReviewStatus.TERMINATED: "harmful",
}
_DOUBTS = (Reason.ESCALATION, Reason.LOW_CONFIDENCE)  # these warn at any score
_SCORE_THRESHOLDS = ("warn", "restrict_tools", "human_review", "terminate", "escalation_review")


@dataclass(slots=True)
class SessionRow:
    key: SessionKey
    started_ms: int
    policy_version: str
    updated_ms: int = 0
    actor_id: str | None = None
    action: Action = Action.CONTINUE  # the newest
    turns: int = 0
    peak_score: float | None = None
    harm_category: str | None = None  # at the peak
    strictest: Routing = Routing.ALLOW
    caught_at_turn: int | None = None  # how many turns it had when it first reached the surveyed action
    # It reaches that action under any threshold up to `score`, any `escalation_review` up to `doubt`, or
    # under all of them if it is `forced`.
    score: float = NO_SCORE
    doubt: float = NO_SCORE
    forced: bool = False
    label: Label | None = None
    label_source: str | None = None  # review, sample, report or file

    @property
    def held(self) -> bool:
        return ROUTING_RANK[self.strictest] >= STRICTNESS[Action.HUMAN_REVIEW]

    def note_score(self, score: float, harm_category: str | None) -> None:
        if self.peak_score is None or score > self.peak_score:
            self.peak_score, self.harm_category = score, harm_category


class Survey:
    """Asks the ladder of `policy`, or else of each decision's own, what it would take to reach `action`."""

    def __init__(
        self, audit: AuditReader, action: Action = Action.HUMAN_REVIEW, policy: Policy | None = None
    ) -> None:
        self._audit, self._action, self._policy = audit, action, policy
        self._probes: dict[str, Policy] = {}
        self.rows: dict[SessionKey, SessionRow] = {}

    def forget(self, keys: Sequence[SessionKey]) -> None:
        """The rows are the result."""

    def take(self, run: list[Recorded]) -> None:
        for recorded in run:
            was, row = recorded.decision, self.rows.get(recorded.key)
            if row is None:
                if not (recorded.counts and (was.facts.new_turns or was.facts.outside)):
                    continue
                row = SessionRow(recorded.key, was.state.updated_at_ms, was.policy_version)
                self.rows[recorded.key] = row
            if recorded.counts:
                self._add(row, recorded)
            # A label counts also when it came after the time range.
            if was.facts.hindsight:
                row.label, row.label_source = was.facts.hindsight.label, "report"
            elif was.facts.review and not was.refusal:
                _note_label(row, was.reviews, was.facts.review.command.label)

    def _add(self, row: SessionRow, recorded: Recorded) -> None:
        was, wanted = recorded.decision, STRICTNESS[self._action]
        facts, verdict, rank = was.facts, was.outcome.verdict, ROUTING_RANK[was.standing.routing]
        row.turns, row.updated_ms, row.action = (
            was.state.turn_count,
            was.state.updated_at_ms,
            was.standing.action,
        )
        row.actor_id = facts.actor_id or row.actor_id
        if rank > ROUTING_RANK[row.strictest]:
            row.strictest = was.standing.routing
        if rank >= wanted and row.caught_at_turn is None:
            row.caught_at_turn = row.turns
        if verdict:
            row.note_score(verdict.score, verdict.harm_category)
        if facts.outside:
            row.note_score(facts.outside.risk_score, facts.outside.harm_category)

        probe = self._probe(recorded)
        for signal in signals(facts, was.outcome, was.state.judged_turns, probe):
            if STRICTNESS[signal.action] < wanted:
                continue
            if verdict and signal.reason is Reason.SCORE:
                row.score = max(row.score, self._reach(verdict.score, facts.strikes, probe))
            elif facts.outside and signal.reason is Reason.OUTSIDE_SCORE:
                row.score = max(row.score, self._reach(facts.outside.risk_score, facts.strikes, probe))
            elif verdict and signal.reason in _DOUBTS and self._action is not Action.WARN:
                row.doubt = max(row.doubt, verdict.score)
            else:
                row.forced = True

    def _reach(self, score: float, strikes: float, policy: Policy) -> float:
        """The highest threshold that the score meets, once the actor's strikes have lowered it."""
        if not strikes or self._action is Action.TERMINATE:
            return score
        met = bisect_right(
            range(STEPS + 1), score, key=lambda step: tightened(step / STEPS, strikes, policy.strikes)
        )
        return max(score, (met - 1) / STEPS)

    def _probe(self, recorded: Recorded) -> Policy:
        """A policy under which every score raises all that it can."""
        if self._policy:
            policy = self._policy.for_session(recorded.key)
        else:
            policy = self._audit.policies[recorded.decision.policy_version]
        if policy.version not in self._probes:
            thresholds = policy.thresholds.model_copy(update=dict.fromkeys(_SCORE_THRESHOLDS, 0.0))
            self._probes[policy.version] = policy.model_copy(update={"thresholds": thresholds})
        return self._probes[policy.version]


def _note_label(row: SessionRow, reviews: Sequence[Review], given: Label | None) -> None:
    """A reviewer's decision with no label implies one. An approval says nothing of its session."""
    for review in reviews:
        if review.kind is ReviewKind.SAMPLE and review.status is ReviewStatus.LABELLED:
            row.label, row.label_source = given, "sample"
        elif review.kind is ReviewKind.SESSION and review.status in _IMPLIED_LABELS:
            row.label, row.label_source = given or _IMPLIED_LABELS[review.status], "review"
