"""How the deployment is doing, and finding sessions."""

from dataclasses import dataclass
from typing import Annotated

from fastapi import APIRouter, Query, Request

from stream_app.model import limits
from stream_app.model.actions import Action
from stream_app.model.events import SessionKey
from stream_app.web.desk.client import WholeTenant, desk_of
from stream_app.web.desk.figures import Figures
from stream_app.web.desk.kept import Days
from stream_app.web.desk.period import Period
from stream_app.web.errors import RequestError, problems
from stream_app.web.service import Reader, service_of
from stream_app.web.session_rows import SessionRow, actor_sessions, session_rows

router = APIRouter()

_ACTOR_SESSIONS_READ = 1000


@dataclass(frozen=True)
class Overview:
    figures: Figures | None  # null for a moment, until the audit's reader has started


@dataclass(frozen=True)
class Lag:
    inputs: int


@dataclass(frozen=True)
class FoundSession(SessionRow):
    peak_score: float | None  # in the period


@dataclass(frozen=True)
class SessionList:
    sessions: list[FoundSession]
    more: bool
    is_complete: bool  # false while the audit is still being read


@router.get("/v1/overview", responses=problems())
async def get_overview(request: Request, tenant: WholeTenant, days: Days = Days.DAY) -> Overview:
    """Traffic, actions, the judge's health and cost, and the calibration alarms."""
    return Overview(await desk_of(request).ask(days, Period.figures, tenant))


@router.get("/v1/lag", responses=problems())
async def get_lag(request: Request, caller: Reader) -> Lag:
    """How many inputs have been accepted and not yet finished with."""
    if caller.tenant is not None:
        raise RequestError(403, "forbidden", "Lag counts every tenant, and this token is for one.")
    return Lag(await service_of(request).hub.backend.backlog())


@router.get("/v1/sessions", responses=problems())
async def search_sessions(
    request: Request,
    caller: Reader,
    tenant: WholeTenant,
    q: Annotated[str, Query(max_length=limits.ID_CHARS, description="A session id or an actor id.")] = "",
    action: Action | None = None,
    days: Days = Days.DAY,
    limit: Annotated[int, Query(ge=1, le=500)] = 50,
) -> SessionList:
    """Recent sessions by any part of an id, and those of any age by a whole one."""
    service = service_of(request)
    found = await desk_of(request).ask(days, Period.search, tenant, q, action, limit + 1)
    peaks = {row.key: row.peak_score for row in (found.rows if found else ())}
    exact = [SessionKey(tenant, q), *await actor_sessions(service, tenant, q)] if q else []
    rows = await session_rows(service, caller, [*exact[:_ACTOR_SESSIONS_READ], *peaks])
    rows = sorted((row for row in rows if action in (None, row.action)), key=lambda row: row.session_id != q)
    sessions = [
        FoundSession(
            **vars(row), peak_score=peaks.get(SessionKey(row.tenant, row.session_id)) if row.action else None
        )
        for row in rows[:limit]
    ]
    return SessionList(sessions, max(len(rows), len(peaks)) > limit, found is not None and found.is_complete)
