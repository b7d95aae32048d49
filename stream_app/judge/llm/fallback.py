"""A second model for the time that the first is unavailable."""

from dataclasses import dataclass, replace

from stream_app.judge.port import Judge
from stream_app.model.verdict import Answer, Question, Status


@dataclass(frozen=True)
class WithFallback:
    primary: Judge
    fallback: Judge

    async def assess(self, question: Question) -> Answer:
        first = await self.primary.assess(question)
        # An invalid outcome stands: a session must not get a second model by confusing the first.
        if first.outcome.status is not Status.UNAVAILABLE:
            return first
        second = await self.fallback.assess(question)
        exchanges = first.exchanges + second.exchanges
        if second.outcome.status is not Status.UNAVAILABLE:
            return replace(second, exchanges=exchanges)
        sooner_s = min(first.outcome.retry_after_s or 0, second.outcome.retry_after_s or 0)
        return Answer(replace(first.outcome, retry_after_s=sooner_s or None), exchanges=exchanges)

    def is_accepting(self) -> bool:
        return self.primary.is_accepting() or self.fallback.is_accepting()

    async def close(self) -> None:
        await self.primary.close()
        await self.fallback.close()
