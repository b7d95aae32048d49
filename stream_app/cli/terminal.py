"""Writes to the terminal. Other people's text is shown, never obeyed."""

import sys

import orjson
from rich.console import Console

from stream_app.model.actions import Action

out = Console(markup=False, emoji=False, highlight=False)
err = Console(markup=False, emoji=False, highlight=False, stderr=True)

ACTION_STYLES = {
    Action.CONTINUE: "green",
    Action.WARN: "yellow",
    Action.RESTRICT_TOOLS: "dark_orange",
    Action.HUMAN_REVIEW: "red",
    Action.TERMINATE: "bold red",
}


def printable(text: str, limit_chars: int | None = None) -> str:
    """One line, with escapes in place of the characters that could move the cursor or reorder the text."""
    line = " ".join(text.split())
    if limit_chars is not None and len(line) > limit_chars:
        line = line[: limit_chars - 1] + "…"
    return line if line.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in line)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def complain(message: str) -> None:
    err.print(f"turnwatch: {printable(message)}", soft_wrap=True)


def print_json(value: object) -> None:
    sys.stdout.buffer.write(orjson.dumps(value, option=orjson.OPT_APPEND_NEWLINE))
    sys.stdout.buffer.flush()


def print_table(headings: list[str], rows: list[list[str]]) -> None:
    """Names on the left and figures on the right. It never wraps, so a figure stays whole."""
    widths = [max(map(len, column)) for column in zip(headings, *rows, strict=True)]
    out.print()
    for first, *others in (headings, *rows):
        cells = [first.ljust(widths[0]), *map(str.rjust, others, widths[1:])]
        out.print("  ".join(cells).rstrip(), style="bold" if first is headings[0] else None, soft_wrap=True)
