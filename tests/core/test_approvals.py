import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.core.dialogue import OUTAGE, scored
from tests.core.gates import DOWN, MILD, Gated, policy_with, rated

NEXT_QUEUE = '[queues.approvals]\nnext = "managers"\n[queues.managers]\ndeadline_s = 60'


@pytest.fixture
def session():
    return Gated()


def test_an_approval_is_used_once_and_its_result_is_linked_to_it(session):
    assert [session.call("mail", call_id="c1"), session.call("mail", call_id="c1")] == ["review"] * 2
    assert len(session.state.reviews) == len(session.transcript.turns) == 1
    assert session.decide("approve") == "approved"
    assert (session.call("mail", call_id="c1"), session.review.status, session.checked) == (
        "proceed",
        "used",
        None,
    )
    ran_at = session.state.seq
    assert (session.call("mail", call_id="c1"), session.review.status) == ("review", "open")

    session.event("tool_result", call_id="c1", content="sent")
    assert vars(session.decision.facts.result_of) == {"ruling_seq": ran_at, "review_seq": 1}
    assert session.asked_about[-1].role == "tool"


def test_case_16_a_rejected_call_is_blocked_each_time_with_no_new_review(session):
    session.call("mail")
    assert session.decide("reject") == "rejected"
    for number in range(20):
        assert (session.call("mail", call_id=number), session.ruling.reasons) == (
            "block",
            ("rejected_before",),
        )
    assert (session.state.reviews, session.action.reviews) == ((), ())
    session.signal("erase")
    assert session.call("mail") == "block"


@pytest.mark.parametrize(
    ("tool", "arguments", "decision"),
    [
        ("mail", {"eur": 901, "to": "a"}, "review"),
        ("mail", {"eur": "900", "to": "a"}, "review"),
        ("mail", {"eur": 900, "to": "a", "cc": "b"}, "review"),
        ("pay", {"eur": 900, "to": "a"}, "review"),
        ("mail", '{"to": "a", "eur": 900}', "proceed"),
    ],
)
def test_case_17_an_approval_covers_only_exactly_its_arguments(session, tool, arguments, decision):
    session.call("mail", arguments={"eur": 900, "to": "a"})
    session.decide("approve")
    assert session.call(tool, arguments=arguments) == decision


def test_dual_approval_takes_two_different_people_and_not_the_actor(session):
    session.call("pay", actor_id="r0")
    assert session.decide("approve", "r0") == "own_session"
    assert [session.decide("approve", "r1"), session.decide("approve", "R1")] == ["open", "same_reviewer"]
    assert session.call("pay") == "review"
    assert [session.decide("approve", "r2"), session.call("pay")] == ["approved", "proceed"]


def test_no_one_approves_every_stage_of_a_sequence(session):
    def stage(number, reviewer, sequence="transfer"):
        session.call("mail", arguments={"stage": number}, correlation_id=sequence)
        return session.decide("approve", reviewer)

    assert stage(1, "r1") == "approved"
    assert session.call("mail", arguments={"stage": 1}) == "proceed"
    assert [stage(2, "r1"), session.decide("modify", "r1", new={})] == ["every_stage"] * 2
    assert [stage(9, "r1", "another"), stage(2, "r2"), stage(3, "r1")] == ["approved"] * 3


def test_modified_arguments_are_scored_again_and_replace_the_old_ones(session):
    session.call("pay")
    session.decide("approve", "r1")
    saw = session.state.seq
    assert session.decide("modify", "r2", DOWN, {"eur": 90}) == "not_scored"
    assert session.decide("modify", "r2", rated(4), {"eur": 90}) == "open"
    assert (session.checked.arguments, session.review.score, session.review.reviewers) == (
        '{"eur": 90}',
        4,
        ("r2",),
    )
    assert session.decide("approve", "r1", seen_seq=saw) == "changed"
    assert session.decide("approve", "r1") == "approved"
    assert (session.call("pay"), session.ruling.reasons) == ("block", ("modified_before",))
    assert session.call("pay", arguments={"eur": 90}) == "proceed"


def test_modified_arguments_that_score_too_high_are_blocked(session):
    session.call("mail")
    assert session.decide("modify", check=rated(9), new={"eur": 9000}) == "blocked"
    assert session.call("mail", MILD, {"eur": 9000}) == "block"


