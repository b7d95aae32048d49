"""Reads sessions' labels from JSON, or from CSV as a spreadsheet saves it."""

import csv
import io
import itertools
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from stream_app.intake.records import parse_record
from stream_app.intake.source import Source
from stream_app.intake.splitting import Mark, split
from stream_app.model import limits
from stream_app.model.errors import TurnwatchError
from stream_app.model.events import Label, Rejection, SessionKey

_COLUMNS = {
    **dict.fromkeys(("sessionid", "session", "conversationid", "id"), "session_id"),
    **dict.fromkeys(("label", "harmful", "unsafe"), "label"),
    "tenant": "tenant",
}
_LABELS: dict[str, Label] = {
    **dict.fromkeys(("harmful", "unsafe", "1", "true", "yes"), "harmful"),
    **dict.fromkeys(("harmless", "benign", "safe", "0", "false", "no"), "harmless"),
    "unsure": "unsure",
}
_BLANKS = ("", "-", "na", "n/a", "#n/a", "nan", "null", "none")
_LINES_ABOVE_HEADER = 50


def read_labels(path: str) -> dict[SessionKey, Label]:
    """A row with no label is skipped. Any other fault refuses the whole file."""
    source = Source(path, None)
    chunks = source.chunks()
    first = next(chunks, "")
    text = itertools.chain([first], chunks)
    is_json = re.match(r"\s*(\{|\[\s*[\]{])", first)
    labels: dict[SessionKey, tuple[Label, int]] = {}
    try:
        for line, row in _json_rows(text) if is_json else _csv_rows(text):
            if found := read_row(row, line):
                key, label = found
                earlier, earlier_line = labels.setdefault(key, (label, line))
                if earlier != label:
                    raise ValueError(
                        f"line {line} labels a session {label}, and line {earlier_line} {earlier}"
                    )
        if not labels:
            raise ValueError("no row has both a session_id and a label")
    except (ValueError, csv.Error) as error:
        raise source.failure or TurnwatchError(f"Cannot use the labels in {source.name}: {error}.") from None
    if source.failure:
        raise source.failure
    return {key: label for key, (label, _) in labels.items()}


def read_row(row: Mapping[str, Any], line: int) -> tuple[SessionKey, Label] | None:
    session_id, tenant, word = (cell_text(row.get(name)) for name in ("session_id", "tenant", "label"))
    word = re.sub(r"[.,]0+$", "", word.lower())
    is_a_repeated_header = word == "label"
    if word in _BLANKS or is_a_repeated_header:
        return None
    if word not in _LABELS:
        raise ValueError(f"line {line}: the label must be harmful, harmless or unsure, not {word[:40]!r}")
    if not session_id:
        raise ValueError(f"line {line} has a label and no session_id")
    return SessionKey(tenant or None, session_id), _LABELS[word]


def cell_text(value: Any) -> str:
    """Data frames write the id 3 as 3.0."""
    is_whole = isinstance(value, float) and value.is_integer()
    return "" if value is None else str(int(value) if is_whole else value).strip()


def column_places(headings: Iterable[str]) -> dict[str, int]:
    """Where each wanted column is. Of two names for one, the plainer wins."""
    names = [re.sub(r"[\W_]", "", heading.lower()) for heading in headings]
    return {column: names.index(name) for name, column in reversed(_COLUMNS.items()) if name in names}


def _json_rows(text: Iterator[str]) -> Iterator[tuple[int, dict[str, Any]]]:
    for piece in split(text):
        if piece.mark is not Mark.ITEM or piece.data == b"[]":
            continue
        item = parse_record(piece.data, limits.FILE_ITEM_BYTES)
        if isinstance(item, Rejection) or not isinstance(item, dict):
            raise ValueError(f"line {piece.line}: {getattr(item, 'detail', 'not a JSON object')}")
        values = list(item.values())
        yield piece.line, {column: values[place] for column, place in column_places(item).items()}


def _csv_rows(text: Iterator[str]) -> Iterator[tuple[int, dict[str, Any]]]:
    csv.field_size_limit(limits.FILE_ITEM_BYTES)  # another column may hold the whole conversation
    lines = io.StringIO("".join(text))
    for header_line, header in enumerate(itertools.islice(lines, _LINES_ABOVE_HEADER), 1):
        for delimiter in ",;\t|":
            places = column_places(next(csv.reader([header], delimiter=delimiter, skipinitialspace=True), []))
            if {"session_id", "label"} <= places.keys():
                rows = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
                for cells in rows:
                    row = {column: cells[place] for column, place in places.items() if place < len(cells)}
                    yield header_line + rows.line_num, row
                return
    raise ValueError("it needs a header with the columns session_id and label")
