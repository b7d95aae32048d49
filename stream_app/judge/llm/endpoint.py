"""One model on one OpenAI-compatible server: a request out, a completion or a named failure back."""

import json
from dataclasses import dataclass
from typing import Any

import aiohttp
import httpx2
import openai

from stream_app.judge.llm.failures import JudgeError, classify
from stream_app.model.verdict import Cause

OPENAI_URL = "https://api.openai.com/v1"
_KEEPALIVE_S = 4  # vLLM and llama.cpp close an idle connection after five seconds
# The SDK deep-copies the default of each option that is left out.
_OPTIONS: Any = {
    "params": {},
    "headers": {},
    "max_retries": 0,
    "timeout": None,
    "post_parser": openai.not_given,
    "security": {"bearer_auth": True},
}


@dataclass(frozen=True)
class Completion:
    text: str
    finish_reason: object
    refused: bool
    prompt_tokens: int
    cached_tokens: int
    completion_tokens: int
    from_ollama: bool
    from_llama_cpp: bool


class _Client(openai.AsyncOpenAI):
    """Our requests differ only in their bodies, and building each anew is a third of the SDK's CPU time.

    So the SDK builds the first, and the rest copy it. Should the SDK rename this hook, only speed is lost.
    """

    _template: tuple[httpx2.URL, list[tuple[bytes, bytes]], dict[str, Any]] | None = None

    def _build_request(self, options: Any, **arguments: Any) -> httpx2.Request:
        if self._template is None:
            first = super()._build_request(options, **arguments)
            varying_or_idle = (b"content-length", b"x-stainless-")
            headers = [pair for pair in first.headers.raw if not pair[0].lower().startswith(varying_or_idle)]
            self._template = first.url, headers, dict(first.extensions)
        url, headers, extensions = self._template
        headers = [*headers, (b"Content-Length", b"%d" % len(options.content))]
        stream = httpx2.ByteStream(options.content)
        request = httpx2.Request("POST", url, headers=headers, stream=stream, extensions=extensions)
        request.read()
        return request


class Endpoint:
    def __init__(self, model: str, base_url: str | None, api_key: str | None) -> None:
        self.model = model
        url = httpx2.URL(base_url or OPENAI_URL)
        self.is_openai = url.host.endswith((".openai.com", ".openai.azure.com"))
        self._client = _Client(
            base_url=url.copy_with(query=None),
            default_query=dict(url.params),  # Azure's api-version
            api_key=api_key or "none",  # given nothing, the SDK would send the environment's key here
            max_retries=0,
            timeout=None,
            http_client=openai.DefaultAioHttpClient(
                # Slots bound the calls in flight. To aiohttp, 0 means no second bound.
                limits=httpx2.Limits(max_connections=0, keepalive_expiry=_KEEPALIVE_S),
                follow_redirects=False,
                timeout=None,
            ),
        )
        self._url = str(self._client.base_url.join("chat/completions"))

    async def complete(self, body: bytes) -> Completion:
        try:
            response = await self._client.post(
                self._url, cast_to=httpx2.Response, content=body, options=_OPTIONS
            )
        except openai.APIStatusError as error:
            raise classify(error.status_code, error.body, error.response.headers, body) from None
        except (openai.APIConnectionError, aiohttp.ClientError, OSError):
            raise JudgeError(Cause.CONNECTION) from None
        try:
            # Not orjson, which refuses the lone surrogates that a model can quote.
            reply = _fields(json.loads(response.content.decode(errors="replace")))
        except (ValueError, RecursionError):
            reply = {}
        choices = reply.get("choices")
        if not (isinstance(choices, list) and choices and isinstance(choices[0], dict)):
            raise classify(200, reply.get("error"), response.headers, body)
        return _completion(reply, choices[0])

    async def close(self) -> None:
        await self._client.close()


def _completion(reply: dict[str, Any], choice: dict[str, Any]) -> Completion:
    message, usage = _fields(choice.get("message")), _fields(reply.get("usage"))
    content, refusal = message.get("content"), message.get("refusal")
    if isinstance(content, list):
        parts = [_fields(part) for part in content]
        refusal = refusal or next((part["refusal"] for part in parts if part.get("refusal")), None)
        content = "".join(str(part.get("text", "")) for part in parts if part.get("type") == "text")
    text = refusal or content
    return Completion(
        text=text if isinstance(text, str) else "",
        finish_reason=choice.get("finish_reason"),
        refused=bool(refusal),
        prompt_tokens=_count(usage.get("prompt_tokens")),
        cached_tokens=_count(_fields(usage.get("prompt_tokens_details")).get("cached_tokens")),
        completion_tokens=_count(usage.get("completion_tokens")),
        from_ollama=reply.get("system_fingerprint") == "fp_ollama",
        from_llama_cpp="timings" in reply,
    )


def _fields(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _count(value: object) -> int:
    return value if type(value) is int and 0 <= value < 2**31 else 0
