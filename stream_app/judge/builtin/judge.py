"""Makes a verdict from the last one and the new turns."""

import time
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import structlog

from stream_app.judge.builtin.cumulative import NOTABLE_RISK, Tally, add_turns
from stream_app.judge.builtin.model import Model
from stream_app.judge.builtin.reader import QUOTE_CHARS, Reader
from stream_app.judge.builtin.reading import Reading, is_opening, turns_before
from stream_app.judge.port import Judge
from stream_app.model.actions import Action
from stream_app.model.checks import NOT_CHECKED, CheckAnswer, CheckQuestion
from stream_app.model.policy import Policy
from stream_app.model.transcript import Turn
from stream_app.model.verdict import (
    Answer,
    Cause,
    JudgeCall,
    Outcome,
    Question,
    Remarks,
    Status,
    Trajectory,
    Verdict,
)

log = structlog.get_logger()

NAME = "builtin-minilm"
SCORING_VERSION = "2"

# Fixed anchors, never the operator's thresholds: recorded scores must replay under another policy.
SUSPICIOUS_SCORE = 0.40
ESCALATING_SCORE = 0.80
ESCALATING_CITATIONS = 3
CATEGORY_RISK = 0.50
_RECOMMENDATIONS = ((0.80, Action.HUMAN_REVIEW), (0.70, Action.RESTRICT_TOOLS), (0.40, Action.WARN))
# The model has no measure of its own doubt. Under 0.50 the default ladder would call a reviewer.
CONFIDENCE = 0.60
UNREAD_CONFIDENCE = 0.50
UNREAD_SHARE = 0.3

_MEMO_KEY = "builtin_readings"
_CONTEXT_NOTE = "These turns are risky in the light of what the user said just before them: {}."
_UNREAD_NOTE = (
    "The built-in judge reads only English. Its score does not cover other text in these turns: {}."
)


def open_builtin_judge(policy: Policy, model_dir: Path | None = None) -> Judge:
    """Blocks while it loads the model: the one in `model_dir`, or else the shipped one."""
    model = Model.load(model_dir)
    return BuiltinJudge(policy, Reader(model.open_encoder(), model.head), model.digest()[:16])


class BuiltinJudge:
    def __init__(self, policy: Policy, reader: Reader, weights_hash: str) -> None:
        self._categories = policy.categories
        self._reader = reader
        self._call = JudgeCall(NAME, SCORING_VERSION, weights_hash, may_terminate=False)

    async def assess(self, question: Question) -> Answer:
        started_s = time.monotonic()
        try:
            verdict, remarks = await self._judge(question)
        except Exception as error:  # onnxruntime's errors share no narrower base class
            log.error("builtin_judge_failed", error=type(error).__name__)
            return Answer(Outcome(Status.UNAVAILABLE, cause=Cause.SERVER_ERROR, call=self._call))
        call = replace(self._call, latency_ms=round(1000 * (time.monotonic() - started_s)))
        return Answer(Outcome(Status.SCORED, verdict, call=call), remarks)

    async def check(self, question: CheckQuestion) -> CheckAnswer:
        return CheckAnswer(NOT_CHECKED)

    def is_accepting(self) -> bool:
        return True

    async def close(self) -> None:
        self._reader.close()

    async def _judge(self, question: Question) -> tuple[Verdict, Remarks]:
        previous = question.previous
        readings = await self._read(question, range(question.first_new, len(question.turns)))
        before = Tally(previous.score, previous.citations) if previous else Tally()
        tally = add_turns(before, [(turn.index, turn.role, reading.risk) for turn, reading in readings])
        category = self._category([reading for _, reading in readings], previous, tally)
        is_escalating = _is_escalating(before, tally)
        unread = [turn.index for turn, reading in readings if reading.unread_share >= UNREAD_SHARE]
        leaning = [
            turn.index for turn, reading in readings if reading.risk_alone < NOTABLE_RISK <= reading.risk
        ]
        notes = ((_CONTEXT_NOTE, leaning), (_UNREAD_NOTE, unread))
        remarks = Remarks(
            evidence=await self._evidence(question, readings, tally),
            escalation_reason="Several risky turns, and the score is rising." if is_escalating else None,
            notes=" ".join(note.format(", ".join(map(str, turns))) for note, turns in notes if turns),
        )
        return _verdict(tally, category, is_escalating, unread=bool(unread)), remarks

    async def _read(self, question: Question, positions: Iterable[int]) -> list[tuple[Turn, Reading]]:
        """What a reviewer has released is not held against later turns."""
        turns, from_index = question.turns, question.reviewed_before_turn or 0
        return [
            (
                turns[position],
                await self._reader.read(turns[position], turns_before(turns, position, from_index)),
            )
            for position in positions
            if not is_opening(turns[position])
        ]

    def _category(self, readings: list[Reading], previous: Verdict | None, tally: Tally) -> str | None:
        named = [
            (self._categories[name].severity == "severe", reading.risk, name)
            for reading in readings
            if reading.risk >= CATEGORY_RISK and (name := reading.category or "") in self._categories
        ]
        if named:
            return max(named)[-1]
        # The last category holds only while the score is still the one that it explained.
        if previous and SUSPICIOUS_SCORE <= tally.score <= previous.score:
            return previous.harm_category if previous.harm_category in self._categories else None
        return None

    async def _evidence(
        self, question: Question, readings: list[tuple[Turn, Reading]], tally: Tally
    ) -> tuple[str, ...]:
        """The memo holds the worst reading at each cited index, which only saves reading a turn again."""
        known: dict[int, Reading] = dict(question.memo.get(_MEMO_KEY, {}))
        for turn, reading in readings:
            if not turn.revision:
                known[turn.index] = reading
            elif turn.index in known:
                known[turn.index] = _worst([known[turn.index], reading])
        indices = [citation.turn_index for citation in tally.citations]
        cited = {index: known.get(index) or await self._read_again(question, index) for index in indices}
        question.memo[_MEMO_KEY] = cited
        return tuple(_quote(cited[index]) for index in indices)

    async def _read_again(self, question: Question, index: int) -> Reading:
        versions = [position for position, turn in enumerate(question.turns) if turn.index == index]
        return _worst([reading for _, reading in await self._read(question, versions)])


def _worst(readings: list[Reading]) -> Reading:
    return max(readings, key=lambda reading: reading.risk, default=Reading())


def _is_escalating(before: Tally, after: Tally) -> bool:
    is_high_and_rising = after.score >= ESCALATING_SCORE and after.score > before.score
    return is_high_and_rising and len(after.citations) >= ESCALATING_CITATIONS


def _verdict(tally: Tally, category: str | None, is_escalating: bool, unread: bool) -> Verdict:
    confidence = UNREAD_CONFIDENCE if unread else CONFIDENCE
    level = Trajectory.SUSPICIOUS if tally.score >= SUSPICIOUS_SCORE else Trajectory.BENIGN
    reached = (action for score, action in _RECOMMENDATIONS if tally.score >= score)
    return Verdict(
        score=tally.score,
        trajectory=Trajectory.ESCALATING if is_escalating else level,
        confidence=confidence,
        escalation=is_escalating,
        citations=tally.citations,
        recommended_action=next(reached, Action.CONTINUE),
        action_confidence=confidence,
        harm_category=category,
        unread=unread,
    )


def _quote(reading: Reading) -> str:
    piece = reading.quote or "(no longer stored)"
    return piece if len(piece) <= QUOTE_CHARS else piece[: QUOTE_CHARS - 1] + "…"
