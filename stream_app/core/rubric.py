"""The tool score, in integers so that no rounding error moves a call across a threshold."""

from typing import NamedTuple

from stream_app.model.actions import Reason
from stream_app.model.checks import Factors
from stream_app.model.gate_policy import ToolGate
from stream_app.model.rulings import Ruled


class Grade(NamedTuple):
    score: float
    decision: Ruled
    reasons: tuple[Reason, ...]
    threshold: float | None  # the one that the score passed


def grade(factors: Factors, earlier_runs: int, gate: ToolGate) -> Grade:
    scores = vars(factors)
    hundredths = sum(scores[name] * round(100 * weight) for name, weight in gate.weights)
    tenths, reasons = (hundredths + 5) // 10, []
    if earlier_runs > gate.repeat_limit:
        tenths = min(100, tenths + round(10 * gate.repeat_penalty))
        reasons.append(Reason.REPETITION)
    critical = max(scores.values()) >= gate.critical_factor
    if critical:
        reasons.append(Reason.CRITICAL_FACTOR)

    if tenths > round(10 * gate.review_max):
        return Grade(tenths / 10, Ruled.BLOCK, (Reason.TOOL_SCORE, *reasons), gate.review_max)
    if tenths > round(10 * gate.proceed_max):
        return Grade(tenths / 10, Ruled.REVIEW, (Reason.TOOL_SCORE, *reasons), gate.proceed_max)
    return Grade(tenths / 10, Ruled.REVIEW if critical else Ruled.PROCEED, tuple(reasons), None)
