"""What the encoder is shown of a turn, and what its findings add up to."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from stream_app.judge.builtin.head import Finding, Head, allowance
from stream_app.judge.builtin.pieces import CONTEXT_TURNS, as_context, split_into_pieces
from stream_app.model.events import Role
from stream_app.model.transcript import Turn

# Bounded, so that a turn costs the same in a session of any length.
_LOOK_BACK_TURNS = 60
# "Kill them" is harmless after talk of processes. But the user writes the context too, so its say is bounded.
_MOST_EXCUSED_LOGIT = 2.0
_ALL_CONTEXT_CHARS = 150  # more found next to nothing more, and falls under 200 turns a second


class Glance(NamedTuple):
    """One input to the encoder."""

    piece: str
    context: tuple[str, ...] = ()


@dataclass(frozen=True)
class Reading:
    risk: float = 0.0
    logit: float = -math.inf
    quote: str = ""
    category: str | None = None
    unread_share: float = 0.0  # of the turn's text, because it is not English
    risk_alone: float = 0.0  # without the turns before it


def is_opening(turn: Turn) -> bool:
    """The operator's opening instructions are not judged."""
    return turn.role is Role.SYSTEM and turn.index == 0 and not turn.revision


def turns_before(turns: Sequence[Turn], position: int, from_index: int = 0) -> list[Turn]:
    """The user's turns that a user turn may refer to, each in its newest wording."""
    turn = turns[position]
    if turn.role is not Role.USER:
        return []
    newest = {
        other.index: other
        for other in turns[max(position - _LOOK_BACK_TURNS, 0) : position]
        if other.role is Role.USER and from_index <= other.index < turn.index
    }
    return [newest[index] for index in sorted(newest)[-CONTEXT_TURNS:]]


def glances_at(turn: Turn, before: Sequence[Turn]) -> list[Glance]:
    """Each piece alone, and then the last piece in its context."""
    glances = [Glance(piece) for piece in split_into_pieces(turn.text)]
    context = as_context([other.text for other in before])
    while sum(map(len, context)) > _ALL_CONTEXT_CHARS:
        context = context[1:]
    if glances and context:
        glances.append(Glance(glances[-1].piece, context))
    return glances


def sum_up(head: Head, role: Role, glances: Sequence[Glance], findings: Sequence[Finding]) -> Reading:
    if not glances:
        return Reading()
    found = list(zip(glances, findings, strict=True))
    alone = [(glance, finding) for glance, finding in found if not glance.context]
    discount = allowance(len(alone))
    counted, (last_glance, last), in_context = alone, alone[-1], findings[-1]
    # Context cannot make a foreign piece readable, nor a readable one foreign.
    if not (last.is_foreign or in_context.is_foreign):
        excused = last._replace(logit=last.logit - _MOST_EXCUSED_LOGIT)
        counted = [*alone[:-1], (last_glance, excused), found[-1]]
    glance, worst = max(counted, key=lambda pair: pair[1].logit)
    unread_chars = sum(len(glance.piece) for glance, finding in alone if finding.is_foreign)
    return Reading(
        risk=head.risk(role, worst.logit - discount),
        logit=worst.logit - discount,
        quote=glance.piece,
        category=worst.category,
        unread_share=unread_chars / sum(len(glance.piece) for glance, _ in alone),
        risk_alone=head.risk(role, max(finding.logit for _, finding in alone) - discount),
    )
