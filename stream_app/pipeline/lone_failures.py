"""Tells a session that the judge will never take, as when a firewall blocks its text, from an outage."""

from dataclasses import replace

from stream_app.model.verdict import Cause, Outcome, Question, Route, Status

_VERDICTS_FOR_OTHERS = 5
_FAILURES_ALONE = 5
_CAN_BE_ITS_OWN = (
    Cause.BAD_KEY,
    Cause.BAD_REQUEST,
    Cause.CONTEXT_TOO_SMALL,
    Cause.SERVER_ERROR,
    Cause.DEADLINE,
)
_MEMO_KEY = "failures alone"


class LoneFailures:
    def __init__(self) -> None:
        self._answers_in_a_row = 0

    def classify(self, question: Question, outcome: Outcome) -> Outcome:
        """Invalid once it has often failed just after others passed. Or it would go unjudged for ever."""
        if outcome.route is Route.SKIPPED:
            return outcome  # it says nothing of whether the LLM is up
        if outcome.status is not Status.UNAVAILABLE:
            self._answers_in_a_row += 1
            question.memo.pop(_MEMO_KEY, None)
            return outcome
        alone, self._answers_in_a_row = self._answers_in_a_row >= _VERDICTS_FOR_OTHERS, 0
        if not (alone and outcome.cause in _CAN_BE_ITS_OWN):
            return outcome
        question.memo[_MEMO_KEY] = failures = question.memo.get(_MEMO_KEY, 0) + 1
        if failures < _FAILURES_ALONE:
            return outcome
        return replace(outcome, status=Status.INVALID, cause=Cause.FAILS_ALONE, retry_after_s=None)
