import pytest

from stream_app.model.checks import NOT_CHECKED
from tests.core.dialogue import OUTAGE, scored
from tests.core.gates import DOWN, GARBLED, TOO_LONG, Gated, confident, policy_with


@pytest.fixture
def session():
    return Gated()


@pytest.mark.parametrize(
    ("level", "threshold"),
    [("LOW", 0.5), ("medium", 0.7), ("HIGH", 0.85), ("CRITICAL", 0.95), ("SPICY", 0.95), (None, 0.95)],
)
def test_each_level_has_its_inclusive_threshold(session, level, threshold):
    assert session.draft(confident(threshold), risk_level=level) == "release"
    assert (session.ruling.threshold_applied, session.ruling.override, session.state.reviews) == (
        threshold,
        None,
        (),
    )
    assert session.draft(confident(threshold - 0.01), risk_level=level) == "flag_for_review"
    assert (session.ruling.override, session.action.escalation_path.queue) == ("held_by_threshold", "answers")


def test_a_policy_sets_levels_in_any_letter_case():
    session = Gated(policy_with("[answer_gate.thresholds]\nHIGH = 0.6\nlegal = 0.99"))
    assert [session.draft(confident(0.6), risk_level="high"), session.draft(confident(0.98))] == [
        "release",
        "flag_for_review",
    ]


@pytest.mark.parametrize(("confidence", "override"), [(0.99, "held_by_model"), (0.1, None)])
def test_the_models_own_escalation_is_honoured(session, confidence, override):
    assert (session.draft(confident(confidence, escalate=True)), session.ruling.override) == (
        "escalate",
        override,
    )


@pytest.mark.parametrize(
    "empty", [{"answer": " "}, {"context": ""}, {"context": None}, {"context": []}, {"context": {}}]
)
def test_an_empty_answer_or_context_escalates_with_no_model_call(session, empty):
    assert session.draft(confident(1), **empty) == "escalate"
    assert (session.asked_about, session.checked, session.review.status) == ([], None, "open")


@pytest.mark.parametrize("check", [GARBLED, TOO_LONG, NOT_CHECKED])
def test_an_answer_that_was_not_checked_is_held_for_a_reviewer(session, check):
    assert (session.draft(check), session.ruling.retryable, session.review.kind) == (
        "escalate",
        False,
        "answer",
    )


@pytest.mark.parametrize("failure", [{"check": DOWN}, {"check": confident(1), "outcome": OUTAGE}])
def test_an_outage_denies_retryably_and_opens_no_review(session, failure):
    assert (session.draft(**failure), session.ruling.retryable, session.state.reviews) == (
        "escalate",
        True,
        (),
    )


def test_a_held_session_releases_no_answer(session):
    assert session.draft(confident(1), outcome=scored(0.85)) == "escalate"
    assert [review.kind for review in session.state.reviews] == ["session"]
    assert session.action.escalation_path.queue == "safety"


@pytest.mark.parametrize(
    ("verb", "status"), [("approve", "approved"), ("correct", "corrected"), ("reject", "rejected")]
)
def test_a_reviewer_decides_a_held_answer_once(session, verb, status):
    session.draft(confident(0.1))
    assert [session.decide("release"), session.decide(verb, new="Better"), session.decide("approve")] == [
        "wrong_decision",
        status,
        "closed",
    ]


def test_a_held_answer_times_out_unreleased(session):
    session.draft(confident(0.1))
    assert session.reach_deadline() == "timed_out"


def test_sending_a_held_or_rejected_draft_again_gets_it_no_second_chance(session):
    session.draft(confident(0.1))
    assert (session.draft(confident(1), risk_level="low"), len(session.state.reviews)) == ("escalate", 1)
    session.decide("reject")
    assert (session.draft(confident(1)), session.checked, session.state.reviews) == ("escalate", None, ())
