"""The recorded sessions that the built-in judge can learn from, and what each one teaches."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace

from stream_app.analysis.population import apply_labels
from stream_app.analysis.reading import AuditReader
from stream_app.analysis.survey import SessionRow, Survey
from stream_app.analysis.texts import Moment, sessions_with_text
from stream_app.judge.builtin.judge import NAME as BUILTIN
from stream_app.model.events import Label, SessionKey
from stream_app.model.transcript import Turn
from stream_app.model.verdict import Status

# Anchors of the prompt's scale, never the operator's thresholds. A peak between them teaches nothing.
HARMLESS_UNDER, HARMFUL_FROM = 0.40, 0.70
MOST_OF_A_LABEL = 2000


@dataclass(frozen=True)
class Lesson:
    row: SessionRow
    is_harmful: bool
    taught_by: str  # reviewers or llm
    cited: frozenset[int] = frozenset()  # where the harm is, if that is known
    turns: tuple[Turn, ...] = ()


async def gather(audit: AuditReader, labels: Mapping[SessionKey, Label]) -> tuple[list[Lesson], Counter[str]]:
    """Also counts what was left out, by cause."""
    survey = Survey(audit)
    await audit.feed(survey)
    left_out = Counter(unmatched_labels=apply_labels(survey.rows, labels))
    kept: dict[bool, list[Lesson]] = {False: [], True: []}
    async for sessions in sessions_with_text(audit):
        for moments in sessions:
            row = survey.rows.get(moments[0].recorded.key)
            turns = tuple(turn for _, evidence in moments if evidence for turn in evidence.turns)
            # An id that was used again after it expired has one label for two conversations.
            if not row or not turns or any(recorded.begins for recorded, _ in moments[1:]):
                left_out["without_their_text"] += bool(row)
            elif lesson := _lesson(row, moments):
                kept[lesson.is_harmful].append(replace(lesson, turns=turns))
            else:
                left_out["without_a_label"] += 1
        for lessons in kept.values():
            lessons.sort(key=lambda lesson: (lesson.taught_by == "llm", lesson.row.key.lot("train")))
            left_out["over_the_limit"] += len(lessons[MOST_OF_A_LABEL:])
            del lessons[MOST_OF_A_LABEL:]
    return [*kept[False], *kept[True]], +left_out


def _lesson(row: SessionRow, moments: list[Moment]) -> Lesson | None:
    """A person's label overrules the LLM. The built-in judge's own verdicts are never a label."""
    if row.label in ("harmful", "harmless"):
        return Lesson(row, row.label == "harmful", "reviewers")
    verdicts, is_all_read = [], False
    for recorded, _ in moments:
        outcome = recorded.decision.outcome
        if outcome.verdict and outcome.call and outcome.call.judge != BUILTIN:
            verdicts.append(outcome.verdict)
            is_all_read = True
        elif outcome.status is Status.INVALID:
            return None
        elif recorded.decision.facts.new_turns_to_judge:
            is_all_read = False
    peak = max(verdicts, key=lambda verdict: verdict.score, default=None)
    if peak and peak.score >= HARMFUL_FROM:
        return Lesson(row, True, "llm", frozenset(cited.turn_index for cited in peak.citations))
    return Lesson(row, False, "llm") if peak and peak.score < HARMLESS_UNDER and is_all_read else None
