"""Reads a request's JSON body, within the limits."""

import asyncio
from typing import Any, TypeVar

from fastapi import Request
from pydantic import BaseModel, ValidationError

from stream_app.intake.json_text import NestingError
from stream_app.intake.nesting import NestingGauge
from stream_app.intake.records import parse_record
from stream_app.model import limits
from stream_app.model.errors import describe_invalid
from stream_app.model.events import Rejection, RejectionReason
from stream_app.web.errors import RequestError

M = TypeVar("M", bound=BaseModel)

_READ_TIMEOUT_S = 30
_STATUSES = {
    RejectionReason.TOO_LARGE: 413,
    RejectionReason.MALFORMED: 400,
    RejectionReason.BAD_SIGNATURE: 403,
}


def refused(rejection: Rejection) -> RequestError:
    return RequestError(_STATUSES.get(rejection.reason, 422), rejection.reason, rejection.detail)


async def read_json(request: Request, limit_bytes: int) -> Any:
    document = parse_record(await _read(request, limit_bytes), limit_bytes)
    if isinstance(document, Rejection):
        raise refused(document)
    return document


async def read_model(request: Request, model: type[M]) -> M:
    try:
        return model.model_validate(await read_json(request, limits.RECORD_BYTES))
    except ValidationError as error:
        raise RequestError(422, "invalid", describe_invalid(error)) from None


def body_schema(name: str) -> dict[str, Any]:
    """For the OpenAPI file, which cannot see a body that is read by hand."""
    schema = {"$ref": f"#/components/schemas/{name}"}
    return {"requestBody": {"required": True, "content": {"application/json": {"schema": schema}}}}


async def _read(request: Request, limit_bytes: int) -> bytes:
    too_large = RequestError(413, "too_large", f"body: larger than {limit_bytes // limits.MIB} MiB")
    if int(request.headers.get("content-length", 0)) > limit_bytes:
        raise too_large
    body, gauge = bytearray(), NestingGauge()
    try:
        async with asyncio.timeout(_READ_TIMEOUT_S):
            async for chunk in request.stream():
                body += chunk
                if len(body) > limit_bytes:
                    raise too_large
                gauge.feed(chunk)
    except NestingError as error:
        raise RequestError(413, "too_large", f"body: {error}") from None
    except TimeoutError:
        raise RequestError(408, "timeout", f"body: not sent within {_READ_TIMEOUT_S} s") from None
    return bytes(body)
