"""A session as a reviewer reads it: risk by turn, a stretch of its turns, and what surrounds it."""

from bisect import bisect_right
from dataclasses import dataclass
from datetime import datetime
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from stream_app.core.project import contributing_turns, notice
from stream_app.core.recall import Risk, read_reviews, read_risks
from stream_app.core.shadow import in_shadow
from stream_app.core.standing import standing
from stream_app.core.strikes import tightened
from stream_app.model import limits
from stream_app.model.actions import Action, Reason
from stream_app.model.clock import as_datetime
from stream_app.model.events import SessionKey
from stream_app.model.outbound import ContributingTurn, ReviewNotice
from stream_app.model.policy import Policy
from stream_app.model.verdict import Cause, Remarks, Trajectory
from stream_app.store.formats import Page, read_pages
from stream_app.web.errors import RequestError, problems
from stream_app.web.service import Reader, TenantQuery, service_of, tenant_for
from stream_app.web.session_rows import SessionRow, actor_sessions, is_blind, session_rows
from stream_app.web.stretches import MOST_TURNS, PlacedTurn, Stretches

router = APIRouter()

_OTHER_SESSIONS = 10
_OTHER_SESSIONS_READ = 200


@dataclass(frozen=True)
class RiskPoint:
    seq: int
    turn_index: int | None
    score: float | None
    frozen_by: str | None  # why there was no verdict
    outside: bool
    action: str
    position: int | None  # of the newest turn that it covers, if that is still stored


@dataclass(frozen=True)
class Timeline:
    """In shadow mode, `action` is what would be enforced. While `blind`, the judge's view is left out."""

    tenant: str | None
    session_id: str
    seq: int
    updated_at: datetime
    actor_id: str | None
    policy_version: str
    thresholds: dict[str, float]
    strikes: float  # its actor's, at the newest score. They lower `thresholds`
    shadow: bool
    blind: bool
    severe: bool
    action: Action | None
    reasons: tuple[Reason | Cause, ...]
    score: float | None
    trajectory: Trajectory | None
    harm_category: str | None
    risks: list[RiskPoint]
    evidence: tuple[ContributingTurn, ...]
    positions: dict[int, int]  # of each cited turn, by its index
    turn_count: int
    lost_turns: int
    turns: list[PlacedTurn]
    reviews: list[ReviewNotice]
    other_sessions: list[SessionRow] | None
    other_session_count: int


@router.get("/v1/timeline", response_model=Timeline, responses={204: {}} | problems(404))
async def get_timeline(
    request: Request,
    caller: Reader,
    # Not in the path, where a browser would take the id ".." for a folder.
    session_id: Annotated[str, Query(min_length=1, max_length=limits.ID_CHARS)],
    tenant: TenantQuery = None,
    start: Annotated[int | None, Query(ge=0, description="A position. Without it, the newest.")] = None,
    limit: Annotated[int, Query(ge=0, le=MOST_TURNS)] = 100,
    known_seq: Annotated[int | None, Query(description="Answer 204 if this is still its `seq`.")] = None,
) -> Timeline | Response:
    """Every score of a session, the thresholds in force, and some of its turns."""
    service, key = service_of(request), SessionKey(tenant_for(caller, tenant), session_id)
    state = await service.hub.state(key)
    if state is None:
        raise RequestError(404, "not_found", "There is no such session. It may have expired.")
    if state.seq == known_seq and caller.queues is None:
        return Response(status_code=204)
    store, policy = service.hub.backend.store_of(key), service.policy_for(key)
    notes = await store.notes(key)
    reviews = [each for each in read_reviews(notes) if caller.reaches(each.queue)]
    if caller.queues is not None and not reviews:
        raise RequestError(403, "forbidden", "This token reads only sessions with a review in its queues.")
    if state.seq == known_seq:
        return Response(status_code=204)

    pages, risks, blind = read_pages(await store.texts(key)), read_risks(notes), is_blind(caller, state)
    stretches, now = Stretches(pages), standing(state, policy)
    strikes = risks[-1].strikes if risks and not blind else 0
    verdict = None if blind else state.verdict
    evidence = contributing_turns(verdict.citations, _newest_remarks(risks, pages)) if verdict else ()
    cited = {each.turn_index for review in reviews for each in review.citations}
    cited.update(each.turn_index for each in evidence)

    others, rows = [], None
    if caller.queues is None and state.actor_id:
        others = [each for each in await actor_sessions(service, key.tenant, state.actor_id) if each != key]
        rows = await session_rows(service, caller, others[:_OTHER_SESSIONS_READ])
    return Timeline(
        *key,
        seq=state.seq,
        updated_at=as_datetime(state.updated_at_ms),
        actor_id=state.actor_id,
        policy_version=policy.version,
        thresholds=_thresholds(policy, strikes),
        strikes=strikes,
        shadow=in_shadow(state, policy),
        blind=blind,
        severe=_is_severe(risks, policy),
        action=None if blind else now.action,
        reasons=() if blind else now.reasons,
        score=verdict.score if verdict else None,
        trajectory=verdict.trajectory if verdict else None,
        harm_category=verdict.harm_category if verdict else None,
        risks=[] if blind else [_point(risk, stretches.seqs) for risk in risks],
        evidence=evidence,
        positions={turn.index: place for place, turn in enumerate(stretches.turns) if turn.index in cited},
        turn_count=len(stretches.turns),
        lost_turns=max(0, state.turn_count - len(stretches.turns)),
        turns=stretches.placed(start, limit),
        reviews=[notice(key, review) for review in sorted(reviews, key=lambda review: review.seq)],
        other_sessions=None if blind or rows is None else rows[:_OTHER_SESSIONS],
        other_session_count=len(others),
    )


def _thresholds(policy: Policy, strikes: float) -> dict[str, float]:
    values, lowered = policy.threshold_values, (Action.WARN, Action.RESTRICT_TOOLS, Action.HUMAN_REVIEW)
    return values | {name.value: tightened(values[name], strikes, policy.strikes) for name in lowered}


def _point(risk: Risk, seqs: list[int]) -> RiskPoint:
    covered = bisect_right(seqs, risk.seq)
    position = covered - 1 if covered else None
    return RiskPoint(
        risk.seq, risk.turn_index, risk.score, risk.frozen_by, risk.outside, risk.action, position
    )


def _newest_remarks(risks: list[Risk], pages: dict[int, Page]) -> Remarks:
    seq = next((risk.seq for risk in reversed(risks) if not (risk.frozen_by or risk.outside)), 0)
    return pages.get(seq, Page()).remarks or Remarks()


def _is_severe(risks: list[Risk], policy: Policy) -> bool:
    """Text that a provider would not read counts too, although no verdict could give it a category."""
    severe = {name for name, category in policy.categories.items() if category.severity == "severe"}
    refused = (Cause.CONTENT_FILTER, Cause.REFUSAL)
    return any(risk.harm_category in severe or risk.frozen_by in refused for risk in risks)
