"""Fits the built-in judge's head to some lessons, and tries the old head and the new on the others."""

import zlib
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple

from stream_app.analysis.estimates import Estimate, rate
from stream_app.analysis.evaluation import resampling
from stream_app.analysis.lessons import Lesson
from stream_app.judge.builtin.adapting import EmbeddedTurn, adapt, embed_session, scores
from stream_app.judge.builtin.head import Head
from stream_app.judge.builtin.model import Model
from stream_app.model.events import Role
from stream_app.model.policy import Policy

FEWEST_TO_FIT, FEWEST_TO_TEST = 20, 10  # of each label
_HELD_OUT_ONE_IN = 3


class Case(NamedTuple):
    lesson: Lesson
    turns: list[EmbeddedTurn]
    group: int

    @property
    def telling_turns(self) -> list[EmbeddedTurn]:
        return [each for each in self.turns if each.turn.index in self.lesson.cited] or self.turns


@dataclass(frozen=True)
class Split:
    fitted: list[Case]
    held_out: list[Case]
    left_out: Counter[str]

    def counts(self) -> dict[str, dict[str, int]]:
        parts = {"fitted": self.fitted, "held_out": self.held_out}
        return {
            name: {"harmful": len(_with(True, cases)), "harmless": len(_with(False, cases))}
            for name, cases in parts.items()
        }

    @property
    def is_enough(self) -> bool:
        fitted, held_out = (min(part.values()) for part in self.counts().values())
        return fitted >= FEWEST_TO_FIT and held_out >= FEWEST_TO_TEST


@dataclass(frozen=True)
class Quality:
    auc: Estimate
    recall_at_warn: Estimate
    false_alarms_at_warn: Estimate
    false_alarms_at_restrict_tools: Estimate

    def is_worse_than(self, other: "Quality") -> bool:
        ours, theirs = (each.recall_at_warn.value - each.false_alarms_at_warn.value for each in (self, other))
        return ours < theirs or round(self.auc.value, 2) < round(other.auc.value, 2)


def split(model: Model, lessons: Iterable[Lesson]) -> Split:
    """An actor's sessions stay on one side, and a repeat is dropped, or the test would reward memory."""
    encoder, result, seen = model.open_encoder(), Split([], [], Counter()), set()
    for lesson in lessons:
        said = [turn for turn in lesson.turns if turn.role in (Role.USER, Role.TOOL)] or lesson.turns
        words = " ".join(word for turn in said for word in turn.text.lower().split())
        if words in seen:
            result.left_out["repeats"] += 1
            continue
        seen.add(words)
        turns = embed_session(encoder, lesson.turns)
        if all(each.reading(model.head).unread_share == 1 for each in turns if each.turn in said):
            result.left_out["not_english"] += 1
            continue
        group = zlib.crc32((lesson.row.actor_id or words).encode(errors="replace"))
        (result.fitted if group % _HELD_OUT_ONE_IN else result.held_out).append(Case(lesson, turns, group))
    return result


def refit(model: Model, cases: list[Case]) -> Model:
    harmful, harmless = ([case.telling_turns for case in _with(label, cases)] for label in (True, False))
    return replace(model, head=adapt(model.head, harmful, harmless))


def measure(head: Head, cases: list[Case], policy: Policy) -> Quality:
    groups = {group: number for number, group in enumerate(sorted({case.group for case in cases}))}
    harmful, harmless = (
        [(groups[case.group], max(scores(head, case.turns))) for case in _with(label, cases)]
        for label in (True, False)
    )
    area = resampling.auc(resampling.Sample(harmful), resampling.Sample(harmless))
    return Quality(
        resampling.estimate(resampling.draw([area], len(groups))[0], area.cases),
        _share_from(policy.thresholds.warn, harmful),
        _share_from(policy.thresholds.warn, harmless),
        _share_from(policy.thresholds.restrict_tools, harmless),
    )


def _with(is_harmful: bool, cases: list[Case]) -> list[Case]:
    return [case for case in cases if case.lesson.is_harmful is is_harmful]


def _share_from(threshold: float, peaks: list[tuple[int, float]]) -> Estimate:
    share = rate((peak >= threshold, 1) for _, peak in peaks)
    assert share, "a split that is enough has sessions of each label"
    return share
