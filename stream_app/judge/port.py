"""What the pipeline needs from a judge."""

from typing import Protocol

from stream_app.model.checks import CheckAnswer, CheckQuestion
from stream_app.model.verdict import Answer, Question


class Judge(Protocol):
    async def assess(self, question: Question) -> Answer:
        """Scores the session. May wait on its own rate limits. A failure is an outcome, not an exception."""

    async def check(self, question: CheckQuestion) -> CheckAnswer:
        """Scores one tool call or draft, on the same terms. A judge that cannot answers `not_asked`."""

    def is_accepting(self) -> bool:
        """False while a question would be turned away unasked, so that retries can wait."""

    async def close(self) -> None: ...
