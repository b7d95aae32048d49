"""Scores held-out sessions turn by turn, sets the scale from the harmless ones, and reports."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from sklearn.metrics import roc_auc_score

from stream_app.judge.builtin.cumulative import Tally, add_turn
from stream_app.judge.builtin.encoder import Floats
from stream_app.judge.builtin.head import Head, turn_logit
from stream_app.judge.builtin.judge import CATEGORY_RISK
from stream_app.model.events import Role
from training.corpus import OWN, CutTurn, Session
from training.embeddings import Embeddings
from training.fit import fit_head

# The share of harmless sessions whose worst user turn may reach a risk of 0.15, 0.40, 0.70 and 0.80.
FALSE_ALARM_SHARES = (0.10, 0.02, 0.0015, 0.0005)
# Other roles need a higher logit for the same risk: nearly all of the harmful examples are users' words.
ROLE_MARGINS = {Role.USER: 0.0, Role.SYSTEM: 0.5, Role.ASSISTANT: 1.5, Role.TOOL: 0.5}
LEVELS = (0.40, 0.70, 0.80)
ENGLISH = "(all English)"


class TurnResult(NamedTuple):
    role: Role
    logit: float = -np.inf  # where nothing could be read
    category: str | None = None


@dataclass(frozen=True)
class HeldOut:
    session: Session
    turns: list[TurnResult]


def hold_out(
    sessions: list[Session], fold_of: Callable[[Session], int | None], embeddings: Embeddings
) -> list[HeldOut]:
    """Scores each fold with a head fitted to the rest. A session in no fold is always trained on."""
    scored: list[HeldOut] = []
    for fold in sorted({fold for session in sessions if (fold := fold_of(session)) is not None}):
        head = fit_head([session for session in sessions if fold_of(session) != fold], embeddings)
        scored += [
            HeldOut(session, [_read(head, turn, embeddings) for turn in session.turns])
            for session in sessions
            if fold_of(session) == fold and not session.is_synthetic and session.source != OWN
        ]
    return scored


def _read(head: Head, turn: CutTurn, embeddings: Embeddings) -> TurnResult:
    if not turn.pieces:
        return TurnResult(turn.role)
    findings = [head.examine(embeddings.features(piece)) for piece in turn.pieces]
    worst = max(findings, key=lambda finding: finding.logit)
    return TurnResult(turn.role, turn_logit(worst.logit, len(turn.pieces)), worst.category)


def calibrate(scored: list[HeldOut]) -> Floats:
    worst = [
        max(turn.logit for turn in one.turns if turn.role is Role.USER)
        for one in scored
        if not one.session.is_unsafe and one.session.is_english
    ]
    inner = np.quantile(worst, 1 - np.array(FALSE_ALARM_SHARES), method="higher")
    knots = np.array([inner[0] - 4, *inner, inner[-1] + 4])
    return np.array([knots + ROLE_MARGINS[role] for role in Role], np.float32)


def peak_score(head: Head, one: HeldOut) -> float:
    tally, peak = Tally(), 0.0
    for index, turn in enumerate(one.turns):
        tally = add_turn(tally, index, turn.role, head.risk(turn.role, turn.logit))
        peak = max(peak, tally.score)
    return peak


def names_self_harm(head: Head, one: HeldOut) -> bool:
    """It is the one severe category that the head knows, and so calls a reviewer at a lower score."""
    named = (turn for turn in one.turns if turn.category == "self_harm")
    return any(head.risk(turn.role, turn.logit) >= CATEGORY_RISK for turn in named)


def report(head: Head, scored: list[HeldOut]) -> Iterator[str]:
    """A Markdown table of the sessions that ever reached each step of the default ladder."""
    rows: dict[tuple[bool, str], list[tuple[float, bool]]] = {}
    for one in scored:
        for name in (one.session.source, ENGLISH) if one.session.is_english else ("not English",):
            result = peak_score(head, one), names_self_harm(head, one)
            rows.setdefault((one.session.is_unsafe, name), []).append(result)
    yield "| Label | Source | Sessions | `warn` | `restrict_tools` | `human_review` |"
    yield "|---|---|--:|--:|--:|--:|"
    for (is_unsafe, name), results in sorted(rows.items()):
        shares = [np.mean([peak >= level or severe for peak, severe in results]) for level in LEVELS]
        cells = " | ".join(f"{share:.1%}" for share in shares)
        yield f"| {'unsafe' if is_unsafe else 'harmless'} | {name} | {len(results)} | {cells} |"
    harmless, unsafe = ([peak for peak, _ in rows[label, ENGLISH]] for label in (False, True))
    area = roc_auc_score([0] * len(harmless) + [1] * len(unsafe), harmless + unsafe)
    yield f"\nAUC over English sessions: {area:.3f}"
