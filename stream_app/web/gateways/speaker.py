"""Whose conversation a gateway's request is."""

from dataclasses import dataclass
from hashlib import blake2b
from typing import Annotated, Any, Literal

import orjson
from fastapi import Depends, Header

from stream_app.intake.records import read_document
from stream_app.model import limits
from stream_app.model.events import Event, Rejection, SessionKey
from stream_app.web.auth import Caller
from stream_app.web.bodies import refused
from stream_app.web.errors import RequestError
from stream_app.web.service import KeyedGateway

_OWNER_BYTES = 8
_SESSION_CHARS = limits.ID_CHARS - 2 * _OWNER_BYTES - 1


@dataclass(frozen=True)
class Speaker:
    key: SessionKey
    actor_id: str | None
    team: str | None

    def event(self, **fields: Any) -> Event:
        event = read_document({**self.key._asdict(), "actor_id": self.actor_id, **fields})
        if isinstance(event, Rejection):
            raise refused(event)
        return event


@dataclass(frozen=True)
class Relay:
    """The gateway that is calling."""

    caller: Caller
    trusts_session_ids: bool

    def speaker(
        self, session: str, end_user: str | None, api_key: str | None = None, team: str | None = None
    ) -> Speaker:
        """The client chooses `session` and `end_user`. The gateway itself vouches for the rest."""
        most = limits.ID_CHARS if self.trusts_session_ids else _SESSION_CHARS
        if len(session) > most:
            raise RequestError(422, "invalid", f"session id: longer than {most} characters")
        if not self.trusts_session_ids:
            # Two users who both call their chat "1" must not share a transcript, or each other's hold.
            owner = orjson.dumps((self.caller.name, api_key, end_user or None))
            session += f"@{blake2b(owner, digest_size=_OWNER_BYTES).hexdigest()}"
        return Speaker(SessionKey(self.caller.tenant or team, session), end_user, team)


async def _relay(
    caller: KeyedGateway,
    turnwatch_session_ids: Annotated[
        Literal["scoped", "trusted"], Header(description="Trusted ids name sessions as they are.")
    ] = "scoped",
) -> Relay:
    return Relay(caller, turnwatch_session_ids == "trusted")


CallingRelay = Annotated[Relay, Depends(_relay)]


def no_session(remedy: str) -> RequestError:
    """A made-up id would clean the session on every turn, and a shared one would mix users."""
    return RequestError(422, "no_session", f"it has no session id. Send {remedy}, the same on every turn")
