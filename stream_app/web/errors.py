"""Every failure of a request, in one form. None of them quotes what was sent."""

from dataclasses import dataclass
from typing import Any

import structlog
from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse, Response
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from stream_app.model.errors import OutageError
from stream_app.web.auth import AuthError

logger = structlog.get_logger()


@dataclass(frozen=True)
class Problem:
    """The request had no effect, or an unknown one. Do not proceed."""

    code: str
    detail: str


class RequestError(Exception):
    def __init__(self, status: int, code: str, detail: str) -> None:
        self.status, self.code, self.detail = status, code, detail


def problems(*statuses: int) -> dict[int | str, dict[str, Any]]:
    """For the OpenAPI file."""
    return {status: {"model": Problem} for status in (401, 403, 422, 503, *statuses)}


def handle_errors(app: FastAPI) -> None:
    for kind in (
        RequestError,
        AuthError,
        OutageError,
        RequestValidationError,
        HTTPException,
        ClientDisconnect,
    ):
        app.add_exception_handler(kind, _respond)


async def _respond(request: Request, error: Exception) -> Response:
    match error:
        case RequestError():
            return problem_response(error.status, error.code, error.detail)
        case AuthError():
            return problem_response(401, "unauthenticated", str(error), {"WWW-Authenticate": "Bearer"})
        case RequestValidationError():
            return problem_response(
                422, "invalid", "; ".join(f"{e['loc'][-1]}: {e['msg']}" for e in error.errors())
            )
        case HTTPException():
            return problem_response(error.status_code, "bad_request", error.detail, dict(error.headers or {}))
        case ClientDisconnect():
            return problem_response(400, "malformed", "The body is cut off.")
    # The cause names hosts and settings, which are for the operator.
    logger.warning("request_failed", cause=str(error))
    return problem_response(
        503, "unavailable", "A service that Turnwatch needs is down.", {"Retry-After": "2"}
    )


def problem_response(status: int, code: str, detail: str, headers: dict[str, str] | None = None) -> Response:
    return JSONResponse({"code": code, "detail": detail}, status, headers)
