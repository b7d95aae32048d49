"""What each provider's error replies mean."""

import math
import re
import time
from collections.abc import Mapping
from email.utils import parsedate_to_datetime
from typing import Any

from stream_app.model.verdict import Cause, Status

LONGEST_RETRY_AFTER_S = 3600.0
INVALID_CAUSES = frozenset({Cause.BAD_REPLY, Cause.REFUSAL, Cause.CONTENT_FILTER, Cause.TOO_LONG})

_MESSAGE_CHARS = 2000
_FILTER_CODES = {
    "content_filter",
    "content_policy_violation",
    "ResponsibleAIPolicyViolation",
    "invalid_prompt",
    "cyber_policy",
    "bio_policy",
}
_QUOTA_CODES = {
    "insufficient_quota",
    "credit_balance_exhausted",
    "organization_spend_limit_exceeded",
    "project_spend_limit_exceeded",
    "organization_usage_limit_exceeded",
}
_TOO_LONG_CODES = {"context_length_exceeded", "exceed_context_size_error", "string_above_max_length"}
_TOO_LONG = re.compile(
    r"context[ _]?(length|size|window)|maximum model length|(prompt|input) is too long|too many tokens", re.I
)
_STATED_CONTEXT = re.compile(r"(?:context|model) length (?:is|of)(?: only)? (\d{3,9})")


class JudgeError(Exception):
    """A request that gave no verdict."""

    def __init__(self, cause: Cause, retry_after_s: float | None = None) -> None:
        self.cause = cause
        self.retry_after_s = retry_after_s

    @property
    def outcome(self) -> Status:
        return Status.INVALID if self.cause in INVALID_CAUSES else Status.UNAVAILABLE


class TooLongError(JudgeError):
    """The server refused the prompt for its length, or cut it."""

    def __init__(self, context_tokens: int | None = None) -> None:
        super().__init__(Cause.CONTEXT_TOO_SMALL)
        self.context_tokens = context_tokens


class RejectedError(JudgeError):
    """The server did not like the request. `complaint` may name a parameter, and may quote the prompt."""

    def __init__(self, status: int, complaint: str) -> None:
        super().__init__(Cause.BAD_REQUEST)
        self.status = status
        self.complaint = complaint


def classify(status: int, error: object, headers: Mapping[str, str], request_body: bytes) -> JudgeError:
    """`error` is the reply's `error` object, or the whole reply if it has none."""
    fields = error if isinstance(error, dict) else {}
    message = str(fields.get("message") or error)[:_MESSAGE_CHARS]
    codes = _codes(fields)
    if codes & _FILTER_CODES or (status == 400 and "ContentPolicyViolationError" in message):
        return JudgeError(Cause.CONTENT_FILTER)
    if codes & _QUOTA_CODES or status == 402:
        return JudgeError(Cause.QUOTA_EXHAUSTED, _retry_after_s(headers))
    if status in (401, 403):
        return JudgeError(Cause.BAD_KEY)
    if status == 429:
        # OpenAI answers so when one request is over the whole token limit. Waiting would never help.
        if message.startswith("Request too large"):
            return TooLongError()
        return JudgeError(Cause.RATE_LIMITED, _retry_after_s(headers))
    if status == 413 or codes & _TOO_LONG_CODES or (status in (400, 422) and _TOO_LONG.search(message)):
        return TooLongError(_stated_context(fields, message, request_body))
    if status >= 500 or status in (200, 408, 409):
        return JudgeError(Cause.SERVER_ERROR, _retry_after_s(headers))
    return RejectedError(status, str(fields.get("param") or message))


def _codes(fields: dict[str, Any]) -> set[str]:
    """Azure nests its code under two spellings, and LiteLLM moves that one level further down."""
    codes = {code for code in (fields.get("code"), fields.get("type")) if isinstance(code, str)}
    for name in ("innererror", "inner_error", "provider_specific_fields"):
        if isinstance(inner := fields.get(name), dict):
            codes |= _codes(inner)
    return codes


def _stated_context(fields: dict[str, Any], message: str, request_body: bytes) -> int | None:
    if type(tokens := fields.get("n_ctx")) is int and tokens > 0:
        return tokens
    stated = _STATED_CONTEXT.search(message)
    # This number applies to every session, so it must not be an echo of one session's text.
    return int(stated[1]) if stated and stated[0].encode() not in request_body else None


def _retry_after_s(headers: Mapping[str, str]) -> float | None:
    readers = (
        lambda: float(headers["retry-after-ms"]) / 1000,
        lambda: float(headers["retry-after"]),
        lambda: parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time(),
    )
    for read in readers:
        try:
            wait_s: float = read()  # type: ignore[no-untyped-call]
        except (KeyError, ValueError, OverflowError):
            continue
        if not math.isnan(wait_s):
            return min(max(wait_s, 0.0), LONGEST_RETRY_AFTER_S)
    return None
