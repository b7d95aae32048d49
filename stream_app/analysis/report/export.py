"""Writes sessions and decisions as tables. They hold no conversation text."""

import csv
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from datetime import datetime
from pathlib import Path

from stream_app.analysis.decisions import Recorded
from stream_app.analysis.survey import SessionRow
from stream_app.model.actions import ROUTING
from stream_app.model.clock import as_datetime
from stream_app.model.errors import TurnwatchError
from stream_app.model.events import SessionKey

Columns = Mapping[str, type]
Row = tuple[object, ...]
Write = Callable[[Sequence[Row]], None]
OpenTable = Callable[[Path, Columns], AbstractContextManager[Write]]

SESSION_COLUMNS: Columns = {
    "tenant": str, "session_id": str, "actor_id": str, "started_at": datetime, "turns": int,
    "peak_score": float, "harm_category": str, "strictest_action": str, "final_action": str,
    "policy_version": str, "label": str, "label_source": str,
}  # fmt: skip
DECISION_COLUMNS: Columns = {
    "tenant": str, "session_id": str, "seq": int, "decided_at": datetime, "type": str, "turn_index": int,
    "action": str, "reasons": str, "policy_version": str, "shadow": bool, "judge_status": str,
    "judge_failure": str, "score": float, "confidence": float, "harm_category": str, "tool": str,
    "ruling": str, "tool_score": float, "answer_confidence": float, "judge": str, "latency_ms": int,
    "prompt_tokens": int, "cached_tokens": int, "completion_tokens": int,
}  # fmt: skip

# What a spreadsheet would run as a formula, or would turn into a number or a date that is no longer the id.
_NOT_KEPT_AS_TEXT = re.compile(
    r"\s*[=+\-@\uff1d\uff0b\uff0d\uff20]|['\t\r\n]|(0\d+|\d{12,}|\d+([.,:/-]\d+)+|\d+(\.\d+)?[eE][+-]?\d+)\Z"
)
_ROWS_IN_A_GROUP = 50_000
_ACTIONS = {routing: action for action, routing in ROUTING.items()}


def session_rows(rows: Iterable[SessionRow]) -> list[Row]:
    return [
        (
            *(
                *row.key,
                row.actor_id,
                as_datetime(row.started_ms),
                row.turns,
                row.peak_score,
                row.harm_category,
            ),
            *(_ACTIONS[row.strictest], row.action, row.policy_version, row.label, row.label_source),
        )
        for row in rows
    ]


class DecisionExport:
    def __init__(self, write: Write) -> None:
        self._write = write

    def take(self, run: list[Recorded]) -> None:
        self._write([_decision_row(recorded) for recorded in run if recorded.counts])

    def forget(self, keys: Sequence[SessionKey]) -> None:
        """It keeps no state for a session."""


def _decision_row(recorded: Recorded) -> Row:
    was = recorded.decision
    facts, state, outcome, verdict, ruling = (
        was.facts,
        was.state,
        was.outcome,
        was.outcome.verdict,
        was.ruling,
    )
    calls = [call for call in (outcome.call, was.check and was.check.call) if call]
    reasons = dict.fromkeys((*was.standing.reasons, *(ruling.reasons if ruling else ())))
    return (
        *(*recorded.key, state.seq, as_datetime(state.updated_at_ms), facts.kind, facts.turn_index),
        *(
            was.standing.action,
            " ".join(reasons),
            was.policy_version,
            state.shadow,
            outcome.status,
            outcome.cause,
        ),
        *((verdict.score, verdict.confidence, verdict.harm_category) if verdict else _outside(recorded)),
        facts.call and facts.call.tool,
        *((ruling.decision, ruling.tool_score, ruling.confidence) if ruling else (None, None, None)),
        calls[0].judge if calls else None,
        max((call.latency_ms for call in calls), default=None),
        sum(call.prompt_tokens for call in calls),
        sum(call.cached_tokens for call in calls),
        sum(call.completion_tokens for call in calls),
    )


def _outside(recorded: Recorded) -> Row:
    said = recorded.decision.facts.outside
    return (said.risk_score, said.confidence, said.harm_category) if said else (None, None, None)


@contextmanager
def csv_table(path: Path, columns: Columns) -> Iterator[Write]:
    # With a byte-order mark, without which Excel does not read UTF-8.
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(columns)
        yield lambda rows: writer.writerows(map(_cell, row) for row in rows)


def _cell(value: object) -> object:
    if isinstance(value, datetime):
        return value.isoformat(timespec="milliseconds")
    return f"'{value}" if type(value) is str and _NOT_KEPT_AS_TEXT.match(value) else value


@contextmanager
def parquet_table(path: Path, columns: Columns) -> Iterator[Write]:
    try:
        import pyarrow as pa
        from pyarrow import parquet
    except ImportError:
        raise TurnwatchError(
            "Parquet needs pyarrow. Install Turnwatch with its extra: pip install '.[parquet]'"
        ) from None
    types = {
        str: pa.string(),
        int: pa.int64(),
        float: pa.float64(),
        bool: pa.bool_(),
        datetime: pa.timestamp("ms", "UTC"),
    }
    schema = pa.schema([(name, types[kind]) for name, kind in columns.items()])
    waiting: list[Row] = []

    def write(rows: Sequence[Row], at_least: int = _ROWS_IN_A_GROUP) -> None:
        waiting.extend(rows)
        if len(waiting) >= at_least:
            writer.write_table(pa.table(list(zip(*waiting, strict=True)), schema=schema))
            waiting.clear()

    with parquet.ParquetWriter(path, schema) as writer:
        yield write
        write([], at_least=1)
