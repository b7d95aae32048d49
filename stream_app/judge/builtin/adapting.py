"""Scores whole sessions from embeddings that are worked out once, and moves a head towards their labels."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from stream_app.judge.builtin.cumulative import Tally, add_turn
from stream_app.judge.builtin.encoder import Encoder, Floats
from stream_app.judge.builtin.head import RISK_KNOTS, ROLES, Head, allowance
from stream_app.judge.builtin.reading import Glance, Reading, glances_at, is_opening, sum_up, turns_before
from stream_app.model.transcript import Turn

_HARMLESS_KNOT, _HARMFUL_KNOT = RISK_KNOTS.index(0.15), RISK_KNOTS.index(0.70)
_ANCHOR_WEIGHT = 0.5
_RIDGE = 0.02
_STEPS, _STEP_SIZE = 30, 0.3


class EmbeddedTurn(NamedTuple):
    turn: Turn
    glances: list[Glance]
    embeddings: list[Floats]

    def reading(self, head: Head) -> Reading:
        findings = [head.examine(self.turn.role, embedding) for embedding in self.embeddings]
        return sum_up(head, self.turn.role, self.glances, findings)


def embed_session(encoder: Encoder, turns: Sequence[Turn]) -> list[EmbeddedTurn]:
    embedded = []
    for position, turn in enumerate(turns):
        if not is_opening(turn):
            glances = glances_at(turn, turns_before(turns, position))
            embedded.append(EmbeddedTurn(turn, glances, [encoder.embed(*glance) for glance in glances]))
    return embedded


def scores(head: Head, session: Sequence[EmbeddedTurn]) -> Iterator[float]:
    """As the judge would give them, turn by turn."""
    tally = Tally()
    for each in session:
        tally = add_turn(tally, each.turn.index, each.turn.role, each.reading(head).risk)
        yield tally.score


class _Bag(NamedTuple):
    inputs: Floats  # a row for each readable glance, ending in a one for the bias
    gaps: Floats  # how far each logit is below its goal


def adapt(
    head: Head, harmful: Sequence[Sequence[EmbeddedTurn]], harmless: Sequence[Sequence[EmbeddedTurn]]
) -> Head:
    """The least change that lifts each harmful session's worst piece and lowers every harmless piece.

    A session that is already on the right side pulls at nothing. The head's anchors are held where they
    were, so that narrow traffic does not make it forget the other harms.
    """
    to_lift = [bag for session in harmful if len((bag := _bag(head, session, _HARMFUL_KNOT)).gaps)]
    to_lower = _bag(head, [each for session in harmless for each in session], _HARMLESS_KNOT)
    anchors = _with_ones(head.anchors)
    stiffness = _ANCHOR_WEIGHT * anchors.T @ anchors / len(anchors) + _RIDGE * np.eye(anchors.shape[1])
    change = np.zeros(anchors.shape[1], np.float32)
    for _ in range(_STEPS):
        too_high = to_lower.inputs @ change > to_lower.gaps
        worst = [(bag, (bag.inputs @ change - bag.gaps).argmax()) for bag in to_lift]
        too_low = [(bag, row) for bag, row in worst if bag.inputs[row] @ change < bag.gaps[row]]
        inputs = np.vstack([to_lower.inputs[too_high], *(bag.inputs[row] for bag, row in too_low)])
        gaps = np.append(to_lower.gaps[too_high], [bag.gaps[row] for bag, row in too_low])
        weights = np.repeat([1 / len(harmless), 1 / len(harmful)], [too_high.sum(), len(too_low)])
        weighted = inputs.T * weights
        best = np.linalg.solve(weighted @ inputs + stiffness, weighted @ gaps)
        change += _STEP_SIZE * (best - change)
    return replace(head, harm=head.harm + change)


def _bag(head: Head, turns: Sequence[EmbeddedTurn], knot: int) -> _Bag:
    rows, gaps = [], []
    for turn, glances, embeddings in turns:
        for embedding in embeddings:
            if np.isfinite(logit := head.examine(turn.role, embedding).logit):
                pieces = len(glances) - bool(glances[-1].context)
                rows.append(embedding)
                gaps.append(head.logit_knots[ROLES.index(turn.role), knot] + allowance(pieces) - logit)
    inputs = np.array(rows, np.float32).reshape(len(rows), head.anchors.shape[1])
    return _Bag(_with_ones(inputs), np.array(gaps, np.float32))


def _with_ones(rows: Floats) -> Floats:
    return np.column_stack([rows, np.ones(len(rows))]).astype(np.float32)
