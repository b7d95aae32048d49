"""Picks the judge. Only naming a model selects the LLM: a key alone never sends a conversation anywhere."""

from stream_app.judge.cascade import Cascade
from stream_app.judge.port import Judge
from stream_app.model.checks import Check, CheckAnswer, CheckQuestion
from stream_app.model.environment import from_environment
from stream_app.model.judge_settings import JudgeSettings
from stream_app.model.policy import Policy
from stream_app.model.settings import Settings
from stream_app.model.verdict import Answer, Cause, Outcome, Question, Status


class AbsentJudge:
    """For work that judges nothing, so that it needs no model."""

    async def assess(self, question: Question) -> Answer:
        return Answer(Outcome(Status.UNAVAILABLE, cause=Cause.CONNECTION))

    async def check(self, question: CheckQuestion) -> CheckAnswer:
        return CheckAnswer(Check(Status.UNAVAILABLE, cause=Cause.CONNECTION))

    def is_accepting(self) -> bool:
        return False

    async def close(self) -> None:
        pass


def open_judge(settings: Settings, policy: Policy) -> Judge:
    """Call inside a running loop. Each judge is imported only if chosen, as both are slow to load."""
    judge_settings = from_environment(JudgeSettings)
    if not judge_settings.model:
        return _open_builtin(settings, policy)
    from stream_app.judge.llm import open_llm_judge

    screen = _open_builtin(settings, policy) if judge_settings.cascade else None
    llm = open_llm_judge(judge_settings, policy)
    return Cascade(screen, llm, judge_settings) if screen else llm


def _open_builtin(settings: Settings, policy: Policy) -> Judge:
    from stream_app.judge.builtin import open_builtin_judge

    return open_builtin_judge(policy, settings.builtin_model_dir)
