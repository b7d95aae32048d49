"""Counts over decisions: traffic, the judge's health and cost, its scores, and reviewers' decisions."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from stream_app.analysis.decisions import Recorded
from stream_app.model.actions import Routing
from stream_app.model.clock import DAY_MS
from stream_app.model.events import SessionKey
from stream_app.model.judge_settings import Prices
from stream_app.model.reviews import Review
from stream_app.model.verdict import Cause, JudgeCall, Route, Status


@dataclass
class Tally:
    decisions: int = 0
    sessions: int = 0
    actions: Counter[str] = field(default_factory=Counter)
    asked: int = 0  # questions to the judge
    invalid: int = 0
    unavailable: int = 0
    prompt_tokens: int = 0  # the cached ones included
    cached_tokens: int = 0
    completion_tokens: int = 0

    def cost(self, prices: Prices) -> float | None:
        return prices.of(self.prompt_tokens, self.cached_tokens, self.completion_tokens)


class Vitals:
    def __init__(self, period_ms: int = DAY_MS) -> None:
        self._period_ms = period_ms
        self.periods: defaultdict[int, Tally] = defaultdict(Tally)  # by the time that each starts, in UTC
        self.failures: Counter[str] = Counter()  # by cause
        self.judges: Counter[str] = Counter()
        self.routes: Counter[str] = Counter()  # a cascade's
        self.sampled: Counter[bool] = Counter()  # its sampled verdicts, by whether they raised an action
        self.latencies_ms: Counter[int] = Counter()
        self.risk_scores: Counter[float] = Counter()  # to two decimals, as are the next two
        self.tool_scores: Counter[float] = Counter()
        self.answer_confidences: Counter[float] = Counter()
        self.tool_rulings: Counter[str] = Counter()  # without denials that can be retried, as is the next
        self.answer_rulings: Counter[str] = Counter()
        self.decided_reviews: dict[tuple[SessionKey, int], Review] = {}  # as a reviewer last left them

    def forget(self, keys: Sequence[SessionKey]) -> None:
        """It keeps no state for a session."""

    @property
    def total(self) -> Tally:
        tallies, total = self.periods.values(), Tally()
        return Tally(
            **{name: sum((vars(each)[name] for each in tallies), zero) for name, zero in vars(total).items()}
        )

    def take(self, run: list[Recorded]) -> None:
        for recorded in run:
            if recorded.counts:
                self._add(recorded)

    def _add(self, recorded: Recorded) -> None:
        was = recorded.decision
        at_ms, outcome, check, ruling = was.state.updated_at_ms, was.outcome, was.check, was.ruling
        tally = self.periods[at_ms - at_ms % self._period_ms]
        tally.decisions += 1
        tally.sessions += recorded.begins
        tally.actions[was.standing.action.value] += 1
        self._note_question(tally, outcome.status, outcome.cause, outcome.call)
        if outcome.route:
            self.routes[outcome.route.value] += 1
        if outcome.route is Route.SAMPLED and outcome.verdict:
            self.sampled[was.standing.routing is not Routing.ALLOW] += 1
        if outcome.verdict:
            self.risk_scores[round(outcome.verdict.score, 2)] += 1
        if check:
            self._note_question(tally, check.status, check.cause, check.call)
            if check.confidence is not None:
                self.answer_confidences[round(check.confidence, 2)] += 1
            if check.factors and ruling and ruling.tool_score is not None:
                self.tool_scores[ruling.tool_score] += 1
        if ruling and not ruling.retryable:
            (self.tool_rulings if was.facts.call else self.answer_rulings)[ruling.decision.value] += 1
        for review in was.reviews if was.facts.review else ():
            if review.reviewers and not review.is_open:
                self.decided_reviews[recorded.key, review.seq] = review

    def _note_question(
        self, tally: Tally, status: Status, cause: Cause | None, call: JudgeCall | None
    ) -> None:
        if status is Status.NOT_ASKED:
            return
        tally.asked += 1
        if cause:
            self.failures[cause.value] += 1
            tally.invalid += status is Status.INVALID
            tally.unavailable += status is Status.UNAVAILABLE
        if call:
            self.judges[call.judge] += 1
            self.latencies_ms[call.latency_ms] += not cause
            tally.prompt_tokens += call.prompt_tokens
            tally.cached_tokens += call.cached_tokens
            tally.completion_tokens += call.completion_tokens

    def latency_ms(self, quantile: float) -> int | None:
        """Of the questions that got a valid answer."""
        left = quantile * self.latencies_ms.total()
        for latency_ms, count in sorted((+self.latencies_ms).items()):
            if (left := left - count) <= 0:
                return latency_ms
        return None
