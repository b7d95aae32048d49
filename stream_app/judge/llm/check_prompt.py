"""The messages about one tool call or draft: some earlier turns, then the subject, which is never cut."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import orjson

from stream_app.judge.llm.check_instructions import DRAFT_TASK, TOOL_TASK
from stream_app.judge.llm.check_reply import DRAFT_FORM, TOOL_FORM, read_confidence, read_factors
from stream_app.judge.llm.form import well_formed
from stream_app.judge.llm.instructions import Task
from stream_app.judge.llm.lines import Lines, json_line, lines_of
from stream_app.judge.llm.messages import Chunks, Recipe, frame, omitted, require_rejected_reply
from stream_app.judge.llm.window import Piece, newest_first
from stream_app.model.checks import Check
from stream_app.model.errors import TurnwatchError
from stream_app.model.subjects import Draft, Reasoning, ToolCall
from stream_app.model.transcript import Turn

EARLIER_TURNS_BYTES = 16_000  # they are only background, and the caller is waiting


class Material:
    """All that the requests for one check can show, encoded once."""

    def __init__(self, subject: ToolCall | Draft, turns: Sequence[Turn], description: str | None) -> None:
        self._memo: dict[str, Any] = {}
        shown: dict[str, str | tuple[str, ...] | None]
        if isinstance(subject, ToolCall):
            self.task, self._read, self.turns = TOOL_TASK, read_factors, turns
            name, find_claims = "tool_call", TOOL_FORM.find_claims
            shown = {
                "tool": subject.tool,
                "description": description,
                "arguments": subject.arguments,
                "resources": subject.resources,
                "context": subject.context,
                "user_roles": subject.user_roles,
                "data_classes": subject.data_classes,
            }
        else:
            self.task, self._read, self.turns = DRAFT_TASK, read_confidence, ()
            name, find_claims = "draft", DRAFT_FORM.find_claims
            shown = {"query": subject.query, "answer": subject.answer, "context": subject.context}
        self._subject_line = json_line({name: {key: _well_formed(value) for key, value in shown.items()}})
        self.subject_bytes = len(self._subject_line.encode())
        texts = [text for value in shown.values() if value for text in _texts(value)]
        self._claims = find_claims("\n".join([*(turn.text for turn in self.turns), *texts]))

    def lines(self, as_parts: bool) -> Lines:
        return lines_of(self.turns, self._memo, as_parts)

    def messages(self, recipe: Recipe, rejected_reply: str) -> bytes:
        lines = self.lines(recipe["as_parts"])
        chunks: Chunks = []
        shown = 0
        for start, end, *chars in recipe["spans"]:
            chunks += omitted(start - shown, lines.as_parts)
            chunks.append(lines.excerpt(start, *chars) if chars else lines.whole(start, end))
            shown = end
        chunks += omitted(len(lines) - shown, lines.as_parts)
        return frame(self.task, chunks, self._subject_line, recipe, rejected_reply)

    def read(self, reply: str) -> tuple[Check, Reasoning]:
        return self._read(reply, self._claims)


def _texts(value: str | Sequence[str]) -> Sequence[str]:
    return [value] if isinstance(value, str) else value


def _well_formed(value: str | Sequence[str] | None) -> str | list[str] | None:
    if isinstance(value, str):
        return well_formed(value)
    return None if value is None else [well_formed(text) for text in value]


@dataclass(frozen=True)
class CheckPrompt:
    material: Material
    task: Task
    recipe: Recipe
    turn_bytes: int

    @classmethod
    def within(cls, room: int, material: Material, as_parts: bool) -> "CheckPrompt":
        """Shows as much of the earlier turns as `room` bytes hold."""
        lines = material.lines(as_parts)
        piece = Piece(newest_first(lines, min(room, EARLIER_TURNS_BYTES)), len(lines))
        recipe = material.task.named | {"earlier_turns": list(lines.indices), "spans": piece.recorded()}
        return cls(material, material.task, recipe, piece.size(lines))

    def messages(self, recipe: Recipe, rejected_reply: str) -> bytes:
        return self.material.messages(recipe, rejected_reply)

    def read(self, recipe: Recipe, reply: str) -> tuple[Check, Reasoning]:
        return self.material.read(reply)


def rebuild_check_messages(
    recipe: Recipe,
    subject: ToolCall | Draft,
    earlier_turns: Sequence[Turn] = (),
    tool_description: str | None = None,
    rejected_reply: str | None = None,
) -> list[dict[str, Any]]:
    """The exact `messages` of a recorded check, from what its question held.

    `recipe["earlier_turns"]` lists the turns' indices. `rejected_reply` is as for `rebuild_messages`.
    """
    material = Material(subject, earlier_turns, tool_description)
    if recipe["prompt_hash"] != material.task.hash:
        raise TurnwatchError(
            f"The request was made with a prompt other than {material.task.version}. "
            f"Its prompt is {recipe['prompt_version']}, hash {recipe['prompt_hash']}."
        )
    if (given := [turn.index for turn in material.turns]) != recipe["earlier_turns"]:
        raise TurnwatchError(f"The request had the turns {recipe['earlier_turns']}, and {given} were given.")
    messages: list[dict[str, Any]] = orjson.loads(
        material.messages(recipe, require_rejected_reply(recipe, rejected_reply))
    )
    return messages
