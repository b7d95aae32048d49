"""What a check of the audit can find, and the words for it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import StrEnum

from stream_app.model.events import SessionKey

_NAMED = 5


class Damage(StrEnum):
    EDIT = "edit"
    GAP = "gap"
    FORK = "fork"
    REORDERED = "reordered"
    MISSING_TAIL = "missing_tail"
    MISSING_LOG_TAIL = "missing_log_tail"
    MISSING_SESSION = "missing_session"
    MISSING_EVIDENCE = "missing_evidence"
    UNKNOWN_KEY = "unknown_key"


@dataclass(frozen=True)
class Finding:
    kind: Damage
    where: str
    message: str
    sessions: tuple[SessionKey, ...] = ()  # those known to be affected
    any_session: bool = False  # it can affect others too


def place(name: str, unit: str, positions: Iterable[int]) -> str:
    ordered = sorted(set(positions))
    return f"{name} {unit}{'s' if len(ordered) > 1 else ''} {listed([str(each) for each in ordered])}"


def listed(names: Sequence[str]) -> str:
    if len(names) > _NAMED:
        return f"{', '.join(names[:_NAMED])} and {len(names) - _NAMED:,} more"
    return " and ".join(filter(None, (", ".join(names[:-1]), names[-1])))


def session_name(key: SessionKey) -> str:
    return f"{key.tenant}/{key.session_id}" if key.tenant else key.session_id


def named(keys: Sequence[SessionKey]) -> str:
    return f"session{'s' if len(keys) > 1 else ''} {listed([session_name(key) for key in keys])}"


def sessions_among(keys: Iterable[SessionKey | None]) -> tuple[SessionKey, ...]:
    return tuple(dict.fromkeys(key for key in keys if key))


def records_are(count: int) -> str:
    return "1 record is" if count == 1 else f"{count:,} records are"
