"""Cuts a turn into pieces so short that one harmful sentence is not drowned by its neighbours."""

import re
from collections.abc import Iterator, Sequence

PIECE_CHARS = 360
WINDOW_WORDS = 48  # text with no sentence ends is read in windows that overlap by half
CONTEXT_TURNS = 3
CONTEXT_CHARS = 130  # of each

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
    """Distinct pieces that together hold all the visible text. No sentence that fits in one is cut."""
    text = _visible(text)
    whole = " ".join(text.split())
    if len(whole) <= PIECE_CHARS:
        return [whole] if whole else []
    pieces = [""]
    for sentence in sentences(text):
        if len(sentence) > PIECE_CHARS:
            pieces += [*_windows(sentence), ""]
        elif len(pieces[-1]) + len(sentence) < PIECE_CHARS:
            pieces[-1] = f"{pieces[-1]} {sentence}".lstrip()
        else:
            pieces.append(sentence)
    return list(dict.fromkeys(filter(None, pieces)))


def sentences(text: str) -> list[str]:
    return [" ".join(words) for part in _BOUNDARY.split(text) if (words := part.split())]


def as_context(earlier: Sequence[str]) -> tuple[str, ...]:
    """The ends of the last few texts, where a question usually stands."""
    ends = (" ".join(_visible(text[-PIECE_CHARS:]).split()) for text in earlier[-CONTEXT_TURNS:])
    return tuple(end[-CONTEXT_CHARS:] for end in ends if end)


def _visible(text: str) -> str:
    # Tool results often arrive as JSON, with their line breaks escaped.
    return _INVISIBLE.sub("", text).replace("\\n", "\n")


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
