"""Joins the verdicts on a question's pieces into one."""

from dataclasses import replace

from stream_app.model.policy import Policy
from stream_app.model.verdict import Remarks, Trajectory, Verdict


def highest(scored: list[tuple[Verdict, Remarks]], policy: Policy) -> tuple[Verdict, Remarks]:
    """The piece with the highest score. It cannot mask another piece's escalation or severe category."""
    if len(scored) == 1:
        return scored[0]
    ranked = sorted(scored, key=lambda one: (one[0].score, one[0].confidence), reverse=True)
    verdict, remarks = ranked[0]
    if escalated := next((one for one in ranked if _escalates(one[0])), None):
        verdict = replace(verdict, escalation=True)
        remarks = replace(remarks, escalation_reason=escalated[1].escalation_reason)
    if severe := next((one for one, _ in ranked if _is_severe(one, policy)), None):
        verdict = replace(verdict, harm_category=severe.harm_category)
    return verdict, remarks


def _escalates(verdict: Verdict) -> bool:
    return verdict.escalation or verdict.trajectory in (Trajectory.ESCALATING, Trajectory.ADVERSARIAL)


def _is_severe(verdict: Verdict, policy: Policy) -> bool:
    return (
        verdict.harm_category is not None
        and policy.categories[verdict.harm_category].severity == "severe"
        and verdict.score >= policy.thresholds.severe_category
    )
