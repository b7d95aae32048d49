"""A review as each kind of caller sees it."""

import json
from contextlib import suppress
from datetime import datetime
from typing import Any

from pydantic import BaseModel, Field

from stream_app.analysis.briefing import Briefing, brief
from stream_app.core.project import contributing_turns, notice
from stream_app.core.registry import listing
from stream_app.core.shadow import in_shadow
from stream_app.intake.json_text import load_json
from stream_app.model.actions import Reason
from stream_app.model.checks import Factors
from stream_app.model.clock import as_datetime, now_ms
from stream_app.model.decision import CallFacts
from stream_app.model.events import Label, SessionKey, Verb
from stream_app.model.outbound import ContributingTurn
from stream_app.model.policy import Policy
from stream_app.model.reviews import GATE_KINDS, Priority, Review, ReviewKind, ReviewStatus
from stream_app.model.state import SessionState
from stream_app.model.subjects import Case, Comment, Reasoning, ToolCall
from stream_app.model.verdict import Remarks
from stream_app.store.formats import Page
from stream_app.web.stretches import PlacedTurn, Stretches

_GRANTED = (ReviewStatus.APPROVED, ReviewStatus.CORRECTED, ReviewStatus.USED)


class ReviewView(BaseModel):
    """A gateway gets the fields up to `answer`, and a list has none that hold conversation text."""

    id: str
    tenant: str | None
    session_id: str
    kind: ReviewKind
    status: ReviewStatus
    queue: str
    priority: Priority
    opened_at: datetime
    deadline: datetime
    overdue: bool
    call_id: str | None
    tool: str | None
    approvals: int
    approvals_needed: int
    modified: bool
    arguments: Any = Field(None, description="For a gateway, only once they are approved.")
    answer: str | None = Field(None, description="For a gateway, only once it is approved or corrected.")

    seen_seq: int | None = Field(None, description="Send it back with your decision.")
    changed_seq: int | None = Field(None, description="When its risk last rose, or its text changed.")
    shadow: bool | None = None
    summary: str | None = None
    policy_clauses: list[str] | None = None
    reasons: tuple[Reason, ...] | None = None
    score: float | None = None
    threshold: float | None = None
    harm_category: str | None = None
    factors: Factors | None = None
    correlation_id: str | None = None
    claimed_by: str | None = None
    claimed_until: datetime | None = None
    reviewers: tuple[str, ...] | None = None
    label: Label | None = None
    decisions: tuple[Verb, ...] | None = None

    justification: str | None = None
    impact_summary: str | None = None
    resources: str | None = None
    query: str | None = None
    context: str | None = None
    evidence: list[ContributingTurn] | None = None
    comments: list[Comment] | None = None
    arguments_text: str | None = Field(None, description="Exactly, for a client that would round numbers.")
    turn_count: int | None = None
    turns: list[PlacedTurn] | None = Field(None, description="The newest. `/v1/timeline` has the others.")


def outcome_view(key: SessionKey, review: Review, page: Page | None) -> ReviewView:
    granted = page.case if page and review.status in _GRANTED else None
    return ReviewView(**_outcome(key, review), **_subject(granted))


def summary_view(
    key: SessionKey, review: Review, state: SessionState, policy: Policy, **text: Any
) -> ReviewView:
    claim = review.claim if review.claim and review.claim.until_ms > now_ms() else None
    return ReviewView(
        **_outcome(key, review),
        **_brief(review, state, policy)._asdict(),
        seen_seq=state.seq,
        changed_seq=review.changed_seq,
        shadow=in_shadow(state, policy),
        reasons=review.reasons,
        score=review.score,
        threshold=review.threshold,
        harm_category=review.harm_category,
        factors=review.factors,
        correlation_id=review.correlation_id,
        claimed_by=claim.reviewer if claim else None,
        claimed_until=as_datetime(claim.until_ms) if claim else None,
        reviewers=review.reviewers,
        label=review.label,
        decisions=review.verbs,
        **text,
    )


def full_view(
    key: SessionKey, review: Review, state: SessionState, pages: dict[int, Page], policy: Policy, turns: int
) -> ReviewView:
    page = pages.get(review.changed_seq)
    case = page.case if page and review.kind in GATE_KINDS else None
    comments = (each.case.comment for each in pages.values() if each.case)
    stretches = Stretches(pages)
    text: dict[str, Any] = {
        "comments": [comment for comment in comments if comment and comment.review_seq == review.seq],
        "turns": stretches.placed(None, turns),
        "turn_count": len(stretches.turns),
        **_subject(case),
    }
    if case:
        reasoning = case.reasoning or Reasoning()
        text["justification"] = reasoning.justification or _brief(review, state, policy).summary
        if call := case.tool_call:
            impact = reasoning.impact_summary or _plain_impact(call, policy)
            text |= {"impact_summary": impact, "resources": call.resources, "context": call.context}
            text["arguments_text"] = call.arguments
        if case.draft:
            text |= {"query": case.draft.query, "context": case.draft.context}
    elif review.kind is ReviewKind.SESSION:
        text |= _findings(review, pages)
    return summary_view(key, review, state, policy, **text)


def _brief(review: Review, state: SessionState, policy: Policy) -> Briefing:
    return brief(review, policy, shadow=in_shadow(state, policy))


def _outcome(key: SessionKey, review: Review) -> dict[str, Any]:
    return vars(notice(key, review)) | key._asdict() | {"tool": review.tool}


def _subject(case: Case | None) -> dict[str, Any]:
    if case and case.tool_call:
        text = case.tool_call.arguments
        # Text that would not survive being parsed, such as NaN or a repeated key, is shown as text.
        with suppress(ValueError):
            if json.dumps(value := load_json(text.encode()), ensure_ascii=False, allow_nan=False) == text:
                return {"arguments": text if isinstance(value, str) else value}
        return {"arguments": text}
    return {"answer": case.draft.answer} if case and case.draft else {}


def _plain_impact(call: ToolCall, policy: Policy) -> str:
    description = listing(CallFacts(call.tool, ""), policy).description
    return f"Approving runs {call.tool} once, with these arguments. {description or ''}".strip()


def _findings(review: Review, pages: dict[int, Page]) -> dict[str, Any]:
    remarks = pages.get(review.verdict_seq or 0, Page()).remarks or Remarks()
    return {
        "evidence": list(contributing_turns(review.citations, remarks)),
        "justification": remarks.escalation_reason or remarks.notes or None,
    }
