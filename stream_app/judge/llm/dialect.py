"""The optional request parameters that a server takes."""

import re
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import orjson

from stream_app.judge.llm.endpoint import Endpoint
from stream_app.judge.llm.instructions import Task
from stream_app.model.judge_settings import JudgeSettings

_GPT_VERSION = re.compile(r"\bgpt-(\d)(?:\.(\d+))?(?!\d)")

# Words in a complaint, and the parameter that they are about.
_MENTIONS = {
    "temperature": "temperature",
    "max_tokens": "max_tokens",
    "max_completion_tokens": "max_completion_tokens",
    "store": "store",
    "reasoning_effort": "reasoning_effort",
    "prompt_cache_key": "prompt_cache_key",
    "prompt_cache_options": "prompt_cache_options",
    "prompt_cache_breakpoint": "prompt_cache_options",
    "response_format": "response_format",
    "json_schema": "response_format",
    "json_object": "response_format",
}


@dataclass(frozen=True)
class Dialect:
    fixed: dict[str, Any]  # the same in every request
    reply_limit: str | None  # the name of the parameter that limits the reply
    cache_key: bool
    reply_format: str | None = "json_schema"  # the schema itself is the task's

    @classmethod
    def first_guess(cls, endpoint: Endpoint, settings: JudgeSettings) -> Self:
        gpt = _GPT_VERSION.search(endpoint.model)
        fixed: dict[str, Any] = {"model": endpoint.model, "temperature": 0, "store": False}
        if settings.reasoning_effort:
            fixed["reasoning_effort"] = settings.reasoning_effort
        breakpoints = settings.cache_breakpoints
        if breakpoints or (breakpoints is None and gpt and (int(gpt[1]), int(gpt[2] or 0)) >= (5, 6)):
            # The implicit breakpoint would pay to cache the previous state, which is never sent again.
            fixed["prompt_cache_options"] = {"mode": "explicit"}
        # Ollama reads only max_tokens and ignores the other name. OpenAI says when it wants the other.
        return cls(fixed, "max_tokens", cache_key=endpoint.is_openai or bool(gpt))

    @property
    def breakpoints(self) -> bool:
        return "prompt_cache_options" in self.fixed

    @cached_property
    def _head(self) -> bytes:
        return orjson.dumps(self.fixed)[:-1]

    def body(self, messages: bytes, task: Task | None, reply_tokens: int, cache_key: int) -> bytes:
        """With no task, no form of reply is asked for."""
        form = b""
        if task and self.reply_format == "json_schema":
            form = b',"response_format":{"type":"json_schema","json_schema":%b}' % task.encoded_schema
        elif task and self.reply_format:
            form = b',"response_format":{"type":"json_object"}'
        limit = b',"%b":%d' % (self.reply_limit.encode(), reply_tokens) if self.reply_limit else b""
        key = b',"prompt_cache_key":"%08x"' % cache_key if self.cache_key else b""
        return b"".join((self._head, form, limit, key, b',"messages":', messages, b"}"))

    def adapted(self, complaint: str) -> Self | None:
        """The next thing to try after this complaint, if it names something that was sent."""
        named = {_MENTIONS[word] for word in re.findall(r"[a-z_]+", complaint.lower()) if word in _MENTIONS}
        fixed = {name: value for name, value in self.fixed.items() if name not in named}
        reply_format = self.reply_format
        if "response_format" in named:
            reply_format = "json_object" if reply_format == "json_schema" else None
        reply_limit = self.reply_limit
        if reply_limit in named:
            reply_limit = "max_completion_tokens" if reply_limit == "max_tokens" else None
        cache_key = self.cache_key and "prompt_cache_key" not in named
        adapted = replace(
            self, fixed=fixed, reply_limit=reply_limit, cache_key=cache_key, reply_format=reply_format
        )
        return None if adapted == self else adapted
