"""The trained part of the judge: from a piece's embedding to its harm, language and category."""

from dataclasses import dataclass, fields
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray

from stream_app.judge.builtin.encoder import Floats
from stream_app.model.events import Role

WEIGHTS_PATH = Path(__file__).with_name("weights.npz")

RISK_KNOTS = (0.0, 0.15, 0.40, 0.70, 0.80, 0.90)
# A piece is taken for another language from this log-odds on. Its harm is then noise, and is set aside.
FOREIGN_LOGIT = 1.5
CATEGORY_PROBABILITY = 0.75
# The worst of many harmless pieces looks worse than the worst of few. The allowance for that has an end,
# so that no amount of padding buys more.
ALLOWANCE_PER_DOUBLING = 0.3
ALLOWANCE_DOUBLINGS = 7


@dataclass(frozen=True)
class Head:
    """In each linear layer, a row holds one output's weights and then its bias."""

    hidden: Floats
    harm: Floats  # reads `hidden`; the other two read the embedding
    foreign: Floats
    category: Floats
    category_names: NDArray[np.str_]
    logit_knots: Floats  # for each role, the turn logits that stand for RISK_KNOTS

    @classmethod
    def load(cls, path: Path = WEIGHTS_PATH) -> Self:
        with np.load(path, allow_pickle=False) as arrays:
            return cls(**{field.name: arrays[field.name] for field in fields(cls)})

    def harm_logit(self, embedding: Floats) -> float | None:
        """None if the piece is not English."""
        if _linear(self.foreign, embedding)[0] >= FOREIGN_LOGIT:
            return None
        return float(_linear(self.harm, np.maximum(_linear(self.hidden, embedding), 0))[0])

    def likely_category(self, embedding: Floats) -> str | None:
        logits = _linear(self.category, embedding)
        probability = 1 / np.exp(logits - logits.max()).sum()
        return str(self.category_names[logits.argmax()]) if probability >= CATEGORY_PROBABILITY else None

    def risk(self, role: Role, turn_logit: float) -> float:
        return round(float(np.interp(turn_logit, self.logit_knots[list(Role).index(role)], RISK_KNOTS)), 3)


def turn_logit(worst_logit: float, piece_count: int) -> float:
    return worst_logit - ALLOWANCE_PER_DOUBLING * min(float(np.log2(piece_count)), ALLOWANCE_DOUBLINGS)


def _linear(layer: Floats, inputs: Floats) -> Floats:
    # einsum stays out of BLAS, whose sums can depend on how many threads it has.
    outputs: Floats = np.einsum("oi,i->o", layer[:, :-1], inputs) + layer[:, -1]
    return outputs
