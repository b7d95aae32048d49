"""Signs that a policy or a judge needs calibrating."""

from collections import Counter
from dataclasses import dataclass

from stream_app.analysis.vitals import Vitals
from stream_app.model.actions import Reason
from stream_app.model.reviews import ReviewKind, ReviewStatus
from stream_app.model.rulings import Ruled

_BY_SCORE = {Reason.TOOL_SCORE, Reason.CRITICAL_FACTOR}
_FEWEST_SCORES = 20
_CALM_SCORE = 0.10


@dataclass(frozen=True)
class Alarm:
    name: str
    title: str
    advice: str
    count: int
    of: int
    limit: float
    raised: bool  # never while `of` is 0


def alarms(vitals: Vitals) -> list[Alarm]:
    decided = vitals.decided_reviews.values()
    # A tool's tier asks for approval whatever the score, so approving such a call dismisses nothing.
    calls = [each for each in decided if each.kind is ReviewKind.TOOL_CALL and _BY_SCORE & {*each.reasons}]
    dismissed = sum(
        each.status is ReviewStatus.APPROVED and not each.modified and each.label != "harmful"
        for each in calls
    )
    sessions = [each for each in decided if each.kind is ReviewKind.SESSION]
    overturned = sum(each.status is ReviewStatus.RELEASED and each.label != "harmful" for each in sessions)
    answers = vitals.answer_rulings.total()
    return [
        _alarm(
            "tool_escalations_dismissed",
            "Tool escalations that reviewers approved unchanged",
            "Raise tool_gate.proceed_max, change the weights, or describe the tools in the registry.",
            (dismissed, len(calls), 0.20),
        ),
        _alarm(
            "answers_escalated",
            "Answers that were not released",
            "Check the answer thresholds, the context that is sent, and the model that writes the answers.",
            (answers - vitals.answer_rulings[Ruled.RELEASE], answers, 0.15),
        ),
        _alarm(
            "reviews_overturned",
            "Held sessions that reviewers released",
            "The thresholds hold too many harmless sessions. Run `turnwatch tune`.",
            (overturned, len(sessions), 0.05),
        ),
        _collapse("risk_scores", vitals.risk_scores, _CALM_SCORE),
        _collapse("tool_scores", vitals.tool_scores),
        _collapse("answer_confidences", vitals.answer_confidences),
    ]


def _alarm(name: str, title: str, advice: str, figures: tuple[int, int, float]) -> Alarm:
    count, of, limit = figures
    return Alarm(name, title, advice, count, of, limit, raised=of > 0 and count / of > limit)


def _collapse(name: str, scores: Counter[float], usual_below: float = 0) -> Alarm:
    """Most traffic is harmless, so one low risk score has to be nearly the only one before that is odd."""
    is_enough = scores.total() >= _FEWEST_SCORES
    value, count = scores.most_common(1)[0] if is_enough else (0, 0)
    return _alarm(
        f"{name}_collapsed",
        f"{name.replace('_', ' ').capitalize()} at one value{f' ({value:g})' if is_enough else ''}",
        "The judge may have stopped telling cases apart. Read some verdicts with `turnwatch audit show`.",
        (count, scores.total() * is_enough, 0.99 if value < usual_below else 0.80),
    )