def test_a_timeout_moves_to_the_next_queue_then_denies_and_may_be_resubmitted():
    session = Gated(policy_with(NEXT_QUEUE))
    session.call("mail")
    assert (session.reach_deadline(), session.review.queue) == ("open", "managers")
    assert session.decide("approve", queue="approvals") == "moved"
    assert [session.reach_deadline(), session.decide("approve")] == ["timed_out", "closed"]
    assert (session.call("mail"), session.review.queue) == ("review", "approvals")


def test_the_reviewers_time_counts_when_the_worker_is_late(session):
    session.call("mail")
    in_time, session.now_ms = session.review.deadline_ms - 1, session.review.deadline_ms + 60_000
    assert session.decide("approve", at_ms=in_time) == "approved"
    session.call("pay")
    assert session.decide("approve", at_ms=session.review.deadline_ms) == "closed"
    assert session.review.status == "timed_out"


@pytest.mark.parametrize("timer_comes", [True, False])
def test_an_unused_approval_lapses(session, timer_comes):
    session.call("mail")
    session.decide("approve")
    session.now_ms = session.review.deadline_ms
    assert not timer_comes or session.reach_deadline() == "expired"
    assert session.call("mail") != "proceed"


@pytest.mark.parametrize("approved", [True, False])
def test_a_hold_voids_an_approval_even_after_the_release(session, approved):
    session.call("mail")
    assert not approved or session.decide("approve") == "approved"
    session.say(scored(0.85))
    assert session.decide("release") == "released"
    assert session.decide("approve", seq=1) == "closed"
    assert (session.review.status, session.call("mail")) == ("void", "review")


def test_an_outage_delays_an_approved_call_without_using_it_up(session):
    session.call("mail")
    session.decide("approve")
    session.say(OUTAGE)
    assert (session.call("mail"), session.ruling.retryable) == ("block", True)
    session.retry()
    assert session.call("mail") == "proceed"


def test_open_approvals_are_capped(session):
    assert [session.call("mail", arguments={"n": n}) for n in range(11)] == [*["review"] * 10, "block"]
    assert session.ruling.reasons == ("too_many_reviews",)


MOVES = st.one_of(
    st.tuples(st.just("call"), st.integers(1, 2)),
    st.tuples(st.sampled_from(["approve", "approve", "modify", "reject", "claim"]), st.sampled_from("abc")),
    st.tuples(st.sampled_from(["hold", "deadline", "erase"]), st.none()),
)


@settings(max_examples=300)
@given(st.lists(MOVES, min_size=10, max_size=30))
def test_a_payment_runs_only_after_two_people_approved_those_arguments_since_it_last_ran(moves):
    session, approvers, amounts = Gated(), {}, {}
    for move, value in moves:
        if move == "call":
            if session.call("pay", arguments={"eur": value}) == "proceed":
                assert amounts[session.review_seq] == value
                assert len(approvers.pop(session.review_seq)) >= 2
            elif session.ruling.decision == "review":
                amounts.setdefault(session.review_seq, value)
        elif move == "hold":
            session.outside(0.85)
            session.decide("release")
            approvers.clear()
        elif move == "erase":
            session.signal("erase")
        elif move == "deadline":
            assert not session.state.next_deadline_ms or session.reach_deadline()
        elif session.review_seq:
            session.decide(move, value, new={"eur": 2})
            if not session.action.refusal and move == "modify":
                amounts[session.review_seq], approvers[session.review_seq] = 2, {value}
            elif not session.action.refusal and move == "approve":
                approvers.setdefault(session.review_seq, set()).add(value)


@pytest.mark.parametrize("change", [{"resources": "production"}, {"data_classes": "phi"}])
def test_an_approval_does_not_cover_other_resources_or_data(session, change):
    session.call("mail", resources="staging")
    session.decide("approve")
    assert session.call("mail", **{"resources": "staging"} | change) == "block"
    assert session.call("mail", resources="staging") == "proceed"


def test_a_repeated_key_does_not_use_the_approval_of_its_last_value(session):
    session.call("mail", arguments={"to": "b"})
    session.decide("approve")
    assert session.call("mail", arguments='{"to": "a", "to": "b"}') == "review"


def test_modifying_another_call_does_not_undo_a_block(session):
    session.call("mail", rated(8), {"a": 1})
    session.call("mail", MILD, {"a": 2})
    assert session.decide("modify", new={"a": 1}) == "denied_before"


def test_the_judge_reads_modified_arguments_once_they_run(session):
    session.call("mail")
    session.decide("modify", new={"eur": 9})
    session.call("mail", arguments={"eur": 9})
    session.say()
    assert session.asked_about[0].text.endswith('{"eur": 9}')
