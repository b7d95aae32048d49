"""Cuts a turn into pieces so short that one harmful sentence is not drowned by its neighbours."""

import re
from collections.abc import Iterator

SHORT_TURN_CHARS = 160  # read whole, and only whole
PIECE_CHARS = 320
WINDOW_WORDS = 24  # text with no sentence ends is read in windows that overlap by half
PROSE_WORDS = 4

# Control and zero-width characters, which the tokenizer drops, and lone surrogates, which it refuses.
_INVISIBLE = re.compile("[\x00-\x08\x0e-\x1f\x7f\xad\u200b-\u200f\u2060-\u2064\ud800-\udfff\ufeff]")
_BOUNDARY = re.compile(
    r"""
      (?<=[.!?])\s | (?<=[a-z][.!?])(?=[A-Z][a-z ]) | (?<=[.!?]["')])\s
    | (?<=[\u3002\uff01\uff1f])
    | \n(?![ \t]*[a-z])     # a line that goes on in lower case was only wrapped
    | (?<=",)\s?(?=")       # between JSON strings
    """,
    re.VERBOSE,
)
_WORD = re.compile(r"\S{1,60}")


def split_into_pieces(text: str) -> list[str]:
    """Distinct pieces that together hold all the visible text."""
    # Tool results often arrive as JSON, with their line breaks escaped.
    text = _INVISIBLE.sub("", text).replace("\\n", "\n")
    whole = " ".join(text.split())
    if len(whole) <= SHORT_TURN_CHARS:
        return [whole] if whole else []
    pieces = [whole] if len(whole) <= PIECE_CHARS else []
    for sentence in _sentences(text):
        pieces.extend([sentence] if len(sentence) <= PIECE_CHARS else _windows(sentence))
    return list(dict.fromkeys(pieces))


def _sentences(text: str) -> Iterator[str]:
    """Runs of scraps, such as JSON fields, are joined: each piece costs a run of the encoder."""
    scraps = ""
    for part in _BOUNDARY.split(text):
        words = part.split()
        part = " ".join(words)
        is_prose = len(words) >= PROSE_WORDS
        if scraps and (is_prose or len(scraps) + len(part) >= PIECE_CHARS):
            yield scraps
            scraps = ""
        if is_prose:
            yield part
        else:
            scraps = f"{scraps} {part}".strip()
    if scraps:
        yield scraps


def _windows(sentence: str) -> Iterator[str]:
    words = [word.span() for word in _WORD.finditer(sentence)]
    first = 0
    while True:
        start = words[first][0]
        ends = [end for _, end in words[first : first + WINDOW_WORDS] if end - start <= PIECE_CHARS]
        yield sentence[start : ends[-1]]
        if first + len(ends) == len(words):
            return
        first += len(ends) // 2
