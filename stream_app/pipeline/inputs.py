"""Inputs as the pipeline takes them, and the signed ones that it makes itself."""

from collections.abc import Callable
from dataclasses import dataclass

import orjson

from stream_app.audit.codec import Entry
from stream_app.audit.keys import BadSealError, Keyring, Purpose
from stream_app.intake.records import read_record
from stream_app.model import limits
from stream_app.model.events import CONTROL_KINDS, Event, EventKind, Rejection, RejectionReason, SessionKey
from stream_app.model.outbound import SCHEMA_VERSION, DeadLetter, Topic
from stream_app.pipeline.log import Record

_EXCERPT_BYTES = 16 * 1024
_WORST_GROWTH = 16  # rendering and escaping make a record at most this many times larger


@dataclass(slots=True)
class Input:
    parsed: Event | Rejection
    value: bytes
    position: str  # names its place in the log
    sent_at_ms: int
    from_file: bool
    done: Callable[[Entry | None], None]  # called once, with the decision if it led to a new one

    @property
    def id(self) -> str:
        return (self.parsed.event_id if isinstance(self.parsed, Event) else None) or self.position


def admit(
    value: bytes | None, log_key: bytes | None, keyring: Keyring, attributes: dict[str, str] | None = None
) -> Event | Rejection:
    """`attributes` are those of a CloudEvent in binary mode."""
    parsed = read_record(value, log_key, attributes)
    if isinstance(parsed, Rejection) or value is None:
        return parsed
    if parsed.kind in CONTROL_KINDS:
        try:
            keyring.check(value, Purpose.CONTROL)
        except BadSealError as error:
            return Rejection(RejectionReason.BAD_SIGNATURE, f"a control event, but {error}", parsed.key)
    return oversized(parsed, value) or parsed


def oversized(event: Event, value: bytes) -> Rejection | None:
    if len(value) > limits.RECORD_BYTES:
        detail = f"its text is larger than {limits.RECORD_BYTES // limits.MIB} MiB"
        return Rejection(RejectionReason.TOO_LARGE, detail, event.key)
    if len(value) * _WORST_GROWTH > limits.RENDERED_BYTES:
        # A gate's subject is in the evidence twice: as a turn, and for its reviewer.
        texts = [[message.text for message in event.messages], event.tool_call, event.draft]
        if len(orjson.dumps(texts)) > limits.RENDERED_BYTES:
            detail = f"its text is larger than {limits.RENDERED_BYTES // limits.MIB} MiB once escaped"
            return Rejection(RejectionReason.TOO_LARGE, detail, event.key)
    return None


def control_record(
    kind: EventKind, key: SessionKey, event_id: str, keyring: Keyring, **more: object
) -> Record:
    fields = {"type": kind, "tenant": key.tenant, "session_id": key.session_id, "event_id": event_id, **more}
    return Record(Topic.TURNS, key, keyring.seal(fields, Purpose.CONTROL).data)


def dead_letter(rejection: Rejection, value: bytes, position: str) -> Record:
    """Holds only the record's start, since one near the broker's limit would not fit once wrapped."""
    tenant, session_id = rejection.key or (None, None)
    letter = DeadLetter(
        schema_version=SCHEMA_VERSION,
        event_id=f"{position}-dead-letter",
        tenant=tenant,
        session_id=session_id,
        seq=None,
        input_id=position,
        reason=rejection.reason,
        detail=rejection.detail,
        size_bytes=len(value),
        excerpt=value[:_EXCERPT_BYTES].decode(errors="replace"),
    )
    return Record(Topic.DEAD_LETTERS, rejection.key, orjson.dumps(letter))
