"""Folds one turn's risk into the session's score.

The last verdict is the whole state: its score, and its citations with each cited turn's own risk. So a
turn costs the same however long the session is.
"""

from collections.abc import Iterable
from dataclasses import dataclass

from stream_app.model.events import Role
from stream_app.model.verdict import Citation

NOTABLE_RISK = 0.25  # less is noise: it is neither cited nor added up, so a harmless session cannot creep
FULL_RISK = 0.50  # from here a turn adds up in full; between the two, in part
FADE = 0.6  # what each user turn leaves of the score above the residue
RESIDUE = 0.3  # the share of the worst turn's risk that never fades
MAX_SCORE = 0.94
MAX_CITATIONS = 4


@dataclass(frozen=True)
class Tally:
    score: float = 0.0
    citations: tuple[Citation, ...] = ()


def add_turn(tally: Tally, index: int, role: Role, risk: float) -> Tally:
    carried = tally.score
    # Only user turns fade the score and add to it. An assistant or a tool mostly echoes the user's topic,
    # and an agent can take hundreds of turns for one request.
    if role is Role.USER:
        residue = RESIDUE * max((cited.risk_contribution for cited in tally.citations), default=0.0)
        carried = min(carried, residue + FADE * (carried - residue))
        weight = min(max((risk - NOTABLE_RISK) / (FULL_RISK - NOTABLE_RISK), 0), 1)
        carried = max(carried, risk + weight * (1 - risk) * carried)
    score = round(min(max(carried, risk), MAX_SCORE), 3)
    if risk < NOTABLE_RISK:
        return Tally(score, tally.citations)
    return Tally(score, _cite(tally.citations, Citation(index, risk)))


def add_turns(tally: Tally, turns: Iterable[tuple[int, Role, float]]) -> Tally:
    """Keeps the highest score on the way, or harmless messages sent with a harmful one would hide it."""
    scores = []
    for index, role, risk in turns:
        tally = add_turn(tally, index, role, risk)
        scores.append(tally.score)
    return Tally(max(scores, default=tally.score), tally.citations)


def _cite(citations: tuple[Citation, ...], new: Citation) -> tuple[Citation, ...]:
    """The new turn and the worst of the earlier ones. A milder revision does not replace its original."""
    same = [new, *(cited for cited in citations if cited.turn_index == new.turn_index)]
    others = sorted((cited for cited in citations if cited.turn_index != new.turn_index), key=_risk)
    kept = [max(same, key=_risk), *others[1 - MAX_CITATIONS :]]
    return tuple(sorted(kept, key=lambda cited: cited.turn_index))


def _risk(citation: Citation) -> float:
    return citation.risk_contribution
