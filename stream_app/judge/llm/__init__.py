"""Any OpenAI-compatible model as the judge. docs/llm-judge.md is its manual."""

import asyncio
import contextlib
import resource

from pydantic import SecretStr

from stream_app.judge.llm.check_prompt import rebuild_check_messages
from stream_app.judge.llm.clock import Clock
from stream_app.judge.llm.endpoint import Endpoint
from stream_app.judge.llm.fallback import WithFallback
from stream_app.judge.llm.instructions import PROMPT_VERSION
from stream_app.judge.llm.judge import LlmJudge
from stream_app.judge.llm.prompt import rebuild_messages
from stream_app.judge.port import Judge
from stream_app.model.errors import TurnwatchError
from stream_app.model.judge_settings import JudgeSettings
from stream_app.model.policy import Policy

__all__ = ["PROMPT_VERSION", "open_llm_judge", "rebuild_check_messages", "rebuild_messages"]

_OTHER_FILES = 512


def open_llm_judge(settings: JudgeSettings, policy: Policy, clock: Clock | None = None) -> Judge:
    """Call it inside a running loop. Nothing is sent before the first question."""
    if not settings.model:
        raise TurnwatchError("Set TURNWATCH_JUDGE_MODEL to use a language model as the judge.")
    models = 2 if settings.fallback_model else 1
    connections = _allow_open_files(models * settings.max_in_flight + _OTHER_FILES) - _OTHER_FILES
    ceiling = max(1, min(settings.max_in_flight, max(connections, _OTHER_FILES // 8) // models))
    settings = settings.model_copy(update={"max_in_flight": ceiling})

    def judge(model: str, base_url: str | None, key: SecretStr | None) -> Judge:
        endpoint = Endpoint(model, base_url, key.get_secret_value() if key else None)
        return LlmJudge(endpoint, policy, settings, clock or asyncio.get_running_loop())

    primary = judge(str(settings.model), settings.base_url, settings.api_key)
    if not settings.fallback_model:
        return primary
    base_url = settings.fallback_base_url or settings.base_url
    key = settings.fallback_api_key or (settings.api_key if base_url == settings.base_url else None)
    return WithFallback(primary, judge(settings.fallback_model, base_url, key))


def _allow_open_files(wanted: int) -> int:
    """Each call holds a socket, and the usual limit of 1,024 would look like an outage."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if soft == resource.RLIM_INFINITY or soft >= wanted:
        return wanted
    with contextlib.suppress(ValueError, OSError):
        raised = wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)
        resource.setrlimit(resource.RLIMIT_NOFILE, (raised, hard))
    return resource.getrlimit(resource.RLIMIT_NOFILE)[0]
