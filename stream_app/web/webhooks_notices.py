"""Which webhooks an action gives rise to. Actions hold no conversation text, so neither do these."""

from collections import OrderedDict
from datetime import datetime
from hashlib import blake2b
from typing import Any, NamedTuple

import orjson

from stream_app.model.actions import Reason
from stream_app.model.outbound import SCHEMA_VERSION
from stream_app.model.reviews import ReviewStatus
from stream_app.model.rulings import Ruled

# Failures closer together than this are one outage. It is twice the longest wait between a session's retries.
OUTAGE_GAP_S = 600
_REMEMBERED_OUTAGES = 16
_REMEMBERED_REVIEWS = 10_000
_ANNOUNCED_FIELDS = ("status", "queue", "priority", "approvals", "approvals_needed", "overdue")
_AFTER_CLOSING = (ReviewStatus.USED, ReviewStatus.EXPIRED)
_REVIEWS, _FLAGGED, _UNAVAILABLE = b'"reviews":[{', b'"flagged":true', orjson.dumps(Reason.JUDGE_UNAVAILABLE)

Json = dict[str, Any]


class Webhook(NamedTuple):
    id: str
    type: str
    body: bytes


class _Announced(NamedTuple):
    decided_at: datetime
    seq: int
    review: Json


def may_give_notice(action: bytes) -> bool:
    """Few actions do, and this spares the rest from being parsed."""
    return _REVIEWS in action or _FLAGGED in action or _UNAVAILABLE in action


class Notices:
    """`of` changes nothing. Call `delivered` afterwards, so that an interrupted action is not lost."""

    def __init__(self, deployment: str) -> None:
        self._deployment = deployment
        self._reviews: OrderedDict[str, _Announced] = OrderedDict()
        # The first and last second of each. Partitions are not read in step, so the latest is not enough.
        self.outages: list[list[int]] = []

    def resume(self, outages: list[list[int]]) -> None:
        """Forgets the reviews: another replica may have announced changes to them meanwhile."""
        self.outages = outages
        self._reviews.clear()

    def of(self, action: Json) -> list[Webhook]:
        decision = action["event_id"], action["decided_at"]
        session = {
            name: action[name] for name in ("tenant", "session_id", "seq", "action", "reasons", "shadow")
        }
        found = [
            self._webhook(kind, action, (*decision, review["id"]), session | {"review": review})
            for review in action["reviews"]
            if (kind := self._review_event(action, review))
        ]
        ruling = action["ruling"]
        if ruling and ruling["flagged"] and ruling["decision"] == Ruled.BLOCK:
            shown = {name: ruling[name] for name in ("call_id", "reasons", "tier", "tool_score", "factors")}
            data = session | {"ruling": shown, "escalation_path": action["escalation_path"]}
            found.append(self._webhook("alert.tool_blocked", action, decision, data))
        if (at_s := _judge_failed_at(action)) and not self._outage_near(at_s):
            # Not by the action: after a crash, another partition's may come first.
            source = ("outage", at_s // OUTAGE_GAP_S)
            found.append(
                self._webhook("alert.judge_unavailable", action, source, {"reasons": _reasons(action)})
            )
        return found

    def delivered(self, action: Json) -> None:
        for review in action["reviews"]:
            if not self._is_repeat(action, review):
                self._reviews[review["id"]] = _Announced(_decided_at(action), action["seq"], review)
                self._reviews.move_to_end(review["id"])
        while len(self._reviews) > _REMEMBERED_REVIEWS:
            self._reviews.popitem(last=False)
        if at_s := _judge_failed_at(action):
            if outage := self._outage_near(at_s):
                outage[:] = min(outage[0], at_s), max(outage[1], at_s)
            else:
                self.outages = [*self.outages, [at_s, at_s]][-_REMEMBERED_OUTAGES:]

    def _review_event(self, action: Json, review: Json) -> str | None:
        if self._is_repeat(action, review) or review["status"] in _AFTER_CLOSING:
            return None
        announced = self._reviews.get(review["id"])
        # A session that expired can come back, and use a review's id again.
        before = (
            announced.review if announced and announced.review["opened_at"] == review["opened_at"] else None
        )
        if review["status"] != ReviewStatus.OPEN:
            return None if before and before["status"] == review["status"] else "review.closed"
        if before is None and datetime.fromisoformat(review["opened_at"]) == _decided_at(action):
            return "review.opened"
        if review["overdue"] and not (before and before["overdue"]):
            return "review.overdue"
        # A notice cannot show that arguments were changed a second time, so any change then counts.
        if (
            before
            and not review["modified"]
            and all(before[name] == review[name] for name in _ANNOUNCED_FIELDS)
        ):
            return None
        return "review.updated"

    def _is_repeat(self, action: Json, review: Json) -> bool:
        announced = self._reviews.get(review["id"])
        return bool(
            announced and action["seq"] <= announced.seq and _decided_at(action) <= announced.decided_at
        )

    def _outage_near(self, at_s: int) -> list[int] | None:
        near = (each for each in self.outages if each[0] - OUTAGE_GAP_S <= at_s <= each[1] + OUTAGE_GAP_S)
        return next(near, None)

    def _webhook(self, kind: str, action: Json, source: tuple[object, ...], data: Json) -> Webhook:
        digest = blake2b(orjson.dumps((self._deployment, *source)), digest_size=16).hexdigest()
        body = {
            "type": kind,
            "timestamp": action["decided_at"],
            "schema_version": SCHEMA_VERSION,
            "data": data,
        }
        return Webhook(f"msg_{digest}", kind, orjson.dumps(body))


def _decided_at(action: Json) -> datetime:
    return datetime.fromisoformat(action["decided_at"])


def _reasons(action: Json) -> list[str]:
    """Those that say why the judge failed are the ruling's, if it needed the judge, or else the session's."""
    decided = action["shadow"] or action
    ruled: list[str] = decided["ruling"]["reasons"] if decided["ruling"] else []
    return ruled if Reason.JUDGE_UNAVAILABLE in ruled else decided["reasons"]


def _judge_failed_at(action: Json) -> int | None:
    return int(_decided_at(action).timestamp()) if Reason.JUDGE_UNAVAILABLE in _reasons(action) else None
