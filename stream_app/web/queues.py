"""Lists and counts the open reviews."""

from dataclasses import dataclass
from typing import Annotated

from fastapi import APIRouter, Query, Request

from stream_app.model.reviews import Priority, ReviewKind
from stream_app.pipeline.queue import Group, count_reviews, open_reviews
from stream_app.web.errors import problems
from stream_app.web.me import variants_for
from stream_app.web.review_views import ReviewView, summary_view
from stream_app.web.service import Reader, TenantQuery, service_of, tenant_for

router = APIRouter()


@dataclass(frozen=True)
class ReviewList:
    reviews: list[ReviewView]
    more: bool
    total: int


@dataclass(frozen=True)
class GroupCount:
    queue: str
    kind: ReviewKind
    priority: Priority
    open: int


@dataclass(frozen=True)
class QueueCounts:
    queues: list[str]
    groups: list[GroupCount]


@router.get("/v1/reviews", responses=problems())
async def list_reviews(
    request: Request,
    caller: Reader,
    tenant: TenantQuery = None,
    queue: Annotated[str | None, Query(max_length=64)] = None,
    kind: ReviewKind | None = None,
    priority: Priority | None = None,
    limit: Annotated[int, Query(ge=1, le=500)] = 50,
    offset: Annotated[int, Query(ge=0, le=100_000)] = 0,
) -> ReviewList:
    """Open reviews, by priority and then by time left."""
    service = service_of(request)

    def wanted(group: Group) -> bool:
        asked = zip((queue, kind, priority), group, strict=True)
        return caller.reaches(group.queue) and all(value in (None, its) for value, its in asked)

    found, total = await open_reviews(service.hub.backend, tenant_for(caller, tenant), wanted, offset, limit)
    views = [summary_view(*each, service.policy_for(each.key)) for each in found]
    return ReviewList(views, total > offset + limit, total)


@router.get("/v1/queues", responses=problems())
async def get_queues(request: Request, caller: Reader, tenant: TenantQuery = None) -> QueueCounts:
    """The queues that the token reaches, and their open reviews by kind and priority."""
    service, tenant = service_of(request), tenant_for(caller, tenant)
    counts = await count_reviews(service.hub.backend.stores, tenant)
    names = {name for each in variants_for(service.policy, tenant) for name in each.policy.queues}
    return QueueCounts(
        sorted(filter(caller.reaches, names | {group.queue for group in counts})),
        [GroupCount(*group, count) for group, count in sorted(counts.items()) if caller.reaches(group.queue)],
    )
