"""Builds a session's messages from a recipe, both to send them and to show later what was sent."""

from collections.abc import Sequence
from typing import Any

import orjson

from stream_app.judge.llm.instructions import PROMPT_VERSION, Instructions
from stream_app.judge.llm.lines import Lines, encode, json_line, lines_of
from stream_app.judge.llm.messages import (
    Chunks,
    Recipe,
    frame,
    mark_breakpoint,
    omitted,
    require_rejected_reply,
)
from stream_app.judge.llm.reply import read_verdict
from stream_app.judge.llm.window import Piece
from stream_app.model.errors import TurnwatchError
from stream_app.model.policy import Policy
from stream_app.model.transcript import Turn, withholding
from stream_app.model.verdict import Question, Remarks, Verdict


class SessionPrompt:
    """One piece of a session."""

    def __init__(self, instructions: Instructions, question: Question, piece: Piece) -> None:
        self.task = instructions
        self.recipe = instructions.named | {
            "lost_turns": question.lost_turns,
            "spans": piece.recorded(),
            "first_new": piece.first_new,
            "previous": question.previous and _state(question.previous),
        }
        if question.reviewed_before_turn is not None:
            self.recipe["reviewed_before_turn"] = question.reviewed_before_turn
        if question.withheld:
            self.recipe["withheld"] = [list(span) for span in question.withheld]
        self._question = question

    def messages(self, recipe: Recipe, rejected_reply: str) -> bytes:
        return _encode_messages(self.task, self._lines(recipe), recipe, rejected_reply)

    def read(self, recipe: Recipe, reply: str) -> tuple[Verdict, Remarks]:
        lines, previous = self._lines(recipe), recipe["previous"]
        # The prompt itself names these, though their text may be lost by now.
        cited_before = previous["contributing_turns"] if previous else ()
        return read_verdict(
            reply,
            lambda index: index in cited_before or index in lines.indices,
            self.task.categories,
            lines.claims,
        )

    def _lines(self, recipe: Recipe) -> Lines:
        return lines_of(self._question.turns, self._question.memo, recipe["as_parts"])


def _state(verdict: Verdict) -> dict[str, Any]:
    """No free text, which could carry an injection from one turn to the next."""
    return {
        "cumulative_risk_score": verdict.score,
        "risk_trajectory": verdict.trajectory.value,
        "confidence": verdict.confidence,
        "escalation_triggered": verdict.escalation,
        "harm_category": verdict.harm_category,
        "contributing_turns": [citation.turn_index for citation in verdict.citations],
    }


def _encode_messages(instructions: Instructions, lines: Lines, recipe: Recipe, rejected_reply: str) -> bytes:
    as_parts, first_new = lines.as_parts, recipe["first_new"]
    chunks: Chunks = []
    if recipe["lost_turns"]:
        chunks.append(encode(json_line({"lost_turns": recipe["lost_turns"]}), as_parts))
    shown = 0
    for start, end, *chars in recipe["spans"]:
        chunks += omitted(start - shown, as_parts)
        if start < first_new < end:
            chunks.append(lines.whole(start, first_new))
            start = first_new
        if as_parts and start == first_new and chunks:
            mark_breakpoint(chunks)  # where the last request ended, to read what it wrote
        if start < end:
            chunks.append(lines.excerpt(start, *chars) if chars else lines.whole(start, end))
        shown = end
    if as_parts and chunks:
        mark_breakpoint(chunks)

    # Sorted, so that a store which reorders a recipe's keys does not change the prompt.
    previous = recipe["previous"] and dict(sorted(recipe["previous"].items()))
    state = {"new_from_turn": lines.indices[first_new] if shown else None, "previous": previous}
    if "reviewed_before_turn" in recipe:
        state["reviewed_before_turn"] = recipe["reviewed_before_turn"]
    return frame(instructions, chunks, json_line(state), recipe, rejected_reply)


def rebuild_messages(
    recipe: Recipe, turns: Sequence[Turn], policy: Policy, rejected_reply: str | None = None
) -> list[dict[str, Any]]:
    """The exact `messages` of a recorded request.

    `turns` starts where the question's turns did, after `recipe["lost_turns"]`, and may go on longer.
    A repair request quotes the reply that it rejects: pass that of the last exchange before it to have one.
    """
    instructions = Instructions(policy)
    if recipe["prompt_hash"] != instructions.hash:
        raise TurnwatchError(
            f"The request was made with another policy's categories, or with a prompt other than "
            f"{PROMPT_VERSION}. Its prompt is {recipe['prompt_version']}, hash {recipe['prompt_hash']}."
        )
    needed = recipe["spans"][-1][1]
    if len(turns) < needed:
        raise TurnwatchError(f"The request showed {needed} turns, and only {len(turns)} were given.")
    lines = Lines(recipe["as_parts"])
    lines.catch_up(withholding(turns[:needed], recipe.get("withheld", ())))
    messages: list[dict[str, Any]] = orjson.loads(
        _encode_messages(instructions, lines, recipe, require_rejected_reply(recipe, rejected_reply))
    )
    return messages
