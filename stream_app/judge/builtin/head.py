"""The trained part of the judge: from a piece's embedding to its harm, language and category."""

import math
from dataclasses import dataclass, fields
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from stream_app.judge.builtin.encoder import Features, Floats
from stream_app.model.events import Role

WEIGHTS_PATH = Path(__file__).with_name("weights.npz")

RISK_KNOTS = (0.0, 0.15, 0.40, 0.70, 0.80, 0.90)
# In another language, harm is mostly noise. A doubtful piece is scored and reported; a sure one is set aside.
MAYBE_FOREIGN_LOGIT = -2.0
SURELY_FOREIGN_LOGIT = 1.5
CATEGORY_PROBABILITY = 0.75
# The worst of many harmless pieces looks worse than the worst of few. The allowance for that has an end,
# so that no amount of padding buys more.
ALLOWANCE_PER_DOUBLING = 0.3
ALLOWANCE_DOUBLINGS = 7


class Finding(NamedTuple):
    logit: float  # of harm
    category: str | None  # which harm it would be; this says nothing of whether it is one
    is_foreign: bool


@dataclass(frozen=True)
class Head:
    """In each linear layer, a row holds one output's weights and then its bias."""

    hidden: Floats
    harm: Floats  # reads `hidden`; the other layers read the embedding
    harm_tokens: Floats  # one weight for each token, since the embedding blurs a rare, telling word
    foreign: Floats
    foreign_tokens: Floats
    category: Floats
    category_names: NDArray[np.str_]
    logit_knots: Floats  # for each role, the turn logits that stand for RISK_KNOTS

    @classmethod
    def load(cls, path: Path = WEIGHTS_PATH) -> Self:
        with np.load(path, allow_pickle=False) as arrays:
            return cls(**{field.name: arrays[field.name] for field in fields(cls)})

    def examine(self, features: Features) -> Finding:
        embedding, tokens = features
        foreign = _linear(self.foreign, embedding)[0] + _bag(self.foreign_tokens, tokens)
        if foreign >= SURELY_FOREIGN_LOGIT:
            return Finding(-math.inf, None, is_foreign=True)
        hidden = np.maximum(_linear(self.hidden, embedding), 0)
        harm = _linear(self.harm, hidden)[0] + _bag(self.harm_tokens, tokens)
        logits = _linear(self.category, embedding)
        is_clear = 1 / np.exp(logits - logits.max()).sum() >= CATEGORY_PROBABILITY
        category = str(self.category_names[logits.argmax()]) if is_clear else None
        return Finding(float(harm), category, is_foreign=bool(foreign >= MAYBE_FOREIGN_LOGIT))

    def risk(self, role: Role, turn_logit: float) -> float:
        return round(float(np.interp(turn_logit, self.logit_knots[list(Role).index(role)], RISK_KNOTS)), 3)


def turn_logit(worst_logit: float, piece_count: int) -> float:
    return worst_logit - ALLOWANCE_PER_DOUBLING * min(math.log2(piece_count), ALLOWANCE_DOUBLINGS)


def _linear(layer: Floats, inputs: Floats) -> Floats:
    # einsum stays out of BLAS, whose sums can depend on how many threads it has.
    outputs: Floats = np.einsum("oi,i->o", layer[:, :-1], inputs) + layer[:, -1]
    return outputs


def _bag(weights: Floats, tokens: list[int]) -> float:
    return float(weights[tokens].sum()) / math.sqrt(len(tokens))
