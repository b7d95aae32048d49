"""What the analysts' commands share: the decisions that their options select, and their files."""

import math
import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from stream_app.analysis.population import LabelCounts
from stream_app.analysis.reading import EVERYTHING, AuditReader, Scope
from stream_app.cli.audit_source import keyring_for, recorded_in
from stream_app.cli.durations import duration_s
from stream_app.cli.source import source_folder
from stream_app.cli.terminal import complain, counted
from stream_app.model.clock import now_ms
from stream_app.model.errors import TurnwatchError
from stream_app.model.settings import Settings


@dataclass(frozen=True)
class Selection:
    source: str
    since: str | None
    until: str | None
    tenant: str | None
    days: float | None
    unverified: bool

    def open(self, settings: Settings) -> AuditReader:
        since_ms = _moment_ms("--since", self.since) if self.since else EVERYTHING.since_ms
        until_ms = _moment_ms("--until", self.until) if self.until else EVERYTHING.until_ms
        if since_ms >= until_ms:
            raise TurnwatchError("--since must be before --until.")
        if self.days is not None and not 0.001 <= self.days < math.inf:
            raise TurnwatchError("--days must be a number from 0.001 up.")
        folder = source_folder(self.source, settings)
        keyring = None if self.unverified else keyring_for(folder, settings)
        scope = Scope(since_ms, until_ms, self.tenant or None, self.days)
        return AuditReader(recorded_in(folder, settings), keyring, scope)


def _moment_ms(option: str, text: str) -> int:
    if age_s := duration_s(text):
        return max(0, now_ms() - 1000 * age_s)
    try:
        moment = datetime.fromisoformat(re.sub(r"z$", "Z", text.strip()))
    except ValueError:
        raise TurnwatchError(f"{option} must be like 2027-01-31, 2027-01-31T14:00, 12h or 7d.") from None
    return max(0, int(1000 * moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()))


def require_decisions(audit: AuditReader) -> None:
    """Or a slip in an option would read as "nothing changes"."""
    if not audit.last_ms:
        raise TurnwatchError("There are no decisions to count. Check the source, the times and the tenant.")


def unmatched_labels(counts: LabelCounts) -> list[str]:
    if not counts.unmatched:
        return []
    return [f"No single session matches {counted(counts.unmatched, 'row')} of the label file."]


def exit_code(audit: AuditReader) -> int:
    if audit.damaged:
        complain(f"Left out {counted(audit.damaged, 'damaged record')}. Run `turnwatch audit verify`.")
    return int(bool(audit.damaged))


@contextmanager
def writing(path: Path, *inputs: Path | str | None) -> Iterator[Path]:
    """Gives a draft, which goes to `path` only if all goes well. A link, device or pipe stays what it is."""
    target = Path(os.path.realpath(path))
    if target.suffix == ".jsonl" or any(each and os.path.realpath(each) == str(target) for each in inputs):
        raise TurnwatchError(f"Writing {path} could replace an input. Choose another name.")
    try:
        if path.exists() and not path.is_char_device() and os.path.samestat(path.stat(), os.fstat(1)):
            raise TurnwatchError(f"{path} is standard output, where the summary goes. Name another file.")
        is_stream = path.exists() and not path.is_file()
        if not is_stream:
            target.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(
            dir=None if is_stream else target.parent, prefix=".turnwatch-"
        ) as folder:
            yield (draft := Path(folder) / "draft")
            if is_stream:
                with draft.open("rb") as written, path.open("wb") as stream:
                    shutil.copyfileobj(written, stream)
            else:
                draft.replace(target)
    except OSError as error:
        raise TurnwatchError(f"Cannot write {path}: {error.strerror or error}.") from error
