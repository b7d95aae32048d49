"""How long a session is kept, and what each decision changes in the store."""

from dataclasses import dataclass

import orjson

from stream_app.audit.codec import Entry
from stream_app.core.recall import notes_of
from stream_app.model.events import EventKind
from stream_app.model.settings import DAY_S, Settings
from stream_app.model.state import SessionState
from stream_app.pipeline.queue import filings
from stream_app.store.formats import Control, write_page
from stream_app.store.port import Change, StrikeChange

# A restore meets a session's old records before the newer ones that keep it alive.
_RESTORE_GRACE_MS = 3_600_000


@dataclass(frozen=True)
class Retention:
    session_ms: int
    text_ms: int

    @classmethod
    def of(cls, settings: Settings) -> "Retention":
        return cls(
            *(max(1, int(days * DAY_S * 1000)) for days in (settings.session_days, settings.text_days))
        )

    def text_left_ms(self, state: SessionState, now_ms: int) -> int | None:
        """None while a reviewer or a retry still has to read the session. Can be negative."""
        if state.wait or any(review.is_open or review.is_usable for review in state.reviews):
            return None
        return state.updated_at_ms + self.text_ms - now_ms

    def change(self, entry: Entry, now_ms: int, announcement: bytes = b"") -> Change:
        record, decision = entry.record, entry.record.decision
        state, begins = decision.state, record.previous is None
        keep_ms, keep_text_ms = None, self.text_left_ms(state, now_ms)
        if not (state.hold or state.wait or state.reviews):
            left_ms = state.updated_at_ms + self.session_ms - now_ms
            keep_ms = max(left_ms, min(self.session_ms, _RESTORE_GRACE_MS))
        return Change(
            key=record.key,
            seq=record.seq,
            control=orjson.dumps(Control(state, entry.audit.mac)),
            notes=notes_of(decision),
            text=write_page(entry.evidence) if entry.evidence else b"",
            drop_text=begins or decision.facts.kind is EventKind.ERASE,
            drop_notes=begins,
            keep_ms=keep_ms,
            keep_text_ms=None if keep_text_ms is None else max(keep_text_ms, 1),
            retry_at_ms=state.wait.retry_at_ms if state.wait else None,
            deadline_ms=state.next_deadline_ms,
            filings=filings(record.key, state),
            actor_id=state.actor_id,
            announcement=announcement,
            strike=self._strike_change(state, now_ms),
        )

    def _strike_change(self, state: SessionState, now_ms: int) -> StrikeChange | None:
        strike = state.strike
        if strike is None or strike.actor_id is None or strike.seq != state.seq:
            return None
        keep_ms = max(1, state.updated_at_ms + self.session_ms - now_ms)
        return StrikeChange(strike.actor_id, strike.at_ms, strike.shadow, keep_ms)
