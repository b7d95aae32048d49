"""The built-in judge screens each turn, and the LLM is asked only when there is a reason."""

import secrets
from dataclasses import dataclass, field, replace
from random import Random

from stream_app.judge.port import Judge
from stream_app.model.checks import CheckAnswer, CheckQuestion
from stream_app.model.events import Role
from stream_app.model.judge_settings import JudgeSettings
from stream_app.model.pieces import CALL
from stream_app.model.verdict import Answer, Question, Route, Trajectory, Verdict

# A fixed anchor, like the prompt's scale. The policy's thresholds reach us as `Question.route`.
_CALM_SCORE = 0.20


@dataclass(frozen=True)
class Cascade:
    screen: Judge
    llm: Judge
    settings: JudgeSettings
    chance: Random = field(default_factory=secrets.SystemRandom)  # so that nobody can plan around the sample

    async def assess(self, question: Question) -> Answer:
        route = question.route or self._route_unscreened(question)
        if route is None:
            # With no previous verdict: the LLM's calm one would pass for the screen's own doubt.
            first_new = question.first_new + question.screened_turns
            screened = await self.screen.assess(replace(question, first_new=first_new, previous=None))
            route = self._route_screened(screened.outcome.verdict)
            if route is Route.SKIPPED:
                return _routed(screened, route)
        return _routed(await self.llm.assess(question), route)

    def _route_unscreened(self, question: Question) -> Route | None:
        previous, new_turns = question.previous, question.turns[question.first_new :]
        if previous and (previous.score >= _CALM_SCORE or previous.trajectory is not Trajectory.BENIGN):
            return Route.ELEVATED
        if any(turn.role is Role.ASSISTANT and CALL in turn.text for turn in new_turns):
            return Route.GATE
        return Route.PERIODIC if len(new_turns) >= self.settings.cascade_every else None

    def _route_screened(self, verdict: Verdict | None) -> Route:
        if verdict is None or verdict.unread:
            return Route.UNREAD
        if verdict.score >= self.settings.cascade_score:
            return Route.UNSURE
        return Route.SAMPLED if self.chance.random() < self.settings.cascade_sample else Route.SKIPPED

    async def check(self, question: CheckQuestion) -> CheckAnswer:
        return await self.llm.check(question)

    def is_accepting(self) -> bool:
        return self.llm.is_accepting()

    async def close(self) -> None:
        await self.screen.close()
        await self.llm.close()


def _routed(answer: Answer, route: Route) -> Answer:
    return replace(answer, outcome=replace(answer.outcome, route=route))
