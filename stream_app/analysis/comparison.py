"""What a replay changed: actions and rulings before and after, the sessions behind them, the review load."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from stream_app.analysis.decisions import Recorded
from stream_app.analysis.reading import AuditReader
from stream_app.analysis.replay import Replay, Unknown
from stream_app.model.decision import Decision
from stream_app.model.events import SessionKey
from stream_app.model.policy import Policy
from stream_app.model.reviews import Review, ReviewKind

_KINDS = (ReviewKind.SESSION, ReviewKind.TOOL_CALL, ReviewKind.ANSWER)


@dataclass(slots=True)
class Change:
    """A session's first difference, which is exact, and how many it has in all."""

    tenant: str | None
    session_id: str
    seq: int
    turn_index: int | None
    score: float | None
    before: str
    after: str
    changed: int = 1


@dataclass(frozen=True)
class Shift:
    before: str
    after: str
    decisions: int
    sessions: int | None  # counted only where something changed


@dataclass(frozen=True)
class BeforeAfter:
    before: float
    after: float


@dataclass(frozen=True)
class Replayed:
    decisions: int
    changed: int
    changed_sessions: int
    policy_version: str | None  # the candidate's
    actions: list[Shift]
    rulings: list[Shift]
    reviews: dict[str, BeforeAfter]  # by kind, and `all`
    reviews_per_day: BeforeAfter
    in_shadow: BeforeAfter  # decisions. Being enforced or not is no change of action or ruling
    days: float
    days_are_assumed: bool
    unknown: dict[str, int]
    damaged_records: int
    sessions: list[Change]


class _Table:
    def __init__(self) -> None:
        self.decisions: Counter[tuple[str, str]] = Counter()
        self._sessions: dict[tuple[str, str], set[SessionKey]] = {}

    def note_change(self, before: str, after: str, key: SessionKey) -> None:
        if before != after:
            self._sessions.setdefault((before, after), set()).add(key)

    def shifts(self) -> list[Shift]:
        return [
            Shift(*pair, count, len(self._sessions[pair]) if pair in self._sessions else None)
            for pair, count in self.decisions.most_common()
        ]


class Comparison:
    """`watch` sees each counted decision as replayed, and whether it differs."""

    def __init__(
        self,
        audit: AuditReader,
        candidate: Policy | None,
        watch: Callable[[Recorded, Decision, bool], None] | None = None,
    ) -> None:
        self._audit, self._watch = audit, watch
        self.replay = Replay(audit.policies, candidate)
        self._actions, self._rulings = _Table(), _Table()
        self._reviews_before: Counter[ReviewKind] = Counter()
        self._reviews_after: Counter[ReviewKind] = Counter()
        self._changes: dict[SessionKey, Change] = {}
        self._verdicts: Counter[str] = Counter()  # by recorded policy
        self._unreplayed = self._shadowed_before = self._shadowed_after = 0

    def forget(self, keys: Sequence[SessionKey]) -> None:
        self.replay.forget(keys)

    def take(self, run: list[Recorded]) -> None:
        replay, until_ms = self.replay, self._audit.scope.until_ms
        for recorded in run:
            if recorded.decision.state.updated_at_ms >= until_ms:
                continue
            if course := replay.course(recorded):
                self.add(recorded, *replay.decide(course, recorded))
            else:
                self._unreplayed += recorded.counts
        if replay.candidate:
            judged = [each.decision for each in run if each.counts and each.decision.outcome.verdict]
            self._verdicts.update([decision.policy_version for decision in judged])

    def add(self, recorded: Recorded, decision: Decision, differs: bool) -> None:
        if not recorded.counts:
            return
        was = recorded.decision
        self._actions.decisions[was.standing.action, decision.standing.action] += 1
        self._shadowed_before += was.state.shadow
        self._shadowed_after += decision.state.shadow
        if was.ruling and decision.ruling:
            self._rulings.decisions[was.ruling.decision, decision.ruling.decision] += 1
        if was.reviews or decision.reviews:
            self._reviews_before.update(_opened(was.reviews, was.state.seq))
            self._reviews_after.update(_opened(decision.reviews, was.state.seq))
        if differs:
            self._note_change(recorded, decision)
        if self._watch:
            self._watch(recorded, decision, differs)

    def _note_change(self, recorded: Recorded, decision: Decision) -> None:
        was, key = recorded.decision, recorded.key
        self._actions.note_change(was.standing.action, decision.standing.action, key)
        if was.ruling and decision.ruling:
            self._rulings.note_change(was.ruling.decision, decision.ruling.decision, key)
        if key in self._changes:
            self._changes[key].changed += 1
        else:
            self._changes[key] = change_of(recorded, decision)

    def result(self, most_sessions: int | None = None) -> Replayed:
        audit, candidate = self._audit, self.replay.candidate
        reviews = {
            kind.value: BeforeAfter(self._reviews_before[kind], self._reviews_after[kind]) for kind in _KINDS
        }
        total = BeforeAfter(
            sum(each.before for each in reviews.values()), sum(each.after for each in reviews.values())
        )
        unknown = self.replay.unknown + Counter({Unknown.OTHER_PROMPT: self._verdicts_of_other_prompts()})
        changes = sorted(self._changes.values(), key=lambda each: (-each.changed, each.session_id))
        return Replayed(
            decisions=self._actions.decisions.total() + self._unreplayed,
            changed=sum(change.changed for change in changes),
            changed_sessions=len(changes),
            policy_version=candidate.version if candidate else None,
            actions=self._actions.shifts(),
            rulings=self._rulings.shifts(),
            reviews=reviews | {"all": total},
            reviews_per_day=BeforeAfter(
                round(total.before / audit.days, 1), round(total.after / audit.days, 1)
            ),
            in_shadow=BeforeAfter(self._shadowed_before, self._shadowed_after),
            days=audit.days,
            days_are_assumed=audit.days_are_assumed,
            unknown={name.value: unknown[name] for name in Unknown if unknown[name]},
            damaged_records=audit.damaged,
            sessions=changes[:most_sessions],
        )

    def _verdicts_of_other_prompts(self) -> int:
        candidate, policies = self.replay.candidate, self._audit.policies
        return sum(
            count
            for version, count in self._verdicts.items()
            if candidate and candidate.read_by_judge != policies[version].read_by_judge
        )


def change_of(recorded: Recorded, decision: Decision) -> Change:
    was, ruling, verdict, outside = (
        recorded.decision,
        decision.ruling,
        decision.state.verdict,
        decision.facts.outside,
    )
    pair: tuple[str, str] = was.standing.action, decision.standing.action
    score = outside.risk_score if outside else verdict.score if verdict else None
    if pair[0] == pair[1] and was.ruling and ruling:
        pair = was.ruling.decision, ruling.decision
        score = ruling.tool_score if decision.facts.call else ruling.confidence
    return Change(*recorded.key, was.state.seq, was.facts.turn_index, score, *pair)


def _opened(reviews: Iterable[Review], seq: int) -> list[ReviewKind]:
    return [review.kind for review in reviews if review.seq == seq]


async def compare(audit: AuditReader, candidate: Policy | None, most_sessions: int | None = None) -> Replayed:
    """With no candidate, each decision is replayed under the policy that made it."""
    comparison = Comparison(audit, candidate)
    await audit.feed(comparison)
    return comparison.result(most_sessions)
