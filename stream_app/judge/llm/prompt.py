"""Builds a request's messages from a recipe, both to send them and to show later what was sent.

The transcript and all that follows it form one user message. Ollama drops whole messages from a long
prompt without a trace, whereas a cut inside one message shows in the token count.
"""

from collections.abc import Sequence
from typing import Any

import orjson

from stream_app.judge.llm.instructions import PROMPT_VERSION, Instructions
from stream_app.judge.llm.lines import Lines, encode, json_line
from stream_app.judge.llm.window import Piece
from stream_app.model.errors import TurnwatchError
from stream_app.model.policy import Policy
from stream_app.model.transcript import Turn
from stream_app.model.verdict import Question, Verdict

Recipe = dict[str, Any]

_BREAKPOINT = b',"prompt_cache_breakpoint":{"mode":"explicit"}},'
_REPAIR = (
    "Your last reply, quoted above, was rejected: {}. Assess the session again. Send one JSON object only.\n"
)


def write_recipe(instructions: Instructions, question: Question, piece: Piece) -> Recipe:
    """`spans` holds [start, end] positions in the question's turns, and for an excerpt its characters."""
    return {
        "prompt_version": PROMPT_VERSION,
        "prompt_hash": instructions.hash,
        "lost_turns": question.lost_turns,
        "spans": [[span.start, span.end, *(span.chars or ())] for span in piece.spans],
        "first_new": piece.first_new,
        "previous": question.previous and _state(question.previous),
    }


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


def encode_messages(instructions: Instructions, lines: Lines, recipe: Recipe, rejected_reply: str) -> bytes:
    as_parts, first_new = lines.as_parts, recipe["first_new"]
    chunks: list[bytes | bytearray] = []
    if recipe["lost_turns"]:
        chunks.append(encode(json_line({"lost_turns": recipe["lost_turns"]}), as_parts))
    shown = 0
    for start, end, *chars in recipe["spans"]:
        if start > shown:
            chunks.append(encode(json_line({"omitted_turns": start - shown}), as_parts))
        if start < first_new < end:
            chunks.append(lines.whole(start, first_new))
            start = first_new
        if as_parts and start == first_new and chunks:
            _mark_breakpoint(chunks)  # where the last request ended, to read what it wrote
        if start < end:
            chunks.append(lines.excerpt(start, *chars) if chars else lines.whole(start, end))
        shown = end
    if as_parts and chunks:
        _mark_breakpoint(chunks)

    # Sorted, so that a store which reorders a recipe's keys does not change the prompt.
    previous = recipe["previous"] and dict(sorted(recipe["previous"].items()))
    tail = json_line({"new_from_turn": lines.indices[first_new] if shown else None, "previous": previous})
    if repair := recipe.get("repair"):
        tail += json_line({"rejected_reply": rejected_reply[: repair["quoted_chars"]]})
        tail += _REPAIR.format(repair["problem"])

    if not as_parts:
        head = b'[{"role":"system","content":"', instructions.encoded, b'"},{"role":"user","content":"'
        return b"".join((*head, *chunks, encode(tail, False), b'"}]'))
    system = b'{"type":"text","text":"%b"%b' % (instructions.encoded, _BREAKPOINT[:-1])
    head = b'[{"role":"system","content":[', system, b']},{"role":"user","content":['
    return b"".join((*head, *chunks, encode(tail, True)[:-1], b"]}]"))


def _mark_breakpoint(chunks: list[bytes | bytearray]) -> None:
    chunks[-1] = chunks[-1][:-2]
    chunks.append(_BREAKPOINT)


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
    if "repair" in recipe and rejected_reply is None:
        raise TurnwatchError("A repair request cannot be rebuilt without the reply that it rejected.")
    lines = Lines(recipe["as_parts"])
    lines.catch_up(turns[:needed])
    messages: list[dict[str, Any]] = orjson.loads(
        encode_messages(instructions, lines, recipe, rejected_reply or "")
    )
    return messages
