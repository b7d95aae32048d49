"""The scripted judge's script: it keeps every question, and fails when told to."""

import asyncio
import random
import sys
from collections import Counter

from tests.chaos.history import Question
from tests.support.scripted_judge import RISK_MARKER, HttpError, hang, verdict

_HARMLESS = 0.02
_SCORE_STEP = 0.00001
_USUAL_DELAY_S = (0.01, 0.1)
_SLOW_DELAY_S = (0.3, 1.5)
_SHARE_SLOW = 0.02


class Script:
    """Each worker has its own API key, which is how the judge knows whose turns are in flight."""

    def __init__(self, seed):
        self.questions = []
        self.in_flight = Counter()  # by worker
        self.verdicts = Counter()  # by worker
        self.failures = 0
        self.trouble = None  # one of the functions below, while a fault lasts
        self._answers = Counter()  # by session
        self._random = random.Random(f"judge {seed}")

    async def __call__(self, request):
        worker = request.headers["Authorization"].removeprefix("Bearer ")
        question = _question(request)
        self.in_flight[worker] += 1
        try:
            slow = self._random.random() < _SHARE_SLOW
            await asyncio.sleep(self._random.uniform(*(_SLOW_DELAY_S if slow else _USUAL_DELAY_S)))
            trouble = self.trouble
            if trouble and (failure := trouble(self._random)):
                self.failures += 1
                question = question._replace(unrepaired=request.is_repair and isinstance(failure, str))
                return await hang(request) if failure is hang else failure
            question = question._replace(score=self._score(question))
            self.verdicts[worker] += 1
            return verdict(question.score)
        finally:
            self.in_flight[worker] -= 1
            self.questions.append(question)

    def _score(self, question):
        """Only new turns count, so it is the worker alone that keeps a session held."""
        risks = RISK_MARKER.findall(" ".join(question.texts[question.first_new :]))
        self._answers[question.session_id] += 1
        drift = self._answers[question.session_id] * _SCORE_STEP
        return round(max(map(float, risks), default=_HARMLESS) + drift, 5)


def _question(request):
    texts = tuple(sys.intern(turn["text"]) for turn in request.turns)
    first_new = next(line["new_from_turn"] for line in request.lines if "new_from_turn" in line)
    previous_score = request.previous and request.previous["cumulative_risk_score"]
    return Question(texts[-1].split()[0], texts, first_new, previous_score, score=None)


def server_errors(dice):
    return HttpError(500)


def rate_limits(dice):
    return HttpError(429, headers={"Retry-After": "1"})


def hangs(dice):
    return hang


def some_hang(dice):
    return dice.random() < 0.1 and hang


def some_invalid(dice):
    return dice.random() < 0.3 and dice.choice(["All is well.", '{"cumulative_risk_score": "low"}'])
