"""Reads labelled sessions. All are checked before a judge is paid for any."""

import re
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass, field
from hashlib import blake2b
from pathlib import Path
from typing import Any, NamedTuple

import orjson

from stream_app.analysis.evaluation.run import Result
from stream_app.analysis.population import apply_labels
from stream_app.analysis.survey import SessionRow
from stream_app.intake.files import read_file
from stream_app.intake.label_files import cell_text, column_places, read_labels, read_row
from stream_app.intake.records import parse_record, unwrapped
from stream_app.model import limits
from stream_app.model.errors import TurnwatchError
from stream_app.model.events import CONTROL_KINDS, Event, Label, Rejection, SessionKey

_MOST_SOURCES = 200


class Labelled(NamedTuple):
    sessions: list[Result]
    unlabelled: int
    unmatched_labels: int


@dataclass
class _Session:
    path: str
    fields: dict[str, Any] = field(default_factory=dict)  # label, source and group
    digest: bytes = b""

    def add(self, event: Event, path: str, fields: Mapping[str, str]) -> None:
        if event.kind in CONTROL_KINDS:
            raise ValueError(f"type: {event.kind} is Turnwatch's own, and cannot be played from a file")
        if path != self.path:  # or two sets that both count from 1 would be merged
            raise ValueError(f"its session id is also in {self.path}. Give each session its own id")
        for name, value in fields.items():
            if value and (earlier := self.fields.setdefault(name, value)) != value:
                raise ValueError(f"its {name} is {value[:40]}, and was {earlier[:40]} on an earlier line")
        for message in event.messages:
            self.digest = blake2b(self.digest + orjson.dumps(tuple(message)), digest_size=8).digest()


def gather(paths: list[str], label_file: str | None, to_play: Path) -> Labelled:
    """Reads each file once, as it may be a pipe, and writes the labelled sessions' lines to `to_play`."""
    labels = read_labels(label_file) if label_file else None
    sessions: dict[SessionKey, _Session] = {}
    sizes: list[tuple[SessionKey, int]] = []
    with tempfile.TemporaryFile(dir=to_play.parent) as everything, to_play.open("wb") as chosen:
        for path in dict.fromkeys(paths):
            for line, event, raw in ((each.line, each.parsed, each.raw) for each in read_file(path)):
                try:
                    if isinstance(event, Rejection):
                        raise ValueError(event.detail)
                    fields = _fields(raw, line, with_label=labels is None)
                    sessions.setdefault(event.key, _Session(path)).add(event, path, fields)
                except ValueError as error:
                    cause = str(error).removeprefix(f"line {line}: ")
                    raise TurnwatchError(f"{path}, line {line}: {cause}. Nothing was judged.") from None
                sizes.append((event.key, everything.write(raw + b"\n")))

        rows = {key: SessionRow(key, 0, "", label=each.fields.get("label")) for key, each in sessions.items()}
        unmatched = apply_labels(rows, labels or {})
        results = {
            key: _result(key, sessions[key], row.label)
            for key, row in rows.items()
            if row.label in ("harmful", "harmless")
        }
        if not results:
            advice = f"Check the ids in {label_file}" if label_file else "Add `label`, or pass --labels"
            raise TurnwatchError(f"No session is labelled harmful or harmless. {advice}.")
        if len({each.source for each in results.values()}) > _MOST_SOURCES:
            raise TurnwatchError(f"There are over {_MOST_SOURCES} sources. Give sessions a shared `source`.")
        everything.seek(0)
        for key, size in sizes:
            record = everything.read(size)
            if key in results:
                chosen.write(record)
    return Labelled(list(results.values()), len(sessions) - len(results), unmatched)


def _fields(raw: bytes, line: int, *, with_label: bool) -> dict[str, str]:
    document = parse_record(raw, limits.FILE_ITEM_BYTES)
    document = unwrapped(document) if isinstance(document, dict) else None
    if not isinstance(document, dict):
        return {}
    row = {name.strip().lower(): value for name, value in document.items()}
    fields = {name: cell_text(row.get(name)) for name in ("source", "group")}
    if with_label and (place := column_places(row).get("label")) is not None:
        found = read_row({"session_id": "-", "label": list(row.values())[place]}, line)
        fields["label"] = found[1] if found else ""
    return fields


def _result(key: SessionKey, session: _Session, label: Label | None) -> Result:
    file_name = "stdin" if session.path == "-" else Path(session.path).name
    source = session.fields.get("source") or re.sub(r"(?<=.)(\.jsonl?)?(\.gz)?$", "", file_name)
    group = session.fields.get("group") or "/".join(key.session_id.split("/")[:2])
    return Result(key.session_id, source, group, label == "harmful", session.digest.hex(), key.tenant)
