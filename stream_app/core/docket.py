"""A session's live reviews while one decision is being made, and what that decision did to them."""

from dataclasses import replace
from typing import Any

from stream_app.core.shadow import in_shadow
from stream_app.model.actions import Reason
from stream_app.model.policy import Policy
from stream_app.model.reviews import GATE_KINDS, Priority, Review, ReviewKind, ReviewStatus
from stream_app.model.state import SessionState


class Docket:
    def __init__(self, state: SessionState, policy: Policy, now_ms: int) -> None:
        self.seq, self.policy, self.now_ms = state.seq + 1, policy, now_ms
        self.shadow = in_shadow(state, policy)
        self.live = {review.seq: review for review in state.reviews}
        self.changed: dict[int, Review] = {}

    @property
    def session_review(self) -> Review | None:
        return next((review for review in self.live.values() if review.kind is ReviewKind.SESSION), None)

    @property
    def gate_reviews(self) -> list[Review]:
        return [review for review in self.live.values() if review.kind in GATE_KINDS]

    @property
    def is_full(self) -> bool:
        return len(self.gate_reviews) >= self.policy.reviews.open_per_session

    def open(
        self, kind: ReviewKind, queue: str, priority: Priority, reasons: tuple[Reason, ...], **details: Any
    ) -> Review:
        deadline_ms = self.deadline_ms(queue, priority)
        opened = Review(
            self.seq, kind, ReviewStatus.OPEN, queue, priority, self.now_ms, deadline_ms, reasons, self.seq
        )
        return self.update(opened, **details)

    def update(self, review: Review, **changes: Any) -> Review:
        review = self.changed[review.seq] = replace(review, **changes)
        if review.is_live:
            self.live[review.seq] = review
        else:
            self.live.pop(review.seq, None)
        return review

    def close(self, review: Review, status: ReviewStatus, **changes: Any) -> Review:
        return self.update(review, status=status, claim=None, **changes)

    def deadline_ms(self, queue: str, priority: Priority) -> int:
        # A later policy may have dropped the queue that a review is in.
        times = self.policy.queues.get(queue) or self.policy.queues[self.policy.reviews.queue]
        urgent_s = times.urgent_deadline_s if priority is Priority.URGENT else None
        return self.now_ms + int(1000 * (urgent_s or times.deadline_s))

    def pass_deadlines(self, until_ms: int) -> None:
        """No timeout ever approves or releases."""
        for review in list(self.live.values()):
            if review.due_at_ms is None or review.due_at_ms > until_ms:
                continue
            queue = self.policy.queues.get(review.queue)
            if review.is_usable:
                self.close(review, ReviewStatus.EXPIRED)
            elif queue and queue.next:
                deadline_ms = self.deadline_ms(queue.next, review.priority)
                self.update(review, queue=queue.next, deadline_ms=deadline_ms, claim=None)
            elif review.kind is ReviewKind.SESSION:
                self.update(review, overdue=True)
            else:
                self.close(review, ReviewStatus.TIMED_OUT)

    def void_all_but_session_review(self, *, spare_gates: bool) -> None:
        for review in list(self.live.values()):
            if review.kind is not ReviewKind.SESSION and not (spare_gates and review.kind in GATE_KINDS):
                self.close(review, ReviewStatus.VOID)
