"""Which language model judges, and how hard it may be driven."""

from typing import Annotated, NamedTuple, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, SecretStr, StringConstraints, model_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

Name = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=256)]


def _check_url(variable: str, url: str | None) -> None:
    try:
        parts = urlsplit(url or "http://unset")
        usable = (
            parts.scheme in ("http", "https")
            and parts.hostname
            and parts.port != 0
            and (url or "").isprintable()
        )
    except ValueError:
        usable = False
    if not usable:
        raise ValueError(f"{variable} must be an http or https address, such as http://localhost:8000/v1")


def _check_key(variable: str, key: SecretStr | None) -> None:
    if key and not (key.get_secret_value().isascii() and key.get_secret_value().isprintable()):
        raise ValueError(f"{variable} holds a character that cannot go in an HTTP header")


Url = Annotated[str, StringConstraints(strip_whitespace=True)]
Key = Annotated[SecretStr, AfterValidator(lambda key: SecretStr(key.get_secret_value().strip()))]


class Prices(NamedTuple):
    """For a million tokens, in any currency."""

    prompt: float | None = None
    cached: float | None = None
    completion: float | None = None

    def of(self, prompt_tokens: int, cached_tokens: int, completion_tokens: int) -> float | None:
        """`prompt_tokens` includes the cached ones. None if the prices are not set."""
        if self.prompt is None or self.completion is None:
            return None
        cached = self.prompt if self.cached is None else self.cached
        uncached_tokens = prompt_tokens - cached_tokens
        return (
            uncached_tokens * self.prompt + cached_tokens * cached + completion_tokens * self.completion
        ) / 1e6


class JudgeSettings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="TURNWATCH_JUDGE_",
        env_ignore_empty=True,
        validate_by_name=True,
        allow_inf_nan=False,
        frozen=True,
    )

    model: Name | None = Field(
        default=None, description="The model that judges. Unset, the built-in judge does."
    )
    base_url: Url | None = Field(
        default=None,
        validation_alias="OPENAI_BASE_URL",
        description="An OpenAI-compatible API. Unset, it is OpenAI's own.",
    )
    api_key: Key | None = Field(
        default=None,
        validation_alias="OPENAI_API_KEY",
        description="The key for that API. A self-hosted server may need none.",
    )
    deadline_s: float = Field(
        default=30, gt=0, description="Time for one request with its adaptations and its repair."
    )
    context_tokens: int = Field(
        default=64_000, ge=2048, description="The most tokens in one request and its reply."
    )
    reply_tokens: int = Field(
        default=4096, ge=64, description="The most tokens in a reply, hidden reasoning included."
    )
    reasoning_effort: Name | None = Field(
        default=None, description="Sent as `reasoning_effort`. Unset, the model's default applies."
    )
    cache_breakpoints: bool | None = Field(
        default=None, description="Mark prompt cache breakpoints. Unset, on for gpt-5.6 and later."
    )
    max_in_flight: int = Field(default=4096, ge=1, description="The ceiling on calls in flight to one model.")
    requests_per_minute: float | None = Field(
        default=None, gt=0, description="This process's request limit for each model. Unset, there is none."
    )
    tokens_per_minute: float | None = Field(
        default=None, gt=0, description="This process's token limit for each model. Unset, there is none."
    )
    breaker_sessions: int = Field(
        default=20,
        ge=4,
        description="Sessions in a row with bad replies that open the breaker. Outages take half as many.",
    )
    fallback_model: Name | None = Field(
        default=None, description="The model that judges while the first is unavailable."
    )
    fallback_base_url: Url | None = Field(
        default=None, description="The fallback's API. Unset, it is the first model's."
    )
    fallback_api_key: Key | None = Field(
        default=None,
        description="The fallback's key. Unset, the first model's key is used on its own API only.",
    )

    cascade: bool = Field(default=False, description="Screen turns with the built-in judge first.")
    cascade_score: float = Field(
        default=0.05, ge=0, le=0.4, description="The screen's score from which the model is asked."
    )
    cascade_every: int = Field(default=8, ge=1, description="The model reads at least every so many turns.")
    cascade_sample: float = Field(
        default=0.02, ge=0, le=1, description="The share of skipped turns that the model gets anyway."
    )
    price_in: float | None = Field(default=None, ge=0, description="The price of a million prompt tokens.")
    price_cached: float | None = Field(default=None, ge=0, description="The same for cached ones.")
    price_out: float | None = Field(default=None, ge=0, description="The price of a million reply tokens.")

    @property
    def prices(self) -> Prices:
        return Prices(self.price_in, self.price_cached, self.price_out)

    @model_validator(mode="after")
    def _is_usable(self) -> Self:
        if any(price is not None for price in self.prices) and None in (self.price_in, self.price_out):
            raise ValueError("a cost needs both TURNWATCH_JUDGE_PRICE_IN and TURNWATCH_JUDGE_PRICE_OUT")
        if self.cascade and not self.model:
            raise ValueError("TURNWATCH_JUDGE_CASCADE needs TURNWATCH_JUDGE_MODEL")
        if self.fallback_model and not self.model:
            raise ValueError("TURNWATCH_JUDGE_FALLBACK_MODEL needs TURNWATCH_JUDGE_MODEL")
        if (self.fallback_base_url or self.fallback_api_key) and not self.fallback_model:
            raise ValueError("a fallback address or key needs TURNWATCH_JUDGE_FALLBACK_MODEL")
        if not self.model:
            return self  # OPENAI_* may then be meant for another program
        if not (self.api_key or self.base_url):
            raise ValueError(
                "TURNWATCH_JUDGE_MODEL needs OPENAI_API_KEY, or OPENAI_BASE_URL for a server of your own"
            )
        _check_url("OPENAI_BASE_URL", self.base_url)
        _check_url("TURNWATCH_JUDGE_FALLBACK_BASE_URL", self.fallback_base_url)
        _check_key("OPENAI_API_KEY", self.api_key)
        _check_key("TURNWATCH_JUDGE_FALLBACK_API_KEY", self.fallback_api_key)
        return self
