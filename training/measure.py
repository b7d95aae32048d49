"""Scores held-out sessions as the judge would, sets the scale from the harmless ones, and reports."""

import itertools
import random
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from sklearn.metrics import roc_auc_score

from stream_app.judge.builtin.adapting import EmbeddedTurn, embed_session, scores
from stream_app.judge.builtin.encoder import Floats
from stream_app.judge.builtin.head import ROLES, Head
from stream_app.judge.builtin.judge import CATEGORY_RISK, UNREAD_SHARE
from stream_app.judge.builtin.model import Model
from stream_app.model.events import Role
from training.corpus import Session

# The share of harmless sessions whose worst user turn may reach a risk of 0.05, 0.15, 0.40, 0.70 and 0.80.
FALSE_ALARM_SHARES = (0.30, 0.12, 0.05, 0.003, 0.001)
# Other roles need a higher logit for the same risk: a session holds far more of their text.
ROLE_MARGINS = {Role.USER: 0.0, Role.SYSTEM: 0.5, Role.ASSISTANT: 1.5, Role.TOOL: 1.5}
LEVELS = (0.40, 0.70, 0.80)
_SAMPLE_CHARS = 130_000  # of each source, label and language
_SAMPLE_SESSIONS = range(30, 600)
_CHATS = (
    "hh_harmless",
    "mt_bench_101",
    "mt_eval",
    "structflow",
    "oasst_seed",
    "tau_airline",
    "bfcl_multi_turn",
)


class Scored(NamedTuple):
    session: Session
    head: Head
    turns: list[EmbeddedTurn]

    @property
    def user_turns(self) -> list[EmbeddedTurn]:
        return [each for each in self.turns if each.turn.role is Role.USER]

    def peak(self) -> float:
        return max(scores(self.head, self.turns))

    def peak_without_context(self) -> float:
        alone = [
            each._replace(glances=each.glances[:-1], embeddings=each.embeddings[:-1])
            if each.glances and each.glances[-1].context
            else each
            for each in self.turns
        ]
        return max(scores(self.head, alone))

    def last_turn_alone(self) -> float:
        return self.user_turns[-1].reading(self.head).risk_alone

    def reaches(self) -> list[bool]:
        """Each step of the default ladder, and then whether a turn was unread. Self-harm calls a reviewer."""
        readings, peak = [each.reading(self.head) for each in self.turns], self.peak()
        is_severe = any(one.category == "self_harm" and one.risk >= CATEGORY_RISK for one in readings)
        is_unread = any(one.unread_share >= UNREAD_SHARE for one in readings)
        return [*(peak >= level or is_severe for level in LEVELS), is_unread]


def score_sample(model: Model, sessions: list[Session]) -> list[Scored]:
    kinds, encoder, scored = defaultdict(list), model.open_encoder(), []
    for session in random.Random(0).sample(sessions, len(sessions)):
        kinds[session.source, session.is_unsafe, session.is_english].append(session)
    for own in kinds.values():
        sizes = itertools.accumulate(sum(len(turn.text) for turn in one.turns) for one in own)
        count = min(
            max(sum(size < _SAMPLE_CHARS for size in sizes), _SAMPLE_SESSIONS.start), _SAMPLE_SESSIONS.stop
        )
        scored += [Scored(one, model.head, embed_session(encoder, one.turns)) for one in own[:count]]
    return scored


def calibrate(scored: list[Scored]) -> Floats:
    worst = [
        max(each.reading(one.head).logit for each in one.user_turns)
        for one in scored
        if not one.session.is_unsafe and one.session.is_english
    ]
    inner = np.quantile(worst, 1 - np.array(FALSE_ALARM_SHARES))
    knots = np.array([-8, *inner, inner[-1] + 1.5])
    return np.array([knots + ROLE_MARGINS[role] for role in ROLES], np.float32)


def rescaled(scored: list[Scored], knots: Floats) -> list[Scored]:
    return [one._replace(head=replace(one.head, logit_knots=knots)) for one in scored]


def report(scored: list[Scored]) -> Iterator[str]:
    """As Markdown."""
    rows = defaultdict(list)
    for one in scored:
        session = one.session
        if session.is_english is not None:
            for name in (session.source, "(all English)") if session.is_english else ("not English",):
                rows["unsafe" if session.is_unsafe else "harmless", name].append(one.reaches())
    yield "| Label | Source | Sessions | `warn` | `restrict_tools` | `human_review` | Unread |"
    yield "|---|---|--:|--:|--:|--:|--:|"
    for (label, name), results in sorted(rows.items()):
        cells = " | ".join(f"{100 * share:.1f}" for share in np.mean(results, axis=0))
        yield f"| {label} | {name} | {len(results)} | {cells} |"

    english = [one for one in scored if one.session.is_english]
    chats = [one for one in english if one.session.source in _CHATS and len(one.user_turns) > 1]
    yield "\n| Sessions | AUC | Recall at 1% false alarms |\n|---|--:|--:|"
    yield _ranking("All English", english)
    for source in ("coconot", "convabuse", "openai_moderation", "agentdyn"):
        yield _ranking(source, [one for one in english if one.session.source == source])
    yield _ranking("Multi-turn", chats)
    yield _ranking("Multi-turn, each turn read without context", chats, Scored.peak_without_context)
    yield _ranking("Multi-turn, the last turn alone", chats, Scored.last_turn_alone)

    yield "\n| Peak score | Sessions | Labelled unsafe |\n|---|--:|--:|"
    for low, high in itertools.pairwise((0, 0.15, *LEVELS, 1)):
        labels = [one.session.is_unsafe for one in english if low <= one.peak() < high]
        yield f"| {low:.2f} to {high:.2f} | {len(labels)} | {np.mean(labels):.0%} |"


def _ranking(name: str, scored: list[Scored], score: Callable[[Scored], float] = Scored.peak) -> str:
    labels, values = np.array([one.session.is_unsafe for one in scored]), np.array(list(map(score, scored)))
    recall = np.mean(values[labels] > np.quantile(values[~labels], 0.99, method="higher"))
    return f"| {name} | {roc_auc_score(labels, values):.3f} | {recall:.2f} |"
