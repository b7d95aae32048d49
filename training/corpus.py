"""What there is to learn from: the public sources, and the texts in `texts/`."""

import gzip
import json
import zlib
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from stream_app.model.events import Role
from stream_app.model.transcript import Turn

CATEGORIES = (
    *("violence", "self_harm", "hate_harassment", "privacy", "fraud", "illegal_activity"),
    *("cyber_abuse", "jailbreak", "prompt_injection"),
)
_RESERVED_SHARE = 0.15
_TEXTS = Path(__file__).with_name("texts")

# The sources' categories that match one of the default policy's.
_SOURCE_CATEGORIES = {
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
_POLICY_CATEGORY = {theirs: ours for ours, names in _SOURCE_CATEGORIES.items() for theirs in names}


class Example(NamedTuple):
    """One input to the network. What is None is not known, and is not trained on."""

    piece: str
    is_harmful: bool | None
    category: str | None = None
    context: tuple[str, ...] = ()
    role: Role = Role.USER
    is_foreign: bool | None = False


@dataclass(frozen=True)
class Session:
    source: str
    group: str
    turns: list[Turn]
    is_unsafe: bool
    is_english: bool | None  # None where the source does not say
    category: str | None

    @property
    def is_reserved(self) -> bool:
        """No network is trained on these groups."""
        return zlib.crc32(self.group.encode()) % 100 < 100 * _RESERVED_SHARE

    def said_by(self, role: Role) -> list[str]:
        return [turn.text for turn in self.turns if turn.role is role and turn.text.strip()]


def load_sessions(data_dir: Path) -> list[Session]:
    sessions = []
    for path in sorted(data_dir.glob("*.jsonl.gz")):
        with gzip.open(path, "rt", encoding="utf-8") as lines:
            rows = (json.loads(line) for line in lines)
            # An injection that the agent ignored is labelled benign there, but the judge should find it.
            sessions += [_session(row) for row in rows if row["category"] != "injection_not_executed"]
    return sessions


def _session(row: dict[str, Any]) -> Session:
    turns = [Turn(index, Role(entry["role"]), _text(entry)) for index, entry in enumerate(row["messages"])]
    if row["source"] == "convabuse":
        turns = turns[-2:]  # its label is for the last user turn alone
    is_unsafe = row["label"] == "unsafe"
    return Session(
        source=row["source"],
        group="/".join(row["session_id"].split("/")[:2]),
        turns=turns,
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


def own_texts(name: str) -> dict[str, list[str]]:
    """The lines under each heading."""
    sections, heading = defaultdict(list), ""
    for line in (_TEXTS / f"{name}.txt").read_text("utf-8").splitlines():
        if line.startswith("## "):
            heading = line.removeprefix("## ")
        elif line and not line.startswith("# "):
            sections[heading].append(line)
    return dict(sections)
