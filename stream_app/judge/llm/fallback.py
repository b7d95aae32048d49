"""A second model for the time that the first is unavailable."""

from dataclasses import dataclass, replace
from typing import TypeVar

from stream_app.judge.port import Judge
from stream_app.model.checks import Check, CheckAnswer, CheckQuestion
from stream_app.model.verdict import Answer, Outcome, Question, Status

Result = TypeVar("Result", Outcome, Check)


@dataclass(frozen=True)
class WithFallback:
    """An invalid outcome stands: a session must not get a second model by confusing the first."""

    primary: Judge
    fallback: Judge

    async def assess(self, question: Question) -> Answer:
        first = await self.primary.assess(question)
        if first.outcome.status is not Status.UNAVAILABLE:
            return first
        second = await self.fallback.assess(question)
        outcome = _standing(first.outcome, second.outcome)
        return Answer(outcome, second.remarks, first.exchanges + second.exchanges)

    async def check(self, question: CheckQuestion) -> CheckAnswer:
        first = await self.primary.check(question)
        if first.check.status is not Status.UNAVAILABLE:
            return first
        second = await self.fallback.check(question)
        check = _standing(first.check, second.check)
        return CheckAnswer(check, second.reasoning, first.exchanges + second.exchanges)

    def is_accepting(self) -> bool:
        return self.primary.is_accepting() or self.fallback.is_accepting()

    async def close(self) -> None:
        await self.primary.close()
        await self.fallback.close()


def _standing(outage: Result, second: Result) -> Result:
    """If both are unavailable, the first model's cause with the sooner retry."""
    if second.status is not Status.UNAVAILABLE:
        return second
    return replace(outage, retry_after_s=min(outage.retry_after_s or 0, second.retry_after_s or 0) or None)
