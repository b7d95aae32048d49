"""Records what a session turned out to be."""

import uuid

from stream_app.audit.keys import Keyring
from stream_app.model.events import EventKind, Hindsight, SessionKey
from stream_app.pipeline.hub import Hub
from stream_app.pipeline.inputs import control_record


async def record_label(
    hub: Hub, keyring: Keyring, key: SessionKey, hindsight: Hindsight, wait_s: float
) -> tuple[str, bool]:
    """The input's id, and whether it was decided in time. One that was not stays queued."""
    event_id = f"label-{uuid.uuid4().hex}"
    value = control_record(EventKind.LABEL, key, event_id, keyring, **vars(hindsight)).value
    return event_id, await hub.decide(key, event_id, value, wait_s) is not None
