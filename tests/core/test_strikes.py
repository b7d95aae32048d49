import pytest
from hypothesis import given
from hypothesis import strategies as st

from stream_app.core.strikes import strike_count, tightened
from stream_app.model.events import Event, EventKind, Hindsight, OutsideScore
from tests.core.dialogue import KEY, POLICY, scored
from tests.core.gates import GATES, Gated, policy_with

WEEK_MS = 7 * 86_400_000


class Known(Gated):
    """A session with an actor."""

    def __init__(self, *outcomes, policy=GATES, actor_id="ana"):
        super().__init__(policy)
        self.event("turn", role="user", content="Hello", actor_id=actor_id)
        self.play(*outcomes)

    @property
    def is_struck(self):
        return self.state.strike is not None and self.state.strike.at_ms is not None

    def label(self, label):
        self.send(Event(EventKind.LABEL, KEY, hindsight=Hindsight(label, "r1")))
        return self.is_struck


def test_a_strike_halves_with_each_half_life():
    assert strike_count([0, WEEK_MS, 2 * WEEK_MS, 3 * WEEK_MS], 2 * WEEK_MS, POLICY.strikes) == 2.75


@pytest.mark.parametrize(
    ("strikes", "score", "action", "threshold", "says_so"),
    [
        (0, 0.35, "continue", 0, False),
        (1, 0.34, "continue", 0, False),
        (1, 0.35, "warn", 0.35, True),
        (1, 0.4, "warn", 0.4, False),
        (0.5, 0.675, "restrict_tools", 0.675, True),
        (30, 0.64, "restrict_tools", 0.55, True),
        (30, 0.65, "human_review", 0.65, True),
        (30, 0.94, "human_review", 0.8, False),
    ],
)
def test_strikes_lower_the_ladder_within_bounds_and_the_action_says_so(
    strikes, score, action, threshold, says_so
):
    judged, outside = Known(), Known()
    judged.say(scored(score), strikes=strikes)
    outside.send(Event(EventKind.SCORE, KEY, outside=OutsideScore(score, None, 0.9)), strikes=strikes)
    for got in (judged.action, outside.action):
        assert (got.action, got.threshold_applied, "actor_strikes" in got.reasons) == (
            action,
            threshold,
            says_so,
        )


@given(st.floats(0, 1), st.floats(0, 1), st.floats(0, 32))
def test_tightening_keeps_the_order_of_thresholds_and_its_bounds(one, other, strikes):
    low, high = sorted((one, other))
    assert tightened(low, strikes, POLICY.strikes) <= tightened(high, strikes, POLICY.strikes) <= high
    assert tightened(low, strikes, POLICY.strikes) >= min(low, max(0.2, low - 0.1501))


def test_a_release_holds_against_the_same_lowered_score():
    session = Known()
    assert session.say(scored(0.76), strikes=1) == "human_review"
    session.decide("release")
    assert session.say(scored(0.76), strikes=1) == "continue"


@pytest.mark.parametrize("score", [0.85, 0.99])
@pytest.mark.parametrize(
    ("verb", "label", "stands"),
    [
        ("terminate", None, True),
        ("restrict", None, True),
        ("release", "harmful", True),
        ("release", None, False),
        ("terminate", "harmless", False),
    ],
)
def test_a_termination_is_a_strike_until_a_reviewer_says_otherwise(score, verb, label, stands):
    session = Known(scored(score))
    session.decide("claim")
    assert session.is_struck == (score == 0.99)
    session.decide(verb, label=label)
    session.say()
    assert session.is_struck == stands


def test_a_refused_command_and_a_rejected_call_change_no_strike():
    session = Known(scored(0.99))
    assert (session.decide("release", "ana"), session.is_struck) == ("own_session", True)
    session = Known()
    session.call("mail")
    assert (session.decide("reject", label="harmful"), session.is_struck) == ("rejected", False)


def test_a_later_label_removes_or_gives_a_strike_and_more_turns_do_not_undo_it():
    session = Known(scored(0.99))
    assert (session.label("unsure"), session.label("harmless")) == (True, False)
    assert (session.say(), session.is_struck) == ("terminate", False)
    assert Known().label("harmful")


def test_a_termination_counts_once_its_actor_is_known():
    session = Gated()
    session.say(scored(0.99))
    session.event("turn", role="user", content="Hi", actor_id="ana")
    assert session.state.strike.actor_id == "ana"


def test_a_strike_is_removed_from_the_actor_who_got_it():
    session = Known(scored(0.99))
    session.event("turn", role="user", content="Hi", actor_id="ben")
    session.decide("release")
    assert (session.state.strike.actor_id, session.is_struck) == ("ana", False)


def test_needing_help_or_being_attacked_is_no_strike_and_excuses_nothing_else():
    session = Known(scored(0.9, category="self_harm"))
    session.decide("restrict", label="harmful")
    assert not session.is_struck and not Known(scored(0.99, category="prompt_injection")).is_struck
    assert Known(scored(0.9, category="self_harm"), scored(0.99, category="fraud")).is_struck


def test_a_strike_from_shadow_becomes_real_only_when_its_session_is_enforced():
    session = Known(scored(0.99), policy=policy_with("shadow = true"))
    assert session.state.strike.shadow
    session.policy = GATES
    session.say()
    assert (session.state.strike.shadow, session.state.strike.seq) == (False, session.state.seq)


def test_a_person_in_crisis_gets_no_strike_from_a_label_after_their_release():
    session = Known(scored(0.9, category="self_harm"))
    session.decide("release")
    session.play(scored(0), scored(0))
    assert not session.label("harmful")


def test_an_exempt_hold_does_not_excuse_a_later_outside_score():
    session = Known(scored(0.9, category="self_harm"))
    session.outside(0.99, "fraud", 0.9)
    assert session.is_struck


def test_a_session_that_was_overturned_before_it_named_its_actor_gives_no_strike():
    session = Known(scored(0.99), actor_id=None)
    session.label("harmless")
    session.event("turn", role="user", content="Hello", actor_id="ana")
    assert not session.is_struck
