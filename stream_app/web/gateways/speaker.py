"""Whose conversation a gateway's request is."""

from dataclasses import dataclass
from hashlib import blake2b
from typing import Any, Self

import orjson

from stream_app.intake.records import read_document
from stream_app.model import limits
from stream_app.model.events import Event, Rejection, SessionKey
from stream_app.web.auth import Caller
from stream_app.web.bodies import refused
from stream_app.web.errors import RequestError

_OWNER_BYTES = 8
_SESSION_CHARS = limits.ID_CHARS - 2 * _OWNER_BYTES - 1


@dataclass(frozen=True)
class Speaker:
    key: SessionKey
    actor_id: str | None
    team: str | None

    @classmethod
    def of(
        cls,
        caller: Caller,
        session: str,
        end_user: str | None,
        api_key: str | None = None,
        team: str | None = None,
    ) -> Self:
        """The client chooses `session` and `end_user`. The gateway itself vouches for the rest."""
        if len(session) > _SESSION_CHARS:
            raise RequestError(422, "invalid", f"session id: longer than {_SESSION_CHARS} characters")
        # Two users who both call their chat "1" must not share a transcript, or each other's hold.
        owner = blake2b(orjson.dumps((caller.name, api_key, end_user or None)), digest_size=_OWNER_BYTES)
        return cls(SessionKey(caller.tenant or team, f"{session}@{owner.hexdigest()}"), end_user, team)

    def event(self, **fields: Any) -> Event:
        event = read_document({**self.key._asdict(), "actor_id": self.actor_id, **fields})
        if isinstance(event, Rejection):
            raise refused(event)
        return event


def no_session(remedy: str) -> RequestError:
    """A made-up id would clean the session on every turn, and a shared one would mix users."""
    return RequestError(422, "no_session", f"it has no session id. Send {remedy}, the same on every turn")
