import random

import pytest

from stream_app.model import limits
from stream_app.model.events import SessionKey
from stream_app.model.settings import Settings
from stream_app.model.verdict import Cause, Question, Status
from stream_app.pipeline.inputs import Input
from stream_app.pipeline.lane import Lane
from stream_app.pipeline.lone_failures import LoneFailures
from tests.core.dialogue import CALM, OUTAGE, Dialogue, failed


@pytest.mark.parametrize(
    ("gap_ms", "from_file", "floods"), [(500, False, True), (2000, False, False), (0, True, False)]
)
def test_a_few_large_inputs_sent_fast_are_a_flood(gap_ms, from_file, floods):
    lane = Lane(Settings())
    for number in range(20):
        lane.add(Input(None, bytes(limits.MIB), "", number * gap_ms, from_file, print))
    assert lane.next_run(needs_judge=True)[1] == floods


def question(name):
    return Question(SessionKey(None, name), (), 0)


def test_a_session_that_fails_while_others_pass_ends_as_invalid():
    failures, stuck, statuses = LoneFailures(), question("stuck"), []
    for _ in range(5):
        for _ in range(5):
            failures.classify(question("other"), CALM)
        statuses.append(failures.classify(stuck, failed(Cause.BAD_KEY)).status)
    assert statuses == [*[Status.UNAVAILABLE] * 4, Status.INVALID]


@pytest.mark.parametrize("failing_share", [0.05, 0.2, 0.5, 0.9])
def test_a_flaky_judge_opens_no_review_among_ten_thousand_sessions(failing_share):
    failures, chance = LoneFailures(), random.Random(1)
    waiting = [question(str(number)) for number in range(10_000)]
    while waiting:
        outcomes = [
            failures.classify(each, OUTAGE if chance.random() < failing_share else CALM) for each in waiting
        ]
        assert Status.INVALID not in {outcome.status for outcome in outcomes}
        waiting = [each for each, outcome in zip(waiting, outcomes, strict=True) if outcome is OUTAGE]


def test_a_full_session_takes_no_text_after_an_erasure_either(monkeypatch):
    monkeypatch.setattr(limits, "SESSION_TURNS", 1)
    session = Dialogue()
    session.play(CALM, CALM)
    session.signal("erase")
    session.say()
    assert (session.decision.facts.session_full, session.transcript.turns) == (True, [])
