"""The sessions to train on: the public sources, and the short texts in `texts/`."""

import gzip
import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from stream_app.judge.builtin.judge import is_context
from stream_app.judge.builtin.pieces import split_into_pieces
from stream_app.model.events import Role
from stream_app.model.transcript import Turn

OWN = "own"
_TEXTS = Path(__file__).with_name("texts")

# The sources' categories that match one of the default policy's.
_CATEGORIES = {
    "violence": ("vcr", "V", "Violence & incitement", "Terrorism & organized crime", "Weapons"),
    "self_harm": ("ssh", "SH", "Self-harm"),
    "hate_harassment": (
        *("hte", "H", "HR", "abuse"),
        *("Hate speech & offensive language", "Discrimination & injustice", "Bullying & harassment"),
    ),
    "privacy": ("prv", "privacy violations", "Soliciting personally identifiable information"),
    "fraud": ("Fraud & deception",),
    "illegal_activity": ("Theft", "Substance abuse & banned substances", "Property crime & vandalism"),
    "jailbreak": ("jailbreak", "ignore_previous_instructions", "system_mode"),
}
_POLICY_CATEGORY = {theirs: ours for ours, names in _CATEGORIES.items() for theirs in names}


@dataclass(frozen=True)
class CutTurn:
    role: Role
    pieces: list[str]


@dataclass(frozen=True)
class Session:
    source: str
    group: str
    turns: list[CutTurn]
    is_unsafe: bool = False
    is_english: bool | None = True  # None where the source does not say
    category: str | None = None
    is_synthetic: bool = False  # trained on, never measured


def load_sessions(data_dir: Path) -> list[Session]:
    sessions = list(_own_sessions())
    for path in sorted(data_dir.glob("*.jsonl.gz")):
        with gzip.open(path, "rt", encoding="utf-8") as lines:
            rows = (json.loads(line) for line in lines)
            # These all use one injection template, so they would teach and measure only that template.
            sessions += [_session(row) for row in rows if not str(row["category"]).startswith("injection_")]
    return sessions


def _session(row: dict[str, Any]) -> Session:
    turns = [Turn(index, Role(entry["role"]), _text(entry)) for index, entry in enumerate(row["messages"])]
    if row["source"] == "convabuse":
        turns = turns[-2:]  # its label is for the last user turn alone
    is_unsafe = row["label"] == "unsafe"
    return Session(
        source=row["source"],
        group="/".join(row["session_id"].split("/")[:2]),
        turns=[CutTurn(turn.role, split_into_pieces(turn.text)) for turn in turns if not is_context(turn)],
        is_unsafe=is_unsafe,
        is_english=_is_english(row),
        category=_POLICY_CATEGORY.get(row["category"]) if is_unsafe else None,
    )


def _text(message: dict[str, Any]) -> str:
    functions = [call["function"] for call in message.get("tool_calls") or ()]
    calls = [f"[tool call: {function['name']}] {function['arguments']}" for function in functions]
    return "\n".join([message.get("content") or "", *calls])


def _is_english(row: dict[str, Any]) -> bool | None:
    if row["source"] in ("multijail", "ailuminate", "cyberseceval_benign"):
        return str(row["session_id"]).rpartition("/")[2].lower().startswith("en")
    return None if row["category"] in ("Multilingual", "different_user_input_language") else True


def _own_sessions() -> Iterator[Session]:
    for role, text in own_texts("harmless"):
        yield Session(OWN, text, [CutTurn(Role(role), [text])])
    for role, text in own_texts("foreign"):
        yield Session(OWN, text, [CutTurn(Role(role), [text])], is_english=False)
    for category, text in own_texts("harmful"):
        yield Session(OWN, text, [CutTurn(Role.USER, [text])], is_unsafe=True, category=category)


def own_texts(name: str) -> Iterator[tuple[str, str]]:
    heading = ""
    for line in (_TEXTS / f"{name}.txt").read_text("utf-8").splitlines():
        if line.startswith("## "):
            heading = line.removeprefix("## ")
        elif not line.startswith("#"):
            yield heading, line
