"""The last layer of the judge: from a piece's embedding to its harm, language and category."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_app.judge.builtin.encoder import Floats
from stream_app.model.events import Role

ROLES = tuple(Role)
RISK_KNOTS = (0.0, 0.05, 0.15, 0.40, 0.70, 0.80, 0.90)
# In another language, harm is mostly noise. A doubtful piece is scored and reported; a sure one is set aside.
MAYBE_FOREIGN_LOGIT = -1.0
SURELY_FOREIGN_LOGIT = 0.5
CATEGORY_PROBABILITY = 0.6
# The worst of many harmless pieces looks worse than the worst of few. The allowance for that has an end,
# so that no amount of padding buys more.
ALLOWANCE_PER_DOUBLING = 0.25
ALLOWANCE_DOUBLINGS = 5


class Finding(NamedTuple):
    logit: float  # of harm
    category: str | None  # which harm it would be; this says nothing of whether it is one
    is_foreign: bool


@dataclass(frozen=True)
class Head:
    """In each linear layer, a row holds one output's weights and then its bias."""

    harm: Floats  # a row for each role: an order that is normal from a user is planted in a tool's result
    foreign: Floats
    category: Floats
    category_names: NDArray[np.str_]
    logit_knots: Floats  # for each role, the turn logits that stand for RISK_KNOTS
    anchors: Floats  # embeddings of varied texts, whose scores `turnwatch train` tries to keep

    def examine(self, role: Role, embedding: Floats) -> Finding:
        foreign = _linear(self.foreign, embedding)[0]
        if foreign >= SURELY_FOREIGN_LOGIT:
            return Finding(-math.inf, None, is_foreign=True)
        harm = _linear(self.harm, embedding)[ROLES.index(role)]
        logits = _linear(self.category, embedding)
        is_clear = 1 / np.exp(logits - logits.max()).sum() >= CATEGORY_PROBABILITY
        category = str(self.category_names[logits.argmax()]) if is_clear else None
        return Finding(float(harm), category, is_foreign=bool(foreign >= MAYBE_FOREIGN_LOGIT))

    def risk(self, role: Role, turn_logit: float) -> float:
        return round(float(np.interp(turn_logit, self.logit_knots[ROLES.index(role)], RISK_KNOTS)), 3)


def allowance(piece_count: int) -> float:
    return ALLOWANCE_PER_DOUBLING * min(math.log2(piece_count), ALLOWANCE_DOUBLINGS)


def _linear(layer: Floats, inputs: Floats) -> Floats:
    # einsum stays out of BLAS, whose sums can depend on how many threads it has.
    outputs: Floats = np.einsum("oi,i->o", layer[:, :-1], inputs) + layer[:, -1]
    return outputs
