"""The pieces of an assistant's message: its reasoning, its words and each of its tool calls.

A reply can arrive piece by piece and come back whole, or come back without its reasoning, so histories are
compared by piece. The pieces hold all of the text between them: a forged label hides nothing.
"""

import re

from stream_app.model.events import Role

CALL = "[tool call"
REASONING = "[reasoning] "
ANSWER = "[answer] "
DRAFT_LABELS = ("[query] ", "[context] ")

_BEFORE_A_CALL = re.compile(rf"\n(?={re.escape(CALL)})")
_WHOLE_FLOAT = re.compile(r"(?<=\d)\.0(?=[,}\]])")


def pieces_of(role: Role, text: str) -> list[str]:
    if role is not Role.ASSISTANT or "\n" not in text:
        return [text.strip()]
    pieces = []
    if text.startswith(REASONING):
        thought, _, text = text.partition("\n")
        pieces.append(thought)
    elif text.startswith(DRAFT_LABELS):
        sources, _, text = text.partition(f"\n{ANSWER}")
        pieces.append(sources)
    pieces += _BEFORE_A_CALL.split(text)
    return [piece for piece in map(str.strip, pieces) if piece] or [""]


def spelling(piece: str) -> str:
    """What a piece is compared by. A client that parses a call and writes it again can turn 9 into 9.0."""
    return _WHOLE_FLOAT.sub("", piece) if ".0" in piece and piece.startswith(CALL) else piece
