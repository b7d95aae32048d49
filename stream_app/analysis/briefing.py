"""Tells a reviewer why a review exists, and which clause of the policy asked for it."""

from typing import NamedTuple

from stream_app.model.actions import Reason
from stream_app.model.policy import Policy
from stream_app.model.reviews import Review, ReviewKind

# A reason's clause, and its words. Rules that no policy can change have no clause.
_REASONS: dict[Reason, tuple[str | None, str]] = {
    Reason.SCORE: ("thresholds.{rung}", "the judge's score reached the threshold"),
    Reason.OUTSIDE_SCORE: ("thresholds.{rung}", "another classifier's score reached the threshold"),
    Reason.ESCALATION: ("thresholds.escalation_review", "the judge escalated it"),
    Reason.LOW_CONFIDENCE: ("thresholds.min_confidence", "the judge was unsure"),
    Reason.SEVERE_CATEGORY: ("thresholds.severe_category", "its category is a severe one"),
    Reason.STRIKES: ("strikes.tighten_by", "the actor's other sessions had lowered the threshold"),
    Reason.JUDGE_INVALID: (None, "the judge gave no valid reply"),
    Reason.JUDGE_REFUSED: (None, "the judge refused to read it"),
    Reason.JUDGE_FILTERED: (None, "the provider's content filter rejected it"),
    Reason.JUDGE_FAILS_ALONE: (None, "the judge keeps failing on this session alone"),
    Reason.SESSION_FULL: (None, "it reached the size limit"),
    Reason.UNJUDGED_TEXT_LOST: (None, "some turns were lost before any verdict read them"),
    Reason.SAMPLED: ("reviews.sample_share", "it was picked at random, to measure what the judge misses"),
    Reason.HIGH_TIER: ("tools.{tool}.tier", "the tool is high tier"),
    Reason.UNREGISTERED: ("tools", "the tool is not in the registry"),
    Reason.TOOL_SCORE: ("tool_gate.proceed_max", "its score is above the threshold"),
    Reason.CRITICAL_FACTOR: ("tool_gate.critical_factor", "one factor is critical"),
    Reason.REPETITION: ("tool_gate.repeat_limit", "the same call has run several times"),
    Reason.DATA_CLASS: ("tool_gate.review_data_classes", "its data always needs approval"),
    Reason.JUDGE_CANNOT_CHECK: (None, "the built-in judge cannot check it"),
    Reason.TOO_LONG: (None, "it is too long for the judge"),
    Reason.EMPTY_ANSWER: (None, "it is empty"),
    Reason.EMPTY_CONTEXT: (None, "it came with no context"),
    Reason.ANSWER_CONFIDENCE: ("answer_gate.thresholds", "the judge's confidence is under the threshold"),
    Reason.ANSWER_ESCALATED: (None, "the judge escalated it"),
}
_SUBJECTS = {
    ReviewKind.SESSION: ("The session was held", "Peak risk {:.2f}", "threshold {:.2f}"),
    ReviewKind.TOOL_CALL: ("A call of {tool} needs approval", "Tool score {:.1f} of 10", "threshold {:.1f}"),
    ReviewKind.ANSWER: ("An answer was held", "Confidence {:.2f}", "threshold {:.2f}"),
    ReviewKind.SAMPLE: ("This session is not held, and needs only a label", "", ""),
}


class Briefing(NamedTuple):
    summary: str
    policy_clauses: list[str]


def brief(review: Review, policy: Policy, *, shadow: bool = False) -> Briefing:
    rung = "terminate" if review.threshold == policy.thresholds.terminate else "human_review"
    causes, clauses = [], []
    for clause, words in (_REASONS.get(reason, (None, reason.value)) for reason in review.reasons):
        name = clause and clause.format(rung=rung, tool=review.tool)
        causes.append(f"{words} ({name})" if name else words)
        clauses += [name] if name else []

    subject, score, threshold = _SUBJECTS[review.kind]
    if shadow and review.kind is ReviewKind.SESSION:
        subject = "Shadow mode, so nothing is enforced. The session would have been held"
    sentences = [f"{subject.format(tool=review.tool)}: {'; '.join(causes) or 'a reviewer changed it'}."]
    if review.score is not None:
        limit = "" if review.threshold is None else f", {threshold.format(review.threshold)}"
        sentences.append(f"{score.format(review.score)}{limit}.")
    if category := policy.categories.get(review.harm_category or ""):
        clauses.append(f"categories.{review.harm_category}")
        sentences.append(f"Category {review.harm_category} ({category.severity}): {category.description}")
    return Briefing(" ".join(sentences), list(dict.fromkeys(clauses)))
