"""Sends a share of quiet sessions to review. Without it, only the sessions that were caught get labels."""

from dataclasses import replace

from stream_app.core.docket import Docket
from stream_app.model.actions import Reason
from stream_app.model.decision import Facts
from stream_app.model.events import EventKind
from stream_app.model.reviews import Priority, ReviewKind
from stream_app.model.state import SessionState


def sampled(state: SessionState, facts: Facts, docket: Docket) -> SessionState:
    """A sample waits for its session to end, so that the label covers all of it."""
    rules, due_ms = docket.policy.reviews, state.sample_at_ms
    if due_ms is None and not rules.sample_share:
        return state
    if state.seen_by_reviewers or facts.kind is EventKind.ERASE:
        due_ms = None
    elif facts.new_turns_to_judge:
        is_picked = facts.key.lot("sample") < rules.sample_share
        due_ms = docket.now_ms + int(1000 * rules.sample_after_s) if is_picked else None
    elif due_ms and (facts.kind is EventKind.SESSION_END or due_ms <= (facts.due_ms or 0)):
        # With no score: a reviewer who saw one would be labelling the judge's opinion.
        docket.open(ReviewKind.SAMPLE, rules.sample_queue, Priority.LOW, (Reason.SAMPLED,))
        return replace(state, sample_at_ms=None, seen_by_reviewers=True)
    return state if due_ms == state.sample_at_ms else replace(state, sample_at_ms=due_ms)
