"""A client for Turnwatch's HTTP gate. The consumer for policy engines is in `stream_app.client.kafka`."""

from stream_app.client.errors import (
    ApprovalPendingError,
    DeniedError,
    GateError,
    RefusedError,
    ResultWithheldError,
    UndecidedError,
)
from stream_app.client.guarding import guard
from stream_app.client.results import Action, Review, Ruling
from stream_app.client.sessions import AsyncClient, AsyncSession, Client, Session

__all__ = [
    "Action",
    "ApprovalPendingError",
    "AsyncClient",
    "AsyncSession",
    "Client",
    "DeniedError",
    "GateError",
    "RefusedError",
    "ResultWithheldError",
    "Review",
    "Ruling",
    "Session",
    "UndecidedError",
    "guard",
]
